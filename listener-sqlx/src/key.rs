//! Ids and keys as they are stored. Every later release must give the same text for the same value.

use std::fmt::Write;

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Longer text is replaced by its digest, because an index takes only short entries.
const LONGEST: usize = 255;

/// Text that any database can hold, and that differs whenever the values differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(String);

/// Why a value is no key. It reads on from "its id" or "its key".
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NoKey {
    #[error("is missing or empty")]
    Missing,
    #[error("is not text, a whole number or a tuple of those")]
    Unsuitable,
}

impl Key {
    /// `part` tells apart the parts of a producer's batch, which share their properties.
    pub(crate) fn of(value: &impl Serialize, part: Option<u32>) -> Result<Self, NoKey> {
        let mut text = String::new();
        match serde_json::to_value(value).map_err(|_| NoKey::Unsuitable)? {
            Value::Array(items) => write_items(&mut text, &items)?,
            single => write_value(&mut text, &single)?,
        }
        Ok(Self::finish(text, part))
    }

    pub(crate) fn of_bytes(bytes: &[u8], part: Option<u32>) -> Result<Self, NoKey> {
        let mut text = String::new();
        write_escaped(&mut text, bytes)?;
        Ok(Self::finish(text, part))
    }

    fn finish(mut text: String, part: Option<u32>) -> Self {
        text.extend(part.map(|part| format!("#{part}")));
        // No other key starts like this: an escape has two hexadecimal digits.
        Self(if text.len() > LONGEST { format!("%sha256:{}", hex::encode(Sha256::digest(&text))) } else { text })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

fn write_items(text: &mut String, items: &[Value]) -> Result<(), NoKey> {
    let (first, rest) = items.split_first().ok_or(NoKey::Missing)?;
    write_value(text, first)?;
    rest.iter().try_for_each(|item| {
        text.push(',');
        write_value(text, item)
    })
}

fn write_value(text: &mut String, value: &Value) -> Result<(), NoKey> {
    match value {
        Value::Null => return Err(NoKey::Missing),
        Value::String(string) => write_escaped(text, string.as_bytes())?,
        // Rounding makes different numbers equal, and a map has no fixed order.
        Value::Number(number) if number.is_f64() => return Err(NoKey::Unsuitable),
        Value::Object(_) => return Err(NoKey::Unsuitable),
        Value::Number(_) | Value::Bool(_) => text.push_str(&value.to_string()),
        Value::Array(items) => {
            text.push('[');
            write_items(text, items)?;
            text.push(']');
        }
    }
    Ok(())
}

fn write_escaped(text: &mut String, bytes: &[u8]) -> Result<(), NoKey> {
    // An empty id is a field that nobody filled in, and would make all such messages duplicates of the first.
    if bytes.is_empty() {
        return Err(NoKey::Missing);
    }
    let escape = |text: &mut String, byte: u8| write!(text, "%{byte:02X}").expect("a string takes any text");
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\0'..='\x1f' | '\x7f' | '%' | '#' | ',' | '[' | ']' => escape(text, character as u8),
                _ => text.push(character),
            }
        }
        chunk.invalid().iter().for_each(|&byte| escape(text, byte));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(value: impl Serialize) -> String {
        Key::of(&value, None).unwrap().0
    }

    #[test]
    fn the_stored_form_of_a_key_never_changes() {
        assert_eq!(text("p-1 Zürich"), "p-1 Zürich");
        assert_eq!(text(Some(-7)), "-7");
        assert_eq!(text(("acme", u64::MAX, (true, "x"))), "acme,18446744073709551615,[true,x]");
        assert_eq!(text("a,b#1%[\0]\n"), "a%2Cb%231%25%5B%00%5D%0A");
        assert_eq!(Key::of_bytes(b"a\xff\xc3", Some(2)).unwrap().0, "a%FF%C3#2");
        assert_eq!(text("a".repeat(255)), "a".repeat(255));
        assert_eq!(text("a".repeat(256)), "%sha256:02d7160d77e18c6447be80c2e355c7ed4388545271702c50253b0914c65ce5fe");
    }

    #[test]
    fn values_that_look_alike_stay_apart() {
        assert_ne!(text(("a,b", "c")), text(("a", "b,c")));
        assert_ne!(text((("a", "b"), "c")), text(("a", ("b", "c"))));
        assert_ne!(Key::of(&"a#1", None), Key::of(&"a", Some(1)));
        assert_ne!(text(text("a".repeat(256))), text("a".repeat(256)));
    }

    #[test]
    fn a_value_that_could_stand_for_many_messages_is_no_key() {
        assert_eq!(Key::of(&"", None), Err(NoKey::Missing));
        assert_eq!(Key::of(&(), None), Err(NoKey::Missing));
        assert_eq!(Key::of(&("acme", None::<u8>), None), Err(NoKey::Missing));
        assert_eq!(Key::of(&Vec::<u8>::new(), Some(1)), Err(NoKey::Missing));
        assert_eq!(Key::of(&1e30, None), Err(NoKey::Unsuitable));
    }
}
