use std::{
    any::type_name,
    sync::{Arc, atomic::AtomicU16},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use listener_config::Settings;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service};

use super::{
    Containers, DeadLettered, Error, Event, Listener,
    commons::{Commons, Hooks},
    containers::{Process, WeakContainers},
    observe::{EventHook, Journal, Recorders},
    plan::{Blueprint, Definition, Layers},
    reload,
    run::Declarations,
};
use crate::{
    broker::{Broker, RabbitBroker},
    dead_letters::DeadLetters,
    handler::{ByType, Call, CallService, Meta, Outcomes, boxed_layer},
    message::{BoxError, Failure, Outgoing},
    publish::Publisher,
};

type OwnedTask = Box<dyn FnOnce(Containers, CancellationToken) -> BoxFuture<'static, Result<(), BoxError>> + Send>;
type SendHook = Box<dyn Fn(&mut Outgoing) + Send + Sync>;

/// The parts of a service, gathered before it starts. `ContainerFactory` fills one in, and documents each part.
pub struct Assembly {
    settings: Settings,
    broker: Option<Arc<dyn Broker>>,
    listeners: Vec<Listener>,
    only: Option<Vec<String>>,
    states: ByType,
    layers: Layers,
    hooks: Hooks,
    event_hooks: Vec<EventHook>,
    send_hooks: Vec<SendHook>,
    tasks: Vec<(String, OwnedTask)>,
    recorders: Recorders,
    problems: Vec<String>,
}

impl Assembly {
    /// A service with no listeners yet.
    pub fn new(settings: Settings) -> Self {
        let (listeners, states, layers, hooks, event_hooks, send_hooks, tasks, problems) = Default::default();
        let (broker, only, recorders) = Default::default();
        Self {
            settings,
            broker,
            listeners,
            only,
            states,
            layers,
            hooks,
            event_hooks,
            send_hooks,
            tasks,
            recorders,
            problems,
        }
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Uses this broker instead of the one in the settings.
    pub fn broker(&mut self, broker: Arc<dyn Broker>) {
        self.broker = Some(broker);
    }

    /// Adds a listener.
    pub fn listener(&mut self, listener: Listener) {
        self.listeners.push(listener);
    }

    /// Runs only the listeners with these ids, and those of earlier calls.
    pub fn only(&mut self, ids: impl IntoIterator<Item = String>) {
        self.only.get_or_insert_default().extend(ids);
    }

    /// Adds a state.
    pub fn state<T: Send + Sync + 'static>(&mut self, state: T) {
        if self.states.insert(state).is_some() {
            let name = type_name::<T>();
            self.problems.push(format!("two states have the type `{name}`. Wrap each in a type of its own."));
        }
    }

