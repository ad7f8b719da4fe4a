//! What the listeners of one process share.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::AtomicU16},
};

use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::{
    limits::SharedLimits,
    observe::{Journal, Recorders},
    run::Declarations,
};
use crate::{
    broker::Broker,
    dead_letters::DeadLetters,
    handler::{ByType, Meta},
    message::{DeadLetterReason, Failure},
    publish::Publisher,
};

pub(super) struct Commons {
    pub(super) broker: Arc<dyn Broker>,
    pub(super) publisher: Publisher,
    pub(super) dead_letters: DeadLetters,
    pub(super) states: Arc<ByType>,
    pub(super) hooks: Hooks,
    pub(super) limits: SharedLimits,
    pub(super) declarations: Declarations,
    pub(super) journal: Journal,
    pub(super) recorders: Recorders,
    /// Marked whenever a listener's state changes.
    pub(super) changed: watch::Sender<()>,
    /// The broker's `consumer_max_per_channel`, once it has told us.
    pub(super) consumers_per_channel: AtomicU16,
    /// Has a token for each worker, and for each plain function that outlives its worker.
    pub(super) handlers: TaskTracker,
}

/// A message that has just been dead-lettered.
#[derive(Debug)]
#[non_exhaustive]
pub struct DeadLettered<'a> {
    /// The message.
    pub meta: &'a Meta,
    /// Why no further attempt is made.
    pub reason: DeadLetterReason,
    /// Its last failure.
    pub failure: &'a Failure,
}

type FailureHook = Box<dyn Fn(&Meta, Failure) -> Failure + Send + Sync>;
type DeadLetterHook = Box<dyn Fn(&DeadLettered<'_>) + Send + Sync>;

/// Users' hooks. One that panics is passed over, so that it cannot strand a message.
#[derive(Default)]
pub(super) struct Hooks {
    pub(super) on_failure: Vec<FailureHook>,
    pub(super) on_dead_letter: Vec<DeadLetterHook>,
}

impl Hooks {
    pub(super) fn reclassify(&self, meta: &Meta, failure: Failure) -> Failure {
        self.on_failure.iter().fold(failure, |failure, hook| {
            catch_unwind(AssertUnwindSafe(|| hook(meta, failure.clone()))).unwrap_or(failure)
        })
    }

    pub(super) fn dead_lettered(&self, letter: &DeadLettered<'_>) {
        for hook in &self.on_dead_letter {
            let _ = catch_unwind(AssertUnwindSafe(|| hook(letter)));
        }
    }
}
