//! One queue: its messages, and which consumer gets the next.

use std::{cmp::Reverse, collections::VecDeque, sync::Arc, time::Duration};

use tokio::{sync::mpsc, time::Instant};

use super::server::Id;
use crate::{
    broker::{BrokerError, ConsumerSpec},
    message::{Delivery, DeliveryTag, Headers, Outgoing},
};

const DEFAULT_DELIVERY_LIMIT: i64 = 20;
const QUORUM_PREFETCH_FOR_ZERO: usize = 2000;

pub(super) struct QueueState {
    pub id: Id,
    pub name: Arc<str>,
    /// The connection that an exclusive queue belongs to.
    pub owner: Option<Id>,
    pub arguments: Headers,
    pub ready: VecDeque<Stored>,
    pub unacked: usize,
    /// The one whose turn is next comes first.
    pub consumers: Vec<Consumer>,
    active: Option<Id>,
}

pub(super) struct Stored {
    pub id: Id,
    pub message: Outgoing,
    pub expires: Option<Instant>,
    pub returns: i64,
    /// The queues that it has died in since a consumer last rejected it. Reaching one again is a cycle.
    pub died_in: Vec<Arc<str>>,
}

pub(super) struct Consumer {
    pub id: Id,
    pub channel: Id,
    pub spec: ConsumerSpec,
    pub unsettled: usize,
    /// Bounded by the prefetch, or else by the queue that it empties.
    pub inbox: Inbox,
}

pub(super) type Inbox = mpsc::UnboundedSender<Result<Delivery, BrokerError>>;

impl QueueState {
    pub(super) fn new(id: Id, name: Arc<str>, owner: Option<Id>, arguments: Headers) -> Self {
        Self { id, name, owner, arguments, ready: VecDeque::new(), unacked: 0, consumers: Vec::new(), active: None }
    }

    pub(super) fn text(&self, argument: &str) -> Option<&str> {
        self.arguments.get(argument)?.as_str()
    }

    fn number(&self, argument: &str) -> Option<i64> {
        self.arguments.get(argument)?.as_i64()
    }

    pub(super) fn is_quorum(&self) -> bool {
        self.text("x-queue-type") == Some("quorum")
    }

    pub(super) fn has_single_active_consumer(&self) -> bool {
        self.arguments.get("x-single-active-consumer") == Some(&true.into())
    }

    pub(super) fn rejects_overflow(&self) -> bool {
        self.text("x-overflow").is_some_and(|overflow| overflow.starts_with("reject-publish"))
    }

    /// Whether `more` further messages would put it over its maximum length.
    pub(super) fn overflows_with(&self, more: usize) -> bool {
        self.number("x-max-length").is_some_and(|most| (self.ready.len() + more) as i64 > most)
    }

    pub(super) fn time_to_live(&self, message: &Outgoing) -> Option<Duration> {
        let own = message.properties.expiration.as_ref().and_then(|text| text.parse().ok());
        let shortest: i64 = own.into_iter().chain(self.number("x-message-ttl")).min()?;
        Some(Duration::from_millis(shortest.unsigned_abs()))
    }

    /// Messages expire only at the head.
    pub(super) fn next_expiry(&self) -> Option<Instant> {
        self.ready.front()?.expires
    }

    /// Takes back a message that was delivered, unless that was once too often.
    pub(super) fn take_back(&mut self, mut stored: Stored) -> Option<Stored> {
        stored.returns += 1;
        let position = if self.is_quorum() {
            let limit = self.number("x-delivery-limit").unwrap_or(DEFAULT_DELIVERY_LIMIT);
            if (0..stored.returns).contains(&limit) {
                return Some(stored);
            }
            // A quorum queue redelivers in the order of return, not of publishing.
            self.ready.partition_point(|waiting| waiting.returns > 0)
        } else {
            self.ready.partition_point(|waiting| waiting.id < stored.id)
        };
        self.ready.insert(position, stored);
        None
    }

    pub(super) fn delivery(&self, stored: &Stored, tag: DeliveryTag) -> Delivery {
        let mut delivery = delivery(stored.message.clone(), self.name.clone(), tag);
        delivery.redelivered = stored.returns > 0;
        if delivery.redelivered && self.is_quorum() {
            delivery.properties.headers.insert("x-delivery-count".to_owned(), stored.returns.into());
        }
        delivery
    }

    /// The position of the consumer that may have a message now.
    pub(super) fn next_consumer(&mut self) -> Option<usize> {
        let has_room = |quorum: bool, consumer: &Consumer| match consumer.spec.prefetch {
            0 => !quorum || consumer.unsettled < QUORUM_PREFETCH_FOR_ZERO,
            prefetch => consumer.unsettled < prefetch.into(),
        };
        let quorum = self.is_quorum();
        if self.has_single_active_consumer() {
            return self.elect().filter(|active| has_room(quorum, &self.consumers[*active]));
        }
        let with_room = self.consumers.iter().enumerate().filter(|(_, consumer)| has_room(quorum, consumer));
        with_room.min_by_key(|(_, consumer)| Reverse(consumer.priority())).map(|(position, _)| position)
    }

    /// The single active consumer; none while a quorum queue waits for it to make way for a higher priority.
    fn elect(&mut self) -> Option<usize> {
        let quorum = self.is_quorum();
        let rank = |position: &usize| if quorum { self.consumers[*position].priority() } else { 0 };
        let best =
            (0..self.consumers.len()).min_by_key(|position| (Reverse(rank(position)), self.consumers[*position].id))?;
        match self.consumers.iter().position(|consumer| Some(consumer.id) == self.active) {
            Some(active) if rank(&active) >= rank(&best) => Some(active),
            Some(active) if self.consumers[active].unsettled > 0 => None,
            _ => {
                self.active = Some(self.consumers[best].id);
                Some(best)
            }
        }
    }
}

impl Consumer {
    fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(0)
    }
}

pub(super) fn delivery(message: Outgoing, queue: Arc<str>, tag: DeliveryTag) -> Delivery {
    let Outgoing { exchange, routing_key, properties, body, .. } = message;
    Delivery { tag, queue, exchange, routing_key, redelivered: false, properties, body }
}
