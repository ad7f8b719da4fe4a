//! What to declare on the broker, as lists of steps. The arguments here are a stored format: the broker refuses a
//! declaration that differs from the first.

use std::{collections::BTreeMap, time::Duration};

use listener_config::{Argument, Arguments, DeadLetterSettings, QueueSettings, QueueType, Settings, Topology};

use super::{Wish, layout::queue_names};
use crate::{
    broker::{Binding, Exchange, Queue},
    message::{HeaderValue, Headers, stored},
};

const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
const DEAD_LETTER_KEY: &str = "x-dead-letter-routing-key";

#[derive(Clone, Debug, PartialEq)]
pub(in crate::container) enum Step {
    Exchange(Exchange),
    ExchangeIfMissing(Exchange),
    DeadLetterExchangeMustExist(String),
    Queue(Queue),
    DeadLetterQueueIfMissing(Queue),
    DelayQueueIfMissing(Queue),
    SideQueueIfMissing(Queue),
    Bind(Binding),
}

/// Where copies go, and how to make that place exist.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::container) struct Target {
    pub(in crate::container) exchange: String,
    /// `None` keeps the message's own.
    pub(in crate::container) routing_key: Option<String>,
    /// Beyond the topology of the settings.
    pub(in crate::container) steps: Vec<Step>,
}

impl Target {
    pub(in crate::container) fn queue(name: &str, steps: Vec<Step>) -> Self {
        Self { exchange: String::new(), routing_key: Some(name.to_owned()), steps }
    }
}

/// The topology of the settings, and the dead-letter targets of those entries that a listener declares.
pub(in crate::container) struct Blueprint {
    topology: Topology,
    dead_letters: BTreeMap<String, Target>,
}

impl Blueprint {
    pub(in crate::container) fn new<'a>(settings: &Settings, wishes: impl Iterator<Item = &'a Wish>) -> Self {
        let mut blueprint = Self { topology: settings.topology().clone(), dead_letters: BTreeMap::new() };
        let declaring = wishes.filter(|wish| wish.declare).filter_map(|wish| settings.listener(&wish.request).ok());
        for listener in declaring {
            for (base, queue) in queue_names(&listener) {
                let target = blueprint.dead_letter_target(&queue, base, &listener.dead_letter);
                blueprint.dead_letters.entry(queue).or_insert(target);
            }
        }
        blueprint
    }

    /// Declares the whole topology.
    pub(in crate::container) fn steps(&self) -> Vec<Step> {
        let exchanges = self.topology.exchanges.iter().filter_map(|exchange| self.exchange(&exchange.name));
        let mut steps: Vec<_> = exchanges.collect();
        for step in self.topology.queues.iter().flat_map(|entry| self.entry_steps(entry)) {
            if !matches!(step, Step::Exchange(_)) {
                steps.push(step);
            }
        }
        steps
    }

    pub(super) fn entry(&self, queue: &str) -> Option<&QueueSettings> {
        self.topology.queues.iter().find(|entry| entry.name == queue)
    }

    pub(super) fn entry_steps(&self, entry: &QueueSettings) -> Vec<Step> {
        self.queue_steps(entry, self.dead_letters.get(&entry.name))
    }

    /// Declares a queue and its bindings. Unless its arguments say otherwise, the broker dead-letters to `target`.
    pub(super) fn queue_steps(&self, queue: &QueueSettings, target: Option<&Target>) -> Vec<Step> {
        let mut arguments = headers(&queue.arguments);
        let target = target.filter(|_| !arguments.contains_key(DEAD_LETTER_EXCHANGE));
        let is_quorum = queue.kind == QueueType::Quorum;
        arguments.insert("x-queue-type".to_owned(), if is_quorum { "quorum" } else { "classic" }.into());
        arguments.extend(queue.single_active_consumer.then(|| ("x-single-active-consumer".to_owned(), true.into())));
        if let Some(target) = target {
            dead_letter_to(&mut arguments, target, is_quorum);
        }
        let mut steps = target.map(|target| target.steps.clone()).unwrap_or_default();
        steps.push(Step::Queue(Queue { name: queue.name.clone(), exclusive: false, arguments }));
        for binding in &queue.bindings {
            steps.extend(self.exchange(&binding.exchange));
            steps.push(bind(&queue.name, &binding.exchange, &binding.key, headers(&binding.arguments)));
        }
        steps
    }

    pub(super) fn private_queue_steps(name: &str, target: &Target) -> Vec<Step> {
        let mut arguments = Headers::from([("x-queue-type".to_owned(), "classic".into())]);
        dead_letter_to(&mut arguments, target, false);
        [&target.steps[..], &[Step::Queue(Queue { name: name.to_owned(), exclusive: true, arguments })]].concat()
    }

    /// The exchanges and bindings that the code asks for.
    pub(super) fn binding_steps(&self, queue: &str, wish: &Wish) -> Vec<Step> {
        let declared = |name: &str, kind| self.exchange(name).unwrap_or_else(|| Step::Exchange(durable(name, kind)));
        let mut steps: Vec<_> = wish.exchanges.iter().map(|(name, kind)| declared(name, kind)).collect();
        for (exchange, key) in &wish.bindings {
            steps.push(self.exchange(exchange).unwrap_or_else(|| Step::ExchangeIfMissing(durable(exchange, "topic"))));
            steps.push(bind(queue, exchange, key, Headers::new()));
        }
        steps
    }

    /// Where the settings say, else where the queue's own entry says, else `<base>.dlq`.
    pub(super) fn dead_letter_target(&self, queue: &str, base: &str, settings: &DeadLetterSettings) -> Target {
        let argument = |name| match self.entry(queue)?.arguments.get(name)? {
            Argument::Text(text) => Some(text.clone()),
            Argument::Integer(number) => Some(number.to_string()),
            Argument::Bool(flag) => Some(flag.to_string()),
        };
        let (exchange, routing_key) = match settings {
            DeadLetterSettings { queue: None, exchange: None, routing_key: None, .. } => {
                argument(DEAD_LETTER_EXCHANGE).map_or((None, None), |it| (Some(it), argument(DEAD_LETTER_KEY)))
            }
            _ => (settings.exchange.clone(), settings.routing_key.clone()),
        };
        let keeping = |name: &str| match self.entry(name) {
            Some(_) => Vec::new(),
            None => vec![Step::DeadLetterQueueIfMissing(Queue::keeping(name))],
        };
        match (exchange.filter(|name| !name.is_empty()), settings.queue.clone()) {
            (None, named) => {
                let name = named.or(routing_key).unwrap_or_else(|| stored::dead_letter_queue(base));
                Target::queue(&name, keeping(&name))
            }
            (Some(exchange), None) => {
                let step = self.exchange(&exchange).unwrap_or(Step::DeadLetterExchangeMustExist(exchange.clone()));
                Target { exchange, routing_key, steps: vec![step] }
            }
            (Some(exchange), Some(name)) => {
                let key = routing_key.unwrap_or_else(|| name.clone());
                let mut steps = keeping(&name);
                steps.push(self.exchange(&exchange).unwrap_or(Step::ExchangeIfMissing(durable(&exchange, "direct"))));
                steps.push(bind(&name, &exchange, &key, Headers::new()));
                Target { exchange, routing_key: Some(key), steps }
            }
        }
    }

    fn exchange(&self, name: &str) -> Option<Step> {
        let entry = self.topology.exchanges.iter().find(|entry| entry.name == name)?;
        let (durable_entry, auto_delete, internal) = (entry.durable, entry.auto_delete, entry.internal);
        let arguments = headers(&entry.arguments);
        let exchange =
            Exchange { durable: durable_entry, auto_delete, internal, arguments, ..durable(name, &entry.kind) };
        Some(Step::Exchange(exchange))
    }
}

