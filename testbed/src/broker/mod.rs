//! Private RabbitMQ nodes.

mod cluster;
mod erlang;
mod node;
mod options;

pub use cluster::Cluster;
pub use node::Broker;
pub use options::BrokerOptions;
