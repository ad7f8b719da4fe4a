//! Hears of everything that handlers and channels do, and checks each step against the invariants.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use listener_core::{
    broker::{Channel, Settlement},
    message::{Delivery, Outgoing, Properties, stored},
};
use parking_lot::{Mutex, MutexGuard};
use rabbit_listener::prelude::Meta;
use tokio::time::Instant;

use super::scenario::{Nature, Order, Scenario, Style, Tuning, queue_name};

/// From this count on, an ordered listener dead-letters what a quorum queue is about to drop.
const NEAR_DELIVERY_LIMIT: i64 = 19;

/// It takes this many returns to make a suspect, and as many more to blame it.
const RETURNS_TO_BLAME: u32 = 8;

#[derive(Clone)]
pub(super) struct Record {
    pub scenario: Arc<Scenario>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    pub fates: Vec<Fate>,
    pub instances: Vec<Instance>,
    pub outages: u32,
    /// When a call last started or a delivery was last settled.
    pub last_progress: Option<Instant>,
    channels: Vec<ChannelRecord>,
    start: Option<Instant>,
    history: Vec<String>,
    violation: Option<String>,
}

/// What has become of one message.
#[derive(Clone, Default)]
pub(super) struct Fate {
    pub successes: u32,
    pub is_dead_letter: bool,
    /// The instance that last acked it.
    pub acked_by: Option<usize>,
    calls: u32,
    failures: u32,
    deliveries: u32,
    delivery_count: i64,
}

#[derive(Default)]
pub(super) struct Instance {
    pub has_crashed: bool,
    pub is_paused: bool,
    /// It crashed, or its stop ran into `shutdown-timeout`.
    pub ended_badly: bool,
    /// The greatest that it has had.
    most_workers: usize,
    /// `usize::MAX` stands for `prefetch: auto`.
    window: usize,
    busy_workers: usize,
    running: Vec<usize>,
}

struct ChannelRecord {
    instance: usize,
    channel: Weak<dyn Channel>,
    unsettled: BTreeMap<u64, Held>,
    seen: BTreeSet<u64>,
    is_given_up: bool,
}

struct Held {
    /// `None` is a note of the container's own.
    id: Option<usize>,
    queue: Arc<str>,
    is_handled: bool,
    is_copied: bool,
}

pub(super) fn id_of(properties: &Properties) -> Option<usize> {
    properties.headers.get("id")?.as_i64().map(|id| id as usize)
}

impl State {
    fn note(&mut self, line: String) {
        let now = Instant::now();
        let seconds = (now - *self.start.get_or_insert(now)).as_secs_f64();
        if self.violation.is_none() {
            self.history.push(format!("{seconds:9.3} {line}"));
        }
    }

    /// Only the first violation is kept, with the history that led to it.
    pub(super) fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds && self.violation.is_none() {
            let violation = violation();
            self.note(format!("VIOLATION: {violation}"));
            self.violation = Some(violation);
        }
    }
}

