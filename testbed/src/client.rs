//! A plain AMQP client that prepares and inspects queues.

use std::collections::VecDeque;

use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ErrorKind, ExchangeKind,
    PublisherConfirm, Queue,
    message::Delivery,
    options::{BasicGetOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions},
    protocol::{AMQPErrorKind, AMQPSoftError},
    types::{AMQPValue, FieldTable},
};

use crate::{amqp_url, unique_name};

/// How many published messages may await their confirmation.
const UNCONFIRMED: usize = 2_000;

/// The type of a durable queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueType {
    /// `x-queue-type: classic`.
    Classic,
    /// `x-queue-type: quorum`.
    Quorum,
}

/// A message to publish. A body alone converts to a persistent one; so does `(body, properties)`, as it is.
#[derive(Clone, Debug)]
pub struct Message {
    body: Vec<u8>,
    properties: BasicProperties,
}

impl<B: Into<Vec<u8>>> From<(B, BasicProperties)> for Message {
    fn from((body, properties): (B, BasicProperties)) -> Self {
        Self { body: body.into(), properties }
    }
}

macro_rules! message_from_body {
    ($($body:ty),*) => {$(
        impl From<$body> for Message {
            fn from(body: $body) -> Self {
                (body, BasicProperties::default().with_delivery_mode(2)).into()
            }
        }
    )*};
}
message_from_body!(&str, String, &[u8], Vec<u8>);

/// Arguments or headers from pairs: `table([("x-max-length", 5.into())])`.
pub fn table<'a>(entries: impl IntoIterator<Item = (&'a str, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    table
}

/// A connection whose methods panic when the broker refuses. It does not reconnect.
pub struct Client {
    connection: Connection,
}

impl Client {
    /// Connects to the shared broker.
    pub async fn connect() -> Self {
        Self::connect_to(&amqp_url()).await
    }

    /// Connects to the broker at `url`.
    pub async fn connect_to(url: &str) -> Self {
        let properties = ConnectionProperties::default().with_connection_name("testbed".into());
        Self { connection: Connection::connect(url, properties).await.expect("the broker accepts a connection") }
    }

    /// A new lapin channel, for what this client lacks.
    pub async fn channel(&self) -> Channel {
        self.connection.create_channel().await.expect("the broker opens a channel")
    }

    /// Declares a durable queue with a unique name that starts with `prefix`, and returns the name.
    pub async fn fresh_queue(&self, prefix: &str, queue_type: QueueType) -> String {
        let queue = unique_name(prefix);
        self.declare(&queue, queue_type).await;
        queue
    }

    /// Declares a durable queue.
    pub async fn declare(&self, queue: &str, queue_type: QueueType) {
        self.declare_with(queue, queue_type, FieldTable::default()).await;
    }

