//! One `INSERT` for up to a hundred messages: `cargo run -p batch-insert`. The database is SQLite, in memory.

use rabbit_listener::{BoxError, prelude::*};
use serde::{Deserialize, Serialize};
use sqlx::{QueryBuilder, SqlitePool, sqlite::SqlitePoolOptions};

const CLICKS: &str = "example.clicks";

#[derive(Deserialize, Serialize)]
struct Click {
    id: i64,
    page: String,
}

/// One bad row fails the whole statement. The handler is then called with halves until that row is alone.
#[rabbit_listener(queue = CLICKS, declare)]
async fn store(clicks: Batch<Json<Click>>, State(pool): State<SqlitePool>) -> Result<(), Failure> {
    let mut insert = QueryBuilder::new("INSERT INTO clicks (id, page) ");
    insert.push_values(&clicks, |mut row, click| {
        row.push_bind(click.id).push_bind(&click.page);
    });
    // A message may come twice.
    match insert.push(" ON CONFLICT (id) DO NOTHING").build().execute(&pool).await {
        Ok(inserted) => println!("stored {} clicks", inserted.rows_affected()),
        Err(sqlx::Error::Database(refusal)) if refusal.is_check_violation() => {
            return Err(Failure::permanent(refusal.into_error()));
        }
        Err(other) => return Err(other.into()),
    }
    Ok(())
}

async fn database() -> sqlx::Result<SqlitePool> {
    // A database in memory lasts as long as its connection.
    let pool = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
    let pool = pool.connect("sqlite::memory:").await?;
    sqlx::query("CREATE TABLE clicks (id INTEGER PRIMARY KEY, page TEXT CHECK (page LIKE '/%'))")
        .execute(&pool)
        .await?;
    Ok(pool)
}

/// The database refuses number 137.
fn samples() -> Result<Vec<Message>, BoxError> {
    let click = |id| Click { id, page: if id == 137 { "nowhere".into() } else { format!("/page/{id}") } };
    (0..250).map(|id| Ok(Message::json(&click(id))?.to_queue(CLICKS))).collect()
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let factory = ContainerFactory::new(Settings::load()?).state(database().await?);
    let factory = factory.task("samples", async |containers, _stop| {
        containers.ready().await?;
        Ok(containers.publisher().send_all(samples()?).await.into_iter().collect::<Result<(), _>>()?)
    });
    Ok(factory.run().await?)
}

#[cfg(test)]
mod tests {
    use rabbit_listener::testing::TestService;

    use super::*;

    /// The clock runs, because a paused one would skip ahead while the database works.
    #[tokio::test]
    async fn a_bad_row_costs_only_its_own_message() -> Result<(), BoxError> {
        let pool = database().await?;
        let service = TestService::start(ContainerFactory::new(Settings::default()).state(pool.clone())).await?;
        let report = service.send_all(samples()?).await;

        let stored: i64 = sqlx::query_scalar("SELECT count(*) FROM clicks").fetch_one(&pool).await?;
        assert_eq!((stored, report.dead_letters.len()), (249, 1));
        assert!(report.dead_letters[0].error.contains("CHECK constraint failed"));
        Ok(())
    }
}
