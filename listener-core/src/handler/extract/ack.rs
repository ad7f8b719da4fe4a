use std::fmt;

use tokio::sync::oneshot::{self, error::TryRecvError};

use super::{Call, Failure, FromCall, Setup};
use crate::handler::{Deferred, Outcome};

/// The right to settle a message. A handler that takes it is in `manual` mode.
///
/// It may move to another task; in an ordered listener, later messages of the same key wait until it is used.
/// Dropped unused, it is a transient failure, unless the handler returns an error or `Skipped` of its own.
#[must_use = "a message whose `Ack` is dropped unused is retried"]
pub struct Ack {
    outcome: oneshot::Sender<Outcome>,
    now: Option<AckNow>,
}

/// Acks a call's only delivery while the handler is still running.
pub(crate) struct AckNow(pub(crate) Box<dyn FnOnce() + Send + Sync>);

impl Ack {
    /// The message is done, whatever the handler goes on to do.
    pub fn ack(self) {
        if let Some(AckNow(ack)) = self.now {
            ack();
        }
        // Nobody listens once the call has timed out or the listener has stopped.
        let _ = self.outcome.send(Outcome::Done);
    }

    /// The message is retried with backoff while it has attempts left.
    pub fn retry(self, error: impl Into<Failure>) {
        let failure = error.into();
        let failure = if failure.is_transient() { failure } else { failure.into_transient() };
        let _ = self.outcome.send(Outcome::Failed(failure));
    }

    /// The message is dead-lettered.
    pub fn dead_letter(self, error: impl Into<Failure>) {
        let _ = self.outcome.send(Outcome::Failed(error.into().into_permanent()));
    }
}

impl FromCall for Ack {
    const IS_ACK: bool = true;

    fn setup(setup: &mut Setup<'_>) {
        if std::mem::replace(&mut setup.manual_ack, true) {
            setup.problem("its handler takes `Ack` twice. Take it once.");
        }
        setup.problems.extend(setup.ack_refusal.take());
    }

    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        let (outcome, watch) = oneshot::channel();
        call.insert(AckWatch(watch));
        Ok(Self { outcome, now: call.take() })
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").finish_non_exhaustive()
    }
}

/// The other end of an [`Ack`].
pub(crate) struct AckWatch(oneshot::Receiver<Outcome>);

impl AckWatch {
    pub(crate) fn outcome(mut self, returned: Outcome) -> Outcome {
        let dropped = || Outcome::Failed(Failure::transient("the handler dropped its `Ack` without using it"));
        match (self.0.try_recv(), returned) {
            (Ok(Outcome::Done), skipped @ Outcome::Skipped(_)) => skipped,
            (Ok(outcome), _) => outcome,
            (Err(TryRecvError::Closed), Outcome::Done) => dropped(),
            (Err(TryRecvError::Closed), returned) => returned,
            (Err(TryRecvError::Empty), _) => {
                Outcome::Deferred(Deferred::new(async move { self.0.await.unwrap_or_else(|_| dropped()) }))
            }
        }
    }
}
