//! Declaring, binding and deleting.

use std::sync::Arc;

use super::{
    exchange::{ExchangeState, KINDS, same},
    queue::QueueState,
    routing::LONGEST_TTL_MS,
    server::{Id, Server},
};
use crate::{
    broker::{
        Binding, BrokerError,
        BrokerErrorKind::{AccessRefused, InUse, Mismatch, NotFound},
        Exchange, Queue,
    },
    message::Headers,
};

/// The arguments that RabbitMQ compares when a queue is declared again.
const COMPARED: [&str; 12] = [
    "x-queue-type",
    "x-expires",
    "x-message-ttl",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-overflow",
    "x-single-active-consumer",
    "x-delivery-limit",
];

impl Server {
    pub(super) fn exchange(&mut self, name: &str) -> Result<&mut ExchangeState, BrokerError> {
        let missing = || BrokerError::new(NotFound, format!("NOT_FOUND - no exchange '{name}'"));
        self.exchanges.get_mut(name).ok_or_else(missing)
    }

    /// The queue, if this connection may use it.
    pub(super) fn queue(&mut self, connection: Id, name: &str) -> Result<&mut QueueState, BrokerError> {
        match self.queues.get_mut(name) {
            None => Err(BrokerError::new(NotFound, format!("NOT_FOUND - no queue '{name}'"))),
            Some(queue) if queue.owner.is_some_and(|owner| owner != connection) => Err(locked(name)),
            Some(queue) => Ok(queue),
        }
    }

    pub(super) fn declare_exchange(&mut self, wanted: &Exchange) -> Result<(), BrokerError> {
        let Exchange { name, kind, .. } = wanted;
        if !KINDS.contains(&kind.as_str()) {
            return Err(BrokerError::new(Mismatch, format!("PRECONDITION_FAILED - unknown exchange type '{kind}'")));
        }
        let Some(ExchangeState { declared, .. }) = self.exchanges.get(name) else {
            refuse_reserved(name)?;
            self.exchanges.insert(name.clone(), ExchangeState::new(wanted.clone()));
            return Ok(());
        };
        let differences = [
            ("type", declared.kind != *kind),
            ("durable", declared.durable != wanted.durable),
            ("auto_delete", declared.auto_delete != wanted.auto_delete),
            ("internal", declared.internal != wanted.internal),
            ("alternate-exchange", differs("alternate-exchange", &declared.arguments, &wanted.arguments)),
        ];
        differences
            .iter()
            .find(|(_, differs)| *differs)
            .map_or(Ok(()), |(what, _)| Err(inequivalent(what, "exchange", name)))
    }

    pub(super) fn declare_queue(&mut self, connection: Id, wanted: &Queue) -> Result<(), BrokerError> {
        let (name, owner) = (wanted.name.as_str(), wanted.exclusive.then_some(connection));
        let mut arguments = wanted.arguments.clone();
        arguments.entry("x-queue-type".to_owned()).or_insert_with(|| "classic".into());
        let queue = QueueState::new(self.new_id(), Arc::from(name), owner, arguments);
        if let Some(what) = invalid_argument(&queue) {
            return Err(BrokerError::new(
                Mismatch,
                format!("PRECONDITION_FAILED - invalid arg '{what}' for queue '{name}'"),
            ));
        }
        let Some(existing) = self.queues.get(name) else {
            refuse_reserved(name)?;
            self.queues.insert(queue.name.clone(), queue);
            return Ok(());
        };
        if existing.owner != owner {
            return Err(locked(name));
        }
        let different = COMPARED.iter().find(|what| differs(what, &existing.arguments, &queue.arguments));
        different.map_or(Ok(()), |what| Err(inequivalent(what, "queue", name)))
    }

    pub(super) fn bind(&mut self, connection: Id, binding: &Binding) -> Result<(), BrokerError> {
        if binding.exchange.is_empty() {
            return Err(BrokerError::new(
                AccessRefused,
                "ACCESS_REFUSED - operation not permitted on the default exchange",
            ));
        }
        self.queue(connection, &binding.queue)?;
        let bindings = &mut self.exchange(&binding.exchange)?.bindings;
        if !bindings.contains(binding) {
            bindings.push(binding.clone());
        }
        Ok(())
    }

    pub(super) fn delete_queue(&mut self, connection: Id, name: &str) -> Result<(), BrokerError> {
        if self.queues.contains_key(name) {
            self.queue(connection, name)?;
            self.remove_queue(name);
        }
        Ok(())
    }

    /// Its consumers' streams end with it.
    pub(super) fn remove_queue(&mut self, name: &str) {
        self.queues.remove(name);
        self.exchanges.retain(|_, exchange| {
            let was_bound = !exchange.bindings.is_empty();
            exchange.bindings.retain(|binding| binding.queue != name);
            !(exchange.declared.auto_delete && was_bound && exchange.bindings.is_empty())
        });
    }
}

fn invalid_argument(queue: &QueueState) -> Option<&'static str> {
    let outside = |what, most| queue.arguments.get(what).is_some_and(|n| n.as_i64().is_none_or(|n| n < 0 || n > most));
    let has = |what| queue.arguments.contains_key(what);
    let faults = [
        ("x-queue-type", !matches!(queue.text("x-queue-type"), Some("classic" | "quorum"))),
        ("exclusive-owner", queue.is_quorum() && queue.owner.is_some()),
        ("x-message-ttl", outside("x-message-ttl", LONGEST_TTL_MS)),
        ("x-max-length", outside("x-max-length", i64::MAX)),
        ("x-delivery-limit", !queue.is_quorum() && has("x-delivery-limit")),
        ("x-dead-letter-strategy", !queue.is_quorum() && has("x-dead-letter-strategy")),
        ("x-dead-letter-routing-key", has("x-dead-letter-routing-key") && !has("x-dead-letter-exchange")),
    ];
    faults.into_iter().find_map(|(what, invalid)| invalid.then_some(what))
}

fn differs(argument: &str, a: &Headers, b: &Headers) -> bool {
    match (a.get(argument), b.get(argument)) {
        (Some(a), Some(b)) => !same(a, b),
        (a, b) => a != b,
    }
}

fn refuse_reserved(name: &str) -> Result<(), BrokerError> {
    if name.is_empty() || name.starts_with("amq.") {
        return Err(BrokerError::new(AccessRefused, format!("ACCESS_REFUSED - the name '{name}' is reserved")));
    }
    Ok(())
}

fn inequivalent(argument: &str, sort: &str, name: &str) -> BrokerError {
    BrokerError::new(Mismatch, format!("PRECONDITION_FAILED - inequivalent arg '{argument}' for {sort} '{name}'"))
}

fn locked(queue: &str) -> BrokerError {
    BrokerError::new(InUse, format!("RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '{queue}'"))
}
