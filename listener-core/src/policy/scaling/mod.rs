//! How many workers a listener runs.
//!
//! A backlog starts a [`Climb`], which adds workers every tick and stops early only on a clear plateau. From then on
//! a [`Search`] keeps them a little past the knee, where something downstream saturates, or at the maximum if there
//! is none. In doubt both choose more workers. Workers that stay spare go, and the next backlog climbs afresh.

mod climb;
mod gauge;
#[cfg(test)]
mod model;
mod search;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use self::{
    climb::{Climb, Progress},
    search::Search,
};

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
enum Phase {
    Climbing(Climb),
    Searching(Search),
}

#[derive(Debug)]
pub(crate) struct Scaler {
    workers: u16,
    bounds: Bounds,
    phase: Phase,
    /// Whether the last measurement had a backlog that was not the doing of our own limits.
    had_backlog: bool,
    /// Recent needs for workers, each greater than all after it, so that the first is the peak.
    needs: VecDeque<(Instant, u16)>,
}

impl Scaler {
    pub(crate) fn new(bounds: Bounds) -> Self {
        let phase = Phase::Climbing(Climb::default());
        Self { workers: bounds.fewest, bounds, phase, had_backlog: false, needs: VecDeque::new() }
    }

    pub(crate) fn workers(&self) -> u16 {
        self.workers
    }

    /// Whether it holds back from the maximum because more workers did not help.
    pub(crate) fn is_at_knee(&self) -> bool {
        self.had_backlog && self.workers < self.bounds.most && matches!(self.phase, Phase::Searching(_))
    }

    /// Takes a measurement, and says why if [`Scaler::workers`] changed.
    pub(crate) fn observe(&mut self, load: &Load, bounds: Bounds, now: Instant) -> Option<ScalingReason> {
        let before = self.workers;
        let reason = if bounds == self.bounds { self.follow(load, now) } else { self.retune(bounds) };
        (self.workers != before).then_some(reason)
    }

    fn retune(&mut self, bounds: Bounds) -> ScalingReason {
        self.bounds = bounds;
        self.start_afresh(self.workers);
        ScalingReason::Retuned
    }

    fn start_afresh(&mut self, workers: u16) {
        self.workers = workers.clamp(self.bounds.fewest, self.bounds.most);
        self.phase = Phase::Climbing(Climb::default());
    }

    fn follow(&mut self, load: &Load, now: Instant) -> ScalingReason {
        let before = self.workers;
        let working = load.busy.saturating_sub(load.limited).div_duration_f64(load.elapsed.max(TICK));
        let backlog = load.backlog && load.limited <= load.busy / 10;
        // Messages that arrive together wait for a moment even when most workers have time to spare.
        let is_short_of_workers = backlog && (self.had_backlog || working >= 0.7 * f64::from(before));
        self.had_backlog = backlog;

        if is_short_of_workers {
            self.workers = self.under_backlog(load).clamp(self.bounds.fewest, self.bounds.most);
            self.peak_need(self.workers, now);
            return if self.workers > before { ScalingReason::Backlog } else { ScalingReason::Knee };
        }
        let peak = self.peak_need((working * 1.5).ceil() as u16, now).max(self.bounds.fewest);
        // Giving up only a few would have them back at the next ripple.
        if peak < before && (peak == self.bounds.fewest || peak <= before / 2) {
            self.start_afresh(peak);
        }
        ScalingReason::Spare
    }

    fn under_backlog(&mut self, load: &Load) -> u16 {
        let (search, workers) = match &mut self.phase {
            Phase::Searching(search) => {
                return search.observe(load, self.workers, self.bounds).unwrap_or_else(|| {
                    self.phase = Phase::Climbing(Climb::default());
                    self.workers.saturating_mul(2)
                });
            }
            Phase::Climbing(climb) => match climb.observe(load, self.workers, self.bounds.most) {
                Progress::Continue(workers) => return workers,
                Progress::Top { unloaded } => (Search::new(unloaded), self.workers),
                Progress::Plateau { reading, unloaded } => Search::from_plateau(reading, unloaded, self.bounds),
            },
        };
        self.phase = Phase::Searching(search);
        workers
    }

    /// Notes a need for workers, and returns the greatest within `scale-down-delay`.
    fn peak_need(&mut self, need: u16, now: Instant) -> u16 {
        while self.needs.pop_back_if(|(_, earlier)| *earlier <= need).is_some() {}
        self.needs.push_back((now, need));
        while self.needs.pop_front_if(|(at, _)| now - *at > self.bounds.scale_down_delay).is_some() {}
        self.needs.front().map_or(need, |&(_, peak)| peak)
    }
}
