//! The client's side: [`Broker`] and [`Channel`] over the shared server.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, future, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::yield_now,
    time::{Instant, sleep_until},
};

use super::{
    MemoryBroker,
    channels::closed,
    server::{Id, Server, Unread},
};
use crate::{
    broker::{
        Binding, Broker, BrokerError, Channel, Confirm, ConsumerSpec, Deliveries, Exchange, Purpose, Queue, QueueFacts,
        Settlement,
    },
    message::{Delivery, Outgoing},
};

pub(super) struct Client(Arc<Connections>);

/// They last as long as the client or any of its channels.
struct Connections {
    broker: MemoryBroker,
    by_purpose: Mutex<[Option<Id>; 2]>,
}

impl Client {
    pub(super) fn new(broker: MemoryBroker) -> Self {
        Self(Arc::new(Connections { broker, by_purpose: Mutex::default() }))
    }
}

impl Connections {
    fn close(&self) {
        let open: Vec<_> = self.by_purpose.lock().iter_mut().filter_map(Option::take).collect();
        self.broker.server().end_connections(&open, "the connection was closed");
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.close();
    }
}

#[async_trait]
impl Broker for Client {
    async fn channel(&self, purpose: Purpose) -> Result<Arc<dyn Channel>, BrokerError> {
        yield_now().await;
        let slot = &mut self.0.by_purpose.lock()[purpose as usize];
        let mut server = self.0.broker.server();
        let connection = match slot.filter(|id| server.connections.contains_key(id)) {
            Some(live) => live,
            None => *slot.insert(server.connect()?),
        };
        let id = server.open_channel(connection);
        Ok(Arc::new(MemoryChannel { id, connection, broker: self.0.broker.clone(), _connections: self.0.clone() }))
    }

    async fn close(&self) {
        self.0.close();
    }
}

struct MemoryChannel {
    id: Id,
    connection: Id,
    broker: MemoryBroker,
    _connections: Arc<Connections>,
}

impl MemoryChannel {
    /// Other tasks run first, as they would during a round trip.
    async fn request<T>(
        &self,
        request: impl FnOnce(&mut Server, Id) -> Result<T, BrokerError>,
    ) -> Result<T, BrokerError> {
        yield_now().await;
        self.broker.server().request(self.id, request)
    }
}

impl Drop for MemoryChannel {
    fn drop(&mut self) {
        self.broker.server().close_channels(&[self.id], None);
    }
}

#[async_trait]
impl Channel for MemoryChannel {
    async fn declare_exchange(&self, exchange: &Exchange) -> Result<(), BrokerError> {
        self.request(|server, _| server.declare_exchange(exchange)).await
    }

    async fn inspect_exchange(&self, name: &str) -> Result<(), BrokerError> {
        self.request(|server, _| if name.is_empty() { Ok(()) } else { server.exchange(name).map(drop) }).await
    }

    async fn declare_queue(&self, queue: &Queue) -> Result<(), BrokerError> {
        self.request(|server, connection| server.declare_queue(connection, queue)).await
    }

    async fn inspect_queue(&self, name: &str) -> Result<QueueFacts, BrokerError> {
        self.request(|server, connection| {
            if server.assumed.remove(name) && !server.queues.contains_key(name) {
                server.declare_queue(connection, &Queue::keeping(name))?;
            }
            let queue = server.queue(connection, name)?;
            Ok(QueueFacts { ready: queue.ready.len() as u32, consumers: queue.consumers.len() as u32 })
        })
        .await
    }

    async fn delete_queue(&self, name: &str) -> Result<(), BrokerError> {
        self.request(|server, connection| server.delete_queue(connection, name)).await
    }

    async fn bind(&self, binding: &Binding) -> Result<(), BrokerError> {
        self.request(|server, connection| server.bind(connection, binding)).await
    }

    async fn consume(&self, spec: &ConsumerSpec) -> Result<Deliveries, BrokerError> {
        yield_now().await;
        let (sender, inbox) = mpsc::unbounded_channel();
        let mut server = self.broker.server();
        server.consume(self.id, spec, sender)?;
        let next_due = server.next_due.subscribe();
        let subscription = Subscription { broker: self.broker.clone(), inbox, next_due };
        let deliveries = stream::unfold(subscription, |mut from| async { Some((from.next().await?, from)) });
        Ok(deliveries.fuse().boxed())
    }

    async fn cancel(&self, consumer_tag: &str) -> Result<(), BrokerError> {
        self.request(|server, _| {
            server.cancel(self.id, |consumer| consumer.spec.tag == consumer_tag);
            Ok(())
        })
        .await
    }

    fn settle(&self, settlement: Settlement) {
        self.broker.server().settle(self.id, settlement);
    }

    fn publish(&self, message: Outgoing) -> Confirm {
        let server = &mut *self.broker.server();
        match server.connections.get_mut(&self.connection) {
            Some(connection) if server.alarm && server.channels.contains_key(&self.id) => {
                let (confirm, confirmed) = oneshot::channel();
                connection.unread.push(Unread { channel: self.id, message, confirm });
                confirmed.map(|result| result.unwrap_or_else(|_| Err(closed()))).boxed()
            }
            _ => future::ready(server.publish(self.id, message)).boxed(),
        }
    }

    fn is_open(&self) -> bool {
        self.broker.server().channels.contains_key(&self.id)
    }

    fn blocked(&self) -> Option<String> {
        let server = self.broker.server();
        // RabbitMQ tells a connection only once it has published.
        (!server.connections.get(&self.connection)?.unread.is_empty()).then(|| "low on memory".to_owned())
    }

    async fn close(&self) {
        self.broker.server().close_channels(&[self.id], None);
    }
}

/// A consumer's end of its deliveries. As on a real connection, the consumer outlives it.
struct Subscription {
    broker: MemoryBroker,
    inbox: mpsc::UnboundedReceiver<Result<Delivery, BrokerError>>,
    next_due: watch::Receiver<Option<Instant>>,
}

impl Subscription {
    async fn next(&mut self) -> Option<Result<Delivery, BrokerError>> {
        loop {
            let due = *self.next_due.borrow_and_update();
            tokio::select! {
                biased;
                delivery = self.inbox.recv() => return delivery,
                _ = self.next_due.changed() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => drop(self.broker.server()),
            }
        }
    }
}
