//! Headers as JSON, with their types. This is part of the stored formats of an export and of the outbox.
//!
//! What JSON has is written as JSON has it, and the rest as an array that starts with the type's name. So a level
//! of nesting costs one level of JSON, and the deepest headers stay within what parsers accept.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Map, Value, json};

use super::{HeaderValue, Headers};

pub(super) fn serialize<S: Serializer>(headers: &Headers, serializer: S) -> Result<S::Ok, S::Error> {
    write_table(headers).serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Headers, D::Error> {
    let header = |(name, value): (String, Value)| match read(&value) {
        Some(value) => Ok((name, value)),
        None => Err(D::Error::custom(format!(r#"the header {name:?} needs a type that fits it, as ["i32", 5] has"#))),
    };
    Map::deserialize(deserializer)?.into_iter().map(header).collect()
}

fn write_table(table: &Headers) -> Value {
    table.iter().map(|(name, value)| (name.clone(), write(value))).collect()
}

fn write(value: &HeaderValue) -> Value {
    match value {
        HeaderValue::Void => Value::Null,
        HeaderValue::Bool(value) => json!(value),
        HeaderValue::Text(text) => json!(text),
        HeaderValue::Table(table) => write_table(table),
        HeaderValue::Array(items) => [json!("array")].into_iter().chain(items.iter().map(write)).collect(),
        HeaderValue::I8(number) => json!(["i8", number]),
        HeaderValue::U8(number) => json!(["u8", number]),
        HeaderValue::I16(number) => json!(["i16", number]),
        HeaderValue::U16(number) => json!(["u16", number]),
        HeaderValue::I32(number) => json!(["i32", number]),
        HeaderValue::U32(number) => json!(["u32", number]),
        HeaderValue::I64(number) => json!(["i64", number]),
        // As text, because JSON has no NaN and no infinity.
        HeaderValue::F32(number) => json!(["f32", format!("{number:?}")]),
        HeaderValue::F64(number) => json!(["f64", format!("{number:?}")]),
        HeaderValue::Decimal { scale, value } => json!(["decimal", value, scale]),
        HeaderValue::Timestamp(seconds) => json!(["timestamp", seconds]),
        HeaderValue::RawText(bytes) => json!(["raw-text", BASE64_STANDARD.encode(bytes)]),
        HeaderValue::Bytes(bytes) => json!(["bytes", BASE64_STANDARD.encode(bytes)]),
    }
}

fn read(value: &Value) -> Option<HeaderValue> {
    let (kind, content) = match value {
        Value::Null => return Some(HeaderValue::Void),
        Value::Bool(value) => return Some(HeaderValue::Bool(*value)),
        Value::String(text) => return Some(HeaderValue::Text(text.clone())),
        Value::Object(table) => {
            let entries = table.iter().map(|(name, value)| Some((name.clone(), read(value)?)));
            return entries.collect::<Option<_>>().map(HeaderValue::Table);
        }
        Value::Number(_) => return None,
        Value::Array(typed) => typed.split_first()?,
    };
    Some(match (kind.as_str()?, content) {
        ("array", items) => HeaderValue::Array(items.iter().map(read).collect::<Option<_>>()?),
        ("i8", [value]) => HeaderValue::I8(number(value)?),
        ("u8", [value]) => HeaderValue::U8(number(value)?),
        ("i16", [value]) => HeaderValue::I16(number(value)?),
        ("u16", [value]) => HeaderValue::U16(number(value)?),
        ("i32", [value]) => HeaderValue::I32(number(value)?),
        ("u32", [value]) => HeaderValue::U32(number(value)?),
        ("i64", [value]) => HeaderValue::I64(number(value)?),
        ("f32", [Value::String(text)]) => HeaderValue::F32(text.parse().ok()?),
        ("f64", [Value::String(text)]) => HeaderValue::F64(text.parse().ok()?),
        ("decimal", [value, scale]) => HeaderValue::Decimal { scale: number(scale)?, value: number(value)? },
        ("timestamp", [value]) => HeaderValue::Timestamp(number(value)?),
        ("raw-text", [Value::String(text)]) => HeaderValue::RawText(BASE64_STANDARD.decode(text).ok()?.into()),
        ("bytes", [Value::String(text)]) => HeaderValue::Bytes(BASE64_STANDARD.decode(text).ok()?.into()),
        _ => return None,
    })
}

fn number<'a, N: Deserialize<'a>>(value: &'a Value) -> Option<N> {
    N::deserialize(value).ok()
}
