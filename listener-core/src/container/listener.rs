use std::{fmt, hash::Hash};

use tower::{Layer, Service};

use crate::{
    handler::{
        BoxedLayer, Call, CallService, Handler, KeyReader, KeySource, Outcomes, Setup, boxed_layer, handler_service,
        layers::Route,
    },
    message::BoxError,
};

/// A handler and what it listens to. `#[rabbit_listener]` builds one of these, and each of its options is a method.
///
/// Text may hold `${name:default}`. Listeners that share an id and each have a route form one listener.
#[must_use = "a listener does nothing until it is given to a factory"]
pub struct Listener {
    pub(super) id: String,
    pub(super) queues: Vec<String>,
    pub(super) attribute: Vec<(String, String)>,
    pub(super) declare: bool,
    /// Each an exchange and a key.
    pub(super) bindings: Vec<(String, String)>,
    /// Each a name and a type.
    pub(super) exchanges: Vec<(String, String)>,
    pub(super) order_by: Option<KeyReader>,
    pub(super) layers: Vec<BoxedLayer>,
    pub(super) endpoint: Endpoint,
}

/// One handler of a listener.
pub(super) struct Endpoint {
    pub(super) route: Route,
    pub(super) reply_to: Option<String>,
    pub(super) takes_ack: bool,
    pub(super) hooks: Vec<SetupHook>,
    pub(super) service: CallService,
}

type SetupHook = Box<dyn FnOnce(&mut Setup<'_>) + Send>;

impl Listener {
    /// A listener on a queue.
    pub fn new<Kind: 'static>(id: impl Into<String>, queue: impl Into<String>, handler: impl Handler<Kind>) -> Self {
        Self::without_queue(id, handler).queue(queue)
    }

    /// A listener whose queues come from `listeners.<id>.queues`, from another with the same id, or from
    /// [`Listener::bind`].
    pub fn without_queue<Kind: 'static, H: Handler<Kind>>(id: impl Into<String>, handler: H) -> Self {
        let endpoint = Endpoint {
            route: Route::default(),
            reply_to: None,
            takes_ack: H::TAKES_ACK,
            hooks: vec![Box::new(H::setup)],
            service: handler_service(handler),
        };
        let (queues, attribute, bindings, exchanges, layers) = Default::default();
        let id = id.into();
        Self { id, queues, attribute, declare: false, bindings, exchanges, order_by: None, layers, endpoint }
    }

    /// Its id, as it was given.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Consumes this queue too.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.queues.push(queue.into());
        self
    }

    /// Sets any key of `listener.simple`, such as `retry.max-attempts`. It beats the shared defaults and the
    /// factory, and `listeners.<id>` beats it.
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.attribute.push((key.into(), value.to_string()));
        self
    }

    /// Takes its settings from `factories.<name>`.
    pub fn factory(self, name: impl ToString) -> Self {
        self.set("factory", name)
    }

    /// A number of workers such as `5`, or a range such as `"5-20"`.
    pub fn concurrency(self, workers: impl ToString) -> Self {
        self.set("concurrency", workers)
    }

    /// Unacknowledged messages per consumer, or `"auto"`.
    pub fn prefetch(self, prefetch: impl ToString) -> Self {
        self.set("prefetch", prefetch)
    }

    /// Asks to be the only consumer of a classic queue. An instance that is refused stands by.
    pub fn exclusive(self) -> Self {
        self.set("exclusive", true)
    }

    /// The consumer's priority. The broker serves higher ones first.
    pub fn priority(self, priority: impl ToString) -> Self {
        self.set("priority", priority)
    }

    /// Declares and consumes `<queue>.0` to `<queue>.<count - 1>`, shared among the running instances.
    pub fn partitions(self, count: impl ToString) -> Self {
        self.set("partitions", count)
    }

    /// Declares its queues: as their entries in `topology.queues` say, or else as quorum queues.
    pub fn declare(mut self) -> Self {
        self.declare = true;
        self
    }

    /// Declares its queues and binds them. With no queue, this instance gets a private one.
    ///
    /// An exchange that is missing, and that nothing else declares, is declared as a topic exchange.
    pub fn bind(mut self, exchange: impl Into<String>, key: impl Into<String>) -> Self {
        self.bindings.push((exchange.into(), key.into()));
        self.declare()
    }

    /// Declares a durable exchange of the type `direct`, `topic`, `fanout` or `headers`.
    pub fn exchange(mut self, name: impl Into<String>, kind: impl Into<String>) -> Self {
        self.exchanges.push((name.into(), kind.into()));
        self
    }

    /// Keeps queue order among messages with equal keys, and runs different keys in parallel.
    pub fn order_by<T: KeySource, K: Hash>(mut self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        self.order_by = Some(KeyReader::closure(key));
        self
    }

    /// Where a reply goes when its request has no `reply_to`: `queue` or `exchange/key`.
    pub fn reply_to(mut self, address: impl Into<String>) -> Self {
        self.endpoint.reply_to = Some(address.into());
        self
    }

    /// The handler gets only messages with this `type` property or `__TypeId__` header.
    pub fn on_type(mut self, name: impl Into<String>) -> Self {
        self.endpoint.route.on_type = Some(name.into());
        self
    }

    /// The handler gets only messages whose routing key matches this topic pattern.
    pub fn on_key(mut self, pattern: impl Into<String>) -> Self {
        self.endpoint.route.on_key = Some(pattern.into());
        self
    }

    /// The handler gets the messages that no other handler with this id takes.
    pub fn fallback(mut self) -> Self {
        self.endpoint.route.fallback = true;
        self
    }

    /// Wraps the listener's calls in a tower layer. Later layers wrap earlier ones.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<CallService> + Send + Sync + 'static,
        L::Service:
            Service<Call, Response = Outcomes, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        self.layers.push(boxed_layer(layer));
        self
    }

    /// Adds a start-up hook, which runs after those of the handler's arguments.
    pub fn setup(mut self, hook: impl FnOnce(&mut Setup<'_>) + Send + 'static) -> Self {
        self.endpoint.hooks.push(Box::new(hook));
        self
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("id", &self.id).field("queues", &self.queues).finish_non_exhaustive()
    }
}
