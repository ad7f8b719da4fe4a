//! Writes the [`Report`], through the layers and hooks that any service may use.

use std::{mem, sync::Arc};

use futures_util::FutureExt;
use listener_core::handler::{Call, CallFuture, CallService, Outcome, around};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::Service;

use super::{Attempt, DeadLetter, Published, Report};
use crate::{ContainerFactory, Failure};

/// The `reply_to` of a test's requests.
pub(super) const REPLY_ADDRESS: &str = "rabbit-listener.testing.replies";

#[derive(Clone)]
pub(super) struct Recorder {
    report: Arc<Mutex<Report>>,
    started: Instant,
}

impl Recorder {
    pub(super) fn new() -> Self {
        Self { report: Arc::default(), started: Instant::now() }
    }

    pub(super) fn watch(&self, factory: ContainerFactory) -> ContainerFactory {
        let (recorder, for_letters, for_messages) = (self.clone(), self.report.clone(), self.report.clone());
        let mut factory =
            factory.layer(around(move |call, inner| recorder.record(call, inner))).on_dead_letter(move |letter| {
                let (meta, reason, error) = (letter.meta.clone(), letter.reason, letter.failure.message());
                for_letters.lock().dead_letters.push(DeadLetter { meta, reason, error });
            });
        factory.assembly.before_send(move |message| {
            let report = &mut *for_messages.lock();
            let list = if message.routing_key == REPLY_ADDRESS { &mut report.replies } else { &mut report.published };
            list.push(Published(message.clone()));
        });
        factory
    }

    fn record(&self, call: Call, inner: &mut CallService) -> CallFuture {
        let (report, at, deliveries) = (self.report.clone(), self.started.elapsed(), call.deliveries().to_vec());
        let running = inner.call(call);
        Box::pin(async move {
            let result = running.await.map_err(Failure::from);
            let outcomes = match &result {
                Ok(outcomes) => outcomes.to_vec(),
                Err(failure) => vec![Outcome::Failed(failure.clone()); deliveries.len()],
            };
            let attempts = deliveries.into_iter().zip(outcomes).map(|(meta, outcome)| Attempt { meta, at, outcome });
            report.lock().attempts.extend(attempts);
            Ok(result.map_err(Failure::into_error)?)
        })
    }

    pub(super) fn take(&self) -> Report {
        let mut report = mem::take(&mut *self.report.lock());
        report.attempts.sort_by_key(|attempt| attempt.at);
        for Attempt { outcome, .. } in &mut report.attempts {
            if let Some(resolved) = tokio::task::unconstrained(outcome.clone().resolved()).now_or_never() {
                *outcome = resolved;
            }
        }
        report
    }
}
