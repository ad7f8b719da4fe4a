use std::{collections::VecDeque, fmt, sync::Arc, time::Duration};

use listener_config::{Settings, TemplateSettings};
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::{
    Message, PublishError, PublishErrorKind, Reply,
    error::place,
    message::unique_id,
    pipeline::{Pipeline, Rules, window_is_full},
    reply::Callers,
};
use crate::{
    broker::{Broker, BrokerError, DIRECT_REPLY_TO, RabbitBroker},
    message::Outgoing,
};

/// Publishes messages and waits until the broker has taken responsibility for them. Clones share the connection.
///
/// It connects at the first message, and again whenever it has to. A message that the broker refuses is an error
/// for that message alone.
#[derive(Clone)]
pub struct Publisher {
    inner: Arc<Inner>,
    hook: Option<Hook>,
}

type Hook = Arc<dyn Fn(&mut Outgoing) + Send + Sync>;

/// Each pipeline has a channel and a window of its own, so that none can starve or fail another.
struct Inner {
    template: TemplateSettings,
    messages: Pipeline,
    requests: Pipeline,
    /// The container's copies and replies.
    internal: Pipeline,
    callers: Arc<Callers>,
    /// Users' calls that have not returned. Closed by `close`.
    calls: TaskTracker,
    /// Set when no container uses the broker, so that closing it falls to us.
    own_broker: Option<Arc<dyn Broker>>,
}

impl Publisher {
    /// A publisher for a service with no listeners. It connects at the first message, so this cannot fail.
    pub fn connect(settings: &Settings) -> Self {
        Self::with_broker(Arc::new(RabbitBroker::new(settings.connection().clone())), settings.template().clone())
    }

    /// A publisher with connections of its own on any broker, such as a client of the one in memory.
    pub fn with_broker(broker: Arc<dyn Broker>, template: TemplateSettings) -> Self {
        Self::build(broker.clone(), template, Some(broker))
    }

    /// A publisher on the containers' broker. It does no I/O and starts no task until it is used.
    pub(crate) fn new(broker: Arc<dyn Broker>, template: TemplateSettings) -> Self {
        Self::build(broker, template, None)
    }

    fn build(broker: Arc<dyn Broker>, template: TemplateSettings, own_broker: Option<Arc<dyn Broker>>) -> Self {
        let confirm_timeout = template.confirm_timeout;
        let pipeline = |waits_for_broker, retry, callers| {
            Pipeline::new(broker.clone(), Rules { waits_for_broker, confirm_timeout, retry, callers })
        };
        let callers = Arc::new(Callers::default());
        let inner = Inner {
            messages: pipeline(true, template.retry.clone(), None),
            requests: pipeline(true, None, Some(callers.clone())),
            internal: pipeline(false, None, None),
            template,
            callers,
            calls: TaskTracker::new(),
            own_broker,
        };
        Self { inner: Arc::new(inner), hook: None }
    }

    /// A clone that passes every message to `hook` first, after any hooks that this one has.
    ///
    /// The hook runs in the sender's task, so it can add headers from the current trace.
    #[must_use]
    pub fn before_send(&self, hook: impl Fn(&mut Outgoing) + Send + Sync + 'static) -> Self {
        let earlier = self.hook.clone();
        let both = move |message: &mut Outgoing| {
            earlier.iter().for_each(|earlier| earlier(message));
            hook(message);
        };
        Self { inner: self.inner.clone(), hook: Some(Arc::new(both)) }
    }

    /// The message exactly as this publisher would send it, to store and send later as `Message::from(outgoing)`.
    pub fn prepare(&self, message: Message) -> Outgoing {
        let mut message = message.into_outgoing(&self.inner.template);
        self.hook.iter().for_each(|hook| hook(&mut message));
        #[cfg(feature = "otel")]
        crate::message::trace_context::write(&opentelemetry::Context::current(), &mut message.properties.headers);
        message
    }

    /// Sends a message, and waits up to `template.confirm-timeout` for the broker's confirm.
    ///
    /// Concurrent calls are pipelined, in the order in which they are first polled. Dropping the future withdraws
    /// the message only if it has not left yet.
    pub async fn send(&self, message: Message) -> Result<(), PublishError> {
        let _call = self.begin_call()?;
        let ticket = self.inner.messages.submit(self.prepare(message));
        ticket.confirmed(self.inner.template.confirm_timeout, Duration::ZERO).await?;
        Ok(())
    }

