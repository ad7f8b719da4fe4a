//! Waits between tries at something that the broker does not allow right now.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(2);

/// Doubling waits with jitter, so that the clients of a restarted broker do not all return at once.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    tries: u32,
}

impl Backoff {
    /// `jitter` is a random number from 0 to 1.
    pub(crate) fn next_wait(&mut self, jitter: f64) -> Duration {
        let full = FIRST.saturating_mul(2_u32.saturating_pow(self.tries)).min(LONGEST);
        self.tries = self.tries.saturating_add(1);
        full.mul_f64(0.5 + jitter / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_limit_and_are_never_zero() {
        let waits = |jitter| {
            let mut backoff = Backoff::default();
            (0..100).map(|_| backoff.next_wait(jitter).as_millis()).collect::<Vec<_>>()
        };
        assert_eq!(waits(1.0)[..7], [100, 200, 400, 800, 1600, 2000, 2000]);
        assert_eq!((waits(0.0)[0], waits(0.0)[99]), (50, 1000));
    }
}
