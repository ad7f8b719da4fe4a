//! How many messages a listener lets the broker send ahead.

use std::time::Duration;

use listener_config::{ListenerSettings, Prefetch};

/// With more, the acks of one multiple-ack overflow what a quorum queue accepts at once.
pub(crate) const MOST_CONSUMERS: u16 = 32;

/// A larger window gains no speed, even for an empty handler.
const LARGEST_AUTO: f64 = 2000.0;

/// What `auto` gives each worker before anything is measured.
const FIRST_PREFETCH: u16 = 4;

/// Beyond the round trip, the broker needs about this long under load to turn an ack into a delivery.
const BROKER_DELAY: Duration = Duration::from_millis(20);

/// While nothing succeeds, the window makes room for only this many waiting retries: then it is the back-pressure.
pub(crate) const WAITING_IN_AN_OUTAGE: usize = 64;

/// The window of a listener with one consumer per queue. It must not depend on anything that changes between
/// runs: a quorum queue reorders returned messages when the window shrinks.
pub(crate) fn constant_window(settings: &ListenerSettings, batch: u16) -> u16 {
    let workers = settings.max_concurrency.get();
    let window = match settings.prefetch {
        Prefetch::Fixed(prefetch) => prefetch.get().max(batch).saturating_mul(workers),
        Prefetch::Auto => workers.saturating_mul(batch.saturating_mul(2).max(32)).max(1000),
    };
    settings.partitions.map_or(window, |partitions| (window / partitions).max(batch))
}

/// A smaller constant window, if messages at the end of this one would outlast the broker's consumer timeout.
pub(crate) fn shrunk_window(window: u16, per_message: Duration, timeout: Duration, batch: u16) -> Option<u16> {
    let fits = timeout.as_secs_f64() / per_message.as_secs_f64();
    let smaller = ((fits / 4.0) as u16).max(batch);
    (f64::from(window) > fits * 0.8 && smaller < window).then_some(smaller)
}

/// The prefetch of each consumer on one queue: a consumer for each worker, until the last stands for all the rest.
pub(crate) fn consumers(workers: u16, most_workers: u16, most_consumers: u16, prefetch: u16) -> Vec<u16> {
    let mut prefetches = vec![prefetch; workers.min(most_consumers).into()];
    if let Some(last) = prefetches.get_mut(usize::from(most_consumers) - 1) {
        *last = prefetch.saturating_mul(most_workers - (most_consumers - 1));
    }
    prefetches
}

/// What `prefetch: auto` goes by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) workers: u16,
    pub(crate) queues: usize,
    pub(crate) batch: u16,
    /// How long a worker takes for one message that succeeds, waits for a limit included.
    pub(crate) per_message: Option<Duration>,
    pub(crate) round_trip: Duration,
    pub(crate) message_size: u64,
    /// Messages that hold a place in the window but no worker: retries and deferred acks.
    pub(crate) waiting: usize,
    pub(crate) succeeding: bool,
}

impl Facts {
    pub(crate) fn unmeasured(workers: u16, queues: usize, batch: u16) -> Self {
        let (per_message, round_trip, message_size, waiting, succeeding) = Default::default();
        Self { workers, queues, batch, per_message, round_trip, message_size, waiting, succeeding }
    }
}

/// The prefetch for each worker and queue of an unordered listener: enough to cover the time until the broker
/// answers an ack, and no more, so that other instances get their share. A change costs a new consumer, so a
/// `current` value that is near enough stays.
pub(crate) fn auto_prefetch(current: Option<u16>, facts: &Facts, settings: &ListenerSettings) -> u16 {
    let (workers, batch) = (f64::from(facts.workers), f64::from(facts.batch));
    let consumers = workers * facts.queues.max(1) as f64;
    let for_work = facts.per_message.map_or(f64::from(FIRST_PREFETCH).max(2.0 * batch), |per_message| {
        let per_message = per_message.as_secs_f64();
        let ahead = (2 * facts.round_trip + BROKER_DELAY).as_secs_f64() / per_message;
        let ahead = if ahead < 0.02 { 0.0 } else { ahead.ceil().min(LARGEST_AUTO / workers) };
        let before_timeout = settings.consumer_timeout.as_secs_f64() / 2.0 / per_message / facts.queues.max(1) as f64;
        (2.0 * batch + ahead).min(before_timeout)
    });
    let most_waiting = if facts.succeeding { LARGEST_AUTO as usize / 2 } else { WAITING_IN_AN_OUTAGE };
    let for_waiting = (2.0 * facts.waiting.min(most_waiting) as f64 / workers).floor();
    let within_bytes = settings.max_buffered_bytes as f64 / facts.message_size.max(1) as f64 / consumers;

    let most = (within_bytes as u16).max(facts.batch);
    let wanted = ((for_work + for_waiting) as u16).clamp(facts.batch, most);
    let is_near = |&current: &u16| {
        let (current, wanted) = (u32::from(current), u32::from(wanted));
        current < 2 * wanted && 2 * wanted <= 3 * current
    };
    // Sizes vary, so a window that the budget limits stops short of it instead of changing with every message.
    let new = wanted.min((most - most / 4).max(facts.batch));
    current.filter(is_near).filter(|&current| current <= most).unwrap_or(new)
}

