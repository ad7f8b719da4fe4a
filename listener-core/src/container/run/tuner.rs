//! Measures a listener, asks the policies, and says how many workers and which consumers it should have.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use listener_config::{ListenerSettings, Prefetch};
use tokio::time::Instant;

use super::{Container, consumers::Shape, floor::Floor};
use crate::{
    container::{Bottleneck, EventKind, observe::Work},
    policy::{
        scaling::{Bounds, Load, Scaler, TICK},
        usage::Usage,
        window::{self, Facts, MOST_CONSUMERS},
    },
};

pub(super) struct Tuner {
    scaler: Scaler,
    usage: Usage,
    measured_at: Instant,
    last_delivery: Instant,
    auto_prefetch: Option<u16>,
    /// An ordered window that proved too large. It shrinks only once.
    shrunk_window: Option<u16>,
    /// Whether the broker has to be asked about a backlog, because the window is too small to show one.
    pub(super) needs_survey: bool,
}

/// How much of its window an unordered listener asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Appetite {
    Full,
    /// One call's worth for each worker, so that another lost channel costs few messages a delivery count.
    Wary,
    /// One message, for the breaker.
    Probing,
}

/// One look at the floor.
struct Look {
    work: Work,
    running: u16,
    available: usize,
    buffered: usize,
    waiting: usize,
    window: usize,
    batch: u16,
    is_succeeding: bool,
    oldest: Option<Instant>,
}

impl Look {
    fn at(floor: &mut Floor, now: Instant) -> Self {
        Self {
            work: floor.meter.take_work(now),
            running: floor.meter.running(),
            available: floor.lanes.available(),
            buffered: floor.lanes.len(),
            waiting: floor.held.all(),
            window: floor.window,
            batch: floor.batch(),
            is_succeeding: floor.is_succeeding(),
            oldest: floor.lanes.heads().map(|item| item.arrived).min(),
        }
    }
}

fn bounds(settings: &ListenerSettings) -> Bounds {
    let (fewest, most) = (settings.concurrency.get(), settings.max_concurrency.get());
    Bounds { fewest, most, scale_down_delay: settings.scale_down_delay }
}

impl Tuner {
    pub(super) fn new(settings: &ListenerSettings) -> Self {
        let (scaler, usage, now) = (Scaler::new(bounds(settings)), Usage::default(), Instant::now());
        let (auto_prefetch, shrunk_window, needs_survey) = Default::default();
        Self { scaler, usage, measured_at: now, last_delivery: now, auto_prefetch, shrunk_window, needs_survey }
    }

    pub(super) fn workers(&self) -> u16 {
        self.scaler.workers()
    }

    pub(super) fn next_tick(&self) -> Instant {
        self.measured_at + TICK
    }

    pub(super) fn last_delivery(&self) -> Instant {
        self.last_delivery
    }

    /// The time since the last measurement was spent at rest, and is left out of the next.
    pub(super) fn wake(&mut self, now: Instant) {
        self.measured_at = now;
    }

    /// Takes a measurement. Says whether nothing can change before the next delivery.
    pub(super) fn measure(
        &mut self,
        container: &Container,
        settings: &ListenerSettings,
        round_trip: Duration,
        now: Instant,
    ) -> bool {
        let look = Look::at(&mut container.floor.lock(), now);
        let (work, workers) = (look.work, self.workers());
        let elapsed = now - std::mem::replace(&mut self.measured_at, now);
        if work.received > 0 {
            self.last_delivery = now;
        }
        self.usage.add(elapsed, work.busy, work.limited, work.finished, workers);
        self.usage.add_sizes(work.received, work.received_bytes);

        let on_broker = container.standing.lock().sightings.iter().any(|it| it.ready.is_some_and(|ready| ready > 0));
        let is_active = work.received > 0 || work.calls > 0 || look.running > 0;
        let per_call = usize::from(look.batch);
        let is_shallow = !container.layout.single_consumer && look.window < 2 * per_call * usize::from(workers);
        self.needs_survey = is_shallow && is_active && workers < settings.max_concurrency.get();
        let backlog = look.running >= workers && look.available >= per_call || self.needs_survey && on_broker;
        let load = Load { elapsed, calls: work.calls, busy: work.busy, limited: work.limited, backlog };
        if let Some(reason) = self.scaler.observe(&load, bounds(settings), now) {
            container.announce(EventKind::Scaled { from: workers, to: self.workers(), reason });
        }
        if settings.prefetch == Prefetch::Auto {
            self.choose_window(container, settings, &look, round_trip, now);
        }
        container.standing.lock().bottleneck = self.bottleneck(&look, on_broker && is_active);
        !is_active && look.buffered + look.waiting == 0 && self.workers() == settings.concurrency.get()
    }

