//! All that differs between PostgreSQL and SQLite.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;

use sqlx::{Pool, Transaction};
use tokio::sync::Mutex;

use crate::{DatabaseError, Migration};

/// `sqlx::Postgres` or `sqlx::Sqlite`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a database that `Tx` supports",
    note = "take `Tx<sqlx::Postgres>` or `Tx<sqlx::Sqlite>`, and turn on the feature `postgres` or `sqlite` of \
            `rabbit-listener`",
    note = "the service must use the same version of sqlx, which is `rabbit_listener::sqlx`"
)]
pub trait Database: Dialect {}

impl<Db: Dialect> Database for Db {}

pub trait Dialect: sqlx::Database {
    const SQL: Statements;
    const MIGRATIONS: &[Migration];

    /// What this process's writers queue for, if the database has one writer at a time and no fair queue of its own.
    fn writers_turn(pool: &Pool<Self>) -> Option<Arc<Mutex<()>>>;

    fn fetch(
        connection: &mut Self::Connection,
        sql: &'static str,
        parameters: &[Parameter<'_>],
    ) -> impl Future<Output = sqlx::Result<Vec<Self::Row>>> + Send;

    fn run_script(
        connection: &mut Self::Connection,
        sql: &'static str,
    ) -> impl Future<Output = sqlx::Result<()>> + Send;

    /// Fails unless the transaction is still open and can commit.
    fn ensure_open(connection: &mut Self::Connection) -> impl Future<Output = Result<(), DatabaseError>> + Send;

    /// Commits a transaction that users' code has had, and succeeds only if that really happened.
    fn commit(transaction: Transaction<'static, Self>) -> impl Future<Output = Result<(), DatabaseError>> + Send;

    fn number(row: &Self::Row, column: usize) -> sqlx::Result<i64>;

    fn text(row: &Self::Row, column: usize) -> sqlx::Result<&str>;

    fn bytes(row: &Self::Row, column: usize) -> sqlx::Result<Vec<u8>>;
}

/// A list is one parameter, so that a statement is prepared once for batches of every size.
pub enum Parameter<'a> {
    Number(i64),
    Text(&'a str),
    Numbers(Vec<i64>),
    Texts(Vec<&'a str>),
    Blobs(Vec<&'a [u8]>),
}

/// Each comment lists the parameters, then the columns. Durations are milliseconds, on the database's clock.
pub struct Statements {
    pub begin: &'static str,
    /// Begins a transaction that no other migration runs beside.
    pub begin_migration: &'static str,
    /// A row if the table of migrations exists.
    pub find_migrations: &'static str,
    /// Listener, ids: those that were new. Rows are locked in the order given.
    pub record_ids: &'static str,
    /// Listener, age, limit: a row for each id that was removed.
    pub prune_ids: &'static str,
    /// Listener, keys, versions: the keys whose version was newer. Rows are locked in the order given.
    pub record_versions: &'static str,
    /// Keys, exchanges, routing keys, mandatory flags, properties, bodies.
    pub add_messages: &'static str,
    /// Most rows, most bytes: id, attempts, key, exchange, routing key, mandatory, properties and body of the oldest
    /// messages whose key is not waiting.
    pub due_messages: &'static str,
    /// A row if `due_messages` would give one.
    pub find_due_message: &'static str,
    /// Ids.
    pub remove_messages: &'static str,
    /// Ids, waits, errors.
    pub postpone_messages: &'static str,
    /// Holder, duration: a row if the holder now has the lease.
    pub take_lease: &'static str,
}
