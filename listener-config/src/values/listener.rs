use std::{
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

/// Everything in force for one listener, after all layers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ListenerSettings {
    /// Without duplicates. Empty only when code binds a private queue.
    pub queues: Vec<String>,
    /// The named set of settings that it uses.
    pub factory: Option<String>,
    /// The fewest workers.
    pub concurrency: NonZeroU16,
    /// The most workers; never below `concurrency`.
    pub max_concurrency: NonZeroU16,
    /// How long workers must be spare before they are removed.
    pub scale_down_delay: Duration,
    /// Unacknowledged messages per consumer.
    pub prefetch: Prefetch,
    /// What [`Prefetch::Auto`] may hold.
    pub max_buffered_bytes: u64,
    /// [`AcknowledgeMode::Manual`] exactly when the handler takes `Ack`.
    pub acknowledge_mode: AcknowledgeMode,
    /// What a transient failure gets.
    pub retry: RetrySettings,
    /// Where a message goes when it has failed for good.
    pub dead_letter: DeadLetterSettings,
    /// `None` leaves it to the listener's workers and queues.
    pub ordering: Option<Ordering>,
    /// Where a message's ordering key is.
    pub order_by: Option<OrderBy>,
    /// Whether the consumer asks to be the queue's only one.
    pub exclusive: bool,
    /// The consumer's priority.
    pub priority: Option<i32>,
    /// Consume `<queue>.0` to `<queue>.<n - 1>` instead of the one queue.
    pub partitions: Option<NonZeroU16>,
    /// The limit on one call.
    pub handler_timeout: Option<Duration>,
    /// The limit on stopping.
    pub shutdown_timeout: Duration,
    /// Whether stopping skips the buffer.
    pub force_stop: bool,
    /// Whether it starts consuming by itself.
    pub auto_startup: bool,
    /// Whether the start fails when all of its queues are missing.
    pub missing_queues_fatal: bool,
    /// The period of idle events.
    pub idle_event_interval: Option<Duration>,
    /// Whether a Spring producer's batch is split into its parts.
    pub de_batching: bool,
    /// The most calls in a period.
    pub rate_limit: Option<Rate>,
    /// The name of a shared limit, which exists.
    pub limit: Option<String>,
    /// `None` when it is off.
    pub circuit_breaker: Option<BreakerSettings>,
    /// The most messages in a batch.
    pub batch_size: NonZeroU16,
    /// How long a batch waits to fill.
    pub batch_timeout: Duration,
    /// The broker's limit on holding a message, which AMQP does not reveal.
    pub consumer_timeout: Duration,
    /// The largest body that reaches a handler, in bytes.
    pub max_body_size: u64,
    /// The largest size to which a compressed body may inflate, in bytes.
    pub max_inflated_size: u64,
    /// How long the inbox remembers a message's id.
    pub inbox_retention: Duration,
}

/// Unacknowledged messages per consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetch {
    /// The container chooses.
    Auto,
    /// Exactly this many.
    Fixed(NonZeroU16),
}

/// Who settles a message, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcknowledgeMode {
    /// The container, after the handler returns.
    Auto,
    /// The handler, through `Ack`.
    Manual,
    /// The container, when a worker starts it.
    None,
}

/// Retry with backoff.
#[derive(Clone, Debug, PartialEq)]
pub struct RetrySettings {
    /// Calls in all, the first included. `None` is without limit.
    pub max_attempts: Option<NonZeroU32>,
    /// The first wait.
    pub initial_interval: Duration,
    /// The growth from one wait to the next; finite and at least 1.
    pub multiplier: f64,
    /// The longest wait; never below `initial_interval`.
    pub max_interval: Duration,
    /// Whether long waits are spent on the broker. Never with [`DeadLetterMode::Reject`].
    pub delay_queues: bool,
}

/// Dead-lettering.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetterSettings {
    /// Who moves the message.
    pub mode: DeadLetterMode,
    /// The dead-letter queue, instead of `<queue>.dlq`.
    pub queue: Option<String>,
    /// An exchange to publish dead letters to.
    pub exchange: Option<String>,
    /// The routing key for `exchange`.
    pub routing_key: Option<String>,
}

/// Who moves a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadLetterMode {
    /// The container publishes a copy that says why, then acks the original.
    Republish,
    /// The container rejects it, and the broker follows the queue's dead-letter exchange.
    Reject,
}

/// Whether a listener keeps queue order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// Queue order; a retry holds the line.
    Strict,
    /// No order.
    None,
}

/// Where a message's ordering key is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderBy {
    /// The routing key that it was published with.
    RoutingKey,
    /// The header of this name.
    Header(String),
    /// This JSON pointer into the body.
    Json(String),
    /// The queue that it came from.
    Queue,
}

/// So many in a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// How many.
    pub count: NonZeroU32,
    /// In how long; never zero.
    pub period: Duration,
}

/// When a circuit breaker opens, and how often it probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BreakerSettings {
    /// Transient failures in a row that open it.
    pub failure_threshold: NonZeroU32,
    /// The wait before the first probe.
    pub initial_interval: Duration,
    /// The longest wait between probes; never below `initial_interval`.
    pub max_interval: Duration,
}
