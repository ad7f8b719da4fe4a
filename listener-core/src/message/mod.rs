//! What travels: deliveries, their properties, and how they fail.

mod delivery;
mod headers;
mod outgoing;
mod properties;

pub use delivery::{Delivery, DeliveryTag};
pub use headers::{HeaderValue, Headers};
pub use outgoing::Outgoing;
pub use properties::Properties;
