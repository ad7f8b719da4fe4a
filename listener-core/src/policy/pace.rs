//! Spreads calls evenly over a rate's period.

use std::time::Duration;

use listener_config::Rate;
use tokio::time::Instant;

/// Timers fire a little late. Turns missed by up to this much are made up, or high rates could not be reached.
const CATCH_UP: Duration = Duration::from_millis(5);

/// Hands out turns in the order of asking, which makes a shared rate fair.
#[derive(Debug, Default)]
pub(crate) struct Pace {
    next_turn: Option<Instant>,
}

impl Pace {
    pub(crate) fn take_turn(&mut self, rate: Rate, now: Instant) -> Instant {
        let turn = self.next_turn.map_or(now, |next| next.max(now.checked_sub(CATCH_UP).unwrap_or(now)));
        self.next_turn = Some(turn + rate.period / rate.count.get());
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_evenly_spaced_and_idle_time_is_not_saved_up() {
        let rate = Rate { count: 10.try_into().unwrap(), period: Duration::from_secs(1) };
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut turn_at = |millis| (pace.take_turn(rate, start + Duration::from_millis(millis)) - start).as_millis();
        assert_eq!([0, 0, 0, 60_000, 60_000].map(&mut turn_at), [0, 100, 200, 59_995, 60_095]);
    }
}
