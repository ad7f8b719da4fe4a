use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use smallvec::SmallVec;

use crate::{message::Failure, publish::Message};

/// A message that needed no work. It is acked, and counted apart from successes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skipped {
    /// It was handled before.
    Duplicate,
    /// Something newer was handled before.
    Outdated,
}

/// What became of one delivery in a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It was handled, and is acked.
    Done,
    /// It needed no work, and is acked.
    Skipped(Skipped),
    /// It is retried or dead-lettered.
    Failed(Failure),
    /// It is not known yet. The worker goes on meanwhile.
    Deferred(Deferred),
    /// It was not handled because another delivery in the call failed. It runs again, and spends no attempt.
    Again,
}

impl Outcome {
    /// The outcome once it is no longer deferred.
    pub async fn resolved(mut self) -> Self {
        while let Self::Deferred(deferred) = self {
            self = deferred.outcome.await;
        }
        self
    }

    /// Whether the delivery will be acked with nothing more to wait for.
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Done | Self::Skipped(_))
    }
}

/// An outcome that comes after the call has returned.
#[derive(Clone)]
pub struct Deferred {
    outcome: Shared<BoxFuture<'static, Outcome>>,
    holds_key: bool,
}

impl Deferred {
    /// The work is not over: later messages of the same ordering key wait for it.
    pub fn new(outcome: impl Future<Output = Outcome> + Send + 'static) -> Self {
        Self { outcome: outcome.boxed().shared(), holds_key: true }
    }

    /// The work is over and will not be retried; only the ack waits.
    pub(crate) fn ack_only(outcome: impl Future<Output = Outcome> + Send + 'static) -> Self {
        Self { holds_key: false, ..Self::new(outcome) }
    }

    pub(crate) fn holds_key(&self) -> bool {
        self.holds_key
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deferred").finish_non_exhaustive()
    }
}

/// An [`Outcome`] for each delivery of a call, in the call's order. A call that fails as a whole gives an error
/// instead.
#[derive(Debug, Default)]
pub struct Outcomes {
    each: SmallVec<[Outcome; 1]>,
    pub(crate) reply: Option<Returned>,
}

/// A message that a handler returned.
#[derive(Debug)]
pub(crate) struct Returned {
    pub(crate) message: Box<Message>,
    /// What a batch handler returns is about many requests, so no single requester may get it.
    pub(crate) answers_request: bool,
}

impl Outcomes {
    /// Puts these in the place of all its outcomes, and keeps the handler's reply. For a layer that narrowed a call.
    pub fn replace(&mut self, outcomes: impl IntoIterator<Item = Outcome>) {
        self.each = outcomes.into_iter().collect();
    }
}

impl FromIterator<Outcome> for Outcomes {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        Self { each: outcomes.into_iter().collect(), reply: None }
    }
}

impl From<Outcome> for Outcomes {
    fn from(outcome: Outcome) -> Self {
        Self { each: [outcome].into(), reply: None }
    }
}

impl IntoIterator for Outcomes {
    type Item = Outcome;
    type IntoIter = smallvec::IntoIter<[Outcome; 1]>;

    fn into_iter(self) -> Self::IntoIter {
        self.each.into_iter()
    }
}

impl Deref for Outcomes {
    type Target = [Outcome];

    fn deref(&self) -> &[Outcome] {
        &self.each
    }
}

impl DerefMut for Outcomes {
    fn deref_mut(&mut self) -> &mut [Outcome] {
        &mut self.each
    }
}
