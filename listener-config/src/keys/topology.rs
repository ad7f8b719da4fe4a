use super::{Key, Kind::*, key};

/// The keys of an item of `topology.exchanges`, besides `arguments`.
pub(crate) static EXCHANGE: &[Key] = &[
    key("name", Name, "", "Required."),
    key("type", Name, "direct", "`direct`, `topic`, `fanout`, `headers`, or a plugin's `x-…`."),
    key("durable", Flag, "true", "Survive a restart of the broker."),
    key("auto-delete", Flag, "false", "Be deleted with the last binding."),
    key("internal", Flag, "false", "Take messages only from other exchanges."),
];

/// The keys of an item of `topology.queues`, besides `arguments` and `bindings`.
pub(crate) static QUEUE: &[Key] = &[
    key("name", Name, "", "Required."),
    key("type", Choice(&["quorum", "classic"]), "quorum", "How the broker stores it."),
    key("durable", Flag, "true", "Only `true` is accepted."),
    key("single-active-consumer", Flag, "false", "Deliver to one consumer at a time."),
];

/// The keys of an item of a queue's `bindings`, besides `arguments`.
pub(crate) static BINDING: &[Key] = &[
    key("exchange", Name, "", "Required."),
    key("key", Name, "", "The routing key or pattern."),
    key("routing-key", Alias("key"), "", ""),
];
