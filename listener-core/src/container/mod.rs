//! Runs listeners. A delivery moves one way: broker → intake → lanes → worker → handler → outcome → policy →
//! ledger → broker.
//!
//! `plan` turns definitions and settings into what will run, `run` runs one listener, and `observe` is what it
//! tells about itself. The files beside them start, steer and stop all the listeners of a process.

mod assembly;
mod commons;
mod containers;
mod error;
mod launch;
mod limits;
mod listener;
mod observe;
mod plan;
mod reload;
mod run;

pub use assembly::Assembly;
pub use commons::DeadLettered;
pub use containers::Containers;
pub use error::Error;
pub use listener::Listener;
pub use observe::{
    Bottleneck, Counts, Event, EventKind, Events, ListenerState, ListenerStatus, Percentiles, QueueStatus, Status,
};

pub use crate::policy::scaling::ScalingReason;
