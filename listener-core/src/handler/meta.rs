use std::{any::Any, fmt, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{FromHeader, OrderKey};
use crate::message::{
    Content, Delivery, Failure, HeaderValue, Headers, Properties,
    stored::{self, History},
};

/// Every property of a message, and every fact about its delivery. Cheap to clone.
#[derive(Clone)]
pub struct Meta {
    received: Arc<Received>,
    attempt: u32,
    part: Option<u32>,
    order_key: Option<OrderKey>,
}

struct Received {
    delivery: Delivery,
    source: Arc<Source>,
    /// The body as it was decoded for a key, until the handler takes it.
    decoded: Mutex<Option<Box<dyn Any + Send>>>,
    #[cfg(feature = "otel")]
    first_call: std::sync::OnceLock<opentelemetry::trace::SpanContext>,
}

/// What the deliveries of one consumer have in common.
pub(crate) struct Source {
    pub(crate) listener: Arc<str>,
    /// The listener's queue, also for a message that is run from one of its side queues.
    pub(crate) queue: Arc<str>,
    pub(crate) consumer_tag: String,
    pub(crate) max_inflated_size: u64,
}

impl Meta {
    pub(crate) fn new(delivery: Delivery, source: Arc<Source>) -> Self {
        let attempt = History::of(&delivery, &source.queue, &source.listener).attempts + 1;
        let received = Arc::new(Received {
            delivery,
            source,
            decoded: Mutex::default(),
            #[cfg(feature = "otel")]
            first_call: Default::default(),
        });
        Self { received, attempt, part: None, order_key: None }
    }

    /// The span of the first call that this process made for it.
    #[cfg(feature = "otel")]
    pub(crate) fn first_call(&self) -> &std::sync::OnceLock<opentelemetry::trace::SpanContext> {
        &self.received.first_call
    }

    /// Which call for this message this is, counted from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The id of the listener that received it.
    pub fn listener_id(&self) -> &str {
        &self.received.source.listener
    }

    /// The queue that it came from.
    pub fn queue(&self) -> &str {
        &self.received.source.queue
    }

    /// The exchange that it was published to, the same on every attempt.
    pub fn exchange(&self) -> &str {
        self.history().exchange
    }

    /// The routing key that it was published with, the same on every attempt.
    pub fn routing_key(&self) -> &str {
        self.history().routing_key
    }

    /// Whether the broker has handed it over before, to this process or another.
    pub fn redelivered(&self) -> bool {
        self.delivery().redelivered
    }

    /// How often a quorum queue has had it back. A classic queue does not count, and gives 0.
    pub fn delivery_count(&self) -> u32 {
        stored::delivery_count(self.delivery())
    }

    /// Its number on the channel that it came by.
    pub fn delivery_tag(&self) -> u64 {
        self.delivery().tag.0
    }

    /// The consumer that it came to.
    pub fn consumer_tag(&self) -> &str {
        &self.received.source.consumer_tag
    }

    /// Its place, from 0, in a batch that a Spring producer sent as one message. The parts share all properties.
    pub fn part(&self) -> Option<u32> {
        self.part
    }

    /// All of its properties.
    pub fn properties(&self) -> &Properties {
        &self.delivery().properties
    }

    /// All of its headers.
    pub fn headers(&self) -> &Headers {
        &self.properties().headers
    }

    /// A header as text, a number, a flag or bytes, if it is there and has such a value.
    ///
    /// ```
    /// # fn read(meta: listener_core::handler::Meta) {
    /// let tenant: Option<&str> = meta.header("tenant");
    /// let version = meta.header::<u32>("version").unwrap_or(1);
    /// # }
    /// ```
    pub fn header<'a, T: FromHeader<'a>>(&'a self, name: &str) -> Option<T> {
        T::from_header(self.headers().get(name)?)
    }

    /// The `type` property, else Spring's `__TypeId__` header.
    pub fn message_type(&self) -> Option<&str> {
        self.type_names().next()
    }

    /// Whether the broker keeps it on disk.
    pub fn persistent(&self) -> bool {
        self.properties().persistent
    }

    /// Its priority in a priority queue.
    pub fn priority(&self) -> Option<u8> {
        self.properties().priority
    }

    /// When it was made, in seconds since 1970.
    pub fn timestamp(&self) -> Option<u64> {
        self.properties().timestamp
    }

    /// The body as it travelled, compressed or not.
    pub fn raw_body(&self) -> &Bytes {
        &self.delivery().body
    }

    /// The body with its compression undone.
    pub fn content(&self) -> Result<Content<'_>, Failure> {
        Content::new(self.properties(), self.raw_body().clone(), self.received.source.max_inflated_size)
            .map_err(Failure::undecodable)
    }

    /// The body as JSON, decoded once for all who ask for the same type before the handler does.
    pub(crate) fn peek_json<T, R>(&self, read: impl FnOnce(&T) -> R) -> Result<R, Failure>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let (value, is_inflated) = self.decoded_json()?;
        let result = read(&value);
        // A whole window of these waits in the buffer, where only their size on the wire is counted.
        if !is_inflated {
            *self.received.decoded.lock() = Some(Box::new(value));
        }
        Ok(result)
    }

    pub(crate) fn take_json<T: DeserializeOwned + 'static>(&self) -> Result<T, Failure> {
        self.decoded_json().map(|(value, _)| value)
    }

    /// Also says whether it was just inflated.
    fn decoded_json<T: DeserializeOwned + 'static>(&self) -> Result<(T, bool), Failure> {
        let decoded = self.received.decoded.lock().take();
        if let Some(value) = decoded.and_then(|value| value.downcast().ok()) {
            return Ok((*value, false));
        }
        let content = self.content()?;
        Ok((content.json().map_err(Failure::undecodable)?, content.len() > self.raw_body().len()))
    }

    pub(crate) fn type_names(&self) -> impl Iterator<Item = &str> {
        let header = self.headers().get("__TypeId__").and_then(HeaderValue::as_str);
        self.properties().kind.as_deref().into_iter().chain(header)
    }

    pub(crate) fn delivery(&self) -> &Delivery {
        &self.received.delivery
    }

    pub(crate) fn history(&self) -> History<'_> {
        History::of(self.delivery(), self.queue(), self.listener_id())
    }

    pub(crate) fn order_key(&self) -> Option<OrderKey> {
        self.order_key
    }

    pub(crate) fn set_order_key(&mut self, key: OrderKey) {
        self.order_key = Some(key);
    }

    pub(crate) fn spend_attempt(&mut self) {
        self.attempt = self.attempt.saturating_add(1);
    }

    /// One part of this producer batch, as a message of its own.
    pub(crate) fn with_part(&self, part: u32, properties: Properties, body: Bytes) -> Self {
        let Delivery { tag, queue, exchange, routing_key, redelivered, .. } = self.delivery();
        let (queue, exchange, routing_key) = (queue.clone(), exchange.clone(), routing_key.clone());
        let delivery =
            Delivery { tag: *tag, queue, exchange, routing_key, redelivered: *redelivered, properties, body };
        let received = Received {
            delivery,
            source: self.received.source.clone(),
            decoded: Mutex::default(),
            #[cfg(feature = "otel")]
            first_call: Default::default(),
        };
        Self { received: Arc::new(received), part: Some(part), ..*self }
    }
}

macro_rules! text_properties {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        impl Meta {$(
            $(#[$doc])*
            pub fn $name(&self) -> Option<&str> {
                self.properties().$name.as_deref()
            }
        )*}
    };
}

text_properties! {
    /// The producer's id for it.
    message_id,
    /// What ties a reply to its request.
    correlation_id,
    /// Where a reply should go.
    reply_to,
    /// The body's media type.
    content_type,
    /// The body's compression or, from Spring, its charset.
    content_encoding,
    /// Its time to live, in milliseconds. A copy that waited on the broker has none.
    expiration,
    /// The user who published it, checked by the broker. A copy that waited on the broker has none.
    user_id,
    /// The application that published it.
    app_id,
}

impl fmt::Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meta")
            .field("queue", &self.queue())
            .field("exchange", &self.exchange())
            .field("routing_key", &self.routing_key())
            .field("attempt", &self.attempt)
            .field("redelivered", &self.redelivered())
            .field("properties", self.properties())
            .finish_non_exhaustive()
    }
}