/// The queue in which a copy waits before it returns to the tail of `queue`.
pub(in crate::container) fn delay_queue(queue: &str, wait: Duration) -> Target {
    let milliseconds = i64::try_from(wait.as_millis()).unwrap_or(i64::MAX);
    let arguments = [("x-queue-type", "quorum".into()), ("x-message-ttl", milliseconds.into())];
    let mut arguments = Headers::from(arguments.map(|(name, value)| (name.to_owned(), value)));
    dead_letter_to(&mut arguments, &Target::queue(queue, Vec::new()), true);
    let name = stored::delay_queue(queue, wait);
    Target::queue(&name.clone(), vec![Step::DelayQueueIfMissing(Queue { name, exclusive: false, arguments })])
}

fn dead_letter_to(arguments: &mut Headers, target: &Target, is_quorum: bool) {
    // At-least-once needs `reject-publish`, which would change what a length limit of the user's own does.
    let own = ["x-overflow", "x-max-length", "x-max-length-bytes", "x-dead-letter-strategy"];
    if is_quorum && !own.iter().any(|&name| arguments.contains_key(name)) {
        arguments.insert("x-dead-letter-strategy".to_owned(), "at-least-once".into());
        arguments.insert("x-overflow".to_owned(), "reject-publish".into());
    }
    arguments.insert(DEAD_LETTER_EXCHANGE.to_owned(), target.exchange.as_str().into());
    arguments.extend(target.routing_key.as_deref().map(|key| (DEAD_LETTER_KEY.to_owned(), key.into())));
}

fn durable(name: &str, kind: &str) -> Exchange {
    let (name, kind) = (name.to_owned(), kind.to_owned());
    Exchange { name, kind, durable: true, auto_delete: false, internal: false, arguments: Headers::new() }
}

fn bind(queue: &str, exchange: &str, key: &str, arguments: Headers) -> Step {
    Step::Bind(Binding { queue: queue.to_owned(), exchange: exchange.to_owned(), key: key.to_owned(), arguments })
}

fn headers(arguments: &Arguments) -> Headers {
    let value = |argument: &Argument| match argument {
        Argument::Bool(flag) => HeaderValue::Bool(*flag),
        Argument::Integer(number) => HeaderValue::I64(*number),
        Argument::Text(text) => HeaderValue::Text(text.clone()),
    };
    arguments.iter().map(|(name, argument)| (name.clone(), value(argument))).collect()
}
