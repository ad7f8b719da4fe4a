//! What follows a call that did not simply succeed: the policy decides, and this carries it out.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use listener_config::ListenerSettings;
use tokio::time::{Instant, sleep};

use super::{
    Container,
    declarations::Obstacle,
    held::{Held, Stage},
};
use crate::{
    container::{
        EventKind,
        plan::{Target, delay_queue},
    },
    handler::Outcome,
    message::{Class, DeadLetterReason, Failure, stored},
    policy::{
        breaker::{Charge, Circuit, Spending},
        retry::{Room, Step, next_step},
    },
};

impl Container {
    pub(super) fn note_breaker_closed(&self, closed: bool) {
        if closed {
            self.announce(EventKind::BreakerClosed);
            self.attention.notify_one();
        }
    }
}

impl Held {
    pub(super) async fn see_through(mut self, mut outcome: Outcome) {
        if let Outcome::Deferred(deferred) = &outcome {
            if !deferred.holds_key() {
                self.free_key();
            }
            let resolved = AssertUnwindSafe(outcome.resolved()).catch_unwind();
            // Work that goes on elsewhere keeps its key even after the channel is lost.
            let resolved = if self.holds_key() { Some(resolved.await) } else { self.while_ours(resolved).await };
            let Some(resolved) = resolved else { return };
            outcome = resolved.unwrap_or_else(|panic| Outcome::Failed(Failure::from_panic(&*panic)));
        }
        match outcome {
            Outcome::Failed(failure) => self.fail(failure).await,
            Outcome::Again => self.put_back(),
            finished => self.finish(&finished),
        }
    }

    async fn fail(mut self, failure: Failure) {
        let container = self.container.clone();
        let failure = container.commons.hooks.reclassify(&self.item.meta, failure);
        let (settings, attempt) = (container.orders().settings, self.item.meta.attempt());
        let (charge, room) = self.charge(&failure, &settings);
        let may_leave_line = !container.layout.is_ordered() && self.item.feed.place.dead_letters.is_some();
        let ready = container.standing.lock().sightings[self.item.feed.place.index].ready;
        let step = match charge.spending(settings.circuit_breaker, ready.filter(|_| may_leave_line)) {
            Spending::Attempt => Some(next_step(&settings.retry, failure.class(), attempt, room)),
            Spending::AllAttempts => settings.retry.max_attempts.map(|_| Step::DeadLetter(DeadLetterReason::Exhausted)),
            Spending::Nothing => None,
        };
        let retry_in = match step {
            Some(Step::WaitInMemory(wait) | Step::WaitOnBroker(wait)) => Some(wait),
            _ => None,
        };
        container.floor.lock().counts(&self.item).retried += u64::from(retry_in.is_some());
        let (queue, error) = (self.item.meta.queue().to_owned(), brief(&failure));
        container.announce(EventKind::Failed { queue, attempt, error, retry_in });

        self.turn_to(Stage::Copying);
        match step {
            Some(Step::DeadLetter(reason)) => {
                let calls = attempt - u32::from(reason == DeadLetterReason::Undecodable);
                self.dead_letter(reason, failure, calls).await;
            }
            Some(Step::WaitInMemory(wait)) => self.wait_in_memory(wait).await,
            Some(Step::WaitOnBroker(wait)) => {
                let target = delay_queue(self.item.meta.queue(), wait);
                if self.move_to(&target, self.stamp(attempt, Some(&failure), None)).await.is_err() {
                    self.wait_in_memory(wait).await;
                }
            }
            // The next probe should be another message, in case this one is poison.
            None if matches!(charge, Charge::FailedProbe { .. }) && may_leave_line => {
                if self.move_to_tail().await.is_err() {
                    self.put_back();
                }
            }
            None => self.put_back(),
        }
    }

    /// Counts the failure, and tells the breaker and the limits of it.
    fn charge(&self, failure: &Failure, settings: &ListenerSettings) -> (Charge, Room) {
        let (container, now) = (&self.container, Instant::now());
        let mut floor = container.floor.lock();
        if let Class::RetryAfter { wait, holds_limit: true } = failure.class() {
            let until = sleep(wait).deadline();
            floor.backs_off_until = floor.backs_off_until.max(Some(until));
            container.limit.hold_until(until);
            container.commons.limits.get(settings.limit.as_deref()).inspect(|limit| limit.hold_until(until));
        }
        floor.counts(&self.item).failed += 1;
        let before = floor.breaker.circuit(now);
        let charge = match failure.is_transient() {
            true => floor.breaker.failed(settings.circuit_breaker, self.item.meta.attempt(), now),
            false => Charge::Attempt,
        };
        let is_crowded = 2 * (floor.held.waiting + 1) > floor.window && floor.is_succeeding();
        let (after, failures) = (floor.breaker.circuit(now), floor.breaker.failures_in_a_row());
        drop(floor);
        if before != after {
            container.attention.notify_one();
            if before == Circuit::Closed {
                container.announce(EventKind::BreakerOpened { failures });
            }
        }

        // A suspect would block the next one, and an old delivery would run into the consumer timeout.
        let must_move = self.item.feed.of_suspects || now - self.item.arrived > settings.consumer_timeout / 2;
        let room = match self.item.feed.place.may_wait_on_broker(&container.layout, settings) {
            false if self.item.is_acked => Room::MemoryOnly { longest: Duration::MAX },
            false => Room::MemoryOnly { longest: settings.consumer_timeout },
            true if is_crowded || must_move => Room::MemoryIsCrowded,
            true => Room::Either,
        };
        (charge, room)
    }

    async fn wait_in_memory(mut self, wait: Duration) {
        self.turn_to(Stage::Waiting);
        if self.while_ours(self.container.leaving.run_until_cancelled(sleep(wait))).await.is_some() {
            self.item.meta.spend_attempt();
            self.put_back();
        }
    }

    /// Sends it to the back of its own queue, with no attempt spent.
    pub(super) async fn move_to_tail(&self) -> Result<bool, Obstacle> {
        let target = Target::queue(self.item.meta.queue(), self.item.feed.place.steps.clone());
        self.move_to(&target, self.stamp(self.item.meta.attempt() - 1, None, None)).await
    }
}

/// An error's text for an event, and so for the log.
pub(super) fn brief(failure: &Failure) -> String {
    const LONGEST: usize = 1000;
    stored::cut(&failure.message(), LONGEST)
}
