use std::sync::Arc;

use sqlx::{Executor, PgConnection, PgPool, Postgres, Row, Transaction, postgres::PgRow};
use tokio::sync::Mutex;

use super::{Dialect, Parameter, Statements};
use crate::{DatabaseError, Migration};

impl Dialect for Postgres {
    const SQL: Statements = Statements {
        begin: "BEGIN",
        // The lock's number is "rabbitls" in ASCII.
        begin_migration: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(8241977001256447091)",
        find_migrations: "
            SELECT 1 FROM pg_tables
            WHERE tablename = 'rabbit_listener_migrations' AND schemaname = ANY (current_schemas(false))",
        record_ids: "
            INSERT INTO rabbit_listener_inbox (listener, id) SELECT $1, unnest($2)
            ON CONFLICT DO NOTHING RETURNING id",
        prune_ids: "
            DELETE FROM rabbit_listener_inbox WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM rabbit_listener_inbox
                WHERE listener = $1 AND handled_at < now() - $2 * interval '1 millisecond'
                ORDER BY handled_at LIMIT $3 FOR UPDATE SKIP LOCKED))
            RETURNING 1",
        record_versions: "
            INSERT INTO rabbit_listener_newest AS stored (listener, key, version) SELECT $1, * FROM unnest($2, $3)
            ON CONFLICT (key, listener) DO UPDATE SET version = excluded.version
            WHERE stored.version < excluded.version RETURNING key",
        add_messages: "
            INSERT INTO rabbit_listener_outbox (key, exchange, routing_key, mandatory, properties, body)
            SELECT key, exchange, routing_key, mandatory = 1, properties, body
            FROM unnest($1, $2, $3, $4, $5, $6) WITH ORDINALITY
                AS message (key, exchange, routing_key, mandatory, properties, body, place)
            ORDER BY place",
        // NOT IN is hashed once. NOT EXISTS, planned while the table was empty, scans it again for every row.
        due_messages: "
            SELECT id, attempts, key, exchange, routing_key, mandatory::int::bigint, properties, body FROM (
                SELECT *, sum(length(body)) OVER (ORDER BY id) - length(body) AS bytes_before FROM (
                    SELECT * FROM rabbit_listener_outbox
                    WHERE key NOT IN (SELECT key FROM rabbit_listener_outbox WHERE retry_at > now())
                    ORDER BY id LIMIT $1) oldest) sized
            WHERE bytes_before < $2 ORDER BY id",
        find_due_message: "
            SELECT 1 FROM rabbit_listener_outbox
            WHERE key NOT IN (SELECT key FROM rabbit_listener_outbox WHERE retry_at > now())
            LIMIT 1",
        remove_messages: "DELETE FROM rabbit_listener_outbox WHERE id = ANY ($1)",
        postpone_messages: "
            UPDATE rabbit_listener_outbox message
            SET attempts = attempts + 1, retry_at = now() + wait * interval '1 millisecond', last_error = error
            FROM unnest($1, $2, $3) AS failed (id, wait, error) WHERE message.id = failed.id",
        take_lease: "
            INSERT INTO rabbit_listener_leases AS lease (name, holder, expires_at)
            SELECT 'outbox', $1, now() + $2 * interval '1 millisecond'
            WHERE NOT EXISTS (
                SELECT FROM rabbit_listener_leases WHERE name = 'outbox' AND holder <> $1 AND expires_at > now())
            ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
            WHERE lease.holder = excluded.holder OR lease.expires_at <= now() RETURNING 1",
    };

    const MIGRATIONS: &[Migration] =
        &[Migration { version: 1, sql: include_str!("../../migrations/postgres/0001_rabbit_listener.sql") }];

    fn writers_turn(_: &PgPool) -> Option<Arc<Mutex<()>>> {
        None
    }

    async fn fetch(
        connection: &mut PgConnection,
        sql: &'static str,
        parameters: &[Parameter<'_>],
    ) -> sqlx::Result<Vec<PgRow>> {
        let query = parameters.iter().fold(sqlx::query(sql), |query, parameter| match parameter {
            Parameter::Number(number) => query.bind(number),
            Parameter::Text(text) => query.bind(text),
            Parameter::Numbers(numbers) => query.bind(numbers),
            Parameter::Texts(texts) => query.bind(texts),
            Parameter::Blobs(blobs) => query.bind(blobs),
        });
        query.fetch_all(connection).await
    }

    async fn run_script(connection: &mut PgConnection, sql: &'static str) -> sqlx::Result<()> {
        connection.execute(sql).await.map(drop)
    }

    async fn ensure_open(connection: &mut PgConnection) -> Result<(), DatabaseError> {
        let probe = Self::run_script(connection, "SAVEPOINT rabbit_listener; RELEASE rabbit_listener").await;
        probe.map_err(|error| wrong_state(&error).unwrap_or_else(|| error.into()))
    }

    async fn commit(mut transaction: Transaction<'static, Self>) -> Result<(), DatabaseError> {
        // After a failed statement a bare COMMIT rolls back and reports success; any other statement before it fails
        // instead. sqlx does not see this commit, so the chain leaves it an empty transaction to roll back, which
        // travels with the pool's own ping. That spares the round trip of a separate check.
        let commit = Self::run_script(&mut transaction, "SET CONSTRAINTS ALL IMMEDIATE; COMMIT AND CHAIN").await;
        commit.map_err(|error| wrong_state(&error).unwrap_or_else(|| DatabaseError::of_commit(error)))
    }

    fn number(row: &PgRow, column: usize) -> sqlx::Result<i64> {
        row.try_get(column)
    }

    fn text(row: &PgRow, column: usize) -> sqlx::Result<&str> {
        row.try_get(column)
    }

    fn bytes(row: &PgRow, column: usize) -> sqlx::Result<Vec<u8>> {
        row.try_get(column)
    }
}

fn wrong_state(error: &sqlx::Error) -> Option<DatabaseError> {
    match &*error.as_database_error()?.code()? {
        "25P01" => Some(DatabaseError::Ended),
        "25P02" => Some(DatabaseError::Aborted),
        _ => None,
    }
}
