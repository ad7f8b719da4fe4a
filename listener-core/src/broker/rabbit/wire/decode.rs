//! Reads messages. Whatever a broker lets a producer put into one, it is read, and nothing of it is lost.

use std::{collections::btree_map::Entry, sync::Arc};

use bytes::{Buf, Bytes};

use super::{MAX_NESTING, PERSISTENT, flag, frame::Malformed, raw};
use crate::message::{Delivery, DeliveryTag, HeaderValue, Headers, Properties};

/// Reads the arguments of `basic.deliver` that follow the consumer's tag.
pub(crate) fn delivery(mut input: &[u8], queue: Arc<str>) -> Result<Delivery, Malformed> {
    let tag = DeliveryTag(input.try_get_u64()?);
    let redelivered = input.try_get_u8()? & 1 != 0;
    addressed(input, tag, redelivered, queue)
}

/// Reads the arguments of `basic.return`. The result has no tag and no queue.
pub(crate) fn returned(mut input: &[u8]) -> Result<Delivery, Malformed> {
    let _code_and_text = (input.try_get_u16()?, short(&mut input)?);
    addressed(input, DeliveryTag(0), false, Arc::default())
}

fn addressed(mut input: &[u8], tag: DeliveryTag, redelivered: bool, queue: Arc<str>) -> Result<Delivery, Malformed> {
    let mut properties = Properties::default();
    let exchange = raw::field_text(short(&mut input)?, raw::EXCHANGE, &mut properties.headers);
    let routing_key = raw::field_text(short(&mut input)?, raw::ROUTING_KEY, &mut properties.headers);
    Ok(Delivery { tag, queue, exchange, routing_key, redelivered, properties, body: Bytes::new() })
}

/// Reads a content header into `into`, whose headers it adds to. Returns the size of the body.
pub(crate) fn content_header(mut input: &[u8], into: &mut Properties) -> Result<u64, Malformed> {
    let input = &mut input;
    let _class_and_weight = input.try_get_u32()?;
    let body_size = input.try_get_u64()?;
    let flags = input.try_get_u16()?;
    let has = |flag: u16| flags & flag != 0;
    let mut text = |input: &mut &[u8], flag, header| {
        has(flag).then(|| short(input).map(|bytes| raw::field_text(bytes, header, &mut into.headers))).transpose()
    };

    into.content_type = text(input, flag::CONTENT_TYPE, raw::CONTENT_TYPE)?;
    into.content_encoding = text(input, flag::CONTENT_ENCODING, raw::CONTENT_ENCODING)?;
    let mut headers = if has(flag::HEADERS) { headers(long(input)?) } else { Headers::new() };
    into.persistent = has(flag::DELIVERY_MODE) && input.try_get_u8()? == PERSISTENT;
    into.priority = has(flag::PRIORITY).then(|| input.try_get_u8()).transpose()?;
    into.correlation_id = text(input, flag::CORRELATION_ID, raw::CORRELATION_ID)?;
    into.reply_to = text(input, flag::REPLY_TO, raw::REPLY_TO)?;
    into.expiration = text(input, flag::EXPIRATION, raw::EXPIRATION)?;
    into.message_id = text(input, flag::MESSAGE_ID, raw::MESSAGE_ID)?;
    into.timestamp = has(flag::TIMESTAMP).then(|| input.try_get_u64()).transpose()?;
    into.kind = text(input, flag::TYPE, raw::TYPE)?;
    into.user_id = text(input, flag::USER_ID, raw::USER_ID)?;
    into.app_id = text(input, flag::APP_ID, raw::APP_ID)?;

    headers.append(&mut into.headers);
    into.headers = headers;
    Ok(body_size)
}

