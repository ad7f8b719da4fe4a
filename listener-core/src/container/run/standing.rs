//! What the supervisor knows about its listener, and the snapshot that is made from it.

use tokio::time::Instant;

use super::Container;
use crate::container::{Bottleneck, Counts, EventKind, ListenerState, ListenerStatus, QueueStatus};

pub(super) struct Standing {
    state: ListenerState,
    reason: Option<String>,
    pub(super) bottleneck: Bottleneck,
    /// For each queue of the layout.
    pub(super) sightings: Vec<Sighting>,
    pub(super) reconnects: u64,
    /// What the broker said to the first try, if that is not going to pass by itself.
    pub(super) refusal: Option<String>,
}

/// What was last seen of one queue.
#[derive(Clone, Debug, Default)]
pub(super) struct Sighting {
    /// Why it cannot be consumed.
    pub(super) absence: Option<String>,
    /// `None` if the user may not ask.
    pub(super) ready: Option<u32>,
    pub(super) has_suspects: bool,
    pub(super) consumers: usize,
}

impl Standing {
    pub(super) fn new(state: ListenerState, queues: usize) -> Self {
        let (bottleneck, sightings) = (Bottleneck::NoMessages, vec![Sighting::default(); queues]);
        Self { state, reason: None, bottleneck, sightings, reconnects: 0, refusal: None }
    }

    pub(super) fn absences(&self) -> Option<String> {
        let absences: Vec<_> = self.sightings.iter().filter_map(|sighting| sighting.absence.as_deref()).collect();
        (!absences.is_empty()).then(|| absences.join("; "))
    }
}

impl Container {
    pub(in crate::container) fn state(&self) -> ListenerState {
        self.standing.lock().state
    }

    pub(in crate::container) fn refusal(&self) -> Option<String> {
        self.standing.lock().refusal.as_ref().map(|refusal| format!("listener {}: {refusal}", self.id))
    }

    pub(super) fn set_state(&self, state: ListenerState, reason: Option<String>) {
        use ListenerState::{BreakerOpen, Consuming, Degraded, Paused, Standby, Unavailable};
        let mut standing = self.standing.lock();
        if (standing.state, &standing.reason) == (state, &reason) {
            return;
        }
        let before = std::mem::replace(&mut standing.state, state);
        standing.reason.clone_from(&reason);
        drop(standing);
        let event = match (before, state) {
            (_, Unavailable | Degraded) => reason.map(|reason| EventKind::Unavailable { reason }),
            (Unavailable | Degraded, Consuming) => Some(EventKind::Recovered),
            (BreakerOpen, Consuming) => None,
            (_, Consuming) => Some(EventKind::Consuming),
            (_, Standby) => Some(EventKind::Standby),
            (_, Paused) => Some(EventKind::Paused),
            _ => None,
        };
        event.into_iter().for_each(|event| self.announce(event));
        self.commons.changed.send_replace(());
    }

    pub(in crate::container) fn status(&self) -> ListenerStatus {
        let (floor, standing) = (self.floor.lock(), self.standing.lock());
        let meter = &floor.meter;
        let queues = self.layout.places.iter().zip(&standing.sightings).zip(&meter.counts);
        let queues = queues.map(|((place, sighting), counts)| QueueStatus {
            name: place.queue.to_string(),
            dead_letter_queue: place.dead_letter_queue().map(str::to_owned),
            consumers: sighting.consumers,
            ready: sighting.ready,
            counts: counts.clone(),
        });
        ListenerStatus {
            id: self.id.to_string(),
            state: standing.state,
            reason: standing.reason.clone(),
            bottleneck: match standing.state {
                ListenerState::Consuming | ListenerState::Degraded => standing.bottleneck,
                ListenerState::BreakerOpen => Bottleneck::Downstream,
                _ => Bottleneck::NotConsuming,
            },
            queues: queues.collect(),
            counts: meter.counts.iter().fold(Counts::default(), Counts::plus),
            calls: meter.calls,
            messages_per_call: meter.messages_called as f64 / meter.calls.max(1) as f64,
            rate: meter.rate(Instant::now()),
            handler_time: meter.handler_time.percentiles(),
            buffer_time: meter.buffer_time.percentiles(),
            workers: floor.workers(),
            busy: meter.running(),
            window: floor.window,
            unacked: floor.lanes.len() + floor.in_calls + floor.held.all(),
            buffered: floor.lanes.len(),
            buffered_bytes: floor.buffered_bytes,
            waiting: floor.held.all(),
            reconnects: standing.reconnects,
        }
    }
}
