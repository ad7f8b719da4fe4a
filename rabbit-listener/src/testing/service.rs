use std::{fmt, time::Duration};

use listener_core::broker::{Binding, Purpose};
use tokio::time::{Instant, sleep};

use super::{
    MemoryBroker, Report,
    recorder::{REPLY_ADDRESS, Recorder},
};
use crate::{ContainerFactory, Containers, Error, Message, Publisher, Settings, status::ListenerState};

/// Real time, since a paused clock would let a message be retried for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// A running service on a broker of its own, in memory. It stops when it is dropped.
///
/// What the service expects others to have made is there: the queues that it consumes, and whatever it publishes to.
pub struct TestService {
    containers: Containers,
    broker: MemoryBroker,
    producer: Publisher,
    recorder: Recorder,
}

impl TestService {
    /// Starts the factory's listeners. It fails for all that would fail the real start, but never connects anywhere.
    pub async fn start(mut factory: ContainerFactory) -> Result<Self, Error> {
        let (broker, recorder) = (MemoryBroker::new(), Recorder::new());
        for listener in factory.take_listeners() {
            let broker = broker.clone();
            factory = factory.listener(listener.setup(move |setup| {
                setup.settings().queues.iter().for_each(|queue| broker.assume_queue(queue));
            }));
        }
        let mut factory = recorder.watch(factory).broker(broker.client());
        let world = broker.clone();
        factory.assembly.before_send(move |message| {
            world.assume_exchange(&message.exchange);
            message.mandatory = false;
        });

        // With no admin server, whose address tests that run together would fight over.
        let containers = factory.into_assembly().start(Default::default()).await?;
        containers.ready().await?;
        let producer = Publisher::with_broker(broker.client(), Settings::default().template().clone());
        Ok(Self { containers, broker, producer, recorder })
    }

    /// Publishes a message, and waits until the service has nothing left to do.
    ///
    /// # Panics
    /// As [`publish`](Self::publish) and [`settle`](Self::settle) do.
    pub async fn send(&self, message: Message) -> Report {
        self.send_all([message]).await
    }

    /// [`send`](Self::send) for several messages, which arrive together and in order.
    pub async fn send_all(&self, messages: impl IntoIterator<Item = Message>) -> Report {
        self.publish(messages).await;
        self.settle().await
    }

    /// [`send`](Self::send) with a `reply_to`, so that the answer is in [`Report::reply`].
    pub async fn request(&self, message: Message) -> Report {
        self.send(message.reply_to(REPLY_ADDRESS)).await
    }

    /// Publishes messages, and does not wait for the service.
    ///
    /// # Panics
    /// If one reaches no queue.
    pub async fn publish(&self, messages: impl IntoIterator<Item = Message>) {
        if let Some(error) = self.producer.send_all(messages).await.into_iter().find_map(Result::err) {
            panic!("{error}. The queues are {:?}; `TestService::bind` adds a binding", self.broker.queue_names());
        }
    }

    /// Waits until every message has been handled or dead-lettered, except those of a paused listener.
    ///
    /// # Panics
    /// After a minute of real time, as with a message that is retried without limit.
    pub async fn settle(&self) -> Report {
        let (began, really_began) = (Instant::now(), std::time::Instant::now());
        loop {
            // First, so that what the test has just asked for has begun. Growing steps cross an hour in a few hundred.
            sleep(Duration::from_millis(1) + began.elapsed() / 32).await;
            if self.is_at_rest() {
                return self.report();
            }
            if really_began.elapsed() > PATIENCE {
                let last_error = self.recorder.take().errors().pop();
                panic!(
                    "the service is still busy after {PATIENCE:?}; its last error was {last_error:?}. Pause the clock \
                     to skip long waits, or use `publish` and `report` for work that never ends"
                );
            }
        }
    }

    /// What has happened since the last report, without waiting.
    pub fn report(&self) -> Report {
        self.recorder.take()
    }

    /// Adds a binding that somebody else makes in production. An exchange that is missing becomes a topic exchange.
    ///
    /// # Panics
    /// If there is no such queue.
    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        self.broker.assume_exchange(exchange);
        let (queue, exchange, key) = (queue.to_owned(), exchange.to_owned(), key.to_owned());
        let binding = Binding { queue, exchange, key, arguments: Default::default() };
        let bound = async { self.broker.client().channel(Purpose::Consume).await?.bind(&binding).await };
        bound.await.expect("the binding");
    }

    /// The handle that steers the listeners.
    pub fn containers(&self) -> &Containers {
        &self.containers
    }

    /// The broker, to look into a queue or to cut the connections.
    pub fn broker(&self) -> &MemoryBroker {
        &self.broker
    }

    fn is_at_rest(&self) -> bool {
        let (listeners, queues) = (self.containers.status().listeners, self.broker.queue_names());
        let mut running =
            listeners.iter().filter(|it| !matches!(it.state, ListenerState::Paused | ListenerState::Stopped));
        running.all(|listener| {
            let will_come_to_it = |name: &&String| {
                let endings = listener.queues.iter().filter_map(|queue| name.strip_prefix(&queue.name));
                endings.into_iter().any(|ending| ending.is_empty() || ending.starts_with(".retry."))
                    || self.broker.consumers(name) > 0
            };
            let is_empty = |name: &String| self.broker.unacked(name) == 0 && self.broker.ready(name).is_empty();
            listener.unacked == 0 && listener.busy == 0 && queues.iter().filter(will_come_to_it).all(is_empty)
        })
    }
}

impl Drop for TestService {
    fn drop(&mut self) {
        drop(self.containers.shutdown());
    }
}

impl fmt::Debug for TestService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestService").field("containers", &self.containers).finish_non_exhaustive()
    }
}
