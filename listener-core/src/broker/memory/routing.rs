//! A message's way into queues: publishing, expiry and dead-lettering.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    death::record_death,
    queue::{Stored, delivery},
    server::{Id, Server},
};
use crate::{
    broker::{
        BrokerError,
        BrokerErrorKind::{AccessRefused, Invalid, Refused, Unroutable},
        DIRECT_REPLY_TO,
    },
    message::{HeaderValue, Outgoing},
};

pub(super) const LONGEST_TTL_MS: i64 = 315_360_000_000;
const USER: &str = "guest";
const LARGEST_BODY: usize = 16 << 20;
const LONGEST_NAME: usize = 255;
const STRANDED_RETRY: Duration = Duration::from_secs(180);

/// An at-least-once dead letter that no queue has taken yet.
pub(super) struct Stranded {
    due: Instant,
    message: Outgoing,
    died_in: Vec<Arc<str>>,
}

impl Server {
    pub(super) fn publish(&mut self, channel: Id, mut message: Outgoing) -> Result<(), BrokerError> {
        // No client can encode these, so they never reach the broker and the channel survives.
        if message.exchange.len().max(message.routing_key.len()) > LONGEST_NAME {
            return Err(BrokerError::new(Invalid, "an exchange or routing key is longer than 255 bytes"));
        }
        self.request(channel, |server, _| server.admit(channel, &mut message))?;
        if message.exchange.is_empty()
            && let Some(requester) = message.routing_key.strip_prefix(DIRECT_REPLY_TO)
        {
            let requester = requester.strip_prefix('.').and_then(|id| self.channels.get_mut(&id.parse().ok()?));
            if let Some(requester) = requester {
                let reply = delivery(message, DIRECT_REPLY_TO.into(), requester.next_tag());
                requester.replies.iter().for_each(|replies| drop(replies.inbox.send(Ok(reply.clone()))));
            }
            return Ok(());
        }
        self.route(message, &[])
    }

    fn admit(&mut self, channel: Id, message: &mut Outgoing) -> Result<(), BrokerError> {
        let invalid = |why: String| Err(BrokerError::new(Invalid, format!("PRECONDITION_FAILED - {why}")));
        let Outgoing { exchange, properties, body, .. } = message;
        if body.len() > LARGEST_BODY {
            return invalid(format!("message size {} is larger than configured max size {LARGEST_BODY}", body.len()));
        }
        if !exchange.is_empty() && self.exchange(exchange)?.declared.internal {
            let why = format!("ACCESS_REFUSED - cannot publish to internal exchange '{exchange}'");
            return Err(BrokerError::new(AccessRefused, why));
        }
        if let Some(user) = properties.user_id.as_ref().filter(|user| *user != USER) {
            return invalid(format!("user_id property set to '{user}' but authenticated user was '{USER}'"));
        }
        if let Some(expiration) = &properties.expiration
            && !expiration.parse().is_ok_and(|ms| (0..=LONGEST_TTL_MS).contains(&ms))
        {
            return invalid(format!("invalid expiration '{expiration}'"));
        }
        if properties.reply_to.as_deref() == Some(DIRECT_REPLY_TO) {
            if self.channels.get(&channel).is_none_or(|channel| channel.replies.is_none()) {
                return invalid("fast reply consumer does not exist".to_owned());
            }
            properties.reply_to = Some(format!("{DIRECT_REPLY_TO}.{channel}"));
        }
        Ok(())
    }

    fn route(&mut self, mut message: Outgoing, died_in: &[Arc<str>]) -> Result<(), BrokerError> {
        let targets = self.targets(&message);
        message.properties.headers.remove("BCC");
        if targets.is_empty() && message.mandatory {
            return Err(BrokerError::new(Unroutable, "NO_ROUTE - the message reached no queue"));
        }
        let mut result = Ok(());
        for name in targets.iter().filter(|name| !died_in.contains(name)) {
            let id = self.new_id();
            let Some(queue) = self.queues.get_mut(name) else { continue };
            if queue.rejects_overflow() && queue.overflows_with(1) {
                result = Err(BrokerError::new(Refused, format!("queue '{name}' is full")));
                continue;
            }
            let expires = queue.time_to_live(&message).map(|ttl| self.now + ttl);
            queue.ready.push_back(Stored {
                id,
                message: message.clone(),
                expires,
                returns: 0,
                died_in: died_in.to_vec(),
            });
            self.serve(name);
        }
        result
    }

