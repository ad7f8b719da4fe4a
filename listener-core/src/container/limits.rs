//! Permits that a worker takes before a call.

use std::{collections::HashMap, sync::Arc};

use listener_config::{LimitSettings, Rate, Settings};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};

use crate::policy::pace::Pace;

const UNLIMITED: usize = 1 << 24;

/// A bound on calls at once and on their rate. It serves callers in the order of asking, which makes it fair.
pub(super) struct Limit {
    permits: Arc<Semaphore>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    size: usize,
    /// Permits that were in use when the limit was lowered, and are destroyed as they come back.
    excess: usize,
    rate: Option<Rate>,
    pace: Pace,
    held_until: Option<Instant>,
}

impl Limit {
    pub(super) fn new(settings: &LimitSettings) -> Self {
        let limit = Self { permits: Arc::new(Semaphore::new(0)), state: Mutex::default() };
        limit.set(settings);
        limit
    }

    pub(super) fn set(&self, settings: &LimitSettings) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.rate, settings.rate_limit) != settings.rate_limit {
            state.pace = Pace::default();
        }
        let size = settings.max_concurrency.map_or(UNLIMITED, |most| most.get().into());
        let existing = std::mem::replace(&mut state.size, size) + state.excess;
        self.permits.add_permits(size.saturating_sub(existing));
        let excess = existing.saturating_sub(size);
        state.excess = excess - self.permits.forget_permits(excess);
    }

    /// No call starts before this time.
    pub(super) fn hold_until(&self, until: Instant) {
        let mut state = self.state.lock();
        state.held_until = state.held_until.max(Some(until));
    }

    /// The call may start now, and counts until the permit is dropped.
    pub(super) async fn acquire(&self) -> Option<OwnedSemaphorePermit> {
        let permit = loop {
            let permit = self.permits.clone().acquire_owned().await.ok()?;
            let mut state = self.state.lock();
            if state.excess == 0 {
                break permit;
            }
            state.excess -= 1;
            permit.forget();
        };
        loop {
            while let Some(until) = self.hold() {
                sleep_until(until).await;
            }
            if let Some(turn) = self.take_turn() {
                sleep_until(turn).await;
            }
            // Those who waited out a hold are spaced again, rather than all let go at once.
            if self.hold().is_none() {
                return Some(permit);
            }
        }
    }

    fn hold(&self) -> Option<Instant> {
        self.state.lock().held_until.filter(|&until| until > Instant::now())
    }

    fn take_turn(&self) -> Option<Instant> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.rate.map(|rate| state.pace.take_turn(rate, now)).filter(|&turn| turn > now)
    }
}

/// The named limits of a process.
#[derive(Default)]
pub(super) struct SharedLimits(Mutex<HashMap<String, Arc<Limit>>>);

impl SharedLimits {
    pub(super) fn apply(&self, settings: &Settings) {
        let mut limits = self.0.lock();
        for (name, limit) in settings.limits() {
            limits.entry(name.clone()).or_insert_with(|| Arc::new(Limit::new(limit))).set(limit);
        }
    }

    pub(super) fn get(&self, name: Option<&str>) -> Option<Arc<Limit>> {
        self.0.lock().get(name?).cloned()
    }
}
