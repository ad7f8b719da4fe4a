use crate::broker::{BrokerError, BrokerErrorKind};

/// Why a message was not confirmed, or a request got no reply.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct PublishError {
    kind: PublishErrorKind,
    may_have_arrived: bool,
    text: String,
}

/// The kinds of [`PublishError`] that call for different responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PublishErrorKind {
    /// The message is mandatory and reached no queue.
    Unroutable,
    /// The exchange does not exist.
    NoSuchExchange,
    /// The user may not publish there.
    Forbidden,
    /// A queue refused the message, as a full one does.
    Refused,
    /// It can never be sent as it is: it is too large, has an invalid property, or could not be serialised.
    Invalid,
    /// The broker refused the login, or TLS failed.
    Login,
    /// The connection ended before the confirm or the reply came.
    ConnectionLost,
    /// No confirm came in time. The broker may be away or blocked.
    TimedOut,
    /// The request was sent, and no reply came in time.
    NoReply,
    /// The publisher was closed.
    Closed,
}

impl PublishError {
    pub(super) fn new(kind: PublishErrorKind, may_have_arrived: bool, text: impl Into<String>) -> Self {
        Self { kind, may_have_arrived, text: text.into() }
    }

    /// What a caller can act on.
    pub fn kind(&self) -> PublishErrorKind {
        self.kind
    }

    /// Whether a queue may have the message all the same, so that sending it again could duplicate it.
    pub fn may_have_arrived(&self) -> bool {
        self.may_have_arrived
    }
}

/// How a message failed, before it is put in the container's terms or the user's.
#[derive(Debug)]
pub(super) struct Unconfirmed {
    pub cause: BrokerError,
    pub may_have_arrived: bool,
    /// The exchange and routing key, where they are still known.
    pub destination: Option<(String, String)>,
}

impl From<Unconfirmed> for PublishError {
    fn from(Unconfirmed { cause, may_have_arrived, destination }: Unconfirmed) -> Self {
        let (kind, remedy) = match cause.kind() {
            BrokerErrorKind::Unroutable => {
                (PublishErrorKind::Unroutable, ". Declare or bind a queue for it, or send it with `mandatory(false)`")
            }
            BrokerErrorKind::NotFound => (PublishErrorKind::NoSuchExchange, ". Declare the exchange first"),
            BrokerErrorKind::AccessRefused => (PublishErrorKind::Forbidden, ""),
            BrokerErrorKind::Refused => (PublishErrorKind::Refused, ""),
            BrokerErrorKind::Invalid | BrokerErrorKind::Mismatch => (PublishErrorKind::Invalid, ""),
            BrokerErrorKind::Login | BrokerErrorKind::Tls => (PublishErrorKind::Login, ""),
            BrokerErrorKind::TimedOut => (PublishErrorKind::TimedOut, ""),
            _ => (PublishErrorKind::ConnectionLost, ""),
        };
        let place = destination.map(|destination| format!(" to {}", place(&destination))).unwrap_or_default();
        let doubt = if may_have_arrived { ". The message may have arrived" } else { "" };
        Self::new(kind, may_have_arrived, format!("publishing{place} failed: {cause}{remedy}{doubt}"))
    }
}

pub(super) fn place((exchange, key): &(String, String)) -> String {
    if exchange.is_empty() { format!("queue {key:?}") } else { format!("exchange {exchange:?} with key {key:?}") }
}
