//! A payment service on PostgreSQL, for the test that kills it.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering},
};

use rabbit_listener::{
    extend::{Outcome, Service, around},
    prelude::*,
};
use sqlx::{PgPool, Postgres};

#[derive(serde::Deserialize)]
struct Payment {
    id: i64,
    account: i32,
    cents: i64,
}

#[derive(Clone)]
struct Receipts(String);

#[rabbit_listener(queue = "${PAYMENT_QUEUE}", concurrency = 6, idempotent_by = |payment: &Payment| payment.id)]
async fn book(
    Json(payment): Json<Payment>,
    State(receipts): State<Receipts>,
    mut tx: Tx<Postgres>,
) -> Result<(), Failure> {
    let credit = "UPDATE accounts SET cents = cents + $2, entries = entries + 1 WHERE id = $1 RETURNING entries";
    let entry: i64 = sqlx::query_scalar(credit).bind(payment.account).bind(payment.cents).fetch_one(&mut *tx).await?;
    tx.publish(payment.account, Message::json(&(payment.id, entry))?.to_queue(receipts.0))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    static COMMITTED: AtomicBool = AtomicBool::new(false);
    let stalls = env::args().any(|argument| argument == "--stall-after-a-commit");
    // A user's layer is outside the transaction, so this runs between the commit and the ack.
    let after_commit = around(move |call, inner| {
        let running = inner.call(call);
        Box::pin(async move {
            let outcomes = running.await?;
            if matches!(outcomes[0], Outcome::Done) && !COMMITTED.swap(true, Ordering::Relaxed) {
                println!("bank: committed");
                if stalls {
                    println!("bank: stalled");
                    std::future::pending::<()>().await;
                }
            }
            Ok(outcomes)
        })
    });
    ContainerFactory::new(Settings::load()?)
        .state(PgPool::connect(&env::var("DATABASE_URL")?).await?)
        .state(Receipts(env::var("RECEIPT_QUEUE")?))
        .layer(after_commit)
        .task("announcer", async |containers: Containers, _| {
            Ok(containers.ready().await.map(|()| println!("bank: ready"))?)
        })
        .run()
        .await?;
    Ok(())
}
