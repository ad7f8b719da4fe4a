use std::time::{Duration, SystemTime};

use bytes::Bytes;
use listener_config::TemplateSettings;
use serde::Serialize;

use super::{PublishError, PublishErrorKind, address::partition_queue, partition_of};
use crate::{
    broker::DIRECT_REPLY_TO,
    message::{HeaderValue, Outgoing, Properties},
};

/// A message to publish. Unless told otherwise it is persistent and mandatory, and gets a random message id.
///
/// ```
/// # use listener_core::publish::{Message, PublishError};
/// # fn main() -> Result<(), PublishError> {
/// let message = Message::json(&[1, 2, 3])?.to("orders", "order.placed").header("tenant", "acme");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use = "a message does nothing until it is sent"]
pub struct Message {
    destination: Option<(String, String)>,
    mandatory: Option<bool>,
    properties: Properties,
    body: Bytes,
}

macro_rules! text_properties {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: impl Into<String>) -> Self {
            self.properties.$name = Some($name.into());
            self
        }
    )*};
}

impl Message {
    /// A value as `application/json`. It fails if the value's `Serialize` does.
    pub fn json<T: Serialize + ?Sized>(value: &T) -> Result<Self, PublishError> {
        let body = serde_json::to_vec(value).map_err(|error| {
            let text = format!("a `{}` cannot be written as JSON: {error}", std::any::type_name::<T>());
            PublishError::new(PublishErrorKind::Invalid, false, text)
        })?;
        Ok(Self::new(body.into(), "application/json").content_encoding("UTF-8"))
    }

    /// Text as `text/plain`.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(text.into().into(), "text/plain").content_encoding("UTF-8")
    }

    /// Bytes as `application/octet-stream`.
    pub fn bytes(bytes: impl Into<Bytes>) -> Self {
        Self::new(bytes.into(), "application/octet-stream")
    }

    fn new(body: Bytes, content_type: &str) -> Self {
        let properties = Properties { persistent: true, ..Properties::default() };
        Self { destination: None, mandatory: None, properties, body }.content_type(content_type)
    }

    /// Sends it to an exchange. A message with no destination goes to `template.exchange` with `template.routing-key`.
    pub fn to(mut self, exchange: impl Into<String>, routing_key: impl Into<String>) -> Self {
        self.destination = Some((exchange.into(), routing_key.into()));
        self
    }

    /// Sends it straight to a queue.
    pub fn to_queue(self, queue: impl Into<String>) -> Self {
        self.to("", queue)
    }

    /// Sends it to the queue `<queue>.<n>`, where `n` is the [`partition_of`] its key.
    ///
    /// # Panics
    ///
    /// If `partitions` is zero.
    pub fn to_partition(self, queue: &str, partitions: u16, key: impl AsRef<[u8]>) -> Self {
        self.to_queue(partition_queue(queue, partition_of(key.as_ref(), partitions)))
    }

    pub(crate) fn has_destination(&self) -> bool {
        self.destination.is_some()
    }

    /// Sets a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.properties.headers.insert(name.into(), value.into());
        self
    }

    /// Sets several headers.
    pub fn headers(self, headers: impl IntoIterator<Item = (impl Into<String>, impl Into<HeaderValue>)>) -> Self {
        headers.into_iter().fold(self, |message, (name, value)| message.header(name, value))
    }

    /// Whether reaching no queue is an error, whatever `template.mandatory` says.
    pub fn mandatory(mut self, mandatory: bool) -> Self {
        self.mandatory = Some(mandatory);
        self
    }

    /// Whether the broker writes it to disk.
    pub fn persistent(mut self, persistent: bool) -> Self {
        self.properties.persistent = persistent;
        self
    }

    /// Its priority in a priority queue.
    pub fn priority(mut self, priority: u8) -> Self {
        self.properties.priority = Some(priority);
        self
    }

    /// How long it may wait in a queue, in whole milliseconds.
    pub fn expiration(mut self, time_to_live: Duration) -> Self {
        self.properties.expiration = Some(time_to_live.as_millis().to_string());
        self
    }

    /// When it was made, in whole seconds. AMQP has no time before 1970.
    pub fn timestamp(mut self, time: SystemTime) -> Self {
        self.properties.timestamp = Some(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs());
        self
    }

    text_properties! {
        /// The body's media type.
        content_type,
        /// The body's compression or charset. Spring reads it as a charset unless it has a decompressor.
        content_encoding,
        /// What ties a reply to its request.
        correlation_id,
        /// Where a reply should go. [`Publisher::request`](super::Publisher::request) sets its own.
        reply_to,
        /// The id by which a consumer can tell a duplicate.
        message_id,
        /// The `type` property.
        kind,
        /// The publishing user. The broker refuses any other than the one logged in.
        user_id,
        /// The publishing application.
        app_id,
    }

    /// The message as it would be sent, with the defaults applied. It keeps its id if it is stored and sent later.
    pub fn into_outgoing(self, template: &TemplateSettings) -> Outgoing {
        let Self { destination, mandatory, mut properties, body } = self;
        let (exchange, routing_key) =
            destination.unwrap_or_else(|| (template.exchange.clone(), template.routing_key.clone()));
        // Before 4.2 RabbitMQ returns a mandatory direct reply even when it delivers it.
        let mandatory = mandatory.unwrap_or(template.mandatory && !routing_key.starts_with(DIRECT_REPLY_TO));
        properties.message_id.get_or_insert_with(unique_id);
        Outgoing { exchange, routing_key, mandatory, properties, body }
    }
}

impl From<Outgoing> for Message {
    /// No default applies to it, except that it gets a message id if it has none.
    fn from(Outgoing { exchange, routing_key, mandatory, properties, body }: Outgoing) -> Self {
        Self { destination: Some((exchange, routing_key)), mandatory: Some(mandatory), properties, body }
    }
}

pub(super) fn unique_id() -> String {
    uuid::Uuid::new_v4().into()
}