    /// Declares a durable queue with arguments, which [`table`] builds.
    pub async fn declare_with(&self, queue: &str, queue_type: QueueType, mut arguments: FieldTable) {
        let type_name = match queue_type {
            QueueType::Classic => "classic",
            QueueType::Quorum => "quorum",
        };
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(type_name.into()));
        let channel = self.channel().await;
        let declared = channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await;
        finish(channel, "declare", queue, declared).await;
    }

    /// Declares a durable exchange.
    pub async fn declare_exchange(&self, exchange: &str, kind: ExchangeKind) {
        let options = ExchangeDeclareOptions { durable: true, ..Default::default() };
        let channel = self.channel().await;
        let declared = channel.exchange_declare(exchange.into(), kind, options, FieldTable::default()).await;
        finish(channel, "declare", exchange, declared).await;
    }

    /// Binds `queue` to `exchange`.
    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        let channel = self.channel().await;
        let bound =
            channel.queue_bind(queue.into(), exchange.into(), key.into(), Default::default(), Default::default()).await;
        finish(channel, "bind", queue, bound).await;
    }

    /// Deletes a queue, if it exists.
    pub async fn delete(&self, queue: &str) {
        let channel = self.channel().await;
        let deleted = channel.queue_delete(queue.into(), Default::default()).await;
        finish(channel, "delete", queue, deleted).await;
    }

    /// Publishes to `queue` in order, and returns once the broker has confirmed every message.
    pub async fn publish(&self, queue: &str, messages: impl IntoIterator<Item = impl Into<Message>>) {
        self.publish_to("", queue, messages).await;
    }

    /// [`publish`](Self::publish) through an exchange. Panics if a message reaches no queue.
    pub async fn publish_to(&self, exchange: &str, key: &str, messages: impl IntoIterator<Item = impl Into<Message>>) {
        let channel = self.channel().await;
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let mut messages = messages.into_iter().map(Into::into);
        let published = async {
            channel.confirm_select(Default::default()).await?;
            let mut unconfirmed = VecDeque::new();
            for Message { body, properties } in &mut messages {
                unconfirmed
                    .push_back(channel.basic_publish(exchange.into(), key.into(), options, &body, properties).await?);
                if unconfirmed.len() == UNCONFIRMED {
                    confirm(unconfirmed.drain(..UNCONFIRMED / 2), key).await?;
                }
            }
            confirm(unconfirmed.into_iter(), key).await
        }
        .await;
        finish(channel, "publish to", key, published).await;
    }

    /// Whether the queue exists.
    pub async fn exists(&self, queue: &str) -> bool {
        self.inspect(queue).await.is_some()
    }

    /// The number of messages ready for delivery, which leaves out unacknowledged ones. Panics if there is no queue.
    pub async fn ready(&self, queue: &str) -> u32 {
        self.existing(queue).await.message_count()
    }

    /// The number of consumers. Panics if there is no queue.
    pub async fn consumers(&self, queue: &str) -> u32 {
        self.existing(queue).await.consumer_count()
    }

    /// Removes and returns the messages that are ready, in order.
    pub async fn take_all(&self, queue: &str) -> Vec<Delivery> {
        let channel = self.channel().await;
        let taken = async {
            let mut taken = Vec::new();
            while let Some(message) = channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await? {
                taken.push(message.delivery);
            }
            Ok(taken)
        }
        .await;
        finish(channel, "read", queue, taken).await
    }

    /// [`take_all`](Self::take_all), keeping only the bodies, as text.
    pub async fn take_texts(&self, queue: &str) -> Vec<String> {
        let taken = self.take_all(queue).await;
        taken.iter().map(|message| String::from_utf8_lossy(&message.data).into_owned()).collect()
    }

    async fn existing(&self, queue: &str) -> Queue {
        self.inspect(queue).await.unwrap_or_else(|| panic!("the queue {queue} does not exist"))
    }

    async fn inspect(&self, queue: &str) -> Option<Queue> {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        let channel = self.channel().await;
        match channel.queue_declare(queue.into(), options, FieldTable::default()).await {
            Err(error) if is_not_found(&error) => None,
            found => Some(finish(channel, "inspect", queue, found).await),
        }
    }
}

/// Each operation has a channel of its own, because the broker answers a refusal by closing the channel.
async fn finish<T>(channel: Channel, verb: &str, name: &str, result: lapin::Result<T>) -> T {
    let value = result.unwrap_or_else(|error| panic!("could not {verb} {name}: {error}"));
    channel.close(200, "done".into()).await.expect("the broker closes a channel");
    value
}

async fn confirm(confirms: impl Iterator<Item = PublisherConfirm>, key: &str) -> lapin::Result<()> {
    for confirm in confirms {
        match confirm.await? {
            Confirmation::Ack(None) => {}
            Confirmation::Ack(Some(_)) => panic!("a message for {key} reached no queue"),
            _ => panic!("the broker refused a message for {key}"),
        }
    }
    Ok(())
}

fn is_not_found(error: &lapin::Error) -> bool {
    let not_found = AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND);
    matches!(error.kind(), ErrorKind::ProtocolError(refusal) if *refusal.kind() == not_found)
}
