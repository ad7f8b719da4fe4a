//! What listeners tell about themselves: one snapshot and one stream of events, which feed logs, health, metrics,
//! the console and tests.

mod event;
mod journal;
mod meter;
mod metrics;
mod status;

pub use event::{Event, EventKind};
pub use journal::Events;
pub(super) use journal::{EventHook, Journal};
pub(super) use meter::{Meter, Work};
pub(super) use metrics::{Metrics, Recorders};
pub use status::{Bottleneck, Counts, ListenerState, ListenerStatus, Percentiles, QueueStatus, Status};
