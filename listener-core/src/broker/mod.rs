//! The one narrow way to a broker, and its implementations.

mod channel;
mod declaration;
mod error;

pub use channel::{Broker, Channel, Confirm, ConsumerSpec, Deliveries, Purpose, Settlement};
pub use declaration::{Binding, Exchange, Queue, QueueFacts};
pub use error::{BrokerError, BrokerErrorKind};
