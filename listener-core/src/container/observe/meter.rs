//! Counts and times one listener's work.

use std::time::Duration;

use hdrhistogram::Histogram;
use tokio::time::Instant;

use super::{Counts, Percentiles};

/// Percentiles cover the last one to two of these, or the latest calls if there have been none since.
const PERIOD: Duration = Duration::from_secs(30);
const SECOND: Duration = Duration::from_secs(1);

pub(in crate::container) struct Meter {
    /// For each queue of the layout.
    pub(in crate::container) counts: Vec<Counts>,
    pub(in crate::container) calls: u64,
    pub(in crate::container) messages_called: u64,
    pub(in crate::container) work: Work,
    running: u16,
    /// Those of them that wait for a limit.
    limited: u16,
    running_since: Instant,
    pub(in crate::container) handler_time: Recent,
    pub(in crate::container) buffer_time: Recent,
    second: (Instant, u64),
    rate: f64,
}

/// What has happened since the tuner last took it.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::container) struct Work {
    pub(in crate::container) calls: u64,
    /// Messages that will not be tried again.
    pub(in crate::container) finished: u64,
    pub(in crate::container) busy: Duration,
    pub(in crate::container) limited: Duration,
    pub(in crate::container) received: u64,
    pub(in crate::container) received_bytes: u64,
}

impl Meter {
    pub(in crate::container) fn new(queues: usize, now: Instant) -> Self {
        Self {
            counts: vec![Counts::default(); queues],
            calls: 0,
            messages_called: 0,
            work: Work::default(),
            running: 0,
            limited: 0,
            running_since: now,
            handler_time: Recent::new(now),
            buffer_time: Recent::new(now),
            second: (now, 0),
            rate: 0.0,
        }
    }

    /// Workers that have taken messages and not yet concluded them.
    pub(in crate::container) fn running(&self) -> u16 {
        self.running
    }

    pub(in crate::container) fn set_running(&mut self, running: u16, now: Instant) {
        let elapsed = now.saturating_duration_since(self.running_since);
        self.work.busy += elapsed * self.running.into();
        self.work.limited += elapsed * self.limited.into();
        (self.running, self.running_since) = (running, self.running_since.max(now));
    }

    /// A worker begins (1) or ends (-1) its wait for a limit.
    pub(in crate::container) fn add_limited(&mut self, workers: i16, now: Instant) {
        self.set_running(self.running, now);
        self.limited = self.limited.saturating_add_signed(workers);
    }

    pub(in crate::container) fn take_work(&mut self, now: Instant) -> Work {
        self.set_running(self.running, now);
        std::mem::take(&mut self.work)
    }

    pub(in crate::container) fn called(&mut self, messages: usize, took: Duration, now: Instant) {
        self.calls += 1;
        self.work.calls += 1;
        self.messages_called += messages as u64;
        self.handler_time.record(took, now);
        let (since, before) = self.second;
        if now >= since + SECOND {
            self.rate = (self.messages_called - before) as f64 / (now - since).as_secs_f64();
            self.second = (now, self.messages_called);
        }
    }

    /// Messages a second, falling off when calls stop.
    pub(in crate::container) fn rate(&self, now: Instant) -> f64 {
        let (since, before) = self.second;
        let elapsed = now.saturating_duration_since(since);
        if elapsed < SECOND { self.rate } else { (self.messages_called - before) as f64 / elapsed.as_secs_f64() }
    }
}

/// Recent durations, in microseconds.
pub(in crate::container) struct Recent {
    newer: Histogram<u32>,
    older: Histogram<u32>,
    until: Instant,
}

impl Recent {
    fn new(now: Instant) -> Self {
        let empty = || Histogram::new(2).expect("two digits are allowed");
        Self { newer: empty(), older: empty(), until: now + PERIOD }
    }

    pub(in crate::container) fn record(&mut self, duration: Duration, now: Instant) {
        if now >= self.until {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.reset();
            self.until = now + PERIOD;
        }
        // It resizes itself, so no value is out of range.
        let _ = self.newer.record(duration.as_micros() as u64);
    }

    pub(in crate::container) fn percentiles(&self) -> Percentiles {
        let both = self.older.clone() + &self.newer;
        let [p50, p95, p99] = [0.5, 0.95, 0.99].map(|it| Duration::from_micros(both.value_at_quantile(it)));
        Percentiles { p50, p95, p99 }
    }
}
