//! Where one frame ends and the next begins.

use lapin::protocol::constants::{FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD};

/// The bytes of a frame before its payload: kind, channel and length.
const PREFIX: usize = 7;

/// The bytes of a frame around its payload.
pub(crate) const OVERHEAD: usize = PREFIX + 1;

/// A content header cannot be split, so the broker relays one that is larger than the agreed frame size.
const MAX_PAYLOAD: usize = 16 << 20;

/// Bytes that do not follow the protocol.
#[derive(Debug, PartialEq)]
pub(crate) struct Malformed;

impl From<bytes::TryGetError> for Malformed {
    fn from(_: bytes::TryGetError) -> Self {
        Self
    }
}

pub(crate) struct Frame<'a> {
    pub(crate) kind: u8,
    pub(crate) channel: u16,
    pub(crate) payload: &'a [u8],
    /// All of it, as it travels.
    pub(crate) bytes: &'a [u8],
}

/// Takes the first frame off `input`, if all of it is there.
pub(crate) fn take<'a>(input: &mut &'a [u8]) -> Result<Option<Frame<'a>>, Malformed> {
    let Some(&[kind, c0, c1, length @ ..]) = input.first_chunk::<PREFIX>() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_PAYLOAD || !matches!(kind, FRAME_METHOD | FRAME_HEADER | FRAME_BODY | FRAME_HEARTBEAT) {
        return Err(Malformed);
    }
    let Some(bytes) = input.split_off(..length + OVERHEAD) else { return Ok(None) };
    match &bytes[PREFIX..] {
        [payload @ .., FRAME_END] => Ok(Some(Frame { kind, channel: u16::from_be_bytes([c0, c1]), payload, bytes })),
        _ => Err(Malformed),
    }
}

/// Appends a frame whose payload is what `payload` appends.
pub(crate) fn put<T>(out: &mut Vec<u8>, kind: u8, channel: u16, payload: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.push(kind);
    out.extend(channel.to_be_bytes());
    let result = put_sized(out, payload);
    out.push(FRAME_END);
    result
}

/// Appends what `content` appends, after its length. What is too long for that is too long for a frame as well.
pub(super) fn put_sized<T>(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend([0; 4]);
    let start = out.len();
    let result = content(out);
    let length = u32::try_from(out.len() - start).unwrap_or(u32::MAX);
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    result
}
