//! One listener's metrics, through the `metrics` facade.
//!
//! Counters and gauges are read off the status, so that a message pays only for its two durations.

use std::{sync::Arc, time::Duration};

use metrics::{
    Histogram, Recorder, Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
    with_local_recorder,
};
use parking_lot::Mutex;

use super::{Counts, ListenerState, ListenerStatus, QueueStatus};
use crate::message::DeadLetterReason;

const PROCESSING: &str = "rabbitmq.listener.processing.duration";
const BUFFER: &str = "rabbitmq.listener.buffer.duration";
const DEAD_LETTERS: &str = "rabbitmq.listener.dead_letter.count";
const RECONNECTS: &str = "rabbitmq.listener.reconnect.count";
const STATE: &str = "rabbitmq.listener.state";

/// A name, a description, and where the value is.
type Reading<Of, Value> = (&'static str, &'static str, fn(&Of) -> Value);

const COUNTERS: [Reading<Counts, u64>; 7] = [
    ("rabbitmq.listener.received.count", "Deliveries.", |it| it.received),
    ("rabbitmq.listener.redelivery.count", "Deliveries that were handed over before.", |it| it.redelivered),
    ("rabbitmq.listener.success.count", "Messages that were handled.", |it| it.succeeded),
    ("rabbitmq.listener.failure.count", "Attempts that failed.", |it| it.failed),
    ("rabbitmq.listener.retry.count", "Failed attempts that another follows.", |it| it.retried),
    ("rabbitmq.listener.duplicate.count", "Messages skipped as duplicates.", |it| it.duplicates),
    ("rabbitmq.listener.outdated.count", "Messages skipped as outdated.", |it| it.outdated),
];

const QUEUE_GAUGES: [Reading<QueueStatus, Option<f64>>; 2] = [
    ("rabbitmq.listener.consumers", "The listener's consumers on the queue.", |it| Some(it.consumers as f64)),
    ("rabbitmq.listener.queue.ready", "Messages that wait on the broker.", |it| it.ready.map(f64::from)),
];

const GAUGES: [Reading<ListenerStatus, f64>; 7] = [
    ("rabbitmq.listener.workers", "Workers.", |it| it.workers.into()),
    ("rabbitmq.listener.workers.busy", "Workers that have a message.", |it| it.busy.into()),
    ("rabbitmq.listener.window", "The most messages that may be unacknowledged.", |it| it.window as f64),
    ("rabbitmq.listener.unacked", "Messages that are buffered, running or waiting.", |it| it.unacked as f64),
    ("rabbitmq.listener.buffered", "Messages that wait here for a worker.", |it| it.buffered as f64),
    ("rabbitmq.listener.buffered.bytes", "The size of their bodies.", |it| it.buffered_bytes as f64),
    ("rabbitmq.listener.breaker.open", "1 while the circuit breaker is open.", |it| {
        (it.state == ListenerState::BreakerOpen).into()
    }),
];

const REASONS: [DeadLetterReason; 4] = {
    use DeadLetterReason::*;
    [Exhausted, Permanent, Undecodable, RedeliveryLimit]
};

/// The facade's recorder, and those that were added beside it.
#[derive(Clone, Default)]
pub(in crate::container) struct Recorders(pub(in crate::container) Vec<Arc<dyn Recorder + Send + Sync>>);

impl Recorders {
    fn with_each(&self, mut record: impl FnMut()) {
        record();
        self.0.iter().for_each(|recorder| with_local_recorder(&**recorder, &mut record));
    }
}

pub(in crate::container) struct Metrics {
    recorders: Recorders,
    /// For each queue of the layout, and there for each recorder.
    timers: Vec<Vec<Timers>>,
    recorded: Mutex<Option<ListenerStatus>>,
}

struct Timers {
    processing: Histogram,
    buffer: Histogram,
}

