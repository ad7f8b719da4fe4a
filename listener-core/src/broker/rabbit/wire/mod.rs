//! The bytes of the frames that carry messages. No I/O happens here.

pub(super) mod decode;
pub(super) mod encode;
pub(super) mod frame;
mod raw;
#[cfg(test)]
mod tests;

/// How deep tables and arrays may nest, counting the headers themselves. It bounds recursion.
const MAX_NESTING: usize = 64;

/// The class of every method that concerns a message.
pub(super) const BASIC: u16 = 60;

const PERSISTENT: u8 = 2;

/// The bits of a content header that say which properties follow.
mod flag {
    pub(super) const CONTENT_TYPE: u16 = 1 << 15;
    pub(super) const CONTENT_ENCODING: u16 = 1 << 14;
    pub(super) const HEADERS: u16 = 1 << 13;
    pub(super) const DELIVERY_MODE: u16 = 1 << 12;
    pub(super) const PRIORITY: u16 = 1 << 11;
    pub(super) const CORRELATION_ID: u16 = 1 << 10;
    pub(super) const REPLY_TO: u16 = 1 << 9;
    pub(super) const EXPIRATION: u16 = 1 << 8;
    pub(super) const MESSAGE_ID: u16 = 1 << 7;
    pub(super) const TIMESTAMP: u16 = 1 << 6;
    pub(super) const TYPE: u16 = 1 << 5;
    pub(super) const USER_ID: u16 = 1 << 4;
    pub(super) const APP_ID: u16 = 1 << 3;
}
