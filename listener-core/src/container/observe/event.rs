use std::{fmt, time::Duration};

use serde::Serialize;

use crate::{message::DeadLetterReason, policy::scaling::ScalingReason};

/// Something that happened to a listener, or to the whole service.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The listener's id, unless it concerns the whole service.
    pub listener: Option<String>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What happened. Its `Display` is one line, in which text from messages and errors is quoted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum EventKind {
    /// It was started, with these settings in force.
    Started { settings: String },
    /// It consumes, after its start, a pause or standing by.
    Consuming,
    /// It cannot consume from all of its queues, and keeps trying.
    Unavailable { reason: String },
    /// It consumes again after being unavailable.
    Recovered,
    /// Another consumer has its queue exclusively. It takes over when that one goes.
    Standby,
    /// It has given its messages back, and waits to be resumed.
    Paused,
    /// It has stopped. `unfinished` calls outlasted `shutdown-timeout`, and their messages come again.
    Stopped { unfinished: u16 },
    /// These settings are in force now.
    Retuned { settings: String },
    /// The number of workers changed.
    Scaled { from: u16, to: u16, reason: ScalingReason },
    /// `prefetch: auto` chose another value for each consumer.
    PrefetchChanged { from: u16, to: u16, reason: String },
    /// An ordered listener's window became smaller, because its end would have outlasted `consumer-timeout`.
    WindowShrunk { from: u16, to: u16 },
    /// No message has come for this long. It repeats every `idle-event-interval`.
    Idle { duration: Duration },
    /// A call failed. With no `retry_in` the message is dead-lettered, or an open breaker keeps it.
    Failed { queue: String, attempt: u32, error: String, retry_in: Option<Duration> },
    /// A message is safe in the dead-letter queue, or was rejected.
    DeadLettered { queue: String, reason: DeadLetterReason, error: String },
    /// A message that keeps coming back was moved to the suspects queue, to be run alone.
    SetAside { queue: String, delivery_count: u32 },
    /// A copy could not be stored yet. Its original stays unacknowledged meanwhile.
    CopyFailed { reason: String },
    /// So many calls failed in a row that the circuit breaker opened.
    BreakerOpened { failures: u32 },
    /// A probe succeeded, and the listener carries on.
    BreakerClosed,
    /// An edit of the settings files was applied.
    Reloaded,
    /// An edit of the settings files changed nothing, for this reason.
    ReloadRefused { reason: String },
    /// This reader fell behind, and missed so many events.
    Missed { count: u64 },
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started { settings } => write!(f, "started: {settings}"),
            Self::Consuming => f.write_str("consuming"),
            Self::Unavailable { reason } => write!(f, "not ready, and trying again: {reason}"),
            Self::Recovered => f.write_str("consuming again"),
            Self::Standby => f.write_str("standing by: its queue has another consumer"),
            Self::Paused => f.write_str("paused"),
            Self::Stopped { unfinished: 0 } => f.write_str("stopped"),
            Self::Stopped { unfinished } => {
                write!(f, "stopped at shutdown-timeout with {unfinished} calls unfinished; their messages come again")
            }
            Self::Retuned { settings } => write!(f, "retuned: {settings}"),
            Self::Scaled { from, to, reason } => write!(f, "from {from} to {to} workers ({reason:?})"),
            Self::PrefetchChanged { from, to, reason } => write!(f, "prefetch from {from} to {to}: {reason}"),
            Self::WindowShrunk { from, to } => write!(
                f,
                "the window shrinks from {from} to {to}, because the handler is too slow to finish it within \
                 consumer-timeout. Until the first {from} are handled, a stop or a lost connection can reorder them on a \
                 quorum queue. Set prefetch to keep the window constant"
            ),
            Self::Idle { duration } => write!(f, "idle for {duration:.1?}"),
            Self::Failed { queue, attempt, error, retry_in } => {
                write!(f, "attempt {attempt} at a message from {queue:?} failed: {error:?}")?;
                retry_in.map_or(Ok(()), |wait| write!(f, "; the next is in {wait:?}"))
            }
            Self::DeadLettered { queue, reason, error } => {
                write!(f, "a message from {queue:?} was dead-lettered as {reason}: {error:?}")
            }
            Self::SetAside { queue, delivery_count } => {
                write!(f, "a message from {queue:?} has come back {delivery_count} times, and will be run alone")
            }
            Self::CopyFailed { reason } => write!(f, "a copy could not be stored, so its original waits: {reason}"),
            Self::BreakerOpened { failures } => write!(f, "the circuit breaker opened after {failures} failures"),
            Self::BreakerClosed => f.write_str("the circuit breaker closed"),
            Self::Reloaded => f.write_str("the edited settings are in force"),
            Self::ReloadRefused { reason } => write!(f, "the edited settings were refused; nothing changed: {reason}"),
            Self::Missed { count } => write!(f, "{count} events were missed"),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listener.iter().try_for_each(|id| write!(f, "listener {id}: "))?;
        self.kind.fmt(f)
    }
}
