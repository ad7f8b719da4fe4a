//! `/history`: the last minutes, so that a console shows what happened before it was opened.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{SystemTime, UNIX_EPOCH},
};

use axum::{
    Json,
    extract::{Query, State},
};
use listener_core::container::{Event, EventKind, ListenerStatus, Percentiles, Status};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Admin;

/// One a second.
const SAMPLES: usize = 300;
const SAMPLES_IN_OVERVIEW: usize = 60;
const EVENTS: usize = 20;

/// By listener. Events of the whole service are under `None`.
#[derive(Default)]
pub(crate) struct History(Mutex<BTreeMap<Option<String>, Past>>);

#[derive(Default)]
struct Past {
    samples: VecDeque<Sample>,
    changes: VecDeque<(u64, Event)>,
    /// Apart, so that a flood of them does not push out the change that caused it.
    failures: VecDeque<(u64, Event)>,
}

#[derive(serde::Serialize)]
struct Sample {
    at: u64,
    finished: u64,
    failed: u64,
    #[serde(flatten)]
    handler_time: Percentiles,
    workers: u16,
    busy: u16,
    ready: u64,
    unacked: usize,
}

impl Sample {
    fn of(status: &ListenerStatus) -> Self {
        let ListenerStatus { ref counts, handler_time, workers, busy, unacked, .. } = *status;
        let ready = status.queues.iter().filter_map(|queue| queue.ready).map(u64::from).sum();
        let finished = counts.succeeded + counts.duplicates + counts.outdated;
        Self { at: now(), finished, failed: counts.failed, handler_time, workers, busy, ready, unacked }
    }
}

impl History {
    pub(crate) fn sample(&self, status: &Status) {
        let mut pasts = self.0.lock();
        pasts.retain(|id, _| id.as_ref().is_none_or(|id| status.listener(id).is_some()));
        for listener in &status.listeners {
            keep(&mut pasts.entry(Some(listener.id.clone())).or_default().samples, Sample::of(listener), SAMPLES);
        }
    }

    pub(crate) fn note(&self, event: &Event) {
        use EventKind::*;
        let mut pasts = self.0.lock();
        let past = pasts.entry(event.listener.clone()).or_default();
        let list = match event.kind {
            Idle { .. } | PrefetchChanged { .. } => return,
            Failed { .. } | DeadLettered { .. } | SetAside { .. } | CopyFailed { .. } => &mut past.failures,
            _ => &mut past.changes,
        };
        keep(list, (now(), event.clone()), EVENTS);
    }
}

fn keep<T>(list: &mut VecDeque<T>, item: T, most: usize) {
    if list.len() == most {
        list.pop_front();
    }
    list.push_back(item);
}

/// Milliseconds since 1970.
fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

#[derive(Deserialize)]
pub(crate) struct Scope {
    listener: Option<String>,
}

pub(crate) async fn recent(State(admin): State<Admin>, Query(Scope { listener }): Query<Scope>) -> Json<Value> {
    let pasts = admin.shared.history.0.lock();
    let chosen = pasts.iter().filter(|(id, _)| listener.is_none() || **id == listener);
    let most = if listener.is_some() { SAMPLES } else { SAMPLES_IN_OVERVIEW };
    let samples: BTreeMap<_, Vec<_>> = (chosen.clone())
        .filter_map(|(id, it)| {
            Some((id.as_ref()?, it.samples.range(it.samples.len().saturating_sub(most)..).collect()))
        })
        .collect();
    let mut events: Vec<_> = chosen.flat_map(|(_, past)| past.changes.iter().chain(&past.failures)).collect();
    events.sort_by_key(|(at, _)| *at);
    let events = events.iter().rev().take(2 * EVENTS);
    let events = events.map(|(at, event)| json!({ "at": at, "text": event.kind.to_string(), "detail": event }));
    Json(json!({ "samples": samples, "events": events.collect::<Value>() }))
}
