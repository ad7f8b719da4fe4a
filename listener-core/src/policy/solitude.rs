//! When a call that should run alone, or one beside it, may start.

use std::time::Duration;

use tokio::time::Instant;

/// A call that has run this long may be hanging, and keeps no other from starting.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Solitude {
    /// The running calls that others wait for, and when the latest of them started.
    awaited: u16,
    last_start: Option<Instant>,
    /// Whether the awaited call runs alone.
    is_taken: bool,
    /// Calls that started up to then are no longer waited for.
    given_up_through: Option<Instant>,
}

impl Solitude {
    /// The error says when to ask again, unless a call ends first.
    pub(crate) fn may_start(&mut self, alone: bool, now: Instant) -> Result<(), Instant> {
        match self.last_start.filter(|_| self.awaited > 0 && (alone || self.is_taken)) {
            Some(start) if now < start + PATIENCE => return Err(start + PATIENCE),
            Some(start) => (self.awaited, self.given_up_through) = (0, Some(start)),
            None => {}
        }
        Ok(())
    }

    pub(crate) fn started(&mut self, alone: bool, now: Instant) {
        (self.awaited, self.last_start, self.is_taken) = (self.awaited + 1, Some(now), alone);
    }

    pub(crate) fn ended(&mut self, started: Instant) {
        self.awaited -= u16::from(Some(started) > self.given_up_through);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_call_waits_for_others_and_they_for_it() {
        let (mut solitude, now) = (Solitude::default(), Instant::now());
        solitude.started(false, now);
        assert_eq!([false, true].map(|alone| solitude.may_start(alone, now)), [Ok(()), Err(now + PATIENCE)]);
        solitude.ended(now);
        solitude.started(true, now);
        assert_eq!(solitude.may_start(false, now), Err(now + PATIENCE));
        solitude.ended(now);
        assert_eq!(solitude.may_start(false, now), Ok(()));
    }

    #[test]
    fn a_hanging_call_is_waited_for_once_and_its_end_frees_no_other() {
        let (mut solitude, hung) = (Solitude::default(), Instant::now());
        let later = hung + PATIENCE;
        solitude.started(true, hung);
        for _ in 0..2 {
            assert_eq!(solitude.may_start(true, later), Ok(()));
            solitude.started(true, later);
            solitude.ended(later);
        }
        solitude.started(true, later);
        solitude.ended(hung);
        assert_eq!(solitude.may_start(false, later), Err(later + PATIENCE));
    }
}
