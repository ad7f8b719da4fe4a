//! What travels: deliveries, their properties, and how they fail.

#[cfg(test)]
pub(crate) mod arbitrary;
mod content;
mod delivery;
mod failure;
mod header_json;
mod headers;
mod outgoing;
mod properties;
pub mod stored;
mod topic;
#[cfg(feature = "otel")]
pub(crate) mod trace_context;

pub use content::{Content, ContentError};
pub use delivery::{Delivery, DeliveryTag};
pub(crate) use failure::Class;
pub use failure::{BoxError, ClassifiedError, Failure, PermanentExt};
pub use headers::{HeaderValue, Headers};
pub use outgoing::Outgoing;
pub use properties::Properties;
pub use stored::DeadLetterReason;
pub use topic::{topic_matches, topics_overlap};
