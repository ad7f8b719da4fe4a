use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Weak},
};

use serde_json::Value;
use sqlx::{Executor, Row, Sqlite, SqliteConnection, SqlitePool, Transaction, sqlite::SqliteRow};
use tokio::sync::Mutex;

use super::{Dialect, Parameter, Statements};
use crate::{DatabaseError, Migration};

// SQLite has no arrays, so the lists of a statement arrive as one JSON parameter after the others.
impl Dialect for Sqlite {
    const SQL: Statements = Statements {
        // A transaction that takes the write lock late fails at once if another has written since it began.
        begin: "BEGIN IMMEDIATE",
        begin_migration: "BEGIN IMMEDIATE",
        find_migrations: "SELECT 1 FROM sqlite_schema WHERE name = 'rabbit_listener_migrations'",
        record_ids: "
            INSERT INTO rabbit_listener_inbox (listener, id) SELECT $1, value FROM json_each($2) WHERE true
            ON CONFLICT DO NOTHING RETURNING id",
        prune_ids: "
            DELETE FROM rabbit_listener_inbox WHERE (id, listener) IN (
                SELECT id, listener FROM rabbit_listener_inbox
                WHERE listener = $1 AND handled_at < unixepoch('subsec') - $2 / 1000.0 LIMIT $3)
            RETURNING 1",
        record_versions: "
            INSERT INTO rabbit_listener_newest AS stored (listener, key, version)
            SELECT $1, value ->> 0, value ->> 1 FROM json_each($2) WHERE true
            ON CONFLICT (key, listener) DO UPDATE SET version = excluded.version
            WHERE stored.version < excluded.version RETURNING key",
        add_messages: "
            INSERT INTO rabbit_listener_outbox (key, exchange, routing_key, mandatory, properties, body)
            SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, unhex(value ->> 5)
            FROM json_each($1) ORDER BY json_each.key",
        due_messages: "
            SELECT id, attempts, key, exchange, routing_key, mandatory, properties, body FROM (
                SELECT id, sum(size) OVER (ORDER BY id) - size AS bytes_before FROM (
                    SELECT id, length(body) AS size FROM rabbit_listener_outbox
                    WHERE key NOT IN (SELECT key FROM rabbit_listener_outbox WHERE retry_at > unixepoch('subsec'))
                    ORDER BY id LIMIT $1))
            CROSS JOIN rabbit_listener_outbox USING (id) WHERE bytes_before < $2 ORDER BY id",
        find_due_message: "
            SELECT 1 FROM rabbit_listener_outbox
            WHERE key NOT IN (SELECT key FROM rabbit_listener_outbox WHERE retry_at > unixepoch('subsec'))
            LIMIT 1",
        remove_messages: "DELETE FROM rabbit_listener_outbox WHERE id IN (SELECT value FROM json_each($1))",
        postpone_messages: "
            UPDATE rabbit_listener_outbox AS message
            SET attempts = attempts + 1, retry_at = unixepoch('subsec') + (value ->> 1) / 1000.0,
                last_error = value ->> 2
            FROM json_each($1) WHERE message.id = value ->> 0",
        take_lease: "
            INSERT INTO rabbit_listener_leases AS lease (name, holder, expires_at)
            VALUES ('outbox', $1, unixepoch('subsec') + $2 / 1000.0)
            ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
            WHERE lease.holder = excluded.holder OR lease.expires_at <= unixepoch('subsec') RETURNING 1",
    };

    const MIGRATIONS: &[Migration] =
        &[Migration { version: 1, sql: include_str!("../../migrations/sqlite/0001_rabbit_listener.sql") }];

    /// SQLite's own waiting is sleeping and trying again, which starves some workers until they fail as busy.
    fn writers_turn(pool: &SqlitePool) -> Option<Arc<Mutex<()>>> {
        static BY_FILE: parking_lot::Mutex<BTreeMap<PathBuf, Weak<Mutex<()>>>> =
            parking_lot::Mutex::new(BTreeMap::new());
        let mut by_file = BY_FILE.lock();
        by_file.retain(|_, turn| turn.strong_count() > 0);
        let known = by_file.entry(pool.connect_options().get_filename().to_owned()).or_default();
        let turn = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&turn);
        Some(turn)
    }

    async fn fetch(
        connection: &mut SqliteConnection,
        sql: &'static str,
        parameters: &[Parameter<'_>],
    ) -> sqlx::Result<Vec<SqliteRow>> {
        let (mut query, mut lists) = (sqlx::query(sql), Vec::<Vec<Value>>::new());
        for parameter in parameters {
            match parameter {
                Parameter::Number(number) => query = query.bind(number),
                Parameter::Text(text) => query = query.bind(text),
                Parameter::Numbers(numbers) => lists.push(numbers.iter().map(|&number| number.into()).collect()),
                Parameter::Texts(texts) => lists.push(texts.iter().map(|&text| text.into()).collect()),
                Parameter::Blobs(blobs) => lists.push(blobs.iter().map(|blob| hex::encode(blob).into()).collect()),
            }
        }
        if !lists.is_empty() {
            query = query.bind(side_by_side(lists).to_string());
        }
        query.fetch_all(connection).await
    }

    async fn run_script(connection: &mut SqliteConnection, sql: &'static str) -> sqlx::Result<()> {
        connection.execute(sql).await.map(drop)
    }

    async fn ensure_open(connection: &mut SqliteConnection) -> Result<(), DatabaseError> {
        // SQL has no other way to ask: BEGIN is refused exactly while a transaction is open.
        match Self::run_script(connection, "BEGIN").await {
            Ok(()) => Err(DatabaseError::Ended),
            Err(sqlx::Error::Database(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn commit(mut transaction: Transaction<'static, Self>) -> Result<(), DatabaseError> {
        Self::ensure_open(&mut transaction).await?;
        transaction.commit().await.map_err(DatabaseError::of_commit)
    }

    fn number(row: &SqliteRow, column: usize) -> sqlx::Result<i64> {
        row.try_get(column)
    }

    fn text(row: &SqliteRow, column: usize) -> sqlx::Result<&str> {
        row.try_get(column)
    }

    fn bytes(row: &SqliteRow, column: usize) -> sqlx::Result<Vec<u8>> {
        row.try_get(column)
    }
}

/// One list as it is, or several of one length as a list of rows.
fn side_by_side(mut lists: Vec<Vec<Value>>) -> Value {
    if let [only] = &mut lists[..] {
        return std::mem::take(only).into();
    }
    (0..lists[0].len()).map(|place| lists.iter_mut().map(|list| list[place].take()).collect::<Value>()).collect()
}
