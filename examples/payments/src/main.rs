//! Books each payment once, however often it arrives, and sends a receipt for exactly those that were booked.
//!
//! ```text
//! cargo run -p payments            # the service
//! cargo run -p payments -- send    # three payments, one of them twice
//! ```

use rabbit_listener::prelude::*;
use serde::{Deserialize, Serialize};
use sqlx::Pool;

/// For PostgreSQL write `sqlx::Postgres`, turn on the feature `postgres`, and give its URL as `PAYMENTS_DATABASE`.
type Db = sqlx::Sqlite;

const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/application.yml");

/// The `payments` section of the settings.
#[derive(Clone, Deserialize)]
struct Bank {
    database: String,
    queue: String,
    receipts: String,
}

#[derive(Deserialize, Serialize)]
struct Payment {
    id: String,
    account: String,
    cents: u32,
}

#[derive(Serialize)]
struct Receipt {
    payment: String,
    balance: i64,
}

#[rabbit_listener(queue = "${payments.queue}", declare, factory = "payment", idempotent_by = |payment: &Payment| payment.id.clone())]
async fn book(Json(payment): Json<Payment>, State(bank): State<Bank>, mut tx: Tx<Db>) -> Result<(), Failure> {
    if payment.cents == 0 {
        return Err(Failure::permanent("a payment needs an amount"));
    }
    let credit = "INSERT INTO accounts (id, cents) VALUES ($1, $2)
                  ON CONFLICT (id) DO UPDATE SET cents = accounts.cents + excluded.cents RETURNING cents";
    let credit = sqlx::query_scalar(credit).bind(&payment.account).bind(i64::from(payment.cents));
    let balance = credit.fetch_one(&mut *tx).await?;
    tracing::info!(payment.id, payment.account, balance, "booking");
    tx.publish(&payment.account, Message::json(&Receipt { payment: payment.id, balance })?.to_queue(bank.receipts))
}

async fn service(settings: Settings) -> anyhow::Result<ContainerFactory> {
    let bank: Bank = settings.section("payments")?;
    let pool = Pool::<Db>::connect(&bank.database).await?;
    let accounts = "CREATE TABLE IF NOT EXISTS accounts (id TEXT PRIMARY KEY, cents BIGINT NOT NULL)";
    sqlx::query(accounts).execute(&pool).await?;
    Ok(ContainerFactory::new(settings).state(pool).state(bank))
}

async fn send(settings: &Settings) -> anyhow::Result<()> {
    let (bank, publisher) = (settings.section::<Bank>("payments")?, Publisher::connect(settings));
    for (id, account, cents) in [("p-1", "rent", 250), ("p-2", "food", 40), ("p-1", "rent", 250), ("p-3", "rent", 5)] {
        let payment = Payment { id: id.into(), account: account.into(), cents };
        publisher.send(Message::json(&payment)?.to_queue(&bank.queue)).await?;
    }
    publisher.close().await;
    Ok(())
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
    use testbed::{Client, amqp_url, eventually_eq, unique_name};

    use super::*;

    #[tokio::test]
    async fn a_payment_that_is_sent_twice_is_booked_once() -> anyhow::Result<()> {
        let (folder, receipts, client) = (tempfile::tempdir()?, unique_name("receipts"), Client::connect().await);
        let database = format!("sqlite://{}/test.db?mode=rwc", folder.path().display());
        let environment = [
            ("RABBITMQ_ADDRESSES", amqp_url()),
            ("PAYMENTS_DATABASE", database.clone()),
            ("PAYMENTS_QUEUE", unique_name("payments")),
            ("PAYMENTS_RECEIPTS", receipts.clone()),
        ];
        let settings = Settings::from_file_and_environment(SETTINGS, environment)?;
        let containers = service(settings.clone()).await?.start().await?;
        send(&settings).await?;

        let counts = || containers.status().listeners.remove(0).counts;
        eventually_eq("booked and skipped", (3, 1), async || (counts().succeeded, counts().duplicates)).await;
        eventually_eq("receipts", 3, async || client.ready(&receipts).await).await;
        containers.shutdown().await?;
        let pool = Pool::<Db>::connect(&database).await?;
        let balances: Vec<i64> = sqlx::query_scalar("SELECT cents FROM accounts ORDER BY id").fetch_all(&pool).await?;
        assert_eq!(balances, [40, 255]);
        assert!(client.take_texts(&receipts).await.contains(&r#"{"payment":"p-2","balance":40}"#.to_owned()));
        Ok(())
    }
}