/// A header that nests too deep, repeats a name or is malformed is kept as it came, in [`raw::HEADERS`].
fn headers(mut input: &[u8]) -> Headers {
    let mut headers = Headers::new();
    let mut unread = Vec::new();
    while !input.is_empty() {
        let start = input;
        let Ok((name, kind, content)) = entry(&mut input) else {
            unread.extend_from_slice(start);
            break;
        };
        match (headers.entry(raw::name_text(name)), value(kind, content, 1)) {
            (Entry::Vacant(slot), Ok(value)) => drop(slot.insert(value)),
            _ => unread.extend_from_slice(&start[..start.len() - input.len()]),
        }
    }
    if !unread.is_empty() {
        if let Some(HeaderValue::Bytes(earlier)) = headers.get(raw::HEADERS) {
            unread.splice(..0, earlier.iter().copied());
        }
        headers.insert(raw::HEADERS.to_owned(), Bytes::from(unread).into());
    }
    headers
}

fn entry<'a>(input: &mut &'a [u8]) -> Result<(&'a [u8], u8, &'a [u8]), Malformed> {
    let name = short(input)?;
    field(input).map(|(kind, content)| (name, kind, content))
}

/// Takes a value's type and its bytes, without looking inside them.
fn field<'a>(input: &mut &'a [u8]) -> Result<(u8, &'a [u8]), Malformed> {
    let kind = input.try_get_u8()?;
    let length = match kind {
        b'V' => 0,
        b't' | b'b' | b'B' => 1,
        b's' | b'U' | b'u' => 2,
        b'I' | b'i' | b'f' => 4,
        b'D' => 5,
        b'l' | b'L' | b'd' | b'T' => 8,
        b'S' | b'x' | b'A' | b'F' => input.try_get_u32()? as usize,
        _ => return Err(Malformed),
    };
    Ok((kind, input.split_off(..length).ok_or(Malformed)?))
}

/// `depth` counts the tables and arrays around the value.
fn value(kind: u8, mut content: &[u8], depth: usize) -> Result<HeaderValue, Malformed> {
    Ok(match kind {
        b'V' => HeaderValue::Void,
        b't' => HeaderValue::Bool(content.try_get_u8()? != 0),
        b'b' => HeaderValue::I8(content.try_get_i8()?),
        b'B' => HeaderValue::U8(content.try_get_u8()?),
        b's' | b'U' => HeaderValue::I16(content.try_get_i16()?),
        b'u' => HeaderValue::U16(content.try_get_u16()?),
        b'I' => HeaderValue::I32(content.try_get_i32()?),
        b'i' => HeaderValue::U32(content.try_get_u32()?),
        b'l' | b'L' => HeaderValue::I64(content.try_get_i64()?),
        b'f' => HeaderValue::F32(content.try_get_f32()?),
        b'd' => HeaderValue::F64(content.try_get_f64()?),
        b'D' => HeaderValue::Decimal { scale: content.try_get_u8()?, value: content.try_get_u32()? },
        b'T' => HeaderValue::Timestamp(content.try_get_u64()?),
        b'S' => String::from_utf8(content.to_vec())
            .map_or_else(|error| HeaderValue::RawText(error.into_bytes().into()), HeaderValue::Text),
        b'x' => HeaderValue::Bytes(Bytes::copy_from_slice(content)),
        b'A' if depth < MAX_NESTING => {
            let mut items = Vec::new();
            while !content.is_empty() {
                let (kind, item) = field(&mut content)?;
                items.push(value(kind, item, depth + 1)?);
            }
            HeaderValue::Array(items)
        }
        b'F' if depth < MAX_NESTING => {
            let mut table = Headers::new();
            while !content.is_empty() {
                let (name, kind, item) = entry(&mut content)?;
                if table.insert(raw::name_text(name), value(kind, item, depth + 1)?).is_some() {
                    return Err(Malformed);
                }
            }
            HeaderValue::Table(table)
        }
        _ => return Err(Malformed),
    })
}

/// Takes a string of up to 255 bytes.
pub(crate) fn short<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = input.try_get_u8()?;
    input.split_off(..usize::from(length)).ok_or(Malformed)
}

fn long<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = input.try_get_u32()?;
    input.split_off(..length as usize).ok_or(Malformed)
}