    /// Adds a layer to the listener with this id, or to all.
    pub fn layer<L>(&mut self, id: Option<String>, layer: L)
    where
        L: Layer<CallService> + Send + Sync + 'static,
        L::Service:
            Service<Call, Response = Outcomes, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        self.layers.push((id, boxed_layer(layer)));
    }

    /// Adds a hook that may reclassify each failure.
    pub fn on_failure(&mut self, hook: impl Fn(&Meta, Failure) -> Failure + Send + Sync + 'static) {
        self.hooks.on_failure.push(Box::new(hook));
    }

    /// Adds a hook that sees each dead letter.
    pub fn on_dead_letter(&mut self, hook: impl Fn(&DeadLettered<'_>) + Send + Sync + 'static) {
        self.hooks.on_dead_letter.push(Box::new(hook));
    }

    /// Adds a hook that sees each event.
    pub fn on_event(&mut self, hook: impl Fn(&Event) + Send + Sync + 'static) {
        self.event_hooks.push(Box::new(hook));
    }

    /// Adds a hook that sees each message and reply before it is published.
    pub fn before_send(&mut self, hook: impl Fn(&mut Outgoing) + Send + Sync + 'static) {
        self.send_hooks.push(Box::new(hook));
    }

    /// Sends the listeners' metrics to this recorder, as well as to the program's.
    pub fn recorder(&mut self, recorder: Arc<dyn metrics::Recorder + Send + Sync>) {
        self.recorders.0.push(recorder);
    }

    /// Adds a task that runs beside the listeners. Its token is cancelled when they have stopped, and an error
    /// stops the service.
    pub fn task<F>(&mut self, name: &str, task: impl FnOnce(Containers, CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.tasks.push((name.to_owned(), Box::new(|containers, stop| task(containers, stop).boxed())));
    }

    /// Starts the service. Cancelling `stop` is [`Containers::shutdown`], and also cuts the start short.
    pub async fn start(self, stop: CancellationToken) -> Result<Containers, Error> {
        let Self { settings, broker, listeners, only, mut states, layers, hooks, mut problems, .. } = self;
        let definitions = Definition::gather(listeners, &settings, &mut problems);
        let ids: Vec<_> = definitions.iter().map(|definition| definition.wish.id()).collect();
        let named = only.iter().flatten().map(|id| ("only", id));
        let named = named.chain(layers.iter().filter_map(|(id, _)| Some(("layer_for", id.as_ref()?))));
        problems.extend(named.filter(|(_, id)| !ids.contains(&id.as_str())).map(|(method, id)| {
            format!("`.{method}(..)` names {id:?}, which is no listener. The listeners are: {}.", ids.join(", "))
        }));
        for warning in settings.warnings().iter().chain(&settings.unknown_listeners(&ids)) {
            tracing::warn!(target: "rabbit_listener", "{warning}");
        }
        // From all definitions, so that every instance declares a queue alike, whichever listeners it runs.
        let blueprint = Blueprint::new(&settings, definitions.iter().map(|definition| &definition.wish));
        let mut selected = definitions;
        selected.retain(|it| only.as_ref().is_none_or(|only| only.iter().any(|id| id == it.wish.id())));
        if selected.is_empty() && problems.is_empty() {
            problems.push(NO_LISTENERS.to_owned());
        }

        let broker = broker.unwrap_or_else(|| Arc::new(RabbitBroker::new(settings.connection().clone())));
        let publisher = Publisher::new(broker.clone(), settings.template().clone());
        let publisher = self.send_hooks.into_iter().fold(publisher, |publisher, hook| publisher.before_send(hook));
        let containers = Containers(Arc::new_cyclic(|process| {
            states.insert(publisher.clone());
            states.insert(WeakContainers(process.clone()));
            let commons = Commons {
                declarations: Declarations::new(broker.clone(), blueprint.steps()),
                dead_letters: DeadLetters::new(broker.clone(), &settings),
                broker,
                publisher,
                states: Arc::new(states),
                hooks,
                limits: Default::default(),
                journal: Journal::new(self.event_hooks),
                recorders: self.recorders,
                changed: Default::default(),
                consumers_per_channel: AtomicU16::new(u16::MAX),
                handlers: Default::default(),
            };
            commons.limits.apply(&settings);
            Process::new(commons, settings.clone(), blueprint, layers, stop.child_token())
        }));

        let abandoned = containers.0.stop.clone().drop_guard();
        containers.0.own();
        if let Err(error) = containers.0.launch(selected, problems).await {
            let _ = containers.shutdown().await;
            return Err(error);
        }
        abandoned.disarm();
        for (name, task) in self.tasks {
            containers.0.spawn_task(name, |stop| task(containers.clone(), stop));
        }
        containers.0.spawn_task("metrics".to_owned(), |stop| record_metrics(containers.clone(), stop).boxed());
        if settings.reload() {
            containers.0.spawn_task("reload".to_owned(), |stop| reload::watch(containers.0.clone(), stop).boxed());
        }
        Ok(containers)
    }
}

async fn record_metrics(containers: Containers, stop: CancellationToken) -> Result<(), BoxError> {
    while stop.run_until_cancelled(sleep(Duration::from_secs(1))).await.is_some() {
        containers.record_metrics();
    }
    Ok(())
}

const NO_LISTENERS: &str = "there are no listeners. Put `#[rabbit_listener]` on a function, or add one with \
    `.listener(..)`. Listeners in a library crate are linked only if the program names it: `use that_crate as _;`.";
