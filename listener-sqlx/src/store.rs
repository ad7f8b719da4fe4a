use std::{sync::Arc, time::Duration};

use sqlx::{Pool, Transaction};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use crate::{Database, DatabaseError, database::Parameter};

/// The limit on a statement of a background task, which a link that has gone silent would otherwise stop for good.
const PATIENCE: Duration = Duration::from_secs(30);

/// The service's pool, as this crate uses it.
pub(crate) struct Store<Db: Database> {
    pool: Pool<Db>,
    writers_turn: Option<Arc<Mutex<()>>>,
}

/// A transaction, which rolls back when it is dropped.
pub(crate) struct Open<Db: Database> {
    pub(crate) transaction: Transaction<'static, Db>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl<Db: Database> Store<Db> {
    pub(crate) fn new(pool: Pool<Db>) -> Self {
        Self { writers_turn: Db::writers_turn(&pool), pool }
    }

    pub(crate) async fn begin(&self, statement: &'static str) -> sqlx::Result<Open<Db>> {
        let turn = self.turn().await?;
        Ok(Open { transaction: self.pool.begin_with(statement).await?, _turn: turn })
    }

    pub(crate) async fn connection(&self) -> sqlx::Result<sqlx::pool::PoolConnection<Db>> {
        self.pool.acquire().await
    }

    pub(crate) async fn read(&self, sql: &'static str, parameters: &[Parameter<'_>]) -> sqlx::Result<Vec<Db::Row>> {
        let mut connection = self.connection().await?;
        timeout(PATIENCE, Db::fetch(&mut connection, sql, parameters)).await.unwrap_or_else(|silence| {
            connection.close_on_drop();
            Err(sqlx::Error::Io(silence.into()))
        })
    }

    /// Runs one statement that commits by itself.
    pub(crate) async fn write(&self, sql: &'static str, parameters: &[Parameter<'_>]) -> sqlx::Result<Vec<Db::Row>> {
        let _turn = self.turn().await?;
        self.read(sql, parameters).await
    }

    async fn turn(&self) -> sqlx::Result<Option<OwnedMutexGuard<()>>> {
        let Some(turn) = self.writers_turn.clone() else { return Ok(None) };
        let waiting = timeout(self.pool.options().get_acquire_timeout(), turn.lock_owned());
        waiting.await.map(Some).map_err(|_| sqlx::Error::PoolTimedOut)
    }
}

impl<Db: Database> Clone for Store<Db> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), writers_turn: self.writers_turn.clone() }
    }
}

impl<Db: Database> Open<Db> {
    pub(crate) async fn commit(self) -> Result<(), DatabaseError> {
        Db::commit(self.transaction).await
    }
}