    fn targets(&self, message: &Outgoing) -> BTreeSet<Arc<str>> {
        let headers = &message.properties.headers;
        let copies = ["CC", "BCC"].into_iter().flat_map(|name| match headers.get(name) {
            Some(HeaderValue::Array(keys)) => &keys[..],
            _ => &[],
        });
        let keys: Vec<_> = copies.filter_map(HeaderValue::as_str).chain([message.routing_key.as_str()]).collect();
        let existing = |name: &str| self.queues.get(name).map(|queue| queue.name.clone());
        if message.exchange.is_empty() {
            return keys.into_iter().filter_map(existing).collect();
        }
        let first = self.exchanges.get(&message.exchange);
        std::iter::successors(first, |exchange| self.exchanges.get(exchange.alternate()?))
            // Alternate exchanges may form a ring.
            .take(self.exchanges.len())
            .map(|exchange| {
                keys.iter().flat_map(|key| exchange.queues_for(key, headers)).filter_map(existing).collect()
            })
            .find(|targets: &BTreeSet<_>| !targets.is_empty())
            .unwrap_or_default()
    }

    /// Delivers, expires and trims until the queue has nothing left to do.
    pub(super) fn serve(&mut self, name: &Arc<str>) {
        while let Some(queue) = self.queues.get_mut(name) {
            let (consumer, expiry) = (queue.next_consumer(), queue.next_expiry());
            // A TTL of zero still reaches a consumer that is waiting.
            let expired = expiry.is_some_and(|expiry| expiry < self.now || (expiry == self.now && consumer.is_none()));
            let overflows = queue.overflows_with(0) && !queue.rejects_overflow();
            if !expired && !overflows && consumer.is_none() {
                return expiry.into_iter().for_each(|expiry| self.look_again_at(expiry));
            }
            let Some(head) = queue.ready.pop_front() else { return };
            match consumer {
                _ if expired => self.dead_letter(name, head, "expired"),
                Some(consumer) => self.deliver(name, consumer, head),
                None => self.dead_letter(name, head, "maxlen"),
            }
        }
    }

    pub(super) fn dead_letter(&mut self, name: &Arc<str>, stored: Stored, reason: &str) {
        let Some(queue) = self.queues.get(name) else { return };
        let Some(exchange) = queue.text("x-dead-letter-exchange") else { return };
        let Stored { mut message, mut died_in, .. } = stored;
        record_death(&mut message, name, reason);
        message.exchange = exchange.to_owned();
        if let Some(key) = queue.text("x-dead-letter-routing-key") {
            message.routing_key = key.to_owned();
        }
        message.properties.expiration = None;
        message.mandatory = queue.text("x-dead-letter-strategy") == Some("at-least-once") && queue.rejects_overflow();
        if reason == "rejected" {
            died_in.clear();
        } else {
            died_in.push(name.clone());
        }
        self.forward(message, died_in);
    }

    fn forward(&mut self, message: Outgoing, died_in: Vec<Arc<str>>) {
        if self.route(message.clone(), &died_in).is_err() && message.mandatory {
            let due = self.now + STRANDED_RETRY;
            self.stranded.push_back(Stranded { due, message, died_in });
            self.look_again_at(due);
        }
    }

    pub(super) fn retry_stranded(&mut self) {
        while let Some(Stranded { message, died_in, .. }) = self.stranded.pop_front_if(|first| first.due <= self.now) {
            self.forward(message, died_in);
        }
        if let Some(next) = self.stranded.front() {
            self.look_again_at(next.due);
        }
    }
}
