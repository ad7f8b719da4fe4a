//! Where messages and workers meet. It decides who may start what, and does no I/O.

use std::{collections::BTreeMap, sync::Arc, task::Waker};

use listener_config::ListenerSettings;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    item::{Care, Item},
    lanes::{Lanes, Taken},
};
use crate::{
    container::{Counts, observe::Meter},
    handler::{Outcome, Skipped},
    policy::{
        breaker::{Breaker, Circuit},
        solitude::Solitude,
    },
};

pub(super) struct Floor {
    pub(super) settings: Arc<ListenerSettings>,
    takes_batches: bool,
    pub(super) lanes: Lanes<Item>,
    pub(super) buffered_bytes: u64,
    /// Cancelled while no call may start.
    gate: CancellationToken,
    is_open: bool,
    /// Whether a batch goes without waiting to fill.
    is_draining: bool,
    wanted: u16,
    alive: u16,
    idle: BTreeMap<u64, Waker>,
    solitude: Solitude,
    pub(super) in_calls: usize,
    pub(super) held: HeldCounts,
    pub(super) window: usize,
    pub(super) breaker: Breaker,
    has_succeeded: bool,
    /// The end of the latest `Failure::back_off`.
    pub(super) backs_off_until: Option<Instant>,
    pub(super) meter: Meter,
    /// Whether the supervisor has stopped measuring, and must be told of the next delivery.
    pub(super) is_dormant: bool,
}

/// Messages that are neither buffered nor with a worker.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct HeldCounts {
    pub(super) deferred: usize,
    pub(super) waiting: usize,
    pub(super) copying: usize,
}

impl HeldCounts {
    pub(super) fn all(self) -> usize {
        self.deferred + self.waiting + self.copying
    }
}

pub(super) enum Next {
    Call(Taken<Item>),
    /// Until the worker is woken, or at most until then.
    Wait(Option<Instant>),
    Retire,
}

impl Floor {
    pub(super) fn new(settings: Arc<ListenerSettings>, takes_batches: bool, queues: usize) -> Self {
        Self {
            settings,
            takes_batches,
            lanes: Lanes::new(),
            buffered_bytes: 0,
            gate: CancellationToken::new(),
            is_open: false,
            is_draining: false,
            wanted: 0,
            alive: 0,
            idle: BTreeMap::new(),
            solitude: Solitude::default(),
            in_calls: 0,
            held: HeldCounts::default(),
            window: 0,
            breaker: Breaker::default(),
            has_succeeded: false,
            backs_off_until: None,
            meter: Meter::new(queues, Instant::now()),
            is_dormant: false,
        }
    }

    /// The most messages in one call.
    pub(super) fn batch(&self) -> u16 {
        if self.takes_batches { self.settings.batch_size.get() } else { 1 }
    }

    /// How many more messages it takes for every worker to have its next call buffered.
    pub(super) fn lacking(&self) -> usize {
        (usize::from(self.workers()) * usize::from(self.batch())).saturating_sub(self.lanes.len())
    }

    /// Whether a call must ask the listener's own limit first.
    pub(super) fn is_limited(&self, now: Instant) -> bool {
        self.settings.rate_limit.is_some() || self.backs_off_until.is_some_and(|until| now < until)
    }

    pub(super) fn workers(&self) -> u16 {
        self.wanted
    }

    /// Says how many workers the caller must start. Surplus ones retire between calls.
    pub(super) fn set_workers(&mut self, wanted: u16) -> u16 {
        let missing = wanted.saturating_sub(self.alive);
        (self.wanted, self.alive) = (wanted, self.alive + missing);
        self.wake(usize::from(self.alive - wanted));
        missing
    }

    pub(super) fn open(&mut self) {
        // Workers may have the first gate already, and it must be the one that closes.
        if !std::mem::replace(&mut self.is_open, true) && self.gate.is_cancelled() {
            self.gate = CancellationToken::new();
        }
        self.rouse(0);
    }

