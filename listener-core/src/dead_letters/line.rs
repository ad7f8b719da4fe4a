//! One line of an export. This is a stored format: every later release must read it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Letter, Origin};
use crate::message::Properties;

const VERSION: u32 = 1;

/// `Note` is the type of what is written for people and not read back.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line<Note> {
    version: u32,
    id: Option<String>,
    origin: Option<Note>,
    #[serde(default)]
    exchange: String,
    #[serde(default)]
    routing_key: String,
    #[serde(default)]
    properties: Properties,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

impl<'a> Line<&'a Origin> {
    pub(super) fn of(letter: &'a Letter) -> Self {
        let is_plain = |text: &&str| !text.contains(|it: char| it.is_control() && !it.is_ascii_whitespace());
        let body = str::from_utf8(&letter.body).ok().filter(is_plain).map(str::to_owned);
        Self {
            version: VERSION,
            id: Some(letter.id()),
            origin: Some(&letter.origin),
            exchange: letter.exchange.clone(),
            routing_key: letter.routing_key.clone(),
            properties: letter.properties.clone(),
            body_base64: body.is_none().then(|| BASE64_STANDARD.encode(&letter.body)),
            body,
        }
    }
}

/// The same text for the same properties.
pub(super) fn canonical(properties: &Properties) -> String {
    serde_json::to_value(properties).expect("every property has a JSON form").to_string()
}

pub(super) fn read(line: &[u8]) -> Result<Letter, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let explain = |error: serde_json::Error| error.to_string().replace(" at line 1 column ", " at column ");
    let Versioned { version } = serde_json::from_slice(line).map_err(explain)?;
    if version != VERSION {
        return Err(format!("it has version {version}, and this release reads version {VERSION}. Use a later release"));
    }
    let line: Line<IgnoredAny> = serde_json::from_slice(line).map_err(explain)?;
    let body = match (line.body, line.body_base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).map_err(|error| format!("body_base64: {error}"))?,
        _ => return Err("it needs exactly one of `body` and `body_base64`".to_owned()),
    };
    Ok(Letter::new(line.exchange, line.routing_key, line.properties, body.into()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};

    use super::*;
    use crate::{dead_letters::printable_json, message::arbitrary};

    prop_compose! {
        fn letters()(
            exchange in arbitrary::text(),
            routing_key in arbitrary::text(),
            properties in arbitrary::properties(),
            body in arbitrary::bytes(),
        ) -> Letter {
            Letter::new(exchange, routing_key, properties, body.into())
        }
    }

    proptest! {
        #![proptest_config(arbitrary::config())]

        #[test]
        fn any_letter_is_one_printable_line_and_is_read_as_it_was(letter in letters()) {
            let line = printable_json(&Line::of(&letter)).unwrap();
            prop_assert!(!line.contains(char::is_control));
            let parts = |it: Letter| (it.id(), it.exchange, it.routing_key, it.properties, it.body);
            prop_assert_eq!(parts(read(line.as_bytes()).unwrap()), parts(letter));
        }

        #[test]
        fn a_cut_line_is_refused_and_a_damaged_one_makes_no_panic(letter in letters(), (place, byte) in any::<(Index, u8)>()) {
            let mut line = serde_json::to_vec(&Line::of(&letter)).unwrap();
            prop_assert!(read(&line[..place.index(line.len())]).is_err());
            *place.get_mut(&mut line) = byte;
            let _ = read(&line);
        }
    }
}
