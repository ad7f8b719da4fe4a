use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{future::BoxFuture, stream::BoxStream};

use super::{Binding, BrokerError, Exchange, Queue, QueueFacts};
use crate::message::{Delivery, DeliveryTag, Outgoing};

/// One client's view of a broker: a connection for each [`Purpose`], made when it is first needed.
///
/// Nothing recovers by itself. A dead channel stays dead, and the next [`Broker::channel`] dials again.
#[async_trait]
pub trait Broker: Send + Sync + 'static {
    /// Opens a channel. Without a live connection it tries each address once; callers that arrive meanwhile
    /// share that attempt and its result.
    async fn channel(&self, purpose: Purpose) -> Result<Arc<dyn Channel>, BrokerError>;

    /// Closes the connections. It ends within a second whatever state the broker is in, and dropping the
    /// future shuts the sockets at once.
    async fn close(&self);
}

/// What a channel is for. A memory alarm stops a connection that publishes, so acks travel on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Declaring, consuming and settling. Exclusive queues belong to this connection.
    Consume,
    /// Publishing with confirms, and receiving direct replies.
    Publish,
}

/// A channel. A request that the broker refuses, or that times out, closes it; so does dropping it.
/// Closing returns every unsettled delivery to its queue.
#[async_trait]
pub trait Channel: Send + Sync + 'static {
    /// Creates the exchange, or checks that the existing one is the same.
    async fn declare_exchange(&self, exchange: &Exchange) -> Result<(), BrokerError>;

    /// Checks that an exchange exists.
    async fn inspect_exchange(&self, name: &str) -> Result<(), BrokerError>;

    /// Creates the queue, or checks that the existing one is the same.
    async fn declare_queue(&self, queue: &Queue) -> Result<(), BrokerError>;

    /// Checks that a queue exists, and counts what it has.
    async fn inspect_queue(&self, name: &str) -> Result<QueueFacts, BrokerError>;

    /// Deletes a queue and its messages. A missing queue is no error.
    async fn delete_queue(&self, name: &str) -> Result<(), BrokerError>;

    /// Binds a queue to an exchange.
    async fn bind(&self, binding: &Binding) -> Result<(), BrokerError>;

    /// Starts a consumer. Calls on one channel must not overlap, because the prefetch is set just before.
    async fn consume(&self, consumer: &ConsumerSpec) -> Result<Deliveries, BrokerError>;

    /// Ends a consumer. Its stream yields what was already sent, and those deliveries stay unsettled.
    async fn cancel(&self, consumer_tag: &str) -> Result<(), BrokerError>;

    /// Queues a settlement without waiting. Settlements reach the broker in the order of the calls, and
    /// before a later [`Channel::close`]. On a dead channel it does nothing.
    fn settle(&self, settlement: Settlement);

    /// Queues a message without waiting, on a [`Purpose::Publish`] channel. Messages reach the broker in the
    /// order of the calls. The caller bounds how many are unconfirmed.
    fn publish(&self, message: Outgoing) -> Confirm;

    /// False once the channel or its connection has ended. Cheap enough to ask before every call.
    fn is_open(&self) -> bool;

    /// Why the broker has stopped reading this channel's connection, while it has.
    fn blocked(&self) -> Option<String>;

    /// Closes the channel, and waits until the broker agrees or the connection ends.
    async fn close(&self);
}

/// `Ok` only once the broker has taken responsibility for exactly this message: it was confirmed and, if
/// mandatory, not returned. Dropping the future does not withdraw the message.
pub type Confirm = BoxFuture<'static, Result<(), BrokerError>>;

/// One consumer's deliveries, in order. It ends after a cancel by either side, and yields an error last
/// when the channel fails. It may be polled after its end. Dropping it does not cancel the consumer.
pub type Deliveries = BoxStream<'static, Result<Delivery, BrokerError>>;

/// What a consumer asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConsumerSpec {
    /// The queue to consume.
    pub queue: String,
    /// Unique on the channel.
    pub tag: String,
    /// The most unsettled deliveries. Zero leaves it to the broker.
    pub prefetch: u16,
    /// Whether it must be the queue's only consumer.
    pub exclusive: bool,
    /// Consumers with a higher priority are served first.
    pub priority: Option<i32>,
    /// Whether deliveries need no settlement. Only for direct replies, since nothing then limits memory.
    pub no_ack: bool,
}

/// The end of one or more deliveries. The tag must be unsettled, or the broker closes the channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// This delivery is done.
    Ack(DeliveryTag),
    /// This delivery and every earlier one on the channel are done.
    AckThrough(DeliveryTag),
    /// This delivery goes to its queue's dead-letter exchange, or is dropped if there is none.
    Reject(DeliveryTag),
    /// This delivery goes back to its queue.
    Requeue(DeliveryTag),
}
