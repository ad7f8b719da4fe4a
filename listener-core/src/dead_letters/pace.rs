//! Spreads letters over time.

use std::time::Duration;

use listener_config::Rate;
use tokio::time::{Instant, sleep_until};

/// The most letters that are handled together, and so the most that a crash can leave in two queues.
pub(super) const MOST_AT_ONCE: usize = 1000;

/// The most bytes in their bodies, unless one alone is larger.
pub(super) const MOST_BYTES_AT_ONCE: usize = 16 << 20;

const STEP: Duration = Duration::from_millis(100);

pub(super) struct Pace {
    per_letter: Duration,
    next: Instant,
}

impl Pace {
    pub(super) fn new(rate: Option<Rate>) -> Self {
        Self { per_letter: rate.map_or(Duration::ZERO, |rate| rate.period / rate.count.get()), next: Instant::now() }
    }

    /// How many letters may go in this time, from one to [`MOST_AT_ONCE`].
    pub(super) fn letters_in(&self, time: Duration) -> usize {
        let letters = time.as_nanos().checked_div(self.per_letter.as_nanos()).unwrap_or(u128::MAX);
        letters.clamp(1, MOST_AT_ONCE as u128) as usize
    }

    pub(super) fn batch_size(&self) -> usize {
        self.letters_in(STEP)
    }

    /// Waits until these letters may go. Time that was lost is not made up for by a burst.
    pub(super) async fn wait_for(&mut self, letters: usize) {
        let now = Instant::now();
        let turn = self.next.max(now);
        self.next = turn + self.per_letter * letters as u32;
        if turn > now {
            sleep_until(turn).await;
        }
    }
}