impl Record {
    pub(super) fn new(scenario: Arc<Scenario>) -> Self {
        let state = State { fates: vec![Fate::default(); scenario.letters.len()], ..State::default() };
        Self { scenario, state: Arc::new(Mutex::new(state)) }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn note(&self, line: String) {
        self.state().note(line);
    }

    pub(super) fn history(&self) -> String {
        self.state().history.join("\n")
    }

    pub(super) fn first_violation(&self) -> Option<String> {
        self.state().violation.clone()
    }

    pub(super) fn has_crashed(&self, instance: usize) -> bool {
        self.state().instances[instance].has_crashed
    }

    pub(super) fn new_instance(&self) -> usize {
        let mut state = self.state();
        state.instances.push(Instance::default());
        state.instances.len() - 1
    }

    pub(super) fn tuned(&self, instance: usize, tuning: Tuning) {
        let instance = &mut self.state().instances[instance];
        let window = tuning.prefetch.map(|prefetch| prefetch.max(self.scenario.batch_size) * tuning.most);
        // A queue's last consumer is replaced before it is cancelled, so for a moment a retune has both windows.
        instance.window = instance.window.saturating_add(window.map_or(usize::MAX, usize::from));
        // So has the change from one call's worth, for a probe or after cuts, to the only consumer's whole window.
        if tuning.most == 1 && self.scenario.shape.order == Order::None {
            instance.window = instance.window.saturating_add(self.scenario.batch_size.into());
        }
        instance.most_workers = instance.most_workers.max(tuning.most.into());
    }

    pub(super) fn channel_opened(&self, instance: usize, channel: &Arc<dyn Channel>) -> usize {
        let (mut state, channel) = (self.state(), Arc::downgrade(channel));
        let (unsettled, seen) = Default::default();
        state.channels.push(ChannelRecord { instance, channel, unsettled, seen, is_given_up: false });
        state.channels.len() - 1
    }

    pub(super) fn channel_closes(&self, number: usize) {
        let mut state = self.state();
        state.note(format!("channel {number} closes"));
        state.channels[number].is_given_up = true;
    }

    pub(super) fn delivered(&self, number: usize, delivery: &Delivery) {
        let state = &mut *self.state();
        let (id, tag, queue) = (id_of(&delivery.properties), delivery.tag.0, &delivery.queue);
        let count = delivery.properties.headers.get("x-delivery-count").and_then(|count| count.as_i64()).unwrap_or(0);
        let channel = &mut state.channels[number];
        channel.seen.insert(tag);
        channel.unsettled.insert(tag, Held { id, queue: queue.clone(), is_handled: false, is_copied: false });
        let held = channel.unsettled.values().filter(|held| held.queue == *queue).count();
        let (instance, is_open) = (channel.instance, channel.is_open());
        state.note(format!("#{instance} gets {id:?} from {queue}, count {count}, as {number}/{tag}"));
        let window = state.instances[instance].window;
        state.require(held <= window || !is_open, || format!("{held} are unacked, beyond the window of {window}"));
        if let Some(id) = id {
            state.fates[id].deliveries += 1;
            state.fates[id].delivery_count = state.fates[id].delivery_count.max(count);
        }
    }

    pub(super) fn settled(&self, number: usize, settlement: Settlement) {
        let state = &mut *self.state();
        state.note(format!("channel {number}: {settlement:?}"));
        state.last_progress = Some(Instant::now());
        let tags = match settlement {
            Settlement::AckThrough(last) => 1..=last.0,
            Settlement::Ack(tag) | Settlement::Reject(tag) | Settlement::Requeue(tag) => tag.0..=tag.0,
        };
        let channel = &mut state.channels[number];
        let (instance, is_known) = (channel.instance, channel.unsettled.contains_key(tags.end()));
        let all_seen = channel.seen.range(tags.clone()).count() == tags.clone().count();
        let settled: Vec<_> = channel.unsettled.extract_if(tags, |_, _| true).map(|(_, held)| held).collect();
        state.require(all_seen, || format!("{settlement:?} covers a delivery that has not arrived"));
        state.require(is_known, || format!("{settlement:?} settles a delivery twice"));
        for (id, held) in settled.into_iter().filter_map(|held| Some((held.id?, held))) {
            match settlement {
                Settlement::Requeue(_) => {}
                Settlement::Reject(_) => self.dead_lettered(state, id),
                Settlement::Ack(_) | Settlement::AckThrough(_) => {
                    let is_safe = held.is_handled || held.is_copied || self.scenario.shape.style == Style::AckFirst;
                    state.require(is_safe, || format!("message {id} is acked, but neither handled nor copied"));
                    state.fates[id].acked_by = Some(instance);
                }
            }
        }
    }

    pub(super) fn confirmed(&self, number: usize, copy: &Outgoing) {
        let state = &mut *self.state();
        let (instance, id) = (state.channels[number].instance, id_of(&copy.properties));
        let reason = copy.properties.headers.get(stored::FAILURE).and_then(|reason| reason.as_str());
        state.note(format!("#{instance} has stored {id:?} in {} {}", copy.routing_key, reason.unwrap_or_default()));
        let Some(id) = id else { return };
        let channels = state.channels.iter_mut().filter(|channel| channel.instance == instance);
        let originals = channels.flat_map(|channel| channel.unsettled.values_mut()).filter(|held| held.id == Some(id));
        originals.for_each(|held| held.is_copied = true);
        if copy.routing_key == stored::dead_letter_queue(&queue_name(self.scenario.letters[id].queue)) {
            self.dead_lettered(state, id);
        }
    }

    fn dead_lettered(&self, state: &mut State, id: usize) {
        let crashes = state.instances.iter().filter(|instance| instance.ended_badly).count();
        let fate = &mut state.fates[id];
        fate.is_dead_letter = true;
        let is_deserved = matches!(self.scenario.letters[id].nature, Nature::Permanent | Nature::Torn)
            || fate.failures >= self.scenario.max_attempts
            || (fate.deliveries >= RETURNS_TO_BLAME && crashes > 0)
            || (fate.delivery_count >= NEAR_DELIVERY_LIMIT
                && (self.scenario.shape.order != Order::None || self.scenario.shape.rejects));
        let (failures, deliveries) = (fate.failures, fate.deliveries);
        state.require(is_deserved, || {
            format!("message {id} is dead-lettered after {failures} failures in {deliveries} deliveries")
        });
    }

    pub(super) fn call_starts(&self, instance: usize, items: &[(usize, &Meta)]) -> Running {
        let (state, scenario) = (&mut *self.state(), &self.scenario);
        let ids: Vec<_> = items.iter().map(|(id, _)| *id).collect();
        let seed = scenario.seed << 32 ^ (ids[0] as u64) << 16 ^ u64::from(state.fates[ids[0]].calls);
        state.note(format!("#{instance} calls {ids:?}, attempt {}", items[0].1.attempt()));
        if !state.instances[instance].has_crashed {
            state.last_progress = Some(Instant::now());
            self.check_room(state, instance);
            (0..ids.len()).for_each(|item| self.check_turn(state, instance, ids[item], &ids[..item]));
        }
        state.instances[instance].running.extend(&ids);
        state.instances[instance].busy_workers += 1;
        let items = items.iter().map(|&(id, meta)| {
            state.fates[id].calls += 1;
            Item { id, delivery: self.find_delivery(state, instance, id, meta.delivery_tag()), has_failed: true }
        });
        Running { items: items.collect(), record: self.clone(), seed, instance, has_worker: true }
    }

    fn check_room(&self, state: &mut State, instance: usize) {
        let Instance { busy_workers: busy, most_workers, is_paused, .. } = state.instances[instance];
        let most = most_workers.min(self.scenario.shared_limit.map_or(usize::MAX, usize::from));
        state.require(busy < most, || format!("a call starts while {busy} of at most {most} run"));
        state.require(!is_paused, || "a call starts during a pause".to_owned());
    }

    fn check_turn(&self, state: &mut State, instance: usize, id: usize, ahead_in_batch: &[usize]) {
        let is_open = |earlier: usize| state.fates[earlier].successes == 0 && !state.fates[earlier].is_dead_letter;
        // What no handler will ever see cannot be out of order.
        let is_callable = |earlier: usize| {
            self.scenario.letters[earlier].nature != Nature::Torn
                && state.fates[earlier].delivery_count < NEAR_DELIVERY_LIMIT
        };
        let overtaken = (0..id).filter(|earlier| !ahead_in_batch.contains(earlier));
        let overtaken = overtaken.filter(|&earlier| is_open(earlier) && is_callable(earlier));
        let overtaken = overtaken.into_iter().find(|&earlier| self.scenario.are_ordered(earlier, id));
        let beside = state.instances[instance].running.iter().find(|&&other| self.scenario.are_ordered(other, id));
        let beside = beside.copied();
        state.require(overtaken.is_none(), || format!("message {id} overtakes {overtaken:?}"));
        state.require(beside.is_none(), || format!("message {id} runs beside {beside:?} of the same key"));
    }

    /// The channel and tag of the delivery that a call is about.
    fn find_delivery(&self, state: &mut State, instance: usize, id: usize, tag: u64) -> Option<(usize, u64)> {
        if self.scenario.shape.style == Style::AckFirst || state.instances[instance].has_crashed {
            return None;
        }
        let holds = |channel: &ChannelRecord| channel.unsettled.get(&tag).is_some_and(|held| held.id == Some(id));
        let number = state.channels.iter().rposition(|channel| channel.instance == instance && holds(channel));
        state.require(number.is_some(), || format!("message {id} is called after it was settled"));
        let channel = &state.channels[number?];
        // The halves of a failed batch go on until the container has heard of the loss.
        let is_live = channel.is_open() || (self.scenario.shape.style == Style::Batches && !channel.is_given_up);
        let is_handled = channel.unsettled[&tag].is_handled;
        state.require(is_live, || format!("message {id} is called although its channel is dead"));
        state.require(!is_handled, || format!("one delivery of message {id} is called again after it succeeded"));
        Some((number?, tag))
    }
}

impl ChannelRecord {
    fn is_open(&self) -> bool {
        self.channel.upgrade().is_some_and(|channel| channel.is_open())
    }
}

/// A call, until it is dropped. Its items have failed unless it says otherwise.
pub(super) struct Running {
    pub record: Record,
    pub seed: u64,
    instance: usize,
    items: Vec<Item>,
    has_worker: bool,
}

struct Item {
    id: usize,
    delivery: Option<(usize, u64)>,
    has_failed: bool,
}

impl Running {
    /// How an item behaves in this call.
    pub(super) fn nature(&self, item: usize) -> Nature {
        let (state, id) = (self.record.state(), self.items[item].id);
        match self.record.scenario.letters[id].nature {
            _ if state.outages > 0 => Nature::Flaky(1),
            Nature::Flaky(times) if state.fates[id].failures >= times => Nature::Good,
            nature => nature,
        }
    }

