/// Why the broker did not do what was asked. The text never holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct BrokerError {
    kind: BrokerErrorKind,
    text: String,
}

impl BrokerError {
    /// An error of this kind. The text names the cause, in the broker's words where it gave any.
    pub fn new(kind: BrokerErrorKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }

    /// What a caller can act on.
    pub fn kind(&self) -> BrokerErrorKind {
        self.kind
    }
}

/// The kinds of [`BrokerError`] that call for different responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BrokerErrorKind {
    /// No address answered. The broker may be merely down.
    Unreachable,
    /// The broker refused the user, the password or the virtual host.
    Login,
    /// A certificate or key could not be read, or one side does not trust the other.
    Tls,
    /// The channel or its connection ended. A message that was being published may or may not have arrived.
    Closed,
    /// The broker did not answer in time.
    TimedOut,
    /// The queue or exchange does not exist.
    NotFound,
    /// The user lacks a permission.
    AccessRefused,
    /// Another consumer or connection has the queue to itself, or is in the way of an exclusive one.
    InUse,
    /// A declaration differs from what exists, or has an argument that the broker does not accept.
    Mismatch,
    /// The broker allows only this many consumers on a channel.
    ConsumerLimit(u16),
    /// A delivery stayed unsettled past the broker's consumer timeout.
    ConsumerTimeout,
    /// A mandatory message reached no queue.
    Unroutable,
    /// A queue refused the message, as a full one does.
    Refused,
    /// It can never be sent as it is: a name, the headers or the body is too long, or a property is invalid.
    Invalid,
}
