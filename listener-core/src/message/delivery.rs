use std::sync::Arc;

use bytes::Bytes;

use super::Properties;

/// The number of a delivery on its channel, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeliveryTag(pub u64);

/// A message as the broker handed it over.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// Its number on the channel that it came by.
    pub tag: DeliveryTag,
    /// The queue that it came from.
    pub queue: Arc<str>,
    /// The exchange that it was last published to.
    pub exchange: String,
    /// The routing key that it was last published with.
    pub routing_key: String,
    /// Whether the broker has handed it over before.
    pub redelivered: bool,
    /// Its properties and headers.
    pub properties: Properties,
    /// Its body, untouched.
    pub body: Bytes,
}
