use crate::message::Headers;

/// An exchange to declare.
#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    /// Its name.
    pub name: String,
    /// `direct`, `topic`, `fanout`, `headers`, or a plugin's type.
    pub kind: String,
    /// Whether it survives a restart of the broker.
    pub durable: bool,
    /// Whether it is deleted with its last binding.
    pub auto_delete: bool,
    /// Whether only other exchanges may publish to it.
    pub internal: bool,
    /// Such as `alternate-exchange`.
    pub arguments: Headers,
}

/// A queue to declare.
#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    /// Its name.
    pub name: String,
    /// Whether it belongs to the connection and dies with it. Every other queue is durable.
    pub exclusive: bool,
    /// Such as `x-queue-type`.
    pub arguments: Headers,
}

impl Queue {
    /// A quorum queue that never drops a message for being looked at, as our dead-letter queues are declared.
    /// These arguments are a stored format: the broker refuses a declaration that differs from the first.
    pub fn keeping(name: impl Into<String>) -> Self {
        // Not -1, which RabbitMQ 3 takes literally.
        let arguments = [("x-queue-type", "quorum".into()), ("x-delivery-limit", 1_000_000_000.into())];
        Self { name: name.into(), exclusive: false, arguments: arguments.map(|(k, v)| (k.to_owned(), v)).into() }
    }
}

/// A binding of a queue to an exchange.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// The queue.
    pub queue: String,
    /// The exchange.
    pub exchange: String,
    /// The routing key or pattern.
    pub key: String,
    /// What a headers exchange matches.
    pub arguments: Headers,
}

/// What the broker tells about a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueFacts {
    /// Messages that wait for a consumer. Unsettled ones are not counted.
    pub ready: u32,
    /// Its consumers, waiting ones included.
    pub consumers: u32,
}
