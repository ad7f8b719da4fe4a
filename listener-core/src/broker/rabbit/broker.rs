//! A client's two connections: made on demand, shared, and closed together.

use std::{fmt, mem, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::{
    FutureExt,
    future::{BoxFuture, WeakShared, join_all},
};
use lapin::protocol::constants::REPLY_SUCCESS;
use listener_config::ConnectionSettings;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{
    addresses::Addresses,
    channel::RabbitChannel,
    connection::{Connection, Dialler},
};
use crate::broker::{Broker, BrokerError, Channel, Purpose};

/// How long after the start of a close the sockets are shut, whether or not the broker has agreed.
const POLITE_CLOSE: Duration = Duration::from_millis(600);

/// How long after the start of a close the threads are no longer waited for.
const WHOLE_CLOSE: Duration = Duration::from_millis(900);

/// RabbitMQ. Dropping it shuts its sockets at once, and so ends its channels.
pub struct RabbitBroker {
    connections: Mutex<Connections>,
}

/// Everything that one [`Broker::close`] ends.
struct Connections {
    dialler: Dialler,
    consume: Arc<Mutex<Slot>>,
    publish: Arc<Mutex<Slot>>,
}

type Attempt = BoxFuture<'static, Result<Arc<Connection>, BrokerError>>;

#[derive(Default)]
struct Slot {
    connection: Option<Arc<Connection>>,
    /// Weak, so that an attempt ends when nobody waits for it.
    attempt: Option<WeakShared<Attempt>>,
}

impl RabbitBroker {
    /// A client that has not dialled yet.
    pub fn new(settings: ConnectionSettings) -> Self {
        let addresses = Addresses::new(settings.addresses.clone(), settings.shuffle);
        Self { connections: Mutex::new(Connections::new(Arc::new(settings), Arc::new(addresses))) }
    }
}

impl Connections {
    fn new(settings: Arc<ConnectionSettings>, addresses: Arc<Addresses>) -> Self {
        let (shut, threads, consume, publish) = Default::default();
        Self { dialler: Dialler { settings, addresses, shut, threads }, consume, publish }
    }

    /// The live connection, or else the attempt that is under way, or else a new attempt.
    fn get(&self, purpose: Purpose) -> Attempt {
        let shared_slot = match purpose {
            Purpose::Consume => &self.consume,
            Purpose::Publish => &self.publish,
        };
        let mut slot = shared_slot.lock();
        if let Some(live) = slot.connection.clone().filter(|connection| !connection.conduit.ended.initialized()) {
            return Box::pin(async { Ok(live) });
        }
        if let Some(attempt) = slot.attempt.as_ref().and_then(WeakShared::upgrade) {
            return attempt.boxed();
        }
        let (dialler, shared_slot) = (self.dialler.clone(), shared_slot.clone());
        let attempt = async move {
            let outcome = dialler.connect(purpose).await.map(Arc::new);
            *shared_slot.lock() = Slot { connection: outcome.as_ref().ok().cloned(), attempt: None };
            outcome
        };
        let attempt = attempt.boxed().shared();
        slot.attempt = attempt.downgrade();
        attempt.boxed()
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.dialler.shut.cancel();
    }
}

#[async_trait]
impl Broker for RabbitBroker {
    async fn channel(&self, purpose: Purpose) -> Result<Arc<dyn Channel>, BrokerError> {
        let (connection, dialler) = {
            let connections = self.connections.lock();
            (connections.get(purpose), connections.dialler.clone())
        };
        Ok(Arc::new(RabbitChannel::open(&*connection.await?, purpose, &dialler).await?))
    }

    async fn close(&self) {
        let start = Instant::now();
        let closing = {
            let mut connections = self.connections.lock();
            let Dialler { settings, addresses, .. } = connections.dialler.clone();
            mem::replace(&mut *connections, Connections::new(settings, addresses))
        };
        let open = [&closing.consume, &closing.publish].map(|slot| slot.lock().connection.take());
        // A blocked broker would not read the request.
        let polite = open.iter().flatten().filter(|open| open.conduit.blocked.lock().is_none()).map(|open| async {
            tokio::select! {
                _ = open.conduit.ended.wait() => {}
                _ = open.lapin.close(REPLY_SUCCESS, "OK".into()) => {}
            }
        });
        let _ = timeout_at(start + POLITE_CLOSE, join_all(polite)).await;
        let threads = closing.dialler.threads.clone();
        drop(closing);
        threads.close();
        let _ = timeout_at(start + WHOLE_CLOSE, threads.wait()).await;
    }
}

impl fmt::Debug for RabbitBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.connections.lock().dialler.settings.clone();
        f.debug_struct("RabbitBroker").field("addresses", &settings.addresses).finish_non_exhaustive()
    }
}
