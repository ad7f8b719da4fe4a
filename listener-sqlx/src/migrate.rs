use sqlx::Pool;

use crate::{Database, DatabaseError, store::Store};

/// One step in the making of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migration {
    /// Its place, counted from 1.
    pub version: i64,
    /// The script. It never changes, and records its own version, so any tool may run it.
    pub sql: &'static str,
}

/// The scripts that make the tables, oldest first, for a migration tool of your own.
pub fn migrations<Db: Database>() -> &'static [Migration] {
    Db::MIGRATIONS
}

/// Runs those of the [`migrations`] that the database lacks. A listener that takes `Tx` does this as it starts.
///
/// Several instances may call it at once. When nothing is lacking it only reads.
pub async fn migrate<Db: Database>(pool: &Pool<Db>) -> Result<(), DatabaseError> {
    let store = Store::new(pool.clone());
    if lacking::<Db>(&mut *store.connection().await?).await?.is_empty() {
        return Ok(());
    }
    let mut open = store.begin(Db::SQL.begin_migration).await?;
    for migration in lacking::<Db>(&mut open.transaction).await? {
        Db::run_script(&mut open.transaction, migration.sql).await.map_err(DatabaseError::Migration)?;
    }
    open.commit().await
}

/// Versions beyond ours are no obstacle: migrations only add, so that old and new instances can run side by side.
async fn lacking<Db: Database>(connection: &mut Db::Connection) -> sqlx::Result<Vec<Migration>> {
    let mut applied = Vec::new();
    if !Db::fetch(connection, Db::SQL.find_migrations, &[]).await?.is_empty() {
        for row in Db::fetch(connection, "SELECT version FROM rabbit_listener_migrations", &[]).await? {
            applied.push(Db::number(&row, 0)?);
        }
    }
    Ok(Db::MIGRATIONS.iter().filter(|migration| !applied.contains(&migration.version)).copied().collect())
}
