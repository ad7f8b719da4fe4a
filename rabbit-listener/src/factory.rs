use std::{fmt, mem, sync::Arc};

use listener_core::{
    broker::Broker,
    container::{Assembly, Event},
    handler::{Call, CallService, Outcomes},
};
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service};

use crate::{__private::Registration, BoxError, Containers, DeadLettered, Error, Failure, Listener, Meta, Settings};

/// Starts a service's listeners: every function with `#[rabbit_listener]`, and those added by hand.
///
/// Whatever is wrong with them fails the start, and is reported all together.
#[must_use = "a factory does nothing until it is run or started"]
pub struct ContainerFactory {
    pub(crate) assembly: Assembly,
    by_hand: Vec<Listener>,
    takes_annotated: bool,
}

impl ContainerFactory {
    /// A factory for every annotated function in the program.
    pub fn new(settings: Settings) -> Self {
        Self { assembly: Assembly::new(settings), by_hand: Vec::new(), takes_annotated: true }
    }

    /// Gives handlers a value to take as `State<T>`. There may be one of each type.
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.assembly.state(state);
        self
    }

    /// Runs only the listeners with these ids. The checks at the start cover only them.
    pub fn only(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.assembly.only(ids.into_iter().map(Into::into));
        self
    }

    /// Adds a listener by hand.
    pub fn listener(mut self, listener: Listener) -> Self {
        self.by_hand.push(listener);
        self
    }

    /// Leaves out the annotated functions, and runs only the listeners added by hand.
    pub fn without_annotated(mut self) -> Self {
        self.takes_annotated = false;
        self
    }

    /// Wraps every listener's calls in a tower layer. Later layers wrap earlier ones.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<CallService> + Send + Sync + 'static,
        L::Service:
            Service<Call, Response = Outcomes, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        self.assembly.layer(None, layer);
        self
    }

    /// Wraps one listener's calls in a tower layer.
    pub fn layer_for<L>(mut self, id: impl Into<String>, layer: L) -> Self
    where
        L: Layer<CallService> + Send + Sync + 'static,
        L::Service:
            Service<Call, Response = Outcomes, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        self.assembly.layer(Some(id.into()), layer);
        self
    }

    /// Sees each failure before the retry policy does, and returns it, as it is or in another class.
    pub fn on_failure(mut self, hook: impl Fn(&Meta, Failure) -> Failure + Send + Sync + 'static) -> Self {
        self.assembly.on_failure(hook);
        self
    }

    /// Sees each message once it has been dead-lettered. It must not block.
    pub fn on_dead_letter(mut self, hook: impl Fn(&DeadLettered<'_>) + Send + Sync + 'static) -> Self {
        self.assembly.on_dead_letter(hook);
        self
    }

    /// Sees each event, including those that come before [`Containers::events`] can be called. It must not block.
    pub fn on_event(mut self, hook: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.assembly.on_event(hook);
        self
    }

    /// Runs a task beside the listeners. Its token is cancelled once they have stopped, and it then has what is left
    /// of `shutdown-timeout`. An error or a panic stops the service.
    pub fn task<F>(mut self, name: &str, task: impl FnOnce(Containers, CancellationToken) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.assembly.task(name, task);
        self
    }

    /// Uses this broker instead of the one in the settings, such as a client of the one in memory.
    pub fn broker(mut self, broker: Arc<dyn Broker>) -> Self {
        self.assembly.broker(broker);
        self
    }

    /// Starts the listeners and returns, for a service that has more to do. It installs no signal handler.
    ///
    /// It tries the broker once. One that refuses the login or a declaration fails the start; one that is merely
    /// down does not, and [`Containers::ready`] waits for it.
    pub async fn start(self) -> Result<Containers, Error> {
        self.start_unless(CancellationToken::new()).await
    }

    /// Runs the listeners until SIGINT or SIGTERM, and then stops them in good order. A second SIGINT ends the
    /// process at once, and so does a handler that still blocks its thread after `shutdown-timeout`.
    ///
    /// If the program has set no `tracing` subscriber, it logs to standard error as `RUST_LOG` says. The panic
    /// hook gets at most one panic of a handler each second; the others are only failures.
    pub async fn run(self) -> Result<(), Error> {
        crate::foreground::run(self).await
    }

    pub(crate) fn into_assembly(mut self) -> Assembly {
        for listener in self.take_listeners() {
            self.assembly.listener(listener);
        }
        self.assembly
    }

    /// Leaves it with none.
    pub(crate) fn take_listeners(&mut self) -> Vec<Listener> {
        let takes_annotated = mem::take(&mut self.takes_annotated);
        let annotated = inventory::iter::<Registration>.into_iter().filter(|_| takes_annotated);
        self.by_hand.drain(..).chain(annotated.map(|Registration(listener)| listener())).collect()
    }
}

impl fmt::Debug for ContainerFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContainerFactory").field("settings", self.assembly.settings()).finish_non_exhaustive()
    }
}
