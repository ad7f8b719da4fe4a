//! Real servers and small tools for the project's tests and tasks. It shares no code with the product.
//!
//! Most tests use the servers that `cargo xtask test` starts, through [`Client::connect`], [`amqp_url`] and
//! [`Database::fresh`]. A test that reconfigures or kills a broker starts a [`Broker`] of its own.
//!
//! Servers listen on loopback only, and stop when they are dropped or this process ends, however it ends.
//! Starting one returns errors; the tools that tests call at every step panic instead, to keep tests short.

#![deny(missing_docs)]

mod broker;
#[cfg(feature = "tls")]
mod certificates;
mod chromedriver;
mod client;
mod database;
mod environment;
mod install;
mod link;
mod postgres;
mod process;
mod raw;
mod waiting;

pub use broker::{Broker, BrokerOptions, Cluster};
#[cfg(feature = "tls")]
pub use certificates::{Authority, Identity, STORE_PASSWORD};
pub use chromedriver::Chromedriver;
pub use client::{Client, Message, QueueType, table};
pub use database::Database;
pub use environment::{amqp_url, is_rabbitmq_3, postgres_url, unique_name};
pub use install::{BrokerVersion, cache_folder, promtool};
pub use lapin;
pub use link::Link;
pub use postgres::Postgres;
pub use process::{Port, Service, Signal, run};
pub use raw::{RawClient, RawMessage};
pub use waiting::{PATIENCE, eventually, eventually_eq, eventually_within};
