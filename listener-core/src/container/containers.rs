use std::{
    collections::HashSet,
    fmt,
    sync::{Arc, Weak},
};

use listener_config::{InForce, Settings};
use parking_lot::Mutex;
use tokio::{sync::SetOnce, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Error, Events, Listener, ListenerState, Status,
    commons::Commons,
    plan::{Blueprint, Definition, Layers},
    run::{Container, is_called_by},
};
use crate::{
    dead_letters::DeadLetters,
    handler::{Call, FromCall},
    message::Failure,
    publish::Publisher,
};

/// The running listeners of a service. Clones are the same handle, and dropping them stops nothing.
///
/// `shutdown`, `pause` and `remove` take effect when they are called; awaiting them only waits for the result.
/// A handler may call them on its own listener, and is not made to wait for itself.
#[derive(Clone)]
pub struct Containers(pub(super) Arc<Process>);

pub(super) struct Process {
    pub(super) commons: Arc<Commons>,
    pub(super) blueprint: Blueprint,
    pub(super) layers: Layers,
    pub(super) roster: Mutex<Roster>,
    pub(super) stop: CancellationToken,
    pub(super) supervisors: TaskTracker,
    pub(super) tasks: TaskTracker,
    /// Asks the tasks to end.
    pub(super) stop_tasks: CancellationToken,
    /// Ends the tasks that did not.
    pub(super) drop_tasks: CancellationToken,
    pub(super) ended: SetOnce<Result<(), Error>>,
}

/// What changes while the service runs. One lock, so that changes never interleave.
pub(super) struct Roster {
    pub(super) settings: Settings,
    pub(super) containers: Vec<Arc<Container>>,
    pub(super) task_names: HashSet<String>,
    /// Why the service stopped by itself.
    pub(super) problems: Vec<String>,
}

impl Containers {
    /// Waits until every listener consumes from at least one queue, stands by, or is paused. It waits for as long as
    /// the broker is away, and fails if the service stops first.
    pub async fn ready(&self) -> Result<(), Error> {
        let is_up = |state: ListenerState| state.is_ready() || state == ListenerState::Degraded;
        let all_up = self.0.until(|| self.0.containers().iter().all(|container| is_up(container.state())));
        tokio::select! {
            biased;
            () = self.0.stop.cancelled() => Err(Error::new("the service has stopped")),
            () = all_up => Ok(()),
        }
    }

    /// Stops every listener, each within its `shutdown-timeout`, and closes the connections.
    pub fn shutdown(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.0.begin_stop();
        let this = self.clone();
        async move { if this.0.containers().iter().any(|it| is_called_by(it)) { Ok(()) } else { this.wait().await } }
    }

    /// Waits until the service has stopped. The error says why, if it stopped by itself.
    pub async fn wait(&self) -> Result<(), Error> {
        self.0.ended.wait().await.clone()
    }

    /// What every listener is doing now.
    pub fn status(&self) -> Status {
        Status { listeners: self.0.containers().iter().map(|container| container.status()).collect() }
    }

    /// Brings the counters and gauges of the `metrics` facade up to date, as happens every second anyway. An
    /// exporter that calls it before each scrape is exact.
    pub fn record_metrics(&self) {
        self.0.containers().iter().for_each(|container| container.record_metrics());
    }

    /// The events from now on.
    pub fn events(&self) -> Events {
        self.0.commons.journal.subscribe()
    }

    /// Publishes on the service's connection, until it has stopped.
    pub fn publisher(&self) -> Publisher {
        self.0.commons.publisher.clone()
    }

    /// Lists and replays dead letters on the service's connection.
    pub fn dead_letters(&self) -> DeadLetters {
        self.0.commons.dead_letters.clone()
    }

    /// The settings, with the last edit that was reloaded.
    pub fn settings(&self) -> Settings {
        self.0.roster.lock().settings.clone()
    }

    /// Each setting of a listener, with its value and where that came from.
    pub fn settings_in_force(&self, id: &str) -> Result<Vec<InForce>, Error> {
        Ok(self.settings().in_force(&self.0.find(id)?.request()))
    }