    pub(super) fn succeeded(&mut self, item: usize) {
        let (state, item) = (&mut *self.record.state(), &mut self.items[item]);
        item.has_failed = false;
        if state.instances[self.instance].has_crashed {
            return;
        }
        state.note(format!("#{} has handled {}", self.instance, item.id));
        state.fates[item.id].successes += 1;
        let is_once = state.fates[item.id].successes == 1;
        state.require(is_once || !self.record.scenario.is_calm, || format!("message {} is handled twice", item.id));
        if let Some(held) = item.delivery.and_then(|(number, tag)| state.channels[number].unsettled.get_mut(&tag)) {
            held.is_handled = true;
        }
    }

    /// The items from this one on are handed back, and have not failed.
    pub(super) fn returns_from(&mut self, first: usize) {
        self.items[first..].iter_mut().for_each(|item| item.has_failed = false);
    }

    /// The handler returns, and leaves its `Ack` to another task.
    pub(super) fn frees_its_worker(&mut self) {
        self.has_worker = false;
        self.record.state().instances[self.instance].busy_workers -= 1;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let state = &mut *self.record.state();
        state.instances[self.instance].busy_workers -= usize::from(self.has_worker);
        for item in &self.items {
            let running = &mut state.instances[self.instance].running;
            running.remove(running.iter().position(|&id| id == item.id).unwrap());
            if item.has_failed {
                state.fates[item.id].failures += 1;
                state.note(format!("#{} has failed {}", self.instance, item.id));
            }
        }
    }
}