    pub(super) fn drain(&mut self) {
        self.is_draining = true;
        self.rouse(0);
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn close(&mut self) {
        self.is_open = false;
        self.gate.cancel();
    }

    /// Cancelled when calls may no longer start.
    pub(super) fn gate(&self) -> CancellationToken {
        self.gate.clone()
    }

    pub(super) fn push(&mut self, item: Item) {
        self.buffered_bytes += item.size();
        self.lanes.push(item);
    }

    pub(super) fn remove(&mut self, matches: impl Fn(&Item) -> bool) -> Vec<Item> {
        let removed = self.lanes.remove(matches);
        self.buffered_bytes -= removed.iter().map(Item::size).sum::<u64>();
        removed
    }

    /// Wakes as many workers as could take something, but for `coming` that are about to look anyway. Says
    /// whether it woke any.
    pub(super) fn rouse(&mut self, coming: usize) -> bool {
        if self.idle.is_empty() || !self.is_open {
            return false;
        }
        let calls = self.lanes.takers().min(self.lanes.available().div_ceil(self.batch().into()));
        self.wake(calls.saturating_sub(coming)) > 0
    }

    fn wake(&mut self, count: usize) -> usize {
        std::iter::from_fn(|| self.idle.pop_first()).take(count).map(|(_, waker)| waker.wake()).count()
    }

    pub(super) fn next(&mut self, worker: u64, waker: &Waker, now: Instant) -> Next {
        self.idle.remove(&worker);
        if self.alive > self.wanted {
            self.alive -= 1;
            // It may have been woken for a message.
            self.rouse(0);
            return Next::Retire;
        }
        self.take(now).map_or_else(
            |until| {
                self.idle.insert(worker, waker.clone());
                Next::Wait(until)
            },
            Next::Call,
        )
    }

    /// The error says when to look again.
    fn take(&mut self, now: Instant) -> Result<Taken<Item>, Option<Instant>> {
        let first = self.lanes.next().filter(|_| self.is_open).ok_or(None)?;
        let alone = match self.breaker.circuit(now) {
            Circuit::Open { until } => return Err(Some(until)),
            Circuit::Probing => true,
            Circuit::Closed => first.care != Care::None,
        };
        let (running, most) = (self.meter.running(), if alone { 1 } else { self.batch().into() });
        self.solitude.may_start(alone, now).map_err(Some)?;
        if self.lanes.available() < most && !self.is_draining {
            let full_by = first.arrived.checked_add(self.settings.batch_timeout);
            if full_by.is_none_or(|full_by| now < full_by) {
                return Err(full_by);
            }
        }
        let items = self.lanes.take(most, |item| alone || item.care == Care::None);
        for item in &items {
            self.buffered_bytes -= item.size();
            if item.meta.attempt() == 1 {
                self.meter.buffer_time.record(now.saturating_duration_since(item.arrived), now);
            }
        }
        self.solitude.started(alone, now);
        self.in_calls += items.len();
        self.meter.set_running(running + 1, now);
        Ok(items)
    }

    /// A worker has concluded the `messages` that it took at `taken_at`.
    pub(super) fn end_call(&mut self, messages: usize, taken_at: Instant, now: Instant) {
        self.solitude.ended(taken_at);
        self.in_calls -= messages;
        self.meter.set_running(self.meter.running() - 1, now);
    }

    pub(super) fn counts(&mut self, item: &Item) -> &mut Counts {
        &mut self.meter.counts[item.feed.place.index]
    }

    /// Counts a message that was handled or skipped. True if that closed the circuit.
    pub(super) fn finished(&mut self, item: &Item, outcome: &Outcome, now: Instant) -> bool {
        let counts = self.counts(item);
        *match outcome {
            Outcome::Skipped(Skipped::Duplicate) => &mut counts.duplicates,
            Outcome::Skipped(Skipped::Outdated) => &mut counts.outdated,
            _ => &mut counts.succeeded,
        } += 1;
        self.meter.work.finished += 1;
        self.has_succeeded = true;
        self.breaker.succeeded(now)
    }

    /// Whether messages get through, as opposed to an outage.
    pub(super) fn is_succeeding(&self) -> bool {
        const OUTAGE: u32 = 16;
        self.has_succeeded && self.breaker.failures_in_a_row() < OUTAGE
    }
}