#[cfg(test)]
mod tests {
    use listener_config::{ListenerRequest, Settings};

    use super::*;

    fn settings(simple: &str) -> ListenerSettings {
        let request = ListenerRequest { id: "a".into(), queues: vec!["q".into()], ..Default::default() };
        Settings::from_yaml(&format!("rabbitmq.listener.simple: {{{simple}}}")).unwrap().listener(&request).unwrap()
    }

    fn facts(micros: u64) -> Facts {
        Facts {
            workers: 10,
            queues: 1,
            batch: 1,
            per_message: Some(Duration::from_micros(micros)),
            round_trip: Duration::ZERO,
            message_size: 256,
            waiting: 0,
            succeeding: true,
        }
    }

    fn auto(facts: Facts) -> u16 {
        auto_prefetch(None, &facts, &settings(""))
    }

    #[test]
    fn the_slower_the_handler_the_less_is_held() {
        let minutes = |n: u64| n * 60_000_000;
        assert_eq!([1, 1000, 20_000, minutes(1), minutes(12)].map(facts).map(auto), [202, 22, 3, 2, 1]);
    }

    #[test]
    fn a_far_broker_gets_a_deeper_window() {
        assert_eq!(auto(Facts { round_trip: Duration::from_millis(20), ..facts(1000) }), 62);
    }

    #[test]
    fn large_messages_stay_inside_the_byte_budget_whatever_the_current_prefetch() {
        let large = Facts { message_size: 1 << 20, ..facts(1) };
        assert!([None, Some(7), Some(202)].iter().all(|&now| auto_prefetch(now, &large, &settings("")) <= 6));
        assert_eq!(auto(Facts { message_size: 1 << 30, ..facts(1) }), 1);
    }

    #[test]
    fn waiting_retries_widen_the_window_far_only_while_others_succeed() {
        let waiting = |succeeding| auto(Facts { waiting: 500, succeeding, ..facts(20_000) });
        assert_eq!((waiting(true), waiting(false)), (103, 15));
    }

    #[test]
    fn small_changes_keep_the_consumers() {
        assert!([800, 1000, 1500].iter().all(|&micros| auto_prefetch(Some(22), &facts(micros), &settings("")) == 22));
    }

    #[test]
    fn consumers_never_hold_more_than_the_workers_could() {
        assert_eq!(consumers(3, 24, 32, 5), [5, 5, 5]);
        assert_eq!(consumers(4, 10, 4, 5), [5, 5, 5, 35]);
        assert_eq!(consumers(10, 10, 1, 5), [50]);
    }

    #[test]
    fn a_constant_window_fits_a_batch_and_is_divided_among_partitions() {
        assert_eq!(constant_window(&settings("max-concurrency: 4, prefetch: 10"), 1), 40);
        assert_eq!(constant_window(&settings("prefetch: 10"), 100), 100);
        assert_eq!(constant_window(&settings("max-concurrency: 4, prefetch: 40, partitions: 16"), 1), 10);
    }

    #[test]
    fn a_constant_window_shrinks_only_when_it_would_outlast_the_timeout() {
        let shrunk = |seconds| shrunk_window(1000, Duration::from_secs(seconds), Duration::from_secs(1800), 1);
        assert_eq!([1, 10, 3600].map(shrunk), [None, Some(45), Some(1)]);
    }
}
