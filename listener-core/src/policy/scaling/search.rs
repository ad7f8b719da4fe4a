//! Keeps the workers a little past the knee, and follows it.
//!
//! By Little's law, throughput times the time of a call that waits for nothing is the number of workers that do
//! useful work. The rest queue downstream. But calls also slow down when nothing queues, and only a trial with
//! another number of workers tells the two apart: past the knee, throughput stays the same.

use super::{
    Bounds, Load,
    gauge::{Gauge, Reading},
};

/// Workers kept for each useful one. The surplus keeps the downstream full, and shows at once when it can take more.
const HEADROOM: f64 = 1.5;

/// A trial keeps this share of the workers, or its inverse: enough to stand out from noise.
const STEP: f64 = 0.6;

/// Throughput counts as flat if it grows more slowly than this power of the workers.
const FLAT: f64 = 0.4;

/// A reading with this much error comes from calls too uneven to have made a true plateau.
const UNSTEADY: f64 = 0.2;

/// For how many slices in a row the workers must seem wrong before a trial. It doubles with each trial in vain.
const PATIENCE: (u32, u32) = (6, 96);

/// After how many slices a knee is tried again although nothing seems to have changed. It doubles each time.
const RECHECK: (u32, u32) = (50, 1600);

#[derive(Debug)]
pub(super) struct Search {
    /// The seconds that a call takes when it does not queue downstream.
    unloaded: f64,
    gauge: Gauge,
    /// During a trial, the reading to compare with.
    trial: Option<Reading>,
    /// The workers before the current run of trials.
    settled: Option<u16>,
    is_testing_plateau: bool,
    doubts: u32,
    patience: u32,
    slices_held: u32,
    recheck: u32,
}

impl Search {
    pub(super) fn new(unloaded: f64) -> Self {
        Self {
            unloaded,
            gauge: Gauge::default(),
            trial: None,
            settled: None,
            is_testing_plateau: false,
            doubts: 0,
            patience: PATIENCE.0,
            slices_held: 0,
            recheck: RECHECK.0,
        }
    }

    /// A search that starts by testing a plateau, and the workers for that.
    pub(super) fn from_plateau(plateau: Reading, unloaded: f64, bounds: Bounds) -> (Self, u16) {
        let mut search = Self { is_testing_plateau: true, ..Self::new(unloaded) };
        let workers = search.try_fewer(plateau, bounds);
        (search, workers)
    }

    /// The workers to run next, or `None` if the plateau was chance and the climb should go on.
    pub(super) fn observe(&mut self, load: &Load, workers: u16, bounds: Bounds) -> Option<u16> {
        match (self.gauge.add(load, workers), self.trial) {
            (Some(reading), Some(other)) => self.judge(reading, other, bounds),
            (Some(reading), None) => Some(self.watch(reading, bounds)),
            _ => Some(workers),
        }
    }

    fn ideal(&self, rate: f64, bounds: Bounds) -> f64 {
        (HEADROOM * rate * self.unloaded).max(2.0).clamp(bounds.fewest.into(), bounds.most.into())
    }

    fn watch(&mut self, reading: Reading, bounds: Bounds) -> u16 {
        self.unloaded = self.unloaded.min(reading.call_time * (1.0 + reading.error));
        self.settled = Some(reading.workers);
        let ideal = self.ideal(reading.rate(), bounds);
        let (too_few, too_many) = (wants_more(ideal, reading.workers, bounds), wants_fewer(ideal, reading.workers));
        self.doubts = if too_few || too_many { self.doubts + 1 } else { 0 };
        self.slices_held += u32::from(reading.workers < bounds.most);

        if !reading.is_final {
            reading.workers
        } else if self.doubts >= self.patience {
            if too_few { self.try_more(reading, bounds) } else { self.try_fewer(reading, bounds) }
        } else if self.slices_held >= self.recheck {
            self.recheck = (2 * self.recheck).min(RECHECK.1);
            let has_room_below = f64::from(bounds.fewest) <= 0.75 * f64::from(reading.workers);
            if has_room_below { self.try_fewer(reading, bounds) } else { self.try_more(reading, bounds) }
        } else {
            reading.workers
        }
    }

    fn judge(&mut self, reading: Reading, other: Reading, bounds: Bounds) -> Option<u16> {
        let (few, many) = if reading.workers < other.workers { (reading, other) } else { (other, reading) };
        let gain = (many.rate() / few.rate()).ln() - FLAT * (f64::from(many.workers) / f64::from(few.workers)).ln();
        let error = reading.error.hypot(other.error);
        let is_clear = reading.is_final || gain.abs() > 2.0 * error;
        let is_flat = gain < 0.0;
        if self.is_testing_plateau && (gain > error || reading.error > UNSTEADY) {
            return None;
        }
        if !is_clear {
            return Some(reading.workers);
        }
        self.is_testing_plateau = false;
        self.unloaded = if is_flat { self.unloaded.min(few.call_time) } else { few.call_time };
        let ideal = self.ideal(many.rate().max(few.rate()), bounds);

        Some(if is_flat && wants_fewer(ideal, few.workers) {
            self.try_fewer(few, bounds)
        } else if !is_flat && wants_more(ideal, many.workers, bounds) {
            self.try_more(many, bounds)
        } else if !is_flat || ideal > 0.9 * f64::from(many.workers) {
            self.settle(many.workers)
        } else {
            let is_near = |workers: &u16| (0.85..1.15).contains(&(ideal / f64::from(*workers)));
            let known = self.settled.into_iter().chain([few.workers]).find(is_near);
            self.settle(known.unwrap_or(ideal.round() as u16))
        })
    }

    fn try_fewer(&mut self, from: Reading, bounds: Bounds) -> u16 {
        self.start_trial(from, STEP, bounds)
    }

    fn try_more(&mut self, from: Reading, bounds: Bounds) -> u16 {
        self.start_trial(from, STEP.recip(), bounds)
    }

    fn start_trial(&mut self, from: Reading, factor: f64, bounds: Bounds) -> u16 {
        let workers = ((f64::from(from.workers) * factor).round() as u16).clamp(bounds.fewest, bounds.most);
        (self.trial, self.gauge) = (Some(from), Gauge::default());
        workers
    }

    fn settle(&mut self, workers: u16) -> u16 {
        if self.settled != Some(workers) {
            self.recheck = RECHECK.0;
        } else if self.doubts >= self.patience {
            self.patience = (2 * self.patience).min(PATIENCE.1);
        }
        (self.trial, self.gauge, self.doubts, self.slices_held) = (None, Gauge::default(), 0, 0);
        workers
    }
}

/// Whether next to nothing queues downstream, or the maximum is within the headroom.
fn wants_more(ideal: f64, workers: u16, bounds: Bounds) -> bool {
    workers < bounds.most && ideal >= (1.3 * f64::from(workers)).min(bounds.most.into())
}

fn wants_fewer(ideal: f64, workers: u16) -> bool {
    ideal < 0.7 * f64::from(workers)
}
