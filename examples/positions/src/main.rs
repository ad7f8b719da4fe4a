//! Keeps each aircraft's newest position, in whatever order and however often the reports arrive.
//!
//! ```text
//! cargo run -p positions            # the service
//! cargo run -p positions -- send    # 1,000 reports, shuffled and each sent twice
//! ```

use rabbit_listener::prelude::*;
use serde::{Deserialize, Serialize};
use sqlx::Pool;

/// For PostgreSQL write `sqlx::Postgres`, turn on the feature `postgres`, and give its URL as `POSITIONS_DATABASE`.
type Db = sqlx::Sqlite;

const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/application.yml");

#[derive(Deserialize, Serialize)]
struct Position {
    aircraft: String,
    sequence: i64,
    latitude: f64,
    longitude: f64,
}

// `order_by` keeps one aircraft's reports in queue order. `newest_by` drops those that were queued out of order.
#[rabbit_listener(
    queue = "${positions.queue}",
    factory = "position",
    order_by = |position: &Position| position.aircraft.clone(),
    newest_by = |position: &Position| (position.aircraft.clone(), position.sequence),
)]
async fn track(positions: Batch<Json<Position>>, mut tx: Tx<Db>) -> sqlx::Result<()> {
    let upsert = "INSERT INTO positions (aircraft, sequence, latitude, longitude) VALUES ($1, $2, $3, $4)
                  ON CONFLICT (aircraft) DO UPDATE SET sequence = $2, latitude = $3, longitude = $4";
    for Json(Position { aircraft, sequence, latitude, longitude }) in positions {
        tracing::info!(aircraft, sequence, latitude, longitude, "moving");
        sqlx::query(upsert).bind(aircraft).bind(sequence).bind(latitude).bind(longitude).execute(&mut *tx).await?;
    }
    Ok(())
}

async fn service(settings: Settings) -> anyhow::Result<ContainerFactory> {
    let pool = Pool::<Db>::connect(&settings.section::<String>("positions.database")?).await?;
    let positions = "CREATE TABLE IF NOT EXISTS positions (
        aircraft TEXT PRIMARY KEY, sequence BIGINT NOT NULL, latitude FLOAT NOT NULL, longitude FLOAT NOT NULL)";
    sqlx::query(positions).execute(&pool).await?;
    Ok(ContainerFactory::new(settings).state(pool))
}

async fn send(settings: &Settings) -> anyhow::Result<()> {
    let exchange: String = settings.section("positions.exchange")?;
    let mut messages = Vec::new();
    for (aircraft, sequence) in (0..10).flat_map(|n| (1..=100).map(move |sequence| (format!("FL{n}"), sequence))) {
        let key = format!("position.{aircraft}");
        let position = Position { aircraft, sequence, latitude: 50.0 + sequence as f64 / 100.0, longitude: 8.5 };
        let message = Message::json(&position)?.to(&exchange, key);
        messages.extend([message.clone(), message]);
    }
    fastrand::shuffle(&mut messages);
    let publisher = Publisher::connect(settings);
    let results = publisher.send_all(messages).await;
    publisher.close().await;
    Ok(results.into_iter().collect::<Result<(), _>>()?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let settings = Settings::from_file(SETTINGS)?;
    match std::env::args().nth(1).as_deref() {
        None => Ok(service(settings).await?.run().await?),
        Some("send") => send(&settings).await,
        Some(other) => anyhow::bail!("there is no command {other:?}. Give `send`, or nothing to run the service"),
    }
}

#[cfg(test)]
mod tests {
    use testbed::{amqp_url, eventually_eq, unique_name};

    use super::*;

    #[tokio::test]
    async fn shuffled_and_duplicated_reports_end_at_each_aircrafts_newest() -> anyhow::Result<()> {
        let folder = tempfile::tempdir()?;
        let database = format!("sqlite://{}/test.db?mode=rwc", folder.path().display());
        let environment = [
            ("RABBITMQ_ADDRESSES", amqp_url()),
            ("POSITIONS_DATABASE", database.clone()),
            ("POSITIONS_EXCHANGE", unique_name("aircraft")),
            ("POSITIONS_QUEUE", unique_name("positions")),
        ];
        let settings = Settings::from_file_and_environment(SETTINGS, environment)?;
        let containers = service(settings.clone()).await?.start().await?;
        send(&settings).await?;

        let counts = || containers.status().listeners.remove(0).counts;
        eventually_eq("settled reports", 2000, async || counts().succeeded + counts().outdated).await;
        containers.shutdown().await?;
        let pool = Pool::<Db>::connect(&database).await?;
        let newest: Vec<(i64, f64)> =
            sqlx::query_as("SELECT sequence, latitude FROM positions").fetch_all(&pool).await?;
        assert_eq!(newest, [(100, 51.0); 10]);
        Ok(())
    }
}
