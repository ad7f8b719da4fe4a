use std::collections::BTreeMap;

/// Exchanges and queues to declare at start and after every reconnect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    /// With distinct names.
    pub exchanges: Vec<ExchangeSettings>,
    /// With distinct names.
    pub queues: Vec<QueueSettings>,
}

/// An exchange to declare.
#[derive(Clone, Debug, PartialEq)]
pub struct ExchangeSettings {
    /// Never empty.
    pub name: String,
    /// `direct`, `topic`, `fanout`, `headers`, or a plugin's `x-…`.
    pub kind: String,
    /// Whether it survives a restart of the broker.
    pub durable: bool,
    /// Whether it is deleted with its last binding.
    pub auto_delete: bool,
    /// Whether only other exchanges may publish to it.
    pub internal: bool,
    /// Such as `alternate-exchange`.
    pub arguments: Arguments,
}

/// A durable queue to declare.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueSettings {
    /// Never empty.
    pub name: String,
    /// Quorum unless told otherwise.
    pub kind: QueueType,
    /// Whether the broker delivers to one consumer at a time.
    pub single_active_consumer: bool,
    /// Without `x-queue-type` and `x-single-active-consumer`, which have fields of their own.
    pub arguments: Arguments,
    /// What it receives.
    pub bindings: Vec<BindingSettings>,
}

/// How the broker stores a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueType {
    /// Replicated.
    Quorum,
    /// On one node.
    Classic,
}

/// A binding of a queue to an exchange.
#[derive(Clone, Debug, PartialEq)]
pub struct BindingSettings {
    /// Never empty.
    pub exchange: String,
    /// The routing key or pattern.
    pub key: String,
    /// What a headers exchange matches.
    pub arguments: Arguments,
}

/// Arguments of a declaration, with their names exactly as written.
pub type Arguments = BTreeMap<String, Argument>;

/// The value of an argument.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// Anything else.
    Text(String),
}
