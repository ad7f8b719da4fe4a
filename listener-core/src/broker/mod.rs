//! The one narrow way to a broker, and its implementations.

mod channel;
mod declaration;
mod error;
mod memory;
mod rabbit;

pub use channel::{Broker, Channel, Confirm, ConsumerSpec, Deliveries, Purpose, Settlement};
pub use declaration::{Binding, Exchange, Queue, QueueFacts};
pub use error::{BrokerError, BrokerErrorKind};
pub use memory::MemoryBroker;
pub use rabbit::{RabbitBroker, check_sendable};

/// The pseudo-queue of direct reply-to, and the start of every reply address that the broker makes from it.
pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";
