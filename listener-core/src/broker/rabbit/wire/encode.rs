//! Writes messages and settlements, and refuses what the protocol cannot carry before any of it is sent.

use bytes::BufMut;
use lapin::protocol::constants::{FRAME_BODY, FRAME_HEADER, FRAME_METHOD};

use super::{BASIC, MAX_NESTING, PERSISTENT, flag, frame, raw};
use crate::{
    broker::{BrokerError, BrokerErrorKind, Settlement},
    message::{HeaderValue, Headers, Outgoing, Properties},
};

const PUBLISH: u16 = 40;
const ACK: u16 = 80;
const REJECT: u16 = 90;
const NACK: u16 = 120;

pub(crate) fn settlement(out: &mut Vec<u8>, channel: u16, settlement: Settlement) {
    let (method, tag, bits) = match settlement {
        Settlement::Ack(tag) => (ACK, tag, 0),
        Settlement::AckThrough(tag) => (ACK, tag, 0b01),
        Settlement::Reject(tag) => (REJECT, tag, 0),
        // From RabbitMQ 4.3 a nack, unlike a reject, does not count towards the delivery limit.
        Settlement::Requeue(tag) => (NACK, tag, 0b10),
    };
    frame::put(out, FRAME_METHOD, channel, |out| {
        out.put_u16(BASIC);
        out.put_u16(method);
        out.put_u64(tag.0);
        out.put_u8(bits);
    });
}

/// The two frames that come before a message's body.
pub(crate) fn head(channel: u16, message: &Outgoing, frame_max: usize) -> Result<Vec<u8>, BrokerError> {
    let Outgoing { exchange, routing_key, mandatory, properties, body } = message;
    let mut fields = Fields { headers: &properties.headers, restored: Vec::new() };
    let exchange = fields.bytes("the exchange", Some(exchange), raw::EXCHANGE)?;
    let routing_key = fields.bytes("the routing key", Some(routing_key), raw::ROUTING_KEY)?;

    let mut out = Vec::with_capacity(256);
    frame::put(&mut out, FRAME_METHOD, channel, |out| {
        out.put_u16(BASIC);
        out.put_u16(PUBLISH);
        out.put_u16(0);
        put_short(out, exchange.unwrap_or_default());
        put_short(out, routing_key.unwrap_or_default());
        out.put_u8((*mandatory).into());
    });
    let start = out.len();
    frame::put(&mut out, FRAME_HEADER, channel, |out| content_header(out, properties, body.len(), fields))?;
    match out.len() - start {
        size if size > frame_max => Err(invalid(format!(
            "the properties and headers take {size} bytes, and the broker's frame_max is {frame_max}. \
             Send fewer headers, or raise frame_max"
        ))),
        _ => Ok(out),
    }
}

/// Fails for a message that AMQP cannot carry, whatever the broker's frame size.
pub fn check_sendable(message: &Outgoing) -> Result<(), BrokerError> {
    head(0, message, usize::MAX).map(drop)
}

pub(crate) fn body(out: &mut Vec<u8>, channel: u16, body: &[u8], frame_max: usize) {
    for chunk in body.chunks(frame_max - frame::OVERHEAD) {
        frame::put(out, FRAME_BODY, channel, |out| out.put_slice(chunk));
    }
}

/// The arguments of a declaration.
pub(crate) fn arguments(arguments: &Headers) -> Result<Vec<u8>, BrokerError> {
    let mut out = Vec::new();
    put_table(&mut out, arguments.iter(), 1).map(|()| out)
}

/// Checks that `text` fits a short string.
pub(crate) fn short<'a>(what: &str, text: &'a str) -> Result<&'a str, BrokerError> {
    let fault = match text.len() {
        length @ 256.. => format!("is {length} bytes long, and AMQP allows 255. Shorten it"),
        _ if text.contains('\0') => "holds a NUL, which AMQP does not allow there. Remove it".to_owned(),
        _ => return Ok(text),
    };
    Err(invalid(format!("{what} {:?} {fault}", &text[..text.floor_char_boundary(60)])))
}

/// A message's short strings, and the headers that gave some of them their original bytes back.
struct Fields<'a> {
    headers: &'a Headers,
    restored: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    fn bytes(
        &mut self,
        what: &str,
        text: Option<&'a String>,
        header: &'static str,
    ) -> Result<Option<&'a [u8]>, BrokerError> {
        let text = text.map(String::as_str);
        if let Some(original) = raw::field_bytes(text, header, self.headers) {
            self.restored.push(header);
            return Ok(Some(original));
        }
        text.map(|text| short(what, text).map(str::as_bytes)).transpose()
    }
}