impl Metrics {
    pub(in crate::container) fn new<'a>(id: &str, queues: impl Iterator<Item = &'a str>, recorders: Recorders) -> Self {
        recorders.with_each(describe);
        let timers_of = |queue: &str| {
            let (labels, mut timers) = ([("listener", id.to_owned()), ("queue", queue.to_owned())], Vec::new());
            recorders.with_each(|| {
                timers.push(Timers { processing: histogram!(PROCESSING, &labels), buffer: histogram!(BUFFER, &labels) })
            });
            timers
        };
        Self { timers: queues.map(timers_of).collect(), recorders, recorded: Mutex::default() }
    }

    pub(in crate::container) fn called(&self, queue: usize, took: Duration) {
        self.timers[queue].iter().for_each(|timers| timers.processing.record(took));
    }

    pub(in crate::container) fn waited(&self, queue: usize, time: Duration) {
        self.timers[queue].iter().for_each(|timers| timers.buffer.record(time));
    }

    /// The status is taken under the lock, so that no caller records an older one than the last.
    pub(in crate::container) fn record(&self, status: impl FnOnce() -> ListenerStatus) {
        let mut recorded = self.recorded.lock();
        let now = status();
        self.recorders.with_each(|| {
            add_to_counters(&now, recorded.as_ref());
            set_gauges(&now);
        });
        *recorded = Some(now);
    }
}

fn describe() {
    describe_histogram!(PROCESSING, Unit::Seconds, "How long handler calls take.");
    describe_histogram!(BUFFER, Unit::Seconds, "How long messages wait here for their first call.");
    describe_counter!(DEAD_LETTERS, "Messages that were dead-lettered.");
    describe_counter!(RECONNECTS, "Losses of the listener's channel.");
    describe_gauge!(STATE, "1 for the state that the listener is in.");
    COUNTERS.into_iter().for_each(|(name, text, _)| describe_counter!(name, text));
    QUEUE_GAUGES.into_iter().for_each(|(name, text, _)| describe_gauge!(name, text));
    GAUGES.into_iter().for_each(|(name, text, _)| describe_gauge!(name, text));
}

/// Adding nothing still makes a series, without which a rate would miss its first step.
fn add_to_counters(now: &ListenerStatus, before: Option<&ListenerStatus>) {
    counter!(RECONNECTS, "listener" => now.id.clone()).increment(now.reconnects - before.map_or(0, |it| it.reconnects));
    for (index, queue) in now.queues.iter().enumerate() {
        let earlier = before.map(|before| &before.queues[index].counts);
        let growth = |read: &dyn Fn(&Counts) -> u64| read(&queue.counts) - earlier.map_or(0, read);
        let labels = [("listener", now.id.clone()), ("queue", queue.name.clone())];
        COUNTERS.into_iter().for_each(|(name, _, read)| counter!(name, &labels).increment(growth(&read)));
        for reason in REASONS {
            let labels = [&labels[..], &[("reason", reason.as_str().to_owned())]].concat();
            counter!(DEAD_LETTERS, &labels).increment(growth(&|it| it.dead_letters.get(&reason).copied().unwrap_or(0)));
        }
    }
}

fn set_gauges(status: &ListenerStatus) {
    // The facade cannot forget a series, and a listener that was removed must not keep an alert firing.
    let live = |value: f64| if status.state == ListenerState::Stopped { 0.0 } else { value };
    for (name, _, read) in GAUGES {
        gauge!(name, "listener" => status.id.clone()).set(live(read(status)));
    }
    for state in ListenerState::ALL {
        gauge!(STATE, "listener" => status.id.clone(), "state" => state.as_str()).set(u8::from(state == status.state));
    }
    for queue in &status.queues {
        for (name, value) in QUEUE_GAUGES.into_iter().filter_map(|(name, _, read)| Some((name, read(queue)?))) {
            gauge!(name, "listener" => status.id.clone(), "queue" => queue.name.clone()).set(live(value));
        }
    }
}
