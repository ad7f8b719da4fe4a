//! Smooths what a listener measures at each tick.

use std::time::Duration;

#[derive(Debug, Default)]
pub(crate) struct Usage {
    /// Workers' seconds, and the messages finished in them. Both fade together.
    busy: f64,
    finished: f64,
    /// The part of `busy` since a message last finished, and the longest such stretch.
    stretch: f64,
    longest_stretch: f64,
    message_size: f64,
    busy_share: f64,
    limited_share: f64,
}

impl Usage {
    pub(crate) fn add(&mut self, elapsed: Duration, busy: Duration, limited: Duration, finished: u64, workers: u16) {
        (self.busy, self.finished) = (self.busy + busy.as_secs_f64(), self.finished + finished as f64);
        // A few ticks are enough for fast handlers; slow and uneven ones need many messages.
        let remembered = (4.0 * finished as f64).max(16.0 * f64::from(workers));
        let kept = (remembered / self.finished).min(1.0);
        (self.busy, self.finished) = (self.busy * kept, self.finished * kept);
        let stretch = self.stretch + busy.as_secs_f64();
        self.longest_stretch = self.longest_stretch.max(stretch) * kept;
        self.stretch = if finished > 0 { 0.0 } else { stretch };

        let capacity = (elapsed.as_secs_f64() * f64::from(workers)).max(f64::MIN_POSITIVE);
        let weight = (elapsed.as_secs_f64() * 2.0).min(1.0);
        self.busy_share += ((busy.as_secs_f64() / capacity).min(1.0) - self.busy_share) * weight;
        self.limited_share += (limited.as_secs_f64() / capacity - self.limited_share) * weight;
    }

    /// A jump upwards counts at once, and a fall slowly.
    pub(crate) fn add_sizes(&mut self, messages: u64, bytes: u64) {
        if messages > 0 {
            self.message_size = (bytes as f64 / messages as f64).max(self.message_size * 0.8);
        }
    }

    /// A worker's time for one message. Before any has finished, long calls already say that it is at least this.
    pub(crate) fn per_message(&self, workers: u16) -> Option<Duration> {
        let seconds = self.busy / self.finished.max(workers.into());
        (self.finished > 0.0 || seconds >= 1.0).then(|| Duration::from_secs_f64(seconds.max(1e-7)))
    }

    /// The same without the longest call, so that one stall does not pass for a slow handler.
    pub(crate) fn usual_per_message(&self, workers: u16) -> Option<Duration> {
        let share = if self.finished > 0.0 { 1.0 - self.longest_stretch / self.busy } else { 1.0 };
        self.per_message(workers).map(|all| all.mul_f64(share.max(0.0)))
    }

    pub(crate) fn message_size(&self) -> u64 {
        self.message_size as u64
    }

    /// The part of the workers' time in which they had a message.
    pub(crate) fn busy_share(&self) -> f64 {
        self.busy_share
    }

    /// The part of the workers' time in which they waited for a limit.
    pub(crate) fn limited_share(&self) -> f64 {
        self.limited_share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(50);

    #[test]
    fn the_time_per_message_follows_the_handler() {
        let mut usage = Usage::default();
        (0..100).for_each(|_| usage.add(TICK, TICK, Duration::ZERO, 50, 1));
        assert_eq!(usage.per_message(1).unwrap().as_micros().abs_diff(1000) / 10, 0);
        (0..100).for_each(|_| usage.add(TICK, TICK, Duration::ZERO, 1, 1));
        assert!(usage.per_message(1).unwrap() > TICK * 9 / 10);
    }

    #[test]
    fn quick_failures_are_not_taken_for_speed_but_a_long_call_is_taken_for_slowness() {
        let mut usage = Usage::default();
        usage.add(TICK, Duration::from_micros(10), Duration::ZERO, 0, 1);
        assert_eq!(usage.per_message(1), None);
        usage.add(TICK * 1200, TICK * 1200, Duration::ZERO, 0, 1);
        assert_eq!(usage.per_message(1).unwrap().as_secs(), 60);
    }
}
