//! A discrete-event model of a listener's workers and what they call, driven by a [`Scaler`]. Times are in seconds.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    ops::Range,
    time::Duration,
};

use fastrand::Rng;
use tokio::time::Instant;

use super::{Bounds, Load, Scaler, TICK};

/// Draws a length of time.
pub(super) type Draw = fn(&mut Rng) -> f64;

#[derive(Clone, Copy)]
pub(super) enum Downstream {
    Unlimited,
    /// Serves this many calls at a time, in order.
    Pool(usize),
    /// Starts this many calls a second.
    Rate(f64),
}

#[derive(Clone, Copy)]
pub(super) struct World {
    pub(super) call: Draw,
    pub(super) downstream: Downstream,
    /// Whether the downstream is a limit of the listener's own, so that waits for it are reported.
    pub(super) is_own_limit: bool,
    /// The time between arrivals. `None` is an endless backlog.
    pub(super) arrivals: Option<Draw>,
    /// Whether the process loses its core now and then, which delays calls and ticks alike.
    pub(super) is_noisy: bool,
}

pub(super) struct Tick {
    pub(super) at: f64,
    pub(super) workers: u16,
    pub(super) calls: u64,
}

pub(super) struct Model {
    pub(super) world: World,
    pub(super) bounds: Bounds,
    pub(super) scaler: Scaler,
    pub(super) queued: u64,
    pub(super) ticks: Vec<Tick>,
    rng: Rng,
    start: Instant,
    now: f64,
    next_arrival: f64,
    next_turn: f64,
    /// The next or current time without a core.
    stall: Range<f64>,
    /// Workers that wait for the downstream, each with the length of its call.
    waiting: VecDeque<f64>,
    /// When the calls being served end. The bits of positive floats sort as the floats do.
    served: BinaryHeap<Reverse<u64>>,
}

impl Model {
    pub(super) fn new(seed: u64, fewest: u16, most: u16, world: World) -> Self {
        let bounds = Bounds { fewest, most, scale_down_delay: Duration::from_secs(10) };
        Self {
            world,
            bounds,
            scaler: Scaler::new(bounds),
            queued: 0,
            ticks: Vec::new(),
            rng: Rng::with_seed(seed),
            start: Instant::now(),
            now: 0.0,
            next_arrival: 0.0,
            next_turn: 0.0,
            stall: 0.0..0.0,
            waiting: VecDeque::new(),
            served: BinaryHeap::new(),
        }
    }

    /// Runs for so long, and returns the ticks of that time.
    pub(super) fn run(&mut self, seconds: f64) -> &[Tick] {
        let (end, first) = (self.now + seconds, self.ticks.len());
        while self.now < end {
            let load = self.run_until(self.now + TICK.as_secs_f64() + 0.001);
            self.scaler.observe(&load, self.bounds, self.start + Duration::from_secs_f64(self.now));
            self.ticks.push(Tick { at: self.now, workers: self.scaler.workers(), calls: load.calls });
        }
        &self.ticks[first..]
    }

    fn run_until(&mut self, tick: f64) -> Load {
        let (began, mut calls, mut busy, mut waited) = (self.now, 0, 0.0, 0.0);
        self.start_calls();
        while self.now < tick {
            let next_end = self.served.peek().map_or(tick, |end| f64::from_bits(end.0));
            let next_turn = if self.next_turn > self.now { self.next_turn } else { tick };
            let next_arrival = self.world.arrivals.map_or(tick, |_| self.next_arrival.max(self.now));
            let next = self.when_running(tick.min(next_end).min(next_turn).min(next_arrival));
            busy += (next - self.now) * (self.waiting.len() + self.served.len()) as f64;
            waited += (next - self.now) * self.waiting.len() as f64;
            self.now = next;
            while self.served.peek().is_some_and(|end| f64::from_bits(end.0) <= self.now) {
                self.served.pop();
                calls += 1;
            }
            self.start_calls();
        }
        Load {
            elapsed: Duration::from_secs_f64(self.now - began),
            calls,
            busy: Duration::from_secs_f64(busy),
            limited: Duration::from_secs_f64(if self.world.is_own_limit { waited } else { 0.0 }),
            backlog: self.world.arrivals.is_none() || self.queued > 0,
        }
    }

    /// A noisy process is without a core for about a fifth of the time: mostly for a few milliseconds, rarely for 100.
    fn when_running(&mut self, due: f64) -> f64 {
        while self.world.is_noisy && self.stall.end < due {
            let start = self.stall.end + exponential(&mut self.rng, 0.025);
            let mean = if self.rng.f64() < 0.02 { 0.1 } else { 0.004 };
            self.stall = start..start + exponential(&mut self.rng, mean);
        }
        if self.stall.contains(&due) { self.stall.end } else { due }
    }

    fn start_calls(&mut self) {
        match self.world.arrivals {
            Some(gap) => {
                while self.next_arrival <= self.now {
                    self.queued += 1;
                    self.next_arrival += gap(&mut self.rng);
                }
            }
            None => self.next_arrival = self.now,
        }
        while self.waiting.len() + self.served.len() < self.scaler.workers().into()
            && (self.world.arrivals.is_none() || self.queued > 0)
        {
            self.queued = self.queued.saturating_sub(1);
            self.waiting.push_back((self.world.call)(&mut self.rng));
        }
        while let Some(&length) = self.waiting.front() {
            match self.world.downstream {
                Downstream::Pool(size) if self.served.len() >= size => break,
                Downstream::Rate(_) if self.next_turn > self.now => break,
                Downstream::Rate(rate) => self.next_turn = self.next_turn.max(self.now - 0.005) + rate.recip(),
                _ => {}
            }
            self.waiting.pop_front();
            self.served.push(Reverse((self.now + length).to_bits()));
        }
    }
}

pub(super) fn exponential(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}
