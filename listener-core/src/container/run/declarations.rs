//! Carries out declaration steps, on channels that the broker is free to close.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, Semaphore},
    time::Instant,
};

use crate::{
    broker::{Broker, BrokerError, BrokerErrorKind as Kind, Channel, Purpose, Queue, QueueFacts},
    container::plan::{Step, Target},
};

/// Why the broker did not do something, in words that end with the remedy where there is one.
#[derive(Clone, Debug)]
pub(super) struct Obstacle {
    pub(super) kind: Kind,
    text: String,
}

impl Obstacle {
    pub(super) fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }

    /// What was being done when the broker refused, and what to do about a missing permission.
    pub(super) fn while_trying(what: &str, without_permission: &str, error: &BrokerError) -> Self {
        let remedy = match error.kind() {
            Kind::AccessRefused => without_permission,
            Kind::Mismatch => "Make the declaration match what exists, or delete what exists",
            Kind::NotFound => "Create it, or add it to `topology`",
            Kind::InUse | Kind::Invalid => return Self::new(error.kind(), format!("cannot {what}: {error}")),
            _ => return error.clone().into(),
        };
        Self::new(error.kind(), format!("cannot {what}: {error}. {remedy}."))
    }

    /// Whether it takes a person, rather than time, to remove it.
    pub(super) fn is_lasting(&self) -> bool {
        use Kind::{AccessRefused, Invalid, Login, Mismatch, NotFound, Tls};
        matches!(self.kind, AccessRefused | Invalid | Login | Mismatch | NotFound | Tls)
    }
}

