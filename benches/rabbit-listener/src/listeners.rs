//! A listener for each way in. They are built by hand, as the attribute would build them, so that one program can
//! take any job.

use bench_job::{Job, Order, QUEUE, REPLIES, Refused, Way, handle, queue_name, tally};
use rabbit_listener::{
    extend::{Service, around},
    prelude::*,
};
use sqlx::Postgres;

const ID: &str = "bench";

pub(crate) fn of(job: &Job) -> Vec<Listener> {
    let listener = match job.way {
        Way::Json => {
            return (0..job.listeners).map(queue_name).map(|queue| Listener::new(&queue, &queue, json)).collect();
        }
        Way::Dispatch => return ["even", "odd"].map(|kind| Listener::new(ID, QUEUE, json).on_type(kind)).into(),
        Way::NoAck | Way::Publish => return Vec::new(),
        Way::Bytes => Listener::new(ID, QUEUE, async |body: Bytes| tally().succeed(Order::id_in(&body))),
        Way::String => Listener::new(ID, QUEUE, async |body: String| tally().succeed(Order::id_in(body.as_bytes()))),
        Way::PlainFn => Listener::new(ID, QUEUE, |Json(order): Json<Order>| tally().succeed(order.id)),
        Way::ManualAck => Listener::new(ID, QUEUE, manual_ack),
        Way::Batch => Listener::new(ID, QUEUE, batch),
        Way::Keyed => Listener::new(ID, QUEUE, json).order_by(|order: &Order| order.key),
        Way::Replies => Listener::new(ID, QUEUE, reply).reply_to(REPLIES),
        Way::Layer => Listener::new(ID, QUEUE, json).layer(around(|call, inner| inner.call(call))),
        Way::DeadLetter => Listener::new(ID, QUEUE, fail),
        Way::Inbox => Listener::new(ID, QUEUE, store).idempotent_by("message-id"),
        Way::InboxBatch => Listener::new(ID, QUEUE, store_batch).idempotent_by("message-id"),
        Way::Rpc => Listener::new(ID, QUEUE, async |request: Json<Order>| request),
    };
    vec![listener]
}

async fn json(Json(order): Json<Order>) -> Result<(), Refused> {
    handle(&order).await
}

async fn manual_ack(Json(order): Json<Order>, ack: Ack) -> Result<(), Refused> {
    handle(&order).await.map(|()| ack.ack())
}

async fn batch(orders: Batch<Json<Order>>) -> Result<(), Refused> {
    for Json(order) in &orders {
        handle(order).await?;
    }
    Ok(())
}

async fn reply(Json(order): Json<Order>) -> Result<Json<Order>, Refused> {
    handle(&order).await.map(|()| Json(order))
}

async fn fail(Json(order): Json<Order>) -> Result<(), Failure> {
    handle(&order).await?;
    Err(Failure::permanent(Refused))
}

async fn store(Json(order): Json<Order>, mut tx: Tx<Postgres>) -> Result<(), Failure> {
    let insert = sqlx::query("INSERT INTO orders VALUES ($1, $2)").bind(i64::from(order.id)).bind(&order.text);
    insert.execute(&mut *tx).await?;
    Ok(handle(&order).await?)
}

async fn store_batch(orders: Batch<Json<Order>>, mut tx: Tx<Postgres>) -> Result<(), Failure> {
    let (ids, texts): (Vec<_>, Vec<_>) = orders.iter().map(|Json(order)| (i64::from(order.id), &*order.text)).unzip();
    sqlx::query("INSERT INTO orders SELECT * FROM unnest($1, $2)").bind(ids).bind(texts).execute(&mut *tx).await?;
    Ok(batch(orders).await?)
}
