//! Sends each event to the log, to hooks and to readers.

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::Instant,
};

use super::{Event, EventKind};

/// How many events a reader may fall behind.
const BACKLOG: usize = 1024;

/// Of each kind of event that comes once per message, a listener logs this many in each period.
const LINES: u64 = 10;
const PERIOD: Duration = Duration::from_secs(10);

pub(in crate::container) type EventHook = Box<dyn Fn(&Event) + Send + Sync>;

type Topic = (Option<String>, Discriminant<EventKind>);

pub(in crate::container) struct Journal {
    readers: RwLock<Option<broadcast::Sender<Event>>>,
    hooks: Vec<EventHook>,
    /// When each period began, and the events since.
    periods: Mutex<HashMap<Topic, (Instant, u64)>>,
}

impl Journal {
    pub(in crate::container) fn new(hooks: Vec<EventHook>) -> Self {
        Self { readers: RwLock::new(Some(broadcast::Sender::new(BACKLOG))), hooks, periods: Mutex::default() }
    }

    pub(in crate::container) fn subscribe(&self) -> Events {
        Events(self.readers.read().as_ref().map_or_else(|| broadcast::channel(1).1, broadcast::Sender::subscribe))
    }

    pub(in crate::container) fn close(&self) {
        self.readers.write().take();
    }

    /// Hooks may call back into the service, so no lock may be held.
    pub(in crate::container) fn record(&self, listener: Option<&str>, kind: EventKind) {
        let event = Event { listener: listener.map(str::to_owned), kind };
        self.log(&event);
        for hook in &self.hooks {
            let _ = catch_unwind(AssertUnwindSafe(|| hook(&event)));
        }
        if let Some(readers) = &*self.readers.read() {
            let _ = readers.send(event);
        }
    }

    fn log(&self, event: &Event) {
        use EventKind::*;
        match event.kind {
            Failed { .. } | DeadLettered { .. } | SetAside { .. } | CopyFailed { .. } => self.log_sparingly(event),
            Unavailable { .. } | WindowShrunk { .. } | BreakerOpened { .. } | Stopped { unfinished: 1.. } => {
                tracing::warn!(target: "rabbit_listener", "{event}");
            }
            ReloadRefused { .. } => tracing::error!(target: "rabbit_listener", "{event}"),
            Consuming | PrefetchChanged { .. } | Idle { .. } => tracing::debug!(target: "rabbit_listener", "{event}"),
            _ => tracing::info!(target: "rabbit_listener", "{event}"),
        }
    }

    fn log_sparingly(&self, event: &Event) {
        let (mut periods, now) = (self.periods.lock(), Instant::now());
        let (since, count) = periods.entry((event.listener.clone(), discriminant(&event.kind))).or_insert((now, 0));
        let mut note = String::new();
        if now - *since >= PERIOD {
            if *count > LINES {
                note = format!(" ({} like it were not logged)", *count - LINES);
            }
            (*since, *count) = (now, 0);
        }
        *count += 1;
        if *count == LINES {
            note = format!(" (more like it within {PERIOD:?} are only counted)");
        }
        let is_logged = *count <= LINES;
        drop(periods);
        if is_logged {
            tracing::warn!(target: "rabbit_listener", "{event}{note}");
        }
    }
}

/// The events of a service. A reader that falls 1,024 behind gets [`EventKind::Missed`]; it slows nothing down.
#[derive(Debug)]
pub struct Events(broadcast::Receiver<Event>);

impl Events {
    /// The next event, or `None` once the service has stopped.
    pub async fn next(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(RecvError::Lagged(count)) => Some(Event { listener: None, kind: EventKind::Missed { count } }),
            Err(RecvError::Closed) => None,
        }
    }
}