    /// Starts another listener, after the same checks as at the start.
    pub async fn add(&self, listener: Listener) -> Result<(), Error> {
        let mut problems = Vec::new();
        let definitions = Definition::gather(vec![listener], &self.settings(), &mut problems);
        self.0.launch(definitions, problems).await
    }

    /// Stops a listener as at shutdown, and forgets it.
    pub fn remove(&self, id: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let found = self.0.find(id).inspect(|container| container.order(|orders| orders.stop = true));
        let process = self.0.clone();
        async move {
            let container = found?;
            if !is_called_by(&container) {
                process.until(|| container.state() == ListenerState::Stopped).await;
                process.forget(&container);
            }
            Ok(())
        }
    }

    /// No further call starts. Once the running ones have finished, the listener gives its other messages back and
    /// stops consuming. The future waits for that, for at most `shutdown-timeout`.
    pub fn pause(&self, id: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let found = self.0.find(id).inspect(|container| container.order(|orders| orders.paused = true));
        let process = self.0.clone();
        async move {
            let container = found?;
            if !is_called_by(&container) {
                let rests = || matches!(container.state(), ListenerState::Paused | ListenerState::Stopped);
                let paused = process.until(|| rests() || !container.orders().paused);
                let _ = timeout(container.orders().settings.shutdown_timeout, paused).await;
            }
            Ok(())
        }
    }

    /// Ends a pause, or starts a listener that has `auto-startup: false`.
    pub fn resume(&self, id: &str) -> Result<(), Error> {
        self.0.find(id).map(|container| container.order(|orders| orders.paused = false))
    }

    /// Changes settings of a running listener, by the keys of `listener.simple`. They beat every file until the
    /// process ends, or until they are set to an empty value.
    ///
    /// A change that is wrong, or that needs a restart, is refused as a whole.
    pub fn retune(
        &self,
        id: &str,
        changes: impl IntoIterator<Item = (impl Into<String>, impl ToString)>,
    ) -> Result<(), Error> {
        self.0.retune(id, changes.into_iter().map(|(key, value)| (key.into(), value.to_string())).collect())
    }

    /// Whether a handler still runs although the service has stopped. One that blocks its thread cannot be ended.
    #[doc(hidden)]
    pub fn left_handlers_running(&self) -> bool {
        !self.0.commons.handlers.is_empty()
    }
}

impl Process {
    pub(super) fn containers(&self) -> Vec<Arc<Container>> {
        self.roster.lock().containers.clone()
    }

    pub(super) fn find(&self, id: &str) -> Result<Arc<Container>, Error> {
        let containers = self.containers();
        containers.iter().find(|container| *container.id == *id).cloned().ok_or_else(|| {
            let ids: Vec<_> = containers.iter().map(|container| &*container.id).collect();
            Error::new(format!("there is no listener {id:?}. The listeners are: {}.", ids.join(", ")))
        })
    }

    /// Takes a listener that has stopped off the roster, unless the whole service stops: its last status stays.
    pub(super) fn forget(&self, container: &Arc<Container>) {
        if !self.stop.is_cancelled() {
            self.roster.lock().containers.retain(|other| !Arc::ptr_eq(other, container));
            self.commons.changed.send_replace(());
        }
    }

    /// Waits for a condition on the listeners' states.
    pub(super) async fn until(&self, mut holds: impl FnMut() -> bool) {
        let mut changes = self.commons.changed.subscribe();
        while !holds() && changes.changed().await.is_ok() {}
    }
}

/// How handlers reach the handle without keeping it alive.
pub(super) struct WeakContainers(pub(super) Weak<Process>);

impl FromCall for Containers {
    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        let process = call.state::<WeakContainers>().and_then(|weak| weak.0.upgrade());
        process.map(Self).ok_or_else(|| Failure::transient("the service has stopped"))
    }
}

impl fmt::Debug for Containers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.0.containers().iter().map(|it| (it.id.clone(), it.state()))).finish()
    }
}
