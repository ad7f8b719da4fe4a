use bytes::Bytes;

use super::Properties;

/// A message on its way to the broker, exactly as it will be sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outgoing {
    /// Empty for the default exchange, which routes by queue name.
    pub exchange: String,
    /// The routing key.
    pub routing_key: String,
    /// Whether reaching no queue is an error.
    pub mandatory: bool,
    /// Its properties and headers.
    pub properties: Properties,
    /// Its body.
    pub body: Bytes,
}
