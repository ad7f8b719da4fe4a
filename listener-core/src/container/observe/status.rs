use std::{collections::BTreeMap, time::Duration};

use serde::{Serialize, Serializer};

use crate::message::DeadLetterReason;

/// What every listener was doing at one moment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Those of the start by id, then those added since.
    pub listeners: Vec<ListenerStatus>,
}

impl Status {
    /// The listener with this id.
    pub fn listener(&self, id: &str) -> Option<&ListenerStatus> {
        self.listeners.iter().find(|listener| listener.id == id)
    }

    /// Whether every listener that should consume does.
    pub fn is_ready(&self) -> bool {
        self.listeners.iter().all(|listener| listener.state.is_ready())
    }
}

/// What one listener was doing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListenerStatus {
    /// Its id.
    pub id: String,
    /// Whether it consumes.
    pub state: ListenerState,
    /// Why it is not ready, if there is more to say than the state does.
    pub reason: Option<String>,
    /// What holds it back.
    pub bottleneck: Bottleneck,
    /// Its queues.
    pub queues: Vec<QueueStatus>,
    /// The sum of its queues' counts.
    pub counts: Counts,
    /// Handler calls so far. A batch is one call.
    pub calls: u64,
    /// The mean number of messages in a call.
    pub messages_per_call: f64,
    /// Messages a second that reach a worker, over about the last second.
    pub rate: f64,
    /// How long recent calls took.
    pub handler_time: Percentiles,
    /// How long recent messages waited here for their first call.
    pub buffer_time: Percentiles,
    /// Workers now.
    pub workers: u16,
    /// Workers that have a message.
    pub busy: u16,
    /// The most messages that the broker may have sent without an ack.
    pub window: usize,
    /// Messages held: buffered, running, or waiting.
    pub unacked: usize,
    /// Messages that wait here for a worker.
    pub buffered: usize,
    /// The size of their bodies.
    pub buffered_bytes: u64,
    /// Messages that wait here for a retry, an `Ack` or a confirm.
    pub waiting: usize,
    /// How often it has lost its channel.
    pub reconnects: u64,
}

impl ListenerStatus {
    /// Its consumers on all queues.
    pub fn consumers(&self) -> usize {
        self.queues.iter().map(|queue| queue.consumers).sum()
    }

    /// The workers needed for so many messages a second, if every call took the p95 time. `None` before a call.
    pub fn workers_for(&self, rate: f64) -> Option<u32> {
        let calls = rate / self.messages_per_call;
        (self.calls > 0).then(|| ((calls * self.handler_time.p95.as_secs_f64()).ceil() as u32).max(1))
    }
}

/// Whether a listener consumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ListenerState {
    /// It has not finished its first try.
    Starting,
    /// It consumes, or waits its turn as a single active consumer, which the broker does not tell apart.
    Consuming,
    /// It consumes, but one of its queues is missing, or a copy of a failed message cannot be stored.
    Degraded,
    /// It waits for an exclusive consumer to go.
    Standby,
    /// It was paused, or has `auto-startup: false`.
    Paused,
    /// Its circuit breaker lets only probes through.
    BreakerOpen,
    /// It cannot consume, and keeps trying.
    Unavailable,
    /// It finishes its calls.
    Stopping,
    /// It has stopped.
    Stopped,
}

impl ListenerState {
    pub(super) const ALL: [Self; 9] = {
        use ListenerState::*;
        [Starting, Consuming, Degraded, Standby, Paused, BreakerOpen, Unavailable, Stopping, Stopped]
    };

    /// Its name in JSON and in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Consuming => "consuming",
            Self::Degraded => "degraded",
            Self::Standby => "standby",
            Self::Paused => "paused",
            Self::BreakerOpen => "breaker-open",
            Self::Unavailable => "unavailable",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
        }
    }

    /// Whether all is as intended. A standby and a pause are.
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Consuming | Self::Standby | Self::Paused)
    }
}

/// What keeps a listener from going faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Bottleneck {
    /// It does not consume.
    NotConsuming,
    /// It keeps up.
    NoMessages,
    /// Every worker is busy.
    Workers,
    /// Workers wait for the broker while the queue has messages.
    Window,
    /// Messages wait for earlier ones with the same key.
    Order,
    /// Workers wait for a rate limit or a shared limit.
    Limit,
    /// More workers did not help, or calls keep failing.
    Downstream,
}

impl Bottleneck {
    /// What it means, and which setting to change.
    pub fn advice(self) -> &'static str {
        match self {
            Self::NotConsuming => "It does not consume. See its state.",
            Self::NoMessages => "It keeps up with its queues. There is nothing to change.",
            Self::Workers => "Every worker is busy. Raise max-concurrency; to keep order, also set order-by.",
            Self::Window => "Workers wait for the broker. Raise prefetch or, with auto, max-buffered-bytes.",
            Self::Order => "Messages wait for earlier ones. Set a finer order-by, or ordering: none.",
            Self::Limit => "Workers wait for a limit. Raise rate-limit, or the entry under limits.",
            Self::Downstream => "What the handler calls is saturated or failing. No setting here helps.",
        }
    }
}

/// One queue of a listener.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Its name. A private queue has the listener's id.
    pub name: String,
    /// Where its dead letters go, unless that is up to an exchange or the broker.
    pub dead_letter_queue: Option<String>,
    /// The listener's consumers on it.
    pub consumers: usize,
    /// Messages that wait on the broker: at most a second old while the listener is busy, else half a minute.
    pub ready: Option<u32>,
    /// What became of its messages.
    pub counts: Counts,
}

/// What became of messages since the listener started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Deliveries.
    pub received: u64,
    /// Deliveries that the broker had handed over before.
    pub redelivered: u64,
    /// Messages that were handled.
    pub succeeded: u64,
    /// Attempts that failed.
    pub failed: u64,
    /// Failed attempts that another follows.
    pub retried: u64,
    /// Messages skipped as duplicates.
    pub duplicates: u64,
    /// Messages skipped as outdated.
    pub outdated: u64,
    /// Dead letters, by their reason.
    pub dead_letters: BTreeMap<DeadLetterReason, u64>,
}

impl Counts {
    /// Dead letters for any reason.
    pub fn dead_lettered(&self) -> u64 {
        self.dead_letters.values().sum()
    }

    pub(in crate::container) fn plus(mut self, other: &Self) -> Self {
        self.received += other.received;
        self.redelivered += other.redelivered;
        self.succeeded += other.succeeded;
        self.failed += other.failed;
        self.retried += other.retried;
        self.duplicates += other.duplicates;
        self.outdated += other.outdated;
        for (&reason, count) in &other.dead_letters {
            *self.dead_letters.entry(reason).or_default() += count;
        }
        self
    }
}

/// Durations of about the last minute of work, to two digits. They serialize as seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// The median.
    #[serde(serialize_with = "seconds")]
    pub p50: Duration,
    /// One in twenty took longer.
    #[serde(serialize_with = "seconds")]
    pub p95: Duration,
    /// One in a hundred took longer.
    #[serde(serialize_with = "seconds")]
    pub p99: Duration,
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