    fn choose_window(
        &mut self,
        container: &Container,
        settings: &ListenerSettings,
        look: &Look,
        round_trip: Duration,
        now: Instant,
    ) {
        let (workers, batch, queues) = (self.workers(), look.batch, container.layout.places.len());
        let per_message = self.usage.per_message(workers);
        if container.layout.single_consumer {
            let is_late = look.oldest.is_some_and(|oldest| now - oldest > settings.consumer_timeout / 4);
            let (from, timeout) = (window::constant_window(settings, batch), settings.consumer_timeout);
            // Only busy workers count: a retry that holds the line says nothing about the handler's speed.
            if is_late && look.running > 0 && self.shrunk_window.is_none() {
                let shrunk = |per_message: Option<Duration>| {
                    window::shrunk_window(from, per_message? / u32::from(look.running) * queues as u32, timeout, batch)
                };
                self.shrunk_window = shrunk(self.usage.usual_per_message(workers)).and(shrunk(per_message));
                self.shrunk_window.into_iter().for_each(|to| container.announce(EventKind::WindowShrunk { from, to }));
            }
            return;
        }
        let (message_size, waiting, succeeding) = (self.usage.message_size(), look.waiting, look.is_succeeding);
        let facts = Facts { workers, queues, batch, per_message, round_trip, message_size, waiting, succeeding };
        let to = window::auto_prefetch(self.auto_prefetch, &facts, settings);
        if let Some(from) = self.auto_prefetch.replace(to).filter(|&from| from != to) {
            let speed =
                per_message.map_or("no message has finished".to_owned(), |it| format!("a message takes {it:.1?}"));
            let reason =
                format!("{speed}, a round trip {round_trip:.1?}; bodies have {message_size} bytes; {waiting} wait");
            container.announce(EventKind::PrefetchChanged { from, to, reason });
        }
    }

    fn bottleneck(&self, look: &Look, on_broker: bool) -> Bottleneck {
        let are_all_busy = self.usage.busy_share() > 0.8;
        if !on_broker && (look.buffered == 0 || look.available > 0 && !are_all_busy) {
            Bottleneck::NoMessages
        } else if self.usage.limited_share() > 0.25 {
            Bottleneck::Limit
        } else if self.scaler.is_at_knee() || look.waiting > 0 && !look.is_succeeding {
            Bottleneck::Downstream
        } else if are_all_busy {
            Bottleneck::Workers
        } else if look.buffered > look.available && look.buffered * 2 > look.window {
            Bottleneck::Order
        } else if on_broker {
            Bottleneck::Window
        } else {
            Bottleneck::NoMessages
        }
    }

    pub(super) fn shape(&mut self, container: &Container, settings: &ListenerSettings, appetite: Appetite) -> Shape {
        let (layout, batch) = (&container.layout, container.floor.lock().batch());
        let (workers, most_workers) =
            (self.workers().min(settings.max_concurrency.get()), settings.max_concurrency.get());
        let only = |prefetch| Shape { prefetches: vec![prefetch], most_unsettled: usize::MAX };
        if layout.single_consumer {
            let shrunk = self.shrunk_window.filter(|_| settings.prefetch == Prefetch::Auto);
            return only(shrunk.unwrap_or(window::constant_window(settings, batch)).max(batch));
        }
        if appetite == Appetite::Probing {
            return only(1);
        }
        let allowed = container.commons.consumers_per_channel.load(Relaxed);
        let queues = u16::try_from(layout.places.len()).unwrap_or(u16::MAX);
        let for_suspects = container.standing.lock().sightings.iter().filter(|it| it.has_suspects).count() as u16;
        let most_consumers = (allowed.saturating_sub(for_suspects).min(MOST_CONSUMERS) / queues).max(1);
        let allow = |prefetch: u16| if appetite == Appetite::Wary { batch } else { prefetch.max(batch) };
        match settings.prefetch {
            Prefetch::Fixed(prefetch) => {
                let prefetch = allow(prefetch.get());
                let prefetches = window::consumers(workers, most_workers, most_consumers, prefetch);
                Shape { prefetches, most_unsettled: usize::from(prefetch) * usize::from(most_workers) }
            }
            Prefetch::Auto => {
                let first = || window::auto_prefetch(None, &Facts::unmeasured(workers, queues.into(), batch), settings);
                let prefetch = allow(*self.auto_prefetch.get_or_insert_with(first));
                Shape {
                    prefetches: window::consumers(workers, workers, most_consumers, prefetch),
                    most_unsettled: usize::MAX,
                }
            }
        }
    }
}
