use bytes::Bytes;
use ring::digest::{Context, SHA256};
use serde::{Serialize, Serializer};

use super::{
    Origin,
    line::{self, Line},
    origin::{DEATHS, STACK_TRACE},
};
use crate::message::{Content, Delivery, Outgoing, Properties, stored};

/// The most that a compressed body is inflated to be shown.
const MOST_SHOWN: u64 = 4 << 20;

/// A message in a dead-letter queue. It serialises as a line of an export.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Letter {
    /// Where and why it failed.
    pub origin: Origin,
    /// The exchange by which it reached the dead-letter queue.
    pub exchange: String,
    /// The routing key with which it did.
    pub routing_key: String,
    /// Its properties and headers, without the broker's count of how often it was looked at.
    pub properties: Properties,
    /// Its body, untouched.
    pub body: Bytes,
}

impl Letter {
    pub(super) fn new(exchange: String, routing_key: String, mut properties: Properties, body: Bytes) -> Self {
        properties.headers.retain(|name, _| !matches!(name.as_str(), "x-delivery-count" | "x-acquired-count"));
        Self { origin: Origin::of(&properties.headers), exchange, routing_key, properties, body }
    }

    /// Sixteen hexadecimal digits that tell it from every letter with other properties or another body.
    pub fn id(&self) -> String {
        let mut hash = Context::new(&SHA256);
        hash.update(line::canonical(&self.properties).as_bytes());
        hash.update(&self.body);
        hex::encode(&hash.finish().as_ref()[..8])
    }

    /// Its body as a handler of `String` would get it, inflated and decoded. `None` if it is not text.
    pub fn text(&self) -> Option<String> {
        Some(Content::new(&self.properties, self.body.clone(), MOST_SHOWN).ok()?.text().ok()?.into_owned())
    }

    /// A fresh start in `queue`. It keeps its first route, so that it reaches the same handler.
    pub(super) fn for_replay(self, queue: &str) -> Outgoing {
        let mut properties = stored::safe_to_republish(&self.properties);
        let headers = &mut properties.headers;
        let past = [stored::LISTENER_ID, stored::ATTEMPTS, stored::FAILURE, stored::FAILED_AT, stored::ERROR];
        headers.retain(|name, _| !past.contains(&name.as_str()) && name != STACK_TRACE);
        let route = [
            (stored::QUEUE, Some(queue.to_owned())),
            (stored::ORIGINAL_EXCHANGE, self.origin.exchange),
            (stored::ORIGINAL_ROUTING_KEY, self.origin.routing_key),
        ];
        headers.extend(route.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into()))));
        to_queue(queue, properties, self.body)
    }

    /// The same letter, for the dead-letter queue `queue`.
    pub(super) fn for_import(self, queue: &str) -> Outgoing {
        let mut properties = stored::safe_to_republish(&self.properties);
        let tells_of_a_death =
            |name: &str| [DEATHS, "x-first-death-", "x-last-death-"].iter().any(|it| name.starts_with(it));
        properties.headers.extend(self.properties.headers.into_iter().filter(|(name, _)| tells_of_a_death(name)));
        to_queue(queue, properties, self.body)
    }
}

fn to_queue(queue: &str, properties: Properties, body: Bytes) -> Outgoing {
    Outgoing { exchange: String::new(), routing_key: queue.to_owned(), mandatory: true, properties, body }
}

impl From<Delivery> for Letter {
    fn from(Delivery { exchange, routing_key, properties, body, .. }: Delivery) -> Self {
        Self::new(exchange, routing_key, properties, body)
    }
}

impl Serialize for Letter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Line::of(self).serialize(serializer)
    }
}
