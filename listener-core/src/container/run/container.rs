//! What a listener's supervisor, its workers and the handle share.

use std::sync::Arc;

use listener_config::{LimitSettings, ListenerRequest, ListenerSettings, Settings};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{floor::Floor, standing::Standing, suspects::Survived};
use crate::{
    container::{
        Error, EventKind, ListenerState,
        commons::Commons,
        limits::Limit,
        observe::Metrics,
        plan::{Blueprint, Layout, Plan, Wish, summary},
    },
    handler::{KeyReader, Stalls},
    policy::window::constant_window,
};

pub(in crate::container) struct Container {
    pub(in crate::container) id: Arc<str>,
    pub(super) commons: Arc<Commons>,
    wish: Wish,
    retuned: Mutex<Vec<(String, String)>>,
    pub(super) layout: Layout,
    pub(super) keys: Option<KeyReader>,
    pub(super) takes_batches: bool,
    pub(super) orders: watch::Sender<Orders>,
    pub(super) floor: Mutex<Floor>,
    pub(super) standing: Mutex<Standing>,
    /// Tells the supervisor to look now.
    pub(super) attention: Notify,
    pub(super) limit: Limit,
    pub(super) metrics: Metrics,
    pub(super) survived: Survived,
    pub(super) stalls: Stalls,
    /// Cancelled when it is told to stop.
    pub(super) stopping: CancellationToken,
    /// Cancelled when no call will start again.
    pub(super) leaving: CancellationToken,
    /// Cancelled when it has stopped, which ends whatever it still has under way.
    pub(super) gone: CancellationToken,
}

/// What the listener is told to do.
#[derive(Clone)]
pub(in crate::container) struct Orders {
    pub(in crate::container) settings: Arc<ListenerSettings>,
    pub(in crate::container) paused: bool,
    pub(in crate::container) stop: bool,
}

impl Container {
    pub(in crate::container) fn new(plan: Plan, commons: Arc<Commons>) -> Self {
        let Plan { wish, settings, layout, keys, takes_batches, .. } = plan;
        let (settings, queues) = (Arc::new(settings), layout.places.len());
        let state = if settings.auto_startup { ListenerState::Starting } else { ListenerState::Paused };
        let (retuned, attention, survived, stalls, stopping, leaving, gone) = Default::default();
        Self {
            id: wish.id().into(),
            floor: Mutex::new(Floor::new(settings.clone(), takes_batches, queues)),
            standing: Mutex::new(Standing::new(state, queues)),
            metrics: Metrics::new(wish.id(), layout.places.iter().map(|it| &*it.queue), commons.recorders.clone()),
            limit: Limit::new(&own_limit(&settings)),
            orders: watch::Sender::new(Orders { paused: !settings.auto_startup, stop: false, settings }),
            commons,
            wish,
            retuned,
            layout,
            keys,
            takes_batches,
            attention,
            survived,
            stalls,
            stopping,
            leaving,
            gone,
        }
    }

    pub(in crate::container) fn orders(&self) -> Orders {
        self.orders.borrow().clone()
    }

    /// A pause or a stop keeps calls from starting before this returns.
    pub(in crate::container) fn order(&self, change: impl FnOnce(&mut Orders)) {
        let mut floor = self.floor.lock();
        self.orders.send_modify(change);
        let orders = self.orders();
        if orders.paused || orders.stop && !self.drains(&orders.settings) {
            floor.close();
        }
        if orders.stop {
            self.stopping.cancel();
        }
        floor.settings = orders.settings;
        drop(floor);
        self.commons.changed.send_replace(());
    }

    /// Whether a stop works through the buffer.
    pub(super) fn drains(&self, settings: &ListenerSettings) -> bool {
        !settings.force_stop && !self.layout.single_consumer
    }

    pub(in crate::container) fn request(&self) -> ListenerRequest {
        ListenerRequest { retuned: self.retuned.lock().clone(), ..self.wish.request.clone() }
    }

    /// The listener's settings after a change, unless they are wrong or cannot be applied while it runs.
    pub(in crate::container) fn vet(
        &self,
        settings: &Settings,
        request: &ListenerRequest,
        blueprint: &Blueprint,
    ) -> Result<ListenerSettings, Error> {
        let (id, old, new) = (&self.id, self.orders().settings, settings.listener(request)?);
        let layout =
            Layout::new(&self.wish, &new, blueprint).map_err(|it| Error::new(format!("listener {id}: {it}")))?;
        let window =
            |it: &ListenerSettings| constant_window(it, if self.takes_batches { it.batch_size.get() } else { 1 });
        let fixed = self.layout.difference(&layout).map(str::to_owned).or_else(|| {
            let (from, to) = (window(&old), window(&new));
            (layout.is_ordered() && from != to).then(|| format!("its ordered window, from {from} to {to},"))
        });
        fixed.map_or(Ok(new), |what| Err(Error::new(format!("listener {id}: a change of {what} needs a restart"))))
    }

    pub(in crate::container) fn retune(&self, settings: ListenerSettings, retuned: Vec<(String, String)>) {
        *self.retuned.lock() = retuned;
        if *self.orders().settings != settings {
            self.limit.set(&own_limit(&settings));
            self.order(|orders| orders.settings = Arc::new(settings));
        }
    }

    pub(super) fn summary(&self, settings: &ListenerSettings) -> String {
        summary(&self.layout, settings, self.takes_batches)
    }

    pub(super) fn announce(&self, event: EventKind) {
        self.commons.journal.record(Some(&self.id), event);
    }

    /// Its supervisor has returned, or was dropped.
    pub(in crate::container) fn end(&self) {
        self.gone.cancel();
        let unfinished = self.floor.lock().meter.running();
        self.announce(EventKind::Stopped { unfinished });
        self.set_state(ListenerState::Stopped, None);
        self.record_metrics();
    }

    pub(in crate::container) fn record_metrics(&self) {
        self.metrics.record(|| self.status());
    }
}

fn own_limit(settings: &ListenerSettings) -> LimitSettings {
    LimitSettings { max_concurrency: None, rate_limit: settings.rate_limit }
}
