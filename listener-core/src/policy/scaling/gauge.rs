//! Measures how long calls take with a given number of workers, for as long as their unevenness requires.

use std::{collections::VecDeque, time::Duration};

use super::{Load, TICK};

/// A slice lasts at least this long, and holds at least this many calls and one for each worker.
const SLICE: Duration = Duration::from_millis(190);
const CALLS_IN_A_SLICE: u64 = 30;

/// A reading goes back over as few slices as make it precise, within these numbers.
const FEWEST_SLICES: usize = 5;
const MOST_SLICES: usize = 48;
const PRECISE: f64 = 0.03;

#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) workers: u16,
    /// The mean seconds of a call, its wait downstream included.
    pub(super) call_time: f64,
    /// The standard error, as a share of the value.
    pub(super) error: f64,
    /// Whether measuring for longer would not improve it.
    pub(super) is_final: bool,
}

impl Reading {
    /// Calls a second with every worker busy, so that a late delivery is not taken for a slow downstream.
    pub(super) fn rate(self) -> f64 {
        f64::from(self.workers) / self.call_time
    }
}

/// By Little's law, which needs no call to be timed. Without a call that ended, it is infinite.
pub(super) fn call_time(load: &Load) -> f64 {
    load.busy.max(Duration::from_nanos(1)).as_secs_f64() / load.calls as f64
}

#[derive(Debug, Default)]
pub(super) struct Gauge {
    slice: Load,
    /// The first slice is dropped: its calls began under the previous number of workers.
    is_warm: bool,
    was_late: bool,
    /// The newest is first.
    slices: VecDeque<Load>,
}

impl Gauge {
    /// Gives a reading whenever a slice ends, once there are enough.
    pub(super) fn add(&mut self, load: &Load, workers: u16) -> Option<Reading> {
        // One late tick is a stall of this process, and says nothing about the downstream.
        let is_late = load.elapsed > TICK * 3 / 2;
        if !std::mem::replace(&mut self.was_late, is_late) && is_late {
            return None;
        }
        self.slice = sum(self.slice, load);
        if self.slice.elapsed < SLICE || self.slice.calls < CALLS_IN_A_SLICE.max(workers.into()) {
            return None;
        }
        let slice = std::mem::take(&mut self.slice);
        if std::mem::replace(&mut self.is_warm, true) {
            self.slices.truncate(MOST_SLICES - 1);
            self.slices.push_front(slice);
        }
        let slices = self.slices.make_contiguous();
        let mut readings = (FEWEST_SLICES..=slices.len()).map(|count| read(&slices[..count], workers));
        readings.clone().find(|reading| reading.is_final).or_else(|| readings.next_back())
    }
}

fn sum(total: Load, load: &Load) -> Load {
    Load {
        elapsed: total.elapsed + load.elapsed,
        calls: total.calls + load.calls,
        busy: total.busy + load.busy,
        ..total
    }
}

fn read(slices: &[Load], workers: u16) -> Reading {
    let (total, count) = (slices.iter().fold(Load::default(), sum), slices.len() as f64);
    let call_time = call_time(&total);
    let squares = slices.iter().map(|slice| (slice.calls as f64 - slice.busy.as_secs_f64() / call_time).powi(2));
    // Neighbouring slices share their slow calls, so a few of them agree more than they should.
    let error = (squares.sum::<f64>() * count / (count - 4.0)).sqrt() / total.calls as f64;
    Reading { workers, call_time, error, is_final: error < PRECISE || slices.len() == MOST_SLICES }
}
