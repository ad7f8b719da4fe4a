//! The one confirmed path to the broker: users' messages and requests, and the container's copies and replies.

mod address;
mod driver;
mod error;
mod message;
mod outlet;
mod pipeline;
mod proven;
mod publisher;
mod reply;

pub use address::partition_of;
pub(crate) use address::{partition_queue, reply_address};
pub use error::{PublishError, PublishErrorKind};
pub use message::Message;
pub use publisher::Publisher;
pub use reply::Reply;
