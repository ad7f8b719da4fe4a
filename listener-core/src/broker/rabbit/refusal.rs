//! What the broker means when it closes a channel or a connection.

use std::{fmt::Display, io};

use bytes::Buf;
use tokio_rustls::rustls;

use super::wire::{
    BASIC, decode,
    frame::{self, Frame, Malformed},
};
use crate::{
    broker::{BrokerError, BrokerErrorKind as Kind},
    message::Outgoing,
};

/// The arguments of `channel.close` and `connection.close`.
pub(super) struct Refusal {
    code: u16,
    text: String,
    /// The class and number of the method that was refused, or zeros.
    method: (u16, u16),
}

const EXCHANGE: u16 = 40;
const QUEUE: u16 = 50;
const CONSUME: (u16, u16) = (BASIC, 20);
const PUBLISH: (u16, u16) = (BASIC, 40);

impl Refusal {
    pub(super) fn read(mut input: &[u8]) -> Result<Self, Malformed> {
        let code = input.try_get_u16()?;
        // The broker cuts its text at 255 bytes, in mid-character if need be, and quotes what producers sent.
        let text = String::from_utf8_lossy(decode::short(&mut input)?).replace(char::is_control, " ");
        Ok(Self { code, text, method: (input.try_get_u16()?, input.try_get_u16()?) })
    }

    pub(super) fn of_login(&self) -> BrokerError {
        let kind = match self.code {
            403 => Kind::Login,
            530 if !self.text.contains("limit (") && !self.text.ends_with("is down") => Kind::Login,
            _ => Kind::Unreachable,
        };
        BrokerError::new(kind, format!("the broker refused the connection: {} {}", self.code, self.text))
    }

    /// `what` is `channel` or `connection`.
    pub(super) fn of(&self, what: &str) -> BrokerError {
        BrokerError::new(self.kind(), format!("the broker closed the {what}: {} {}", self.code, self.text))
    }

    fn kind(&self) -> Kind {
        let says = |words| self.text.contains(words);
        let declaring = matches!(self.method, (EXCHANGE | QUEUE, _) | CONSUME);
        match self.code {
            403 if says("exclusive") && !says("refused for user") => Kind::InUse,
            403 => Kind::AccessRefused,
            404 => Kind::NotFound,
            405 => Kind::InUse,
            406 if says("delivery acknowledgement on channel") => Kind::ConsumerTimeout,
            406 if self.method == PUBLISH => Kind::Invalid,
            406 | 503 | 540 if declaring => Kind::Mismatch,
            530 => self.consumer_limit().map_or(Kind::Closed, Kind::ConsumerLimit),
            541 if says("is deprecated") => Kind::Mismatch,
            _ => Kind::Closed,
        }
    }

    fn consumer_limit(&self) -> Option<u16> {
        let (_, rest) = self.text.split_once("reached maximum (")?;
        rest.split_once(") of consumers")?.0.parse().ok()
    }
}

/// Appends a `close` that [`Refusal::read`] has accepted, with an empty text.
pub(super) fn put_without_words(out: &mut Vec<u8>, close: &Frame<'_>) {
    let (method_and_code, rest) = close.payload.split_at(6);
    let refused_method = &rest[1 + usize::from(rest[0])..];
    frame::put(out, close.kind, close.channel, |out| out.extend([method_and_code, &[0], refused_method].concat()));
}

/// Whether the words with which the broker closed a channel point at this message.
pub(super) fn names(words: &str, message: &Outgoing) -> bool {
    let exchange = if message.exchange.is_empty() { "amq.default" } else { &message.exchange };
    let quoted =
        |field: &str, value: Option<&str>| value.is_some_and(|value| words.contains(&format!("{field} '{value}'")));
    quoted("exchange", Some(exchange)) && !words.contains("access to topic")
        || quoted("topic", Some(&message.routing_key)) && quoted("exchange", Some(exchange))
        || quoted("user_id property set to", message.properties.user_id.as_deref())
        || quoted("invalid expiration", message.properties.expiration.as_deref())
        || words.contains(&format!("message size {} is larger", message.body.len()))
}

pub(super) fn closed(cause: impl Display) -> BrokerError {
    BrokerError::new(Kind::Closed, cause.to_string())
}

/// A failure of the socket, or of TLS on it.
pub(super) fn broken(error: &io::Error) -> BrokerError {
    match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(error) => super::tls::explain(error),
        None => closed(format_args!("the connection failed: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use lapin::protocol::parse_class;

    use super::*;

    #[test]
    fn lapin_can_read_a_close_whose_words_end_in_mid_character() {
        let payload = [0, 20, 0, 40, 1, 148, 3, b'q', 0xe8, 0xaa, 0, 50, 0, 10];
        assert!(parse_class(&payload[..]).is_err());
        assert_eq!(Refusal::read(&payload[4..]).unwrap().of("channel").kind(), Kind::NotFound);
        let mut out = Vec::new();
        put_without_words(&mut out, &Frame { kind: 1, channel: 7, payload: &payload, bytes: &[] });
        let close = frame::take(&mut &*out).unwrap().unwrap();
        assert!(close.channel == 7 && parse_class(close.payload).is_ok_and(|(rest, _)| rest.is_empty()));
    }
}
