//! RabbitMQ, through lapin on a transport of our own.
//!
//! lapin logs in, opens and closes channels, declares, subscribes and sends heartbeats. It talks to a pipe. The
//! transport owns the socket behind that pipe and carries the messages itself: deliveries, settlements, publishes,
//! confirms and returns. lapin would fail the whole connection on one property that is not UTF-8, cannot send
//! such a property back, and pins a return on the wrong publish.

mod addresses;
mod arrivals;
mod broker;
mod channel;
mod conduit;
mod confirms;
mod connection;
mod departures;
mod pipe;
mod refusal;
mod routes;
mod tls;
mod transport;
mod wire;

pub use broker::RabbitBroker;
pub use wire::encode::check_sendable;
