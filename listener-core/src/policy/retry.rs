//! What follows a failure.

use std::time::Duration;

use listener_config::RetrySettings;

use crate::message::{Class, DeadLetterReason};

/// A longer wait is spent on the broker, where it survives a crash and holds no place in the window.
pub(crate) const LONGEST_IN_MEMORY: Duration = Duration::from_secs(10);

/// The waits that a delay queue can have when the settings don't name them, in seconds.
const LADDER: [u64; 25] = [
    1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400,
    172_800, 345_600, 604_800,
];
const LONGEST: Duration = Duration::from_secs(LADDER[LADDER.len() - 1]);

/// A small multiplier gives a new wait for every attempt. Past this many, they share the ladder's queues.
const EXACT_DELAY_QUEUES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    WaitInMemory(Duration),
    WaitOnBroker(Duration),
    DeadLetter(DeadLetterReason),
}

/// Where a listener's messages can wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    /// It is ordered, has a private queue, or was told so. After `longest` the broker takes the message back.
    MemoryOnly {
        longest: Duration,
    },
    Either,
    /// Waiting messages crowd out others that would succeed.
    MemoryIsCrowded,
}

/// The step after `attempts` calls, the last of which failed in this way.
pub(crate) fn next_step(retry: &RetrySettings, class: Class, attempts: u32, room: Room) -> Step {
    let (wait, is_exact) = match class {
        Class::Permanent => return Step::DeadLetter(DeadLetterReason::Permanent),
        Class::Undecodable => return Step::DeadLetter(DeadLetterReason::Undecodable),
        _ if retry.max_attempts.is_some_and(|most| attempts >= most.get()) => {
            return Step::DeadLetter(DeadLetterReason::Exhausted);
        }
        Class::RetryAfter { wait, .. } => (wait.min(LONGEST), false),
        Class::Transient => {
            let wait = wait_after(retry, attempts);
            (wait, attempts <= EXACT_DELAY_QUEUES || wait == retry.max_interval || wait == retry.initial_interval)
        }
    };
    // Calls without limit and without a pause would be a hot loop.
    let wait = if retry.max_attempts.is_none() { wait.max(Duration::from_millis(10)) } else { wait };
    let on_broker = match room {
        // It would come back early and with no attempt spent, again and again, and take its whole window along.
        Room::MemoryOnly { longest } if wait >= longest && retry.max_attempts.is_some() => {
            return Step::DeadLetter(DeadLetterReason::Exhausted);
        }
        Room::MemoryOnly { .. } => false,
        Room::Either => wait > LONGEST_IN_MEMORY,
        Room::MemoryIsCrowded => !wait.is_zero(),
    };
    match (on_broker, is_exact) {
        (false, _) => Step::WaitInMemory(wait),
        (true, true) => Step::WaitOnBroker(wait),
        (true, false) => Step::WaitOnBroker(
            LADDER.map(Duration::from_secs).into_iter().find(|&rung| rung >= wait).unwrap_or(LONGEST),
        ),
    }
}

/// The backoff after `attempts` calls, in whole milliseconds.
pub(crate) fn wait_after(retry: &RetrySettings, attempts: u32) -> Duration {
    let growth = retry.multiplier.powf(f64::from(attempts.saturating_sub(1))).min(f64::MAX);
    let milliseconds = (retry.initial_interval.as_secs_f64() * 1000.0 * growth).round();
    Duration::from_millis(milliseconds as u64).min(retry.max_interval)
}

/// The first wait of these settings that is too long for memory.
pub(crate) fn first_long_wait(retry: &RetrySettings) -> Option<Duration> {
    (1..=EXACT_DELAY_QUEUES).find_map(|attempts| match next_step(retry, Class::Transient, attempts, Room::Either) {
        Step::WaitOnBroker(wait) => Some(wait),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{Step::*, *};

    const fn seconds(n: u64) -> Duration {
        Duration::from_secs(n)
    }

    fn retry(max_attempts: u32, multiplier: f64, max_interval: u64) -> RetrySettings {
        RetrySettings {
            max_attempts: max_attempts.try_into().ok(),
            initial_interval: seconds(1),
            multiplier,
            max_interval: seconds(max_interval),
            delay_queues: true,
        }
    }

    fn asks_to_wait(wait: Duration) -> Class {
        Class::RetryAfter { wait, holds_limit: false }
    }

    #[test]
    fn waits_grow_move_to_the_broker_and_end_in_the_dead_letter_queue() {
        let steps = [1, 2, 3, 4, 5].map(|n| next_step(&retry(5, 4.0, 30), Class::Transient, n, Room::Either));
        let exhausted = DeadLetter(DeadLetterReason::Exhausted);
        let [one, four, sixteen, thirty] = [1, 4, 16, 30].map(seconds);
        assert_eq!(
            steps,
            [WaitInMemory(one), WaitInMemory(four), WaitOnBroker(sixteen), WaitOnBroker(thirty), exhausted]
        );
    }

    #[test]
    fn a_permanent_failure_is_dead_lettered_even_with_unlimited_attempts() {
        let unlimited = retry(0, 2.0, 10);
        assert_eq!(next_step(&unlimited, Class::Permanent, 1, Room::Either), DeadLetter(DeadLetterReason::Permanent));
        assert_eq!(next_step(&unlimited, Class::Transient, u32::MAX, Room::Either), WaitInMemory(seconds(10)));
    }

    #[test]
    fn a_requested_wait_is_exact_in_memory_and_rounds_up_on_the_broker() {
        let step = |wait, room| next_step(&retry(3, 2.0, 10), asks_to_wait(wait), 1, room);
        assert_eq!(step(seconds(7), Room::Either), WaitInMemory(seconds(7)));
        assert_eq!(step(seconds(61), Room::MemoryOnly { longest: seconds(62) }), WaitInMemory(seconds(61)));
        let exhausted = DeadLetter(DeadLetterReason::Exhausted);
        assert_eq!(step(seconds(61), Room::MemoryOnly { longest: seconds(60) }), exhausted);
        assert_eq!(step(seconds(61), Room::Either), WaitOnBroker(seconds(90)));
        assert_eq!(step(seconds(7), Room::MemoryIsCrowded), WaitOnBroker(seconds(10)));
        assert_eq!(step(Duration::MAX, Room::Either), WaitOnBroker(LONGEST));
    }

    #[test]
    fn a_slow_growth_needs_few_delay_queues() {
        let waits: BTreeSet<_> = (1..5000)
            .map(|n| format!("{:?}", next_step(&retry(0, 1.01, 3600), Class::Transient, n, Room::MemoryIsCrowded)))
            .collect();
        assert!(waits.len() < 40, "{waits:?}");
    }
}