    /// Sends messages in order without waiting for each confirm, and gives each one's result, in the same order.
    ///
    /// It takes from the iterator only as fast as the broker confirms. Once a message has timed out, those not yet
    /// taken fail at once, so that an outage costs one timeout.
    pub async fn send_all(&self, messages: impl IntoIterator<Item = Message>) -> Vec<Result<(), PublishError>> {
        let mut messages = messages.into_iter();
        let _call = match self.begin_call() {
            Ok(call) => call,
            Err(closed) => return messages.map(|_| Err(closed.clone())).collect(),
        };
        let mut results = Vec::new();
        let (mut tickets, mut bytes, mut timed_out) = (VecDeque::new(), 0, false);
        loop {
            while !timed_out && !window_is_full(tickets.len(), bytes) {
                let Some(message) = messages.next().map(|message| self.prepare(message)) else { break };
                let size = message.body.len();
                bytes += size;
                tickets.push_back((self.inner.messages.submit(message), size, Instant::now()));
            }
            let Some((ticket, size, since)) = tickets.pop_front() else { break };
            let result = ticket.confirmed(self.inner.template.confirm_timeout, since.elapsed()).await;
            let result = result.map(drop).map_err(PublishError::from);
            bytes -= size;
            timed_out |= result.as_ref().is_err_and(|error| error.kind() == PublishErrorKind::TimedOut);
            results.push(result);
        }
        if timed_out {
            let unsent = PublishError::new(PublishErrorKind::TimedOut, false, "not sent: an earlier message timed out");
            results.extend(messages.map(|_| Err(unsent.clone())));
        }
        results
    }

    /// Sends a request, and waits up to `template.reply-timeout` for its reply, which comes by direct reply-to.
    ///
    /// The responder must echo the correlation id. It is random unless the message has one.
    pub async fn request(&self, message: Message) -> Result<Reply, PublishError> {
        self.request_within(message, self.inner.template.reply_timeout).await
    }

    /// [`Publisher::request`] with a timeout of its own.
    pub async fn request_within(&self, message: Message, limit: Duration) -> Result<Reply, PublishError> {
        let _call = self.begin_call()?;
        let started = Instant::now();
        let mut message = self.prepare(message);
        message.properties.reply_to = Some(DIRECT_REPLY_TO.to_owned());
        let mut caller =
            self.inner.callers.join(message.properties.correlation_id.get_or_insert_with(unique_id).clone())?;
        let destination = (message.exchange.clone(), message.routing_key.clone());
        let ticket = self.inner.requests.submit(message);
        let no_reply = async {
            let outlet = match ticket.confirmed(limit, Duration::ZERO).await {
                Ok(outlet) => outlet,
                Err(unconfirmed) => return unconfirmed.into(),
            };
            let (kind, when) = match timeout(limit.saturating_sub(started.elapsed()), outlet.deaf.cancelled()).await {
                Ok(()) => (PublishErrorKind::ConnectionLost, "before its channel closed".to_owned()),
                Err(_) => (PublishErrorKind::NoReply, format!("within {limit:?}")),
            };
            PublishError::new(kind, true, format!("the request to {} got no reply {when}", place(&destination)))
        };
        // A reply often comes before the confirm, which waits for the disk.
        tokio::select! {
            biased;
            Ok(reply) = &mut caller.reply => Ok(reply),
            error = no_reply => Err(error),
        }
    }

    /// Refuses new calls on every clone, waits for those under way, and closes the connection.
    ///
    /// On the containers' publisher it does nothing: that one closes when they stop.
    pub async fn close(&self) {
        let Some(broker) = &self.inner.own_broker else { return };
        self.inner.calls.close();
        self.inner.calls.wait().await;
        self.stop();
        broker.close().await;
    }

    /// Fails what is under way and ends the tasks, so that no clone dials again after the broker is closed.
    pub(crate) fn stop(&self) {
        let Inner { calls, messages, requests, internal, .. } = &*self.inner;
        calls.close();
        [messages, requests, internal].into_iter().for_each(Pipeline::stop);
    }

    /// Sends exactly this, with no defaults and no hook. It does not wait for a broker that is away, and is not
    /// repeated after a lost connection.
    pub(crate) async fn send_confirmed(&self, message: Outgoing) -> Result<(), BrokerError> {
        let confirmed =
            self.inner.internal.submit(message).confirmed(self.inner.template.confirm_timeout, Duration::ZERO);
        confirmed.await.map(drop).map_err(|unconfirmed| unconfirmed.cause)
    }

    /// The same for a message that would be sent again, and so duplicated, if an alarm outlasted `confirm-timeout`.
    /// `overdue` is told of that instead.
    pub(crate) async fn send_patiently(
        &self,
        message: Outgoing,
        overdue: impl FnMut(BrokerError),
    ) -> Result<(), BrokerError> {
        self.inner.internal.submit(message).seen_through(self.inner.template.confirm_timeout, overdue).await
    }

    fn begin_call(&self) -> Result<impl Sized + use<>, PublishError> {
        // Counted before the check, so that `close` either waits for this call or is seen by it.
        let call = self.inner.calls.token();
        if self.inner.calls.is_closed() {
            return Err(PublishError::new(PublishErrorKind::Closed, false, "not sent: the publisher is closed"));
        }
        Ok(call)
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("template", &self.inner.template).finish_non_exhaustive()
    }
}
