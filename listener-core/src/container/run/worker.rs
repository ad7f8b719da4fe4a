//! A long-lived task that takes messages from the floor, calls the handler, and concludes them.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use listener_config::AcknowledgeMode;
use tokio::{
    sync::OwnedSemaphorePermit,
    task::yield_now,
    time::{Instant, Sleep, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Container,
    floor::{Floor, Next},
    held::{Held, Stage},
    item::{Care, Item},
    lanes::Taken,
};
use crate::{
    container::limits::Limit,
    handler::{AckNow, Call, CallService, LISTENER, Outcome, Outcomes, Surroundings, current_listener, run_guarded},
    message::DeadLetterReason,
};

/// Handlers that never wait would keep the runtime's thread from the intake and from other tasks.
const YIELD_AFTER: Duration = Duration::from_millis(1);

/// Whether the current task is one of this listener's workers, which must not wait for itself.
pub(in crate::container) fn is_called_by(container: &Container) -> bool {
    current_listener().is_some_and(|id| Arc::ptr_eq(&id, &container.id))
}

pub(super) async fn work(container: Arc<Container>, number: u64, service: CallService) {
    let surroundings = surroundings(&container, &container.floor.lock());
    let shared_limit = container.commons.limits.get(surroundings.settings.limit.as_deref());
    let worker = Worker { container: container.clone(), number, service, surroundings, shared_limit, timer: None };
    LISTENER.scope(Some(container.id.clone()), worker.run()).await;
}

fn surroundings(container: &Container, floor: &Floor) -> Arc<Surroundings> {
    let (commons, blocking) = (&container.commons, TaskTracker::new());
    blocking.close();
    let (states, settings, _alive) = (commons.states.clone(), floor.settings.clone(), commons.handlers.token());
    let (gate, stalls) = (floor.gate(), container.stalls.clone());
    Arc::new(Surroundings { states, settings, blocking, gate, stalls, _alive })
}

struct Worker {
    container: Arc<Container>,
    number: u64,
    service: CallService,
    surroundings: Arc<Surroundings>,
    shared_limit: Option<Arc<Limit>>,
    timer: Option<Pin<Box<Sleep>>>,
}

type Permit = Option<OwnedSemaphorePermit>;

struct Job {
    items: Taken<Item>,
    taken_at: Instant,
    /// Set if something must be waited for before the call, and cancelled if it may no longer start.
    gate: Option<CancellationToken>,
}

impl Worker {
    async fn run(mut self) {
        let mut yielded_at = Instant::now();
        while let Some(job) = self.next().await {
            let (woke_others, now) = self.carry_out(job).await;
            // A task that this one woke may be stuck behind it on this thread.
            if woke_others || now >= yielded_at + YIELD_AFTER {
                yield_now().await;
                yielded_at = now;
            }
        }
    }

    async fn next(&mut self) -> Option<Job> {
        poll_fn(|context| {
            loop {
                let (mut floor, now) = (self.container.floor.lock(), Instant::now());
                let until = match floor.next(self.number, context.waker(), now) {
                    Next::Retire => return Poll::Ready(None),
                    Next::Wait(None) => return Poll::Pending,
                    Next::Wait(Some(until)) => until,
                    Next::Call(items) => {
                        // Only the halves of a failed batch look at the gate.
                        let has_old_gate = self.container.takes_batches && self.surroundings.gate.is_cancelled();
                        if has_old_gate || !Arc::ptr_eq(&floor.settings, &self.surroundings.settings) {
                            self.surroundings = surroundings(&self.container, &floor);
                            self.shared_limit = self.container.commons.limits.get(floor.settings.limit.as_deref());
                        }
                        let waits = self.shared_limit.is_some() || floor.is_limited(now) || items[0].care != Care::None;
                        return Poll::Ready(Some(Job { items, taken_at: now, gate: waits.then(|| floor.gate()) }));
                    }
                };
                drop(floor);
                ready!(self.timer.insert(Box::pin(sleep_until(until))).as_mut().poll(context));
            }
        })
        .await
    }

    /// Says whether it woke other workers, and when it ended.
    async fn carry_out(&mut self, Job { mut items, taken_at, gate }: Job) -> (bool, Instant) {
        let (taken, mut started, mut permit) = (items.len(), taken_at, None);
        if let Some(gate) = gate {
            match self.wait_for_turn(&mut items, &gate).await {
                Some(granted) => permit = granted,
                None => items.drain(..).for_each(|item| self.hold(item, Stage::Waiting).put_back()),
            }
            started = Instant::now();
        }
        // What the broker has taken back must not start, because it is being delivered again.
        while let Some(index) = items.iter().position(|item| !item.is_ours()) {
            drop(self.hold(items.remove(index), Stage::Waiting));
        }
        let outcomes = if items.is_empty() { Outcomes::default() } else { self.call(&mut items, started).await };
        let now = Instant::now();
        drop(permit);
        self.record_durations(&items, taken_at, now - started);
        if let ([item], [outcome]) = (&items[..], &outcomes[..])
            && item.care == Care::AloneAfterNote
            && !(outcome.is_finished() && item.is_ours())
        {
            // It will come again, and this process has survived it.
            self.container.write_note(item, 0).await;
        }
        (self.conclude(items, outcomes, (taken, taken_at), started, now), now)
    }

    /// A batch from several queues counts for that of its first message.
    fn record_durations(&self, items: &[Item], taken_at: Instant, took: Duration) {
        let metrics = &self.container.metrics;
        items.first().inspect(|first| metrics.called(first.feed.place.index, took));
        for item in items.iter().filter(|item| item.meta.attempt() == 1) {
            metrics.waited(item.feed.place.index, taken_at.saturating_duration_since(item.arrived));
        }
    }

    /// `None` if the gate closed first.
    async fn wait_for_turn(&self, items: &mut Taken<Item>, gate: &CancellationToken) -> Option<Permit> {
        let container = &self.container;
        let permitted = async {
            container.limit.acquire().await;
            self.shared_limit.as_ref()?.acquire().await
        };
        container.floor.lock().meter.add_limited(1, Instant::now());
        let permit = gate.run_until_cancelled(permitted).await;
        container.floor.lock().meter.add_limited(-1, Instant::now());
        if items[0].care != Care::None
            && let Err(failure) = gate.run_until_cancelled(container.clear_the_way(&items[0])).await?
        {
            let held = self.hold(items.remove(0), Stage::Copying);
            held.send_on(|held| held.condemn(DeadLetterReason::RedeliveryLimit, failure));
        }
        permit.filter(|_| !gate.is_cancelled())
    }

    fn hold(&self, item: Item, purpose: Stage) -> Held {
        Held::new(&self.container, item, true, purpose)
    }

    async fn call(&mut self, items: &mut [Item], now: Instant) -> Outcomes {
        let mut call = Call::new(items.iter().map(|item| item.meta.clone()), self.surroundings.clone());
        let mode = self.surroundings.settings.acknowledge_mode;
        match (mode, &mut *items) {
            (AcknowledgeMode::Manual, [item]) => {
                let (feed, tag) = (item.feed.clone(), item.tag());
                call.insert(AckNow(Box::new(move || feed.ack(tag, Instant::now()))));
            }
            (AcknowledgeMode::None, items) => self.ack_early(items, now),
            _ => {}
        }
        let outcomes = run_guarded(&mut self.service, call, &self.surroundings).await;
        let mut outcomes =
            outcomes.unwrap_or_else(|failure| items.iter().map(|_| Outcome::Failed(failure.clone())).collect());
        // What the handler has acked is done, even if it then timed out or a layer failed it.
        if let (AcknowledgeMode::Manual, [item], [outcome @ (Outcome::Failed(_) | Outcome::Again)]) =
            (mode, items, &mut *outcomes)
            && item.feed.link.is_settled(item.tag())
        {
            *outcome = Outcome::Done;
        }
        outcomes
    }

    fn ack_early(&self, items: &mut [Item], now: Instant) {
        let floor = self.container.floor.lock();
        // Acked messages that wait for a retry are outside the window. Past a window of them, it must fill again.
        let has_room = floor.held.all() + floor.lanes.len() < 2 * floor.window;
        drop(floor);
        for item in items.iter_mut().filter(|_| has_room) {
            item.ack(now);
            item.is_acked = true;
        }
    }

    fn conclude(
        &self,
        items: Taken<Item>,
        outcomes: Outcomes,
        (taken, taken_at): (usize, Instant),
        started: Instant,
        now: Instant,
    ) -> bool {
        let (called, mut finished) = (items.len(), Taken::new());
        for (item, outcome) in items.into_iter().zip(outcomes) {
            if outcome.is_finished() {
                item.ack(now);
                finished.push((item, outcome));
            } else {
                self.hold(item, Stage::Deferred).send_on(|held| held.see_through(outcome));
            }
        }
        let (mut floor, mut closed) = (self.container.floor.lock(), false);
        for (item, outcome) in &finished {
            closed |= floor.finished(item, outcome, now);
            floor.lanes.release(item.meta.order_key());
        }
        if called > 0 {
            floor.meter.called(called, now - started, now);
        }
        floor.end_call(taken, taken_at, now);
        let woke_others = floor.rouse(1);
        drop(floor);
        self.container.note_breaker_closed(closed);
        woke_others
    }
}
