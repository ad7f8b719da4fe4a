//! How many workers a listener runs.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// How often a listener that is not idle is measured.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// What the workers did since the last measurement.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub(crate) elapsed: Duration,
    /// Calls that ended.
    pub(crate) calls: u64,
    /// The time that workers spent in calls, ended or not, waits for a limit included.
    pub(crate) busy: Duration,
    /// The part of `busy` that was spent waiting for a rate limit or a shared limit.
    pub(crate) limited: Duration,
    /// Whether messages are waiting for a worker.
    pub(crate) backlog: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) fewest: u16,
    pub(crate) most: u16,
    pub(crate) scale_down_delay: Duration,
}

/// Why the number of workers changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ScalingReason {
    /// Messages were waiting for a worker.
    Backlog,
    /// Workers were spare for the whole `scale-down-delay`.
    Spare,
    /// More workers did not raise throughput: something downstream is saturated.
    Knee,
    /// The settings changed.
    Retuned,
}

#[derive(Debug)]
pub(crate) struct Scaler {
    workers: u16,
    /// Recent needs for workers, each greater than all after it, so that the first is the peak.
    needs: VecDeque<(Instant, u16)>,
}

impl Scaler {
    pub(crate) fn new(bounds: Bounds) -> Self {
        Self { workers: bounds.fewest, needs: VecDeque::new() }
    }

    pub(crate) fn workers(&self) -> u16 {
        self.workers
    }

    /// Whether it holds back from the maximum because more workers did not help.
    pub(crate) fn is_at_knee(&self) -> bool {
        false
    }

    /// Takes a measurement, and says why if [`Scaler::workers`] changed.
    pub(crate) fn observe(&mut self, load: &Load, bounds: Bounds, now: Instant) -> Option<ScalingReason> {
        let mean_busy = load.busy.as_secs_f64() / load.elapsed.max(TICK).as_secs_f64();
        let need = if load.backlog { self.workers.saturating_mul(2) } else { (mean_busy * 1.25).ceil() as u16 };
        while self.needs.pop_back_if(|(_, earlier)| *earlier <= need).is_some() {}
        self.needs.push_back((now, need));
        while self.needs.pop_front_if(|(at, _)| now - *at > bounds.scale_down_delay).is_some() {}
        let peak = self.needs.front().map_or(0, |&(_, need)| need);

        let (wanted, reason) = if !(bounds.fewest..=bounds.most).contains(&self.workers) {
            (self.workers, ScalingReason::Retuned)
        } else if load.backlog {
            (need, ScalingReason::Backlog)
        } else {
            (peak.min(self.workers), ScalingReason::Spare)
        };
        let before = std::mem::replace(&mut self.workers, wanted.clamp(bounds.fewest, bounds.most));
        (self.workers != before).then_some(reason)
    }
}
