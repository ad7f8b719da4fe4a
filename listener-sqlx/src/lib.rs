//! Transactions, an inbox, newest-wins and an outbox for `rabbit-listener`, on the service's own sqlx pool.
//! Services turn on that crate's feature `postgres` or `sqlite` instead of depending on this one.

#![deny(missing_docs)]
#![cfg(any(feature = "postgres", feature = "sqlite"))]

mod database;
mod error;
mod key;
mod layer;
mod migrate;
mod options;
mod outbox;
mod prune;
mod screen;
mod store;
mod tx;
mod version;

pub use database::Database;
pub use error::DatabaseError;
pub use migrate::{Migration, migrate, migrations};
pub use options::{DatabaseOptions, idempotent_by, newest_by};
pub use outbox::Outbox;
pub use screen::{IdSource, Versioned};
pub use sqlx;
pub use tx::Tx;
