//! How bytes that are not text travel through fields that hold text. The names are a stored format.

use bytes::Bytes;

use crate::message::{HeaderValue, Headers, stored};

pub(super) const EXCHANGE: &str = "x-listener-raw-exchange";
pub(super) const ROUTING_KEY: &str = "x-listener-raw-routing-key";
pub(super) const CONTENT_TYPE: &str = "x-listener-raw-content-type";
pub(super) const CONTENT_ENCODING: &str = "x-listener-raw-content-encoding";
pub(super) const CORRELATION_ID: &str = stored::RAW_CORRELATION_ID;
pub(super) const REPLY_TO: &str = "x-listener-raw-reply-to";
pub(super) const EXPIRATION: &str = "x-listener-raw-expiration";
pub(super) const MESSAGE_ID: &str = stored::RAW_MESSAGE_ID;
pub(super) const TYPE: &str = "x-listener-raw-type";
pub(super) const USER_ID: &str = "x-listener-raw-user-id";
pub(super) const APP_ID: &str = "x-listener-raw-app-id";

/// Holds, as AMQP encodes them, the headers that [`Headers`] cannot.
pub(super) const HEADERS: &str = "x-listener-raw-headers";

/// Followed by a header's name in hexadecimal.
const NAME_PREFIX: &str = "x-listener-raw-name-";

/// The bytes as text, if the protocol allows them in a short string: UTF-8 without NUL.
pub(super) fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|_| !bytes.contains(&0))
}

/// Unlike a lossy conversion this keeps different ids different, which deduplication relies on.
fn stand_in(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

/// The text of a field. Bytes that are not text go into `header`, and a stand-in takes their place.
pub(super) fn field_text(bytes: &[u8], header: &str, moved: &mut Headers) -> String {
    as_text(bytes).map(str::to_owned).unwrap_or_else(|| {
        moved.insert(header.to_owned(), Bytes::copy_from_slice(bytes).into());
        stand_in(bytes)
    })
}

/// The bytes that [`field_text`] moved into `header`, unless the field has been given another value since.
pub(super) fn field_bytes<'a>(text: Option<&str>, header: &str, headers: &'a Headers) -> Option<&'a [u8]> {
    let HeaderValue::Bytes(bytes) = headers.get(header)? else { return None };
    let unchanged = match text {
        Some(text) => text == stand_in(bytes),
        // A copy leaves these two out on purpose: the broker acts on them.
        None => header != USER_ID && header != EXPIRATION,
    };
    (unchanged && was_moved(bytes)).then_some(bytes)
}

pub(super) fn name_text(bytes: &[u8]) -> String {
    as_text(bytes).map_or_else(|| format!("{NAME_PREFIX}{}", hex::encode(bytes)), str::to_owned)
}

/// The bytes that [`name_text`] replaced by this name, if it did.
pub(super) fn name_bytes(name: &str) -> Option<Vec<u8>> {
    hex::decode(name.strip_prefix(NAME_PREFIX)?).ok().filter(|bytes| was_moved(bytes))
}

/// Any producer can write these headers. Restoring only what we would have moved keeps one from becoming `CC`, say.
fn was_moved(bytes: &[u8]) -> bool {
    bytes.len() <= u8::MAX.into() && as_text(bytes).is_none()
}
