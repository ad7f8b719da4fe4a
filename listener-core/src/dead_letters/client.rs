use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
};

use listener_config::Settings;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{DeadLetterError, DeadLetterErrorKind, Filter, Selection};
use crate::{
    broker::{Broker, BrokerErrorKind, Purpose, Queue, QueueFacts},
    message::Headers,
    publish::Publisher,
};

/// The way to a broker's dead-letter queues.
///
/// A look holds every letter of its queue, so clones take turns on each queue. Keep one for the process.
#[derive(Clone)]
pub struct DeadLetters {
    pub(super) broker: Arc<dyn Broker>,
    pub(super) publisher: Publisher,
    /// The queues that are being looked at.
    turns: Arc<Mutex<HashMap<String, Weak<Turn>>>>,
}

type Turn = tokio::sync::Mutex<()>;

/// What can be known about a queue without touching a letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct QueueSummary {
    /// The letters that wait in it.
    pub letters: u64,
    /// Its consumers. A look does not see what they hold.
    pub consumers: u32,
    /// Whether it is known to have no delivery limit that looking could use up.
    pub safe_to_look: bool,
}

impl DeadLetters {
    /// It does no I/O until it is used, and never closes `broker`.
    pub fn new(broker: Arc<dyn Broker>, settings: &Settings) -> Self {
        Self { publisher: Publisher::new(broker.clone(), settings.template().clone()), broker, turns: Arc::default() }
    }

    /// The letters of the dead-letter queue `queue` that pass `filter`, to do something with.
    pub fn select(&self, queue: impl Into<String>, filter: Filter) -> Selection {
        Selection::new(self.clone(), queue.into(), filter)
    }

    /// Counts a queue's letters, and finds out whether looking at them is safe.
    pub async fn inspect(&self, queue: &str) -> Result<QueueSummary, DeadLetterError> {
        let QueueFacts { ready, consumers } = self.facts(queue).await?.ok_or_else(|| no_such_queue(queue))?;
        let classic = Headers::from([("x-queue-type".to_owned(), "classic".into())]);
        let safe_to_look = self.is_declared_as(Queue::keeping(queue)).await?
            || self.is_declared_as(Queue { name: queue.to_owned(), exclusive: false, arguments: classic }).await?;
        Ok(QueueSummary { letters: ready.into(), consumers, safe_to_look })
    }

    /// `None` if there is no such queue.
    pub(super) async fn facts(&self, queue: &str) -> Result<Option<QueueFacts>, DeadLetterError> {
        match self.broker.channel(Purpose::Consume).await?.inspect_queue(queue).await {
            Ok(facts) => Ok(Some(facts)),
            Err(error) if matches!(error.kind(), BrokerErrorKind::NotFound | BrokerErrorKind::Invalid) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// AMQP does not show a queue's arguments, but it refuses a declaration that differs from them.
    async fn is_declared_as(&self, queue: Queue) -> Result<bool, DeadLetterError> {
        match self.broker.channel(Purpose::Consume).await?.declare_queue(&queue).await {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.kind(), BrokerErrorKind::Mismatch | BrokerErrorKind::AccessRefused) => {
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn turn(&self, queue: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(queue).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(queue.to_owned(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}

pub(super) fn no_such_queue(queue: &str) -> DeadLetterError {
    let text = format!("there is no queue {queue:?}. Check its name and the virtual host");
    DeadLetterError::new(DeadLetterErrorKind::NoSuchQueue, text)
}

impl fmt::Debug for DeadLetters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetters").finish_non_exhaustive()
    }
}
