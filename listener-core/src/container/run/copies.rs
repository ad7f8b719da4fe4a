//! Moves a message to another queue. The original is acked only once its copy is confirmed and was not returned.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{Container, aftermath::brief, declarations::Obstacle, held::Held};
use crate::{
    broker::{self, BrokerErrorKind as Kind, Settlement},
    container::{DeadLettered, EventKind, plan::Target},
    message::{
        DeadLetterReason, Failure, Outgoing, Properties,
        stored::{self, History, Stamp},
    },
    policy::backoff::Backoff,
};

/// A dead-letter queue may send its letters straight back. Each then goes round no faster than this.
const SHORTEST_ROUND: Duration = Duration::from_secs(1);

impl Container {
    /// One try, and a second if the target had to be declared first. `overdue` hears of a late confirm.
    pub(super) async fn send_to(
        &self,
        target: &Target,
        message: &Outgoing,
        mut overdue: impl FnMut(Obstacle),
    ) -> Result<(), Obstacle> {
        let (commons, since) = (&self.commons, Instant::now());
        let mut sent = commons.publisher.send_patiently(message.clone(), |late| overdue(late.into())).await;
        if sent.as_ref().is_err_and(|error| matches!(error.kind(), Kind::Unroutable | Kind::NotFound)) {
            commons.declarations.repair(target, since).await?;
            sent = commons.publisher.send_patiently(message.clone(), |late| overdue(late.into())).await;
        }
        Ok(sent?)
    }
}

impl Held {
    /// The properties of a copy, after so many calls.
    pub(super) fn stamp(&self, calls: u32, failure: Option<&Failure>, reason: Option<DeadLetterReason>) -> Properties {
        let (meta, error) = (&self.item.meta, failure.map(Failure::message));
        let (listener, queue, history) =
            (meta.listener_id(), meta.queue(), History { attempts: calls, ..meta.history() });
        Stamp { listener, queue, history, error: error.as_deref(), reason, at: Timestamp::now() }.on(meta.properties())
    }

    /// Tries until the message has moved, or the broker has it back (`Ok(false)`). It fails if no further try can
    /// help, unless the copy is a dead letter: that has nowhere else to go, so its original stays unacknowledged.
    pub(super) async fn move_to(&self, target: &Target, properties: Properties) -> Result<bool, Obstacle> {
        let is_dead_letter = properties.headers.contains_key(stored::FAILURE);
        let (container, meta) = (&self.container, &self.item.meta);
        let routing_key = target.routing_key.as_deref().unwrap_or(meta.routing_key()).to_owned();
        let (exchange, body) = (target.exchange.clone(), meta.raw_body().clone());
        let mut copy = Outgoing { exchange, routing_key, mandatory: true, properties, body };
        if target.routing_key.is_none() && broker::check_sendable(&copy).is_err() {
            // The original key came from a header, where a producer can write anything.
            copy.routing_key = meta.queue().to_owned();
        }
        #[cfg(feature = "otel")]
        crate::message::trace_context::write(
            &crate::handler::layers::otel::context_of(meta),
            &mut copy.properties.headers,
        );
        let trying = async {
            let (mut backoff, mut stall) = (Backoff::default(), None);
            let mut report = |obstacle: Obstacle| {
                container.announce(EventKind::CopyFailed { reason: obstacle.to_string() });
                let reason = format!("a copy of a failed message cannot be stored: {obstacle}");
                stall.replace(container.stalls.begin(reason));
            };
            while let Err(obstacle) = container.send_to(target, &copy, &mut report).await {
                if obstacle.is_lasting() && !is_dead_letter {
                    return Err(obstacle);
                }
                if obstacle.kind != Kind::Invalid || !stored::drop_largest_header(&mut copy.properties.headers) {
                    report(obstacle);
                    sleep(backoff.next_wait(fastrand::f64())).await;
                }
            }
            // Confirmed first: a crash between these lines duplicates the message instead of losing it.
            self.item.ack(Instant::now());
            Ok(())
        };
        // The copy may soon be all that is left of the message, so it goes on when the channel is lost.
        let moved = if self.item.is_nearly_dropped() { Some(trying.await) } else { self.while_ours(trying).await };
        moved.transpose().map(|moved| moved.is_some())
    }

    pub(super) async fn dead_letter(mut self, reason: DeadLetterReason, failure: Failure, calls: u32) {
        // Any other message might succeed if it came again after a crash, and would then be out of order.
        if reason == DeadLetterReason::Undecodable {
            self.free_key();
        }
        let item = &self.item;
        let Some(target) = &item.feed.place.dead_letters else {
            item.feed.refuse(item.tag(), Settlement::Reject);
            return self.count_dead_letter(reason, &failure);
        };
        let since = stored::dead_lettered_at(item.meta.headers()).map(|at| Timestamp::now().duration_since(at));
        if let Some(rest) = since.and_then(|since| SHORTEST_ROUND.checked_sub(since.unsigned_abs())) {
            sleep(rest).await;
        }
        if let Ok(true) = self.move_to(target, self.stamp(calls, Some(&failure), Some(reason))).await {
            self.count_dead_letter(reason, &failure);
        }
    }

    /// Dead-letters it without a call.
    pub(super) async fn condemn(self, reason: DeadLetterReason, failure: Failure) {
        let calls = self.item.meta.attempt() - 1;
        self.dead_letter(reason, failure, calls).await;
    }

    fn count_dead_letter(&self, reason: DeadLetterReason, failure: &Failure) {
        let (container, meta) = (&self.container, &self.item.meta);
        container.commons.hooks.dead_lettered(&DeadLettered { meta, reason, failure });
        container.announce(EventKind::DeadLettered { queue: meta.queue().to_owned(), reason, error: brief(failure) });
        let mut floor = container.floor.lock();
        *floor.counts(&self.item).dead_letters.entry(reason).or_default() += 1;
        floor.meter.work.finished += u64::from(reason != DeadLetterReason::Exhausted);
    }
}
