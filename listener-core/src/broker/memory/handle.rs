use std::{fmt, sync::Arc};

use parking_lot::{Mutex, MutexGuard};

use super::{client::Client, server::Server};
use crate::{
    broker::{Broker, Exchange},
    message::{Delivery, DeliveryTag},
};

/// A broker in memory that follows RabbitMQ 4.2 and runs on tokio's clock, paused or not. A clone is the same
/// server.
///
/// Its one user is `guest`, who may do everything. It has no policies, streams, priority queues or consumer
/// timeout, and nothing that was confirmed is ever lost.
#[derive(Clone, Default)]
pub struct MemoryBroker {
    server: Arc<Mutex<Server>>,
}

impl MemoryBroker {
    /// A server with the predeclared exchanges and no queues.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client with connections of its own, as one process has.
    pub fn client(&self) -> Arc<dyn Broker> {
        Arc::new(Client::new(self.clone()))
    }

    /// Makes this a queue that somebody else has made, unless a client declares it before looking for it.
    pub fn assume_queue(&self, name: &str) {
        self.server().assumed.insert(name.to_owned());
    }

    /// Makes a topic exchange of this name, unless there is one of any type.
    pub fn assume_exchange(&self, name: &str) {
        let (name, kind, arguments) = (name.to_owned(), "topic".to_owned(), Default::default());
        let exchange = Exchange { name, kind, durable: true, auto_delete: false, internal: false, arguments };
        // Refused only if one exists, or if no broker could have it.
        let _ = self.server().declare_exchange(&exchange);
    }

    /// The names of the queues, sorted.
    pub fn queue_names(&self) -> Vec<String> {
        self.server().queues.keys().map(ToString::to_string).collect()
    }

    /// The messages that wait in a queue, head first and tagged from 1. They stay there. A missing queue has none.
    pub fn ready(&self, queue: &str) -> Vec<Delivery> {
        let server = self.server();
        let Some(queue) = server.queues.get(queue) else { return Vec::new() };
        queue.ready.iter().zip(1..).map(|(stored, n)| queue.delivery(stored, DeliveryTag(n))).collect()
    }

    /// How many of a queue's messages were delivered and are not settled.
    pub fn unacked(&self, queue: &str) -> usize {
        self.server().queues.get(queue).map_or(0, |queue| queue.unacked)
    }

    /// How many consumers a queue has, waiting ones included.
    pub fn consumers(&self, queue: &str) -> usize {
        self.server().queues.get(queue).map_or(0, |queue| queue.consumers.len())
    }

    /// Every settlement so far of a tag that was unknown or already settled. Each closed its channel.
    pub fn violations(&self) -> Vec<String> {
        self.server().violations.clone()
    }

    /// Ends every connection, as a network failure does. Clients may connect again at once.
    pub fn cut_connections(&self) {
        let mut server = self.server();
        let connections: Vec<_> = server.connections.keys().copied().collect();
        server.end_connections(&connections, "the connection was cut");
    }

    /// Refuses new connections. Those that exist carry on.
    pub fn refuse_connections(&self) {
        self.server().refusing = true;
    }

    /// Undoes [`MemoryBroker::refuse_connections`].
    pub fn accept_connections(&self) {
        self.server().refusing = false;
    }

    /// How many times clients have tried to connect, refused or not.
    pub fn connection_attempts(&self) -> u64 {
        self.server().connection_attempts
    }

    /// Raises a memory alarm: what is published from now on is neither routed nor confirmed.
    pub fn block_publishers(&self) {
        self.server().alarm = true;
    }

    /// Clears the alarm, and routes what was published meanwhile on connections that still exist.
    pub fn unblock_publishers(&self) {
        self.server().clear_alarm();
    }

    /// The server as it is now, with everything that was due done.
    pub(super) fn server(&self) -> MutexGuard<'_, Server> {
        let mut server = self.server.lock();
        server.catch_up();
        server
    }
}

impl fmt::Debug for MemoryBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryBroker").field("queues", &self.queue_names()).finish_non_exhaustive()
    }
}
