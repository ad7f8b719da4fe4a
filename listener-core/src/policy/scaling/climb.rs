//! The first second of a backlog: more workers every tick, unless throughput has plainly stopped rising.

use std::time::Duration;

use super::{
    Load,
    gauge::{Reading, call_time},
};

/// With fewer workers, one slow call moves a tick's throughput as much as a step up does.
const FEWEST_TO_JUDGE_BY: u16 = 12;

/// Twice the workers must bring this much more throughput.
const GAIN: f64 = 1.35;

/// A saturated downstream gives a steady rate. Uneven calls can give a flat one by chance, but it strays further.
const STRAY: f64 = 0.12;

/// For how many ticks the climb stands still on a plateau before it believes in it.
const TICKS_ON_A_PLATEAU: usize = 5;

/// `unloaded` is the least that a call seemed to take, in seconds.
pub(super) enum Progress {
    Continue(u16),
    Top { unloaded: f64 },
    Plateau { reading: Reading, unloaded: f64 },
}

#[derive(Debug, Default)]
pub(super) struct Climb {
    /// The ticks in which calls were short enough to be counted: at most `TICKS_ON_A_PLATEAU` for each rung.
    ticks: Vec<Reading>,
    /// How long the oldest call has run, or ran. It is all that a climb learns about calls longer than a tick.
    first_call: Duration,
    has_call_ended: bool,
}

impl Climb {
    pub(super) fn observe(&mut self, load: &Load, workers: u16, most: u16) -> Progress {
        if !self.has_call_ended {
            self.first_call += load.elapsed.min(load.busy);
            self.has_call_ended = load.calls > 0;
        }
        if workers >= most {
            return if self.has_call_ended {
                Progress::Top { unloaded: self.unloaded() }
            } else {
                Progress::Continue(most)
            };
        }
        if self.ticks.is_empty() && load.calls < workers.into() {
            return Progress::Continue(next_rung(workers));
        }
        self.ticks.push(rough_reading(workers, call_time(load)));
        let ticks_here = self.ticks.iter().filter(|tick| tick.workers == workers).count();
        match self.plateau(workers) {
            None => Progress::Continue(next_rung(workers)),
            Some(_) if ticks_here < TICKS_ON_A_PLATEAU => Progress::Continue(workers),
            Some(rate) => {
                let reading = rough_reading(workers, f64::from(workers) / rate);
                Progress::Plateau { reading, unloaded: self.unloaded() }
            }
        }
    }

    fn unloaded(&self) -> f64 {
        self.ticks.iter().map(|tick| tick.call_time).fold(self.first_call.as_secs_f64(), f64::min)
    }

    /// The rate, if it has been the same since there were half as many workers.
    fn plateau(&self, workers: u16) -> Option<f64> {
        let half = self.ticks.iter().rposition(|tick| (FEWEST_TO_JUDGE_BY..=workers / 2).contains(&tick.workers))?;
        let mut rates: Vec<f64> = self.ticks[half..].iter().map(|tick| tick.rate()).collect();
        let before = self.ticks[..=half].iter().map(|tick| tick.rate()).fold(0.0, f64::max);
        rates.sort_by(f64::total_cmp);
        // The slowest tick may be a stall of this process.
        let rates = &rates[1..];
        let mean = rates.iter().sum::<f64>() / rates.len() as f64;
        let stray = rates.iter().map(|rate| (rate - mean).abs()).sum::<f64>() / rates.len() as f64;
        (stray < STRAY * mean && rates.iter().all(|&rate| rate < GAIN * before)).then_some(mean)
    }
}

fn rough_reading(workers: u16, call_time: f64) -> Reading {
    Reading { workers, call_time, error: STRAY / 2.0, is_final: false }
}

/// 4, 8, 12, 16, 24, 32, 48, 64, and then twice as many. Fixed rungs let every climb compare a number of workers with its half.
fn next_rung(workers: u16) -> u16 {
    let power = 1 << workers.max(8).ilog2();
    let step = if power < 64 { power / 2 } else { power };
    (workers - workers % step).saturating_add(step)
}
