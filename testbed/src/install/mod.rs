//! Installs servers into a cache folder that every checkout shares. Nothing is installed system-wide.

mod cache;
mod conda;
mod debian;
mod postgres;
mod rabbitmq;
mod tools;

pub use cache::cache_folder;
pub(crate) use debian::libraries;
pub(crate) use postgres::PostgresInstall;
pub(crate) use rabbitmq::BrokerInstall;
pub use rabbitmq::BrokerVersion;
pub(crate) use tools::chromium_tree;
pub use tools::promtool;
