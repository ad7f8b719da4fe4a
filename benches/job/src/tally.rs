use std::{
    iter,
    sync::{
        OnceLock,
        atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::{Job, Order};

/// What a contender has done so far. Times are in microseconds, and moments count from 1970.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    /// Distinct messages that were handled successfully.
    pub handled: u32,
    /// Successful calls for a message that was already handled.
    pub repeated: u32,
    pub out_of_order: u32,
    pub first_start: u64,
    pub last_end: u64,
    /// The CPU time of the whole process, now and at `first_start`.
    pub cpu: u64,
    pub cpu_at_first_start: u64,
    /// The mean number of calls that ran at once, over the second half of the messages.
    pub workers: f64,
    /// From publish to handler start, without the first tenth of the messages. Zero until all are handled.
    pub latency_p99: u64,
    /// How many unacknowledged messages the contender allowed halfway through, if it says.
    pub window: u32,
}

/// Counts calls without a lock, so that it costs every contender the same few nanoseconds.
pub struct Tally {
    calls: Vec<AtomicU8>,
    successes: Vec<AtomicU8>,
    latencies: Vec<AtomicU32>,
    last_of_key: Vec<AtomicU32>,
    /// The moment and the CPU time.
    first_start: OnceLock<(u64, u64)>,
    last_end: AtomicU64,
    handled: AtomicU32,
    repeated: AtomicU32,
    out_of_order: AtomicU32,
    running: AtomicU32,
    running_sum: AtomicU64,
    window: AtomicU32,
}

impl Tally {
    pub(crate) fn new(job: &Job) -> Self {
        Self {
            calls: zeros(job.messages),
            successes: zeros(job.messages),
            latencies: zeros(job.messages),
            last_of_key: zeros(job.keys),
            first_start: OnceLock::new(),
            last_end: 0.into(),
            handled: 0.into(),
            repeated: 0.into(),
            out_of_order: 0.into(),
            running: 0.into(),
            running_sum: 0.into(),
            window: 0.into(),
        }
    }

    /// Starts the clocks, unless they run.
    pub fn start(&self) {
        self.first_start.get_or_init(|| (now_micros(), cpu_micros()));
    }

    /// Counts a message as handled.
    pub fn succeed(&self, id: u32) {
        self.start();
        self.last_end.fetch_max(now_micros(), Relaxed);
        let is_first = self.successes[id as usize].swap(1, Relaxed) == 0;
        if is_first { &self.handled } else { &self.repeated }.fetch_add(1, Relaxed);
    }

    pub fn handled(&self) -> u32 {
        self.handled.load(Relaxed)
    }

    pub fn note_window(&self, window: u32) {
        self.window.store(window, Relaxed);
    }

    /// Notes the start of a call, and says whether that call is to fail.
    pub(crate) fn begin(&self, order: &Order) -> bool {
        self.start();
        if order.sent != 0 {
            self.latencies[order.id as usize].store(now_micros().saturating_sub(order.sent) as u32, Relaxed);
        }
        if self.last_of_key.get(order.key as usize).is_some_and(|last| last.swap(order.id, Relaxed) > order.id) {
            self.out_of_order.fetch_add(1, Relaxed);
        }
        order.fails > 0 && self.calls[order.id as usize].fetch_add(1, Relaxed) < order.fails
    }

    /// Counts a call as running while `work` does.
    pub(crate) async fn while_running(&self, id: u32, work: impl Future<Output = ()>) {
        let running = self.running.fetch_add(1, Relaxed) + 1;
        if id as usize >= self.calls.len() / 2 {
            self.running_sum.fetch_add(running.into(), Relaxed);
        }
        work.await;
        self.running.fetch_sub(1, Relaxed);
    }

    pub(crate) fn report(&self) -> Report {
        let (first_start, cpu_at_first_start) = self.first_start.get().copied().unwrap_or_default();
        let (handled, messages) = (self.handled(), self.calls.len());
        Report {
            handled,
            repeated: self.repeated.load(Relaxed),
            out_of_order: self.out_of_order.load(Relaxed),
            first_start,
            last_end: self.last_end.load(Relaxed),
            cpu: cpu_micros(),
            cpu_at_first_start,
            workers: self.running_sum.load(Relaxed) as f64 / messages.div_ceil(2).max(1) as f64,
            latency_p99: if handled as usize == messages { self.latency_p99() } else { 0 },
            window: self.window.load(Relaxed),
        }
    }

    fn latency_p99(&self) -> u64 {
        let settled = &self.latencies[self.latencies.len() / 10..];
        let mut latencies: Vec<_> = settled.iter().map(|latency| latency.load(Relaxed)).collect();
        latencies.sort_unstable();
        latencies.get(latencies.len() * 99 / 100).map_or(0, |&latency| latency.into())
    }
}

/// The time since 1970, which processes can compare.
pub fn now_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

fn cpu_micros() -> u64 {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().as_micros() as u64
}

fn zeros<T: Default>(count: u32) -> Vec<T> {
    iter::repeat_with(T::default).take(count as usize).collect()
}