fn content_header<'a>(
    out: &mut Vec<u8>,
    properties: &'a Properties,
    body_size: usize,
    mut fields: Fields<'a>,
) -> Result<(), BrokerError> {
    let content_type = fields.bytes("content_type", properties.content_type.as_ref(), raw::CONTENT_TYPE)?;
    let encoding = fields.bytes("content_encoding", properties.content_encoding.as_ref(), raw::CONTENT_ENCODING)?;
    let correlation_id = fields.bytes("correlation_id", properties.correlation_id.as_ref(), raw::CORRELATION_ID)?;
    let reply_to = fields.bytes("reply_to", properties.reply_to.as_ref(), raw::REPLY_TO)?;
    let expiration = fields.bytes("expiration", properties.expiration.as_ref(), raw::EXPIRATION)?;
    let message_id = fields.bytes("message_id", properties.message_id.as_ref(), raw::MESSAGE_ID)?;
    let kind = fields.bytes("type", properties.kind.as_ref(), raw::TYPE)?;
    let user_id = fields.bytes("user_id", properties.user_id.as_ref(), raw::USER_ID)?;
    let app_id = fields.bytes("app_id", properties.app_id.as_ref(), raw::APP_ID)?;
    let headers = properties.headers.iter().filter(|(name, _)| !fields.restored.contains(&name.as_str()));

    out.put_u16(BASIC);
    out.put_u16(0);
    out.put_u64(body_size as u64);
    let mut list = PropertyList::new(out);
    list.put(flag::CONTENT_TYPE, content_type, put_short);
    list.put(flag::CONTENT_ENCODING, encoding, put_short);
    let headers = (properties.headers.len() > fields.restored.len()).then_some(headers);
    list.put(flag::HEADERS, headers, |out, headers| put_table(out, headers, 1)).transpose()?;
    list.put(flag::DELIVERY_MODE, properties.persistent.then_some(PERSISTENT), Vec::put_u8);
    list.put(flag::PRIORITY, properties.priority, Vec::put_u8);
    list.put(flag::CORRELATION_ID, correlation_id, put_short);
    list.put(flag::REPLY_TO, reply_to, put_short);
    list.put(flag::EXPIRATION, expiration, put_short);
    list.put(flag::MESSAGE_ID, message_id, put_short);
    list.put(flag::TIMESTAMP, properties.timestamp, Vec::put_u64);
    list.put(flag::TYPE, kind, put_short);
    list.put(flag::USER_ID, user_id, put_short);
    list.put(flag::APP_ID, app_id, put_short);
    Ok(())
}

/// Flags, followed by the properties that they announce.
struct PropertyList<'a> {
    out: &'a mut Vec<u8>,
    flags_at: usize,
    flags: u16,
}

impl<'a> PropertyList<'a> {
    fn new(out: &'a mut Vec<u8>) -> Self {
        let flags_at = out.len();
        out.put_u16(0);
        Self { out, flags_at, flags: 0 }
    }

    fn put<T, R>(&mut self, flag: u16, property: Option<T>, put: impl FnOnce(&mut Vec<u8>, T) -> R) -> Option<R> {
        let property = property?;
        self.flags |= flag;
        (&mut self.out[self.flags_at..]).put_u16(self.flags);
        Some(put(self.out, property))
    }
}

/// `depth` counts this table and those around it.
fn put_table<'a>(
    out: &mut Vec<u8>,
    mut entries: impl Iterator<Item = (&'a String, &'a HeaderValue)>,
    depth: usize,
) -> Result<(), BrokerError> {
    frame::put_sized(out, |out| {
        entries.try_for_each(|(name, value)| {
            match raw::name_bytes(name) {
                Some(original) => put_short(out, &original),
                None => put_short(out, short("the header name", name)?.as_bytes()),
            }
            put_value(out, value, depth)
        })
    })
}

fn put_value(out: &mut Vec<u8>, value: &HeaderValue, depth: usize) -> Result<(), BrokerError> {
    match value {
        HeaderValue::Void => out.put_u8(b'V'),
        HeaderValue::Bool(value) => typed(out, b't').put_u8((*value).into()),
        HeaderValue::I8(number) => typed(out, b'b').put_i8(*number),
        HeaderValue::U8(number) => typed(out, b'B').put_u8(*number),
        HeaderValue::I16(number) => typed(out, b's').put_i16(*number),
        HeaderValue::U16(number) => typed(out, b'u').put_u16(*number),
        HeaderValue::I32(number) => typed(out, b'I').put_i32(*number),
        HeaderValue::U32(number) => typed(out, b'i').put_u32(*number),
        HeaderValue::I64(number) => typed(out, b'l').put_i64(*number),
        HeaderValue::F32(number) => typed(out, b'f').put_f32(*number),
        HeaderValue::F64(number) => typed(out, b'd').put_f64(*number),
        HeaderValue::Decimal { scale, value } => {
            typed(out, b'D').put_u8(*scale);
            out.put_u32(*value);
        }
        HeaderValue::Timestamp(seconds) => typed(out, b'T').put_u64(*seconds),
        HeaderValue::Text(text) => put_long(typed(out, b'S'), text.as_bytes()),
        HeaderValue::RawText(bytes) => put_long(typed(out, b'S'), bytes),
        HeaderValue::Bytes(bytes) => put_long(typed(out, b'x'), bytes),
        HeaderValue::Array(_) | HeaderValue::Table(_) if depth >= MAX_NESTING => {
            return Err(invalid(format!("the headers nest more than {MAX_NESTING} deep. Flatten them")));
        }
        HeaderValue::Array(items) => {
            frame::put_sized(typed(out, b'A'), |out| {
                items.iter().try_for_each(|item| put_value(out, item, depth + 1))
            })?;
        }
        HeaderValue::Table(table) => put_table(typed(out, b'F'), table.iter(), depth + 1)?,
    }
    Ok(())
}

fn typed(out: &mut Vec<u8>, kind: u8) -> &mut Vec<u8> {
    out.put_u8(kind);
    out
}

/// The length has been checked, by [`short`] or by [`raw`].
fn put_short(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u8(bytes.len() as u8);
    out.put_slice(bytes);
}

fn put_long(out: &mut Vec<u8>, bytes: &[u8]) {
    frame::put_sized(out, |out| out.put_slice(bytes));
}

fn invalid(text: String) -> BrokerError {
    BrokerError::new(BrokerErrorKind::Invalid, text)
}