impl From<BrokerError> for Obstacle {
    fn from(error: BrokerError) -> Self {
        let remedy = match error.kind() {
            Kind::ConsumerTimeout => {
                ". A message stayed unacknowledged past the broker's consumer_timeout. Raise that and \
                 consumer-timeout, or set handler-timeout below it"
            }
            _ => "",
        };
        Self::new(error.kind(), format!("{error}{remedy}"))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub(super) enum Presence {
    Seen(QueueFacts),
    Missing,
    /// The user may not ask.
    Unknown,
}

/// A channel that is opened again whenever a refusal has closed it.
pub(super) struct Declarer {
    broker: Arc<dyn Broker>,
    channel: Option<Arc<dyn Channel>>,
}

impl Declarer {
    pub(super) fn new(broker: &Arc<dyn Broker>) -> Self {
        Self { broker: broker.clone(), channel: None }
    }

    async fn channel(&mut self) -> Result<&dyn Channel, BrokerError> {
        let channel = match self.channel.take().filter(|channel| channel.is_open()) {
            Some(open) => open,
            None => self.broker.channel(Purpose::Consume).await?,
        };
        Ok(&**self.channel.insert(channel))
    }

    pub(super) async fn inspect(&mut self, queue: &str) -> Result<Presence, BrokerError> {
        match self.channel().await?.inspect_queue(queue).await {
            Ok(facts) => Ok(Presence::Seen(facts)),
            Err(error) if error.kind() == Kind::NotFound => Ok(Presence::Missing),
            Err(error) if matches!(error.kind(), Kind::AccessRefused | Kind::InUse) => Ok(Presence::Unknown),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn run(&mut self, steps: &[Step]) -> Result<(), Obstacle> {
        for step in steps {
            self.step(step).await.map_err(|error| explain(step, &error))?;
        }
        Ok(())
    }

    async fn step(&mut self, step: &Step) -> Result<(), BrokerError> {
        match step {
            Step::Exchange(exchange) => self.channel().await?.declare_exchange(exchange).await,
            Step::ExchangeIfMissing(exchange) => match self.require_exchange(&exchange.name).await {
                Err(error) if error.kind() == Kind::NotFound => self.channel().await?.declare_exchange(exchange).await,
                found => found,
            },
            Step::DeadLetterExchangeMustExist(name) => self.require_exchange(name).await,
            Step::Queue(queue) => self.channel().await?.declare_queue(queue).await,
            Step::DeadLetterQueueIfMissing(queue)
            | Step::DelayQueueIfMissing(queue)
            | Step::SideQueueIfMissing(queue) => self.declare_if_missing(queue).await,
            Step::Bind(binding) => self.channel().await?.bind(binding).await,
        }
    }

    async fn require_exchange(&mut self, name: &str) -> Result<(), BrokerError> {
        let found = self.channel().await?.inspect_exchange(name).await;
        found.or_else(|error| if error.kind() == Kind::AccessRefused { Ok(()) } else { Err(error) })
    }

    async fn declare_if_missing(&mut self, queue: &Queue) -> Result<(), BrokerError> {
        match self.inspect(&queue.name).await? {
            Presence::Missing => self.channel().await?.declare_queue(queue).await,
            Presence::Seen(_) | Presence::Unknown => Ok(()),
        }
    }
}

fn explain(step: &Step, error: &BrokerError) -> Obstacle {
    const GRANT: &str = "Grant the user that permission, or create it yourself";
    let (what, without_permission) = match step {
        Step::Exchange(it) | Step::ExchangeIfMissing(it) => {
            (format!("declare the exchange {:?}", it.name), " and do not declare it")
        }
        Step::DeadLetterExchangeMustExist(name) => (format!("find the dead-letter exchange {name:?}"), ""),
        Step::Queue(it) => (format!("declare the queue {:?}", it.name), " and do not declare it"),
        Step::SideQueueIfMissing(it) => (format!("declare the queue {:?}", it.name), ""),
        Step::DeadLetterQueueIfMissing(it) => {
            (format!("declare the dead-letter queue {:?}", it.name), ", or set dead-letter.mode to reject")
        }
        Step::DelayQueueIfMissing(it) => {
            (format!("declare the delay queue {:?}", it.name), ", or set retry.delay-queues to false")
        }
        Step::Bind(it) => (format!("bind {:?} to {:?}", it.queue, it.exchange), " and do not declare it"),
    };
    Obstacle::while_trying(&what, &format!("{GRANT}{without_permission}"), error)
}

/// The declarations that the listeners of a process share.
pub(in crate::container) struct Declarations {
    broker: Arc<dyn Broker>,
    topology: Vec<Step>,
    /// The channel that declared the topology. While it is open, the connection is still the same.
    sentinel: Mutex<Option<Arc<dyn Channel>>>,
    /// When each missing target was last declared, and how that went. The retry ladder bounds their number.
    repairs: Mutex<HashMap<(String, Option<String>), Repair>>,
    /// Keeps a crowd of listeners from opening more channels than the broker allows.
    pub(super) turns: Semaphore,
}

type Repair = (Instant, Result<(), Obstacle>);

impl Declarations {
    pub(in crate::container) fn new(broker: Arc<dyn Broker>, topology: Vec<Step>) -> Self {
        Self { broker, topology, sentinel: Mutex::default(), repairs: Mutex::default(), turns: Semaphore::new(16) }
    }

    /// Declares the topology of the settings, once for each connection.
    pub(super) async fn ensure_topology(&self) -> Result<(), Obstacle> {
        if self.topology.is_empty() {
            return Ok(());
        }
        // Dialled before the lock, so that listeners share one attempt instead of queueing for one each.
        let channel = self.broker.channel(Purpose::Consume).await?;
        let mut sentinel = self.sentinel.lock().await;
        if !sentinel.as_ref().is_some_and(|sentinel| sentinel.is_open()) {
            Declarer::new(&self.broker).run(&self.topology).await?;
            *sentinel = Some(channel);
        }
        Ok(())
    }

    /// Declares a target that was missing at `since`, once for all the copies that found it so.
    pub(super) async fn repair(&self, target: &Target, since: Instant) -> Result<(), Obstacle> {
        const REFUSAL_HOLDS: Duration = Duration::from_secs(5);
        let mut repairs = self.repairs.lock().await;
        let key = (target.exchange.clone(), target.routing_key.clone());
        let still_holds = |(at, result): &&Repair| {
            *at > since || result.as_ref().is_err_and(Obstacle::is_lasting) && at.elapsed() < REFUSAL_HOLDS
        };
        if let Some((_, result)) = repairs.get(&key).filter(still_holds) {
            return result.clone();
        }
        let only_ours = matches!(target.steps[..], [Step::DelayQueueIfMissing(_) | Step::SideQueueIfMissing(_)]);
        let topology = if only_ours { &[] } else { &self.topology[..] };
        let result = Declarer::new(&self.broker).run(&[topology, &target.steps].concat()).await;
        repairs.insert(key, (Instant::now(), result.clone()));
        result
    }
}
