//! A transaction for each message, which notes its id and stores its row.

use anyhow::{Context, Result};
use bench_job::{QUEUE, handle, job};
use futures_util::TryStreamExt;
use lapin::Channel;
use sqlx::PgPool;

use crate::consume::{decode, subscribe};

/// The index is for pruning, which an inbox needs sooner or later.
const TABLE: &str = "
    CREATE TABLE inbox (id text PRIMARY KEY, handled_at timestamptz NOT NULL DEFAULT now());
    CREATE INDEX ON inbox (handled_at)";

pub(crate) async fn store_each(channel: &Channel) -> Result<()> {
    let pool = PgPool::connect(job().database_url.as_ref().context("the job names no database")?).await?;
    sqlx::raw_sql(TABLE).execute(&pool).await?;
    let mut deliveries = subscribe(channel, QUEUE, false).await?;
    while let Some(delivery) = deliveries.try_next().await? {
        let order = decode(&delivery)?;
        let id = delivery.properties.message_id().as_ref().context("a message has no id")?.as_str();
        let mut tx = pool.begin().await?;
        let noted = sqlx::query("INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING").bind(id);
        if noted.execute(&mut *tx).await?.rows_affected() == 1 {
            let insert = sqlx::query("INSERT INTO orders VALUES ($1, $2)").bind(i64::from(order.id)).bind(&order.text);
            insert.execute(&mut *tx).await?;
            handle(&order).await?;
        }
        tx.commit().await?;
        delivery.ack(Default::default()).await?;
    }
    Ok(())
}
