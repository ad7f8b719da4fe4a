//! Installs servers into a cache folder that every checkout shares. Nothing is installed system-wide.

mod cache;
mod conda;
mod debian;
mod postgres;
mod rabbitmq;

pub use cache::cache_folder;
pub(crate) use postgres::PostgresInstall;
pub(crate) use rabbitmq::BrokerInstall;
pub use rabbitmq::BrokerVersion;
