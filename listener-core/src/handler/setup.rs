use std::{any::type_name, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use listener_config::{ListenerSettings, Settings, SettingsError};
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service};

use super::{BoxedLayer, ByType, Call, CallService, Outcomes, boxed_layer};
use crate::message::BoxError;

/// What a handler's arguments ask of their listener, gathered before it starts.
pub struct Setup<'a> {
    listener: &'a str,
    settings: &'a ListenerSettings,
    all_settings: &'a Settings,
    states: &'a ByType,
    notes: ByType,
    pub(crate) manual_ack: bool,
    /// The problem to report if a later argument is `Ack`.
    pub(super) ack_refusal: Option<String>,
    pub(crate) batches: bool,
    pub(crate) bodies: usize,
    pub(crate) layers: Vec<BoxedLayer>,
    pub(crate) preparations: Vec<Preparation>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) problems: Vec<String>,
}

pub(crate) type Preparation = BoxFuture<'static, Result<(), BoxError>>;

pub(crate) struct Task {
    pub(crate) name: String,
    pub(crate) run: Box<dyn FnOnce(CancellationToken) -> Preparation + Send>,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(
        listener: &'a str,
        settings: &'a ListenerSettings,
        all_settings: &'a Settings,
        states: &'a Arc<ByType>,
    ) -> Self {
        Self {
            listener,
            settings,
            all_settings,
            states,
            notes: ByType::default(),
            manual_ack: false,
            ack_refusal: None,
            batches: false,
            bodies: 0,
            layers: Vec::new(),
            preparations: Vec::new(),
            tasks: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// The listener's id.
    pub fn listener_id(&self) -> &'a str {
        self.listener
    }

    /// The listener's settings at its start.
    pub fn settings(&self) -> &'a ListenerSettings {
        self.settings
    }

    /// Replaces each `${name:default}` from the settings or the environment.
    pub fn expand(&self, text: &str) -> Result<String, SettingsError> {
        self.all_settings.expand(text)
    }

    /// The state of this type, if there is one. `Publisher` always is.
    pub fn state<T: 'static>(&self) -> Option<&'a T> {
        self.states.get()
    }

    /// The state of this type. Without one the start fails, and says which to add.
    pub fn require_state<T: 'static>(&mut self) -> Option<&'a T> {
        let state = self.state();
        if state.is_none() {
            let name = type_name::<T>();
            self.problem(format!("it needs a state of type `{name}`. Pass one to `.state(..)` on the factory."));
        }
        state
    }

    /// Whether the handler takes `Ack`. Known once all of its arguments are set up.
    pub fn is_manual(&self) -> bool {
        self.manual_ack
    }

    /// Fails the start with this [`problem`](Self::problem) if any argument, earlier or later, is `Ack`.
    pub fn refuse_ack(&mut self, text: impl Into<String>) {
        if self.manual_ack { self.problem(text) } else { self.ack_refusal = Some(text.into()) }
    }

    /// Wraps the handler in a layer. It runs inside the timeout, and later layers wrap earlier ones.
    pub fn layer<L>(&mut self, layer: L)
    where
        L: Layer<CallService> + Send + Sync + 'static,
        L::Service:
            Service<Call, Response = Outcomes, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        self.layers.push(boxed_layer(layer));
    }

    /// Work to finish before the listener consumes. An error fails the start.
    pub fn before_start(&mut self, work: impl Future<Output = Result<(), BoxError>> + Send + 'static) {
        self.preparations.push(work.boxed());
    }

    /// A task that runs beside the listeners, once for each name however many ask for it. Its token is cancelled
    /// when the last handler has finished. An error stops the service.
    pub fn task<F>(&mut self, name: impl Into<String>, task: impl FnOnce(CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.tasks.push(Task { name: name.into(), run: Box::new(|stop| task(stop).boxed()) });
    }

    /// Leaves a value for a later hook of the same handler.
    pub fn leave_note<T: Send + Sync + 'static>(&mut self, note: T) {
        self.notes.insert(note);
    }

    /// Takes the value of this type that an earlier hook left.
    pub fn take_note<T: 'static>(&mut self) -> Option<T> {
        self.notes.take()
    }

    /// Fails the start. The text follows the listener's name, and should end with the remedy.
    pub fn problem(&mut self, text: impl Into<String>) {
        self.problems.push(text.into());
    }
}
