//! Stops a listener whose calls keep failing, so that an outage does not drain its queue into dead letters.

use std::time::Duration;

use listener_config::BreakerSettings;
use tokio::time::Instant;

/// A listener that can only probe with one message cannot tell a poison message from an outage. It gives that
/// message up after this many probes, and the next after twice as many, so a long outage costs a handful.
const FIRST_GIVE_UP: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Circuit {
    Closed,
    Open {
        until: Instant,
    },
    /// One call at a time may run.
    Probing,
}

/// What a transient failure costs its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    /// An attempt, as without a breaker.
    Attempt,
    /// Nothing: it was running when the circuit opened.
    Nothing,
    /// Nothing, and it should make way for another message if it can.
    FailedProbe { give_up_if_stuck: bool },
}

/// What a [`Charge`] comes to, given the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spending {
    Nothing,
    Attempt,
    AllAttempts,
}

impl Charge {
    /// `others` is how many messages could be probed with instead, if this one can make way and that is known.
    pub(crate) fn spending(self, settings: Option<BreakerSettings>, others: Option<u32>) -> Spending {
        // With so few others, the probes may all be poison.
        let is_stuck = settings.zip(others).is_none_or(|(settings, others)| others <= settings.failure_threshold.get());
        match self {
            Self::Attempt => Spending::Attempt,
            Self::FailedProbe { give_up_if_stuck: true } if is_stuck => Spending::AllAttempts,
            Self::FailedProbe { .. } | Self::Nothing => Spending::Nothing,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Breaker {
    failures_in_a_row: u32,
    /// How many of those were a message's first attempt.
    messages: u32,
    open_until: Option<Instant>,
    wait: Duration,
    probes: u32,
}

impl Breaker {
    pub(crate) fn circuit(&self, now: Instant) -> Circuit {
        match self.open_until {
            None => Circuit::Closed,
            Some(until) if now < until => Circuit::Open { until },
            Some(_) => Circuit::Probing,
        }
    }

    pub(crate) fn failures_in_a_row(&self) -> u32 {
        self.failures_in_a_row
    }

    /// True if this closed the circuit.
    pub(crate) fn succeeded(&mut self, now: Instant) -> bool {
        let circuit = self.circuit(now);
        // A straggler from before the circuit opened proves nothing about now.
        if !matches!(circuit, Circuit::Open { .. }) {
            *self = Self::default();
        }
        circuit == Circuit::Probing
    }

    /// There has been nothing to probe with. True if that has lasted long enough to close the circuit, which would
    /// otherwise stay open for as long as the queue is quiet.
    pub(crate) fn found_nothing(&mut self, now: Instant) -> bool {
        self.open_until.is_some_and(|until| now >= until + self.wait) && self.succeeded(now)
    }

    pub(crate) fn failed(&mut self, settings: Option<BreakerSettings>, attempt: u32, now: Instant) -> Charge {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.messages = self.messages.saturating_add(u32::from(attempt == 1));
        let Some(settings) = settings else {
            self.open_until = None;
            return Charge::Attempt;
        };
        let (wait, charge) = match self.circuit(now) {
            Circuit::Open { .. } => return Charge::Nothing,
            // However often one message fails, that is no outage.
            Circuit::Closed if self.failures_in_a_row < settings.failure_threshold.get() || self.messages < 2 => {
                return Charge::Attempt;
            }
            Circuit::Closed => (settings.initial_interval, Charge::Nothing),
            Circuit::Probing => {
                self.probes += 1;
                let give_up_if_stuck =
                    self.probes.is_multiple_of(FIRST_GIVE_UP) && (self.probes / FIRST_GIVE_UP + 1).is_power_of_two();
                (self.wait.saturating_mul(2).min(settings.max_interval), Charge::FailedProbe { give_up_if_stuck })
            }
        };
        (self.wait, self.open_until) = (wait, Some(now + wait));
        charge
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn settings() -> Option<BreakerSettings> {
        let failure_threshold = 3.try_into().unwrap();
        Some(BreakerSettings { failure_threshold, initial_interval: SECOND, max_interval: 3 * SECOND })
    }

    fn opened(now: Instant) -> Breaker {
        let mut breaker = Breaker::default();
        let charges = [1, 1, 1].map(|attempt| breaker.failed(settings(), attempt, now));
        assert_eq!(charges, [Charge::Attempt, Charge::Attempt, Charge::Nothing]);
        breaker
    }

    #[test]
    fn one_poison_message_does_not_open_it() {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        assert!((1..100).all(|attempt| breaker.failed(settings(), attempt, now) == Charge::Attempt));
        assert_eq!(breaker.circuit(now), Circuit::Closed);
    }

    #[test]
    fn only_a_probe_closes_it() {
        let now = Instant::now();
        let mut breaker = opened(now);
        assert!(!breaker.succeeded(now));
        assert_eq!(breaker.circuit(now), Circuit::Open { until: now + SECOND });
        assert!(breaker.succeeded(now + SECOND));
        assert_eq!(breaker.circuit(now + SECOND), Circuit::Closed);
    }

    #[test]
    fn a_probe_is_given_up_only_when_too_few_others_could_take_its_place() {
        let spending = |others| Charge::FailedProbe { give_up_if_stuck: true }.spending(settings(), others);
        let expected = [Spending::AllAttempts, Spending::AllAttempts, Spending::Nothing];
        assert_eq!([None, Some(3), Some(4)].map(spending), expected);
    }

    #[test]
    fn probes_slow_down_and_give_messages_up_ever_more_rarely() {
        let mut now = Instant::now();
        let mut breaker = opened(now);
        let (mut waits, mut given_up) = (Vec::new(), Vec::new());
        for probe in 1..=100 {
            let Circuit::Open { until } = breaker.circuit(now) else { panic!("not open") };
            waits.push((until - now).as_secs());
            now = until;
            if breaker.failed(settings(), 1, now) == (Charge::FailedProbe { give_up_if_stuck: true }) {
                given_up.push(probe);
            }
        }
        assert_eq!(waits[..4], [1, 2, 3, 3]);
        assert_eq!(given_up, [6, 18, 42, 90]);
    }
}
