//! Runs a case on the in-memory broker and on RabbitMQ, and the steps that such cases share.

use std::sync::Arc;

use futures_util::{StreamExt, future::try_join_all};
use listener_config::Settings;
use listener_core::{
    broker::{
        Binding, Broker, Channel, ConsumerSpec, Deliveries, Exchange, MemoryBroker, Purpose, Queue, RabbitBroker,
        Settlement,
    },
    message::{Delivery, HeaderValue, Headers, Outgoing},
};
use testbed::{Link, PATIENCE, amqp_url, eventually_eq, unique_name};
use tokio::time::timeout;

/// Makes two tests of each `async fn(Stage)`. The one in memory runs on a paused clock.
macro_rules! on_either_broker {
    ($(async fn $name:ident($stage:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn case($stage: Stage) $body

            #[tokio::test(start_paused = true)]
            async fn in_memory() {
                case(Stage::in_memory()).await;
            }

            #[tokio::test]
            async fn on_rabbitmq() {
                case(Stage::on_rabbitmq()).await;
            }
        }
    )*};
}
pub(crate) use on_either_broker;

pub(crate) struct Stage {
    pub server: Server,
    /// The test's own client, which [`Stage::cut`] may also cut.
    own: Arc<dyn Broker>,
}

pub(crate) enum Server {
    Memory(MemoryBroker),
    Rabbit(Link),
}

pub(crate) fn settings(url: &str, template: &str) -> Settings {
    Settings::from_yaml(&format!("rabbitmq: {{ addresses: '{url}', template: {{ {template} }} }}")).unwrap()
}

pub(crate) fn rabbit(url: &str) -> Arc<dyn Broker> {
    Arc::new(RabbitBroker::new(settings(url, "").connection().clone()))
}

impl Stage {
    pub(crate) fn in_memory() -> Self {
        let broker = MemoryBroker::new();
        Self { own: broker.client(), server: Server::Memory(broker) }
    }

    pub(crate) fn on_rabbitmq() -> Self {
        Self::on_rabbitmq_at(&amqp_url())
    }

    pub(crate) fn on_rabbitmq_at(url: &str) -> Self {
        Self { own: rabbit(url), server: Server::Rabbit(Link::to(url)) }
    }

    /// A new client, which is subject to the faults below.
    pub(crate) fn client(&self) -> Arc<dyn Broker> {
        match &self.server {
            Server::Memory(broker) => broker.client(),
            Server::Rabbit(link) => rabbit(&link.url()),
        }
    }

    pub(crate) fn cut(&self) {
        match &self.server {
            Server::Memory(broker) => broker.cut_connections(),
            Server::Rabbit(link) => link.cut(),
        }
    }

    pub(crate) fn accept_connections(&self, accept: bool) {
        match (&self.server, accept) {
            (Server::Memory(broker), true) => broker.accept_connections(),
            (Server::Memory(broker), false) => broker.refuse_connections(),
            (Server::Rabbit(link), true) => link.accept(),
            (Server::Rabbit(link), false) => link.refuse(),
        }
    }

    pub(crate) async fn channel(&self) -> Arc<dyn Channel> {
        self.own.channel(Purpose::Consume).await.unwrap()
    }

    pub(crate) async fn publishing_channel(&self) -> Arc<dyn Channel> {
        self.own.channel(Purpose::Publish).await.unwrap()
    }

    /// Declares a queue with a new name.
    pub(crate) async fn queue(&self, kind: &str, arguments: &[(&str, HeaderValue)]) -> String {
        let mut queue = queue(&unique_name("either"), arguments);
        queue.arguments.insert("x-queue-type".to_owned(), kind.into());
        self.channel().await.declare_queue(&queue).await.unwrap();
        queue.name
    }

    /// Declares an exchange with a new name.
    pub(crate) async fn exchange(&self, kind: &str) -> String {
        let exchange = exchange(&unique_name("either"), kind);
        self.channel().await.declare_exchange(&exchange).await.unwrap();
        exchange.name
    }

    /// Declares a classic queue and binds it.
    pub(crate) async fn bound(&self, exchange: &str, key: &str, arguments: &[(&str, HeaderValue)]) -> String {
        let queue = self.queue("classic", &[]).await;
        let binding = Binding { queue, exchange: exchange.into(), key: key.into(), arguments: table(arguments) };
        self.channel().await.bind(&binding).await.unwrap();
        binding.queue
    }

    /// Publishes the bodies `0`, `1` and so on.
    pub(crate) async fn fill(&self, queue: &str, count: usize) {
        let channel = self.publishing_channel().await;
        try_join_all((0..count).map(|n| channel.publish(outgoing("", queue, &n.to_string())))).await.unwrap();
    }

    pub(crate) async fn wait_for_ready(&self, queue: &str, count: u32) {
        let channel = self.channel().await;
        eventually_eq("ready messages", count, async || channel.inspect_queue(queue).await.unwrap().ready).await;
    }

    /// Waits until the queue has exactly this many messages, and takes them.
    pub(crate) async fn take(&self, queue: &str, count: u32) -> Vec<Delivery> {
        self.wait_for_ready(queue, count).await;
        let channel = self.channel().await;
        let taken = next_few(&mut channel.consume(&consumer(queue, "take", 0)).await.unwrap(), count as usize).await;
        taken.last().into_iter().for_each(|last| channel.settle(Settlement::AckThrough(last.tag)));
        channel.close().await;
        taken
    }
}

pub(crate) fn table(entries: &[(&str, HeaderValue)]) -> Headers {
    entries.iter().map(|(name, value)| (name.to_string(), value.clone())).collect()
}

pub(crate) fn queue(name: &str, arguments: &[(&str, HeaderValue)]) -> Queue {
    Queue { name: name.to_owned(), exclusive: false, arguments: table(arguments) }
}

pub(crate) fn exchange(name: &str, kind: &str) -> Exchange {
    let (name, kind) = (name.to_owned(), kind.to_owned());
    Exchange { name, kind, durable: true, auto_delete: false, internal: false, arguments: Headers::new() }
}

pub(crate) fn consumer(queue: &str, tag: &str, prefetch: u16) -> ConsumerSpec {
    ConsumerSpec { queue: queue.to_owned(), tag: tag.to_owned(), prefetch, ..ConsumerSpec::default() }
}

/// A mandatory message.
pub(crate) fn outgoing(exchange: &str, key: &str, body: &str) -> Outgoing {
    let (exchange, routing_key, body) = (exchange.to_owned(), key.to_owned(), body.to_owned().into());
    Outgoing { exchange, routing_key, mandatory: true, body, ..Outgoing::default() }
}

pub(crate) async fn next(deliveries: &mut Deliveries) -> Delivery {
    timeout(PATIENCE, deliveries.next()).await.expect("no delivery came").expect("the consumer ended").unwrap()
}

pub(crate) async fn next_few(deliveries: &mut Deliveries, count: usize) -> Vec<Delivery> {
    let mut few = Vec::new();
    while few.len() < count {
        few.push(next(deliveries).await);
    }
    few
}

pub(crate) fn bodies(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|delivery| str::from_utf8(&delivery.body).unwrap()).collect()
}
