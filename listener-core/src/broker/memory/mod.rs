//! A stand-in for RabbitMQ, for unit tests and seeded simulations.
//!
//! One lock guards the whole server, and every collection is ordered, so a run can be repeated. There is no
//! task: messages expire when somebody next looks, and a waiting consumer looks at the next expiry.

mod channels;
mod client;
mod death;
mod exchange;
mod handle;
mod queue;
mod routing;
mod server;
mod topology;

pub use handle::MemoryBroker;
