//! Loops that consume.

use anyhow::{Result, bail};
use bench_job::{Order, QUEUE, handle, job};
use futures_util::{StreamExt, TryStreamExt};
use lapin::{
    Channel, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicConsumeOptions},
};

/// Spring's default.
const PREFETCH: u16 = 250;
const BATCH: usize = 100;

pub(crate) async fn subscribe(channel: &Channel, queue: &str, no_ack: bool) -> Result<Consumer> {
    channel.basic_qos(job().prefetch.unwrap_or(PREFETCH), Default::default()).await?;
    let options = BasicConsumeOptions { no_ack, ..Default::default() };
    Ok(channel.basic_consume(queue.into(), "".into(), options, Default::default()).await?)
}

pub(crate) fn decode(delivery: &Delivery) -> Result<Order> {
    Ok(serde_json::from_slice(&delivery.data)?)
}

/// The loop of lapin's README, with as many calls at once as there are workers.
pub(crate) async fn ack_each(channel: &Channel) -> Result<()> {
    let deliveries = subscribe(channel, QUEUE, false).await?.err_into();
    let each = async |delivery: Delivery| {
        handle(&decode(&delivery)?).await?;
        delivery.ack(BasicAckOptions::default()).await?;
        Ok(())
    };
    deliveries.try_for_each_concurrent(usize::from(job().max_workers), each).await
}

pub(crate) async fn never_ack(channel: &Channel) -> Result<()> {
    let mut deliveries = subscribe(channel, QUEUE, true).await?;
    while let Some(delivery) = deliveries.try_next().await? {
        handle(&decode(&delivery)?).await?;
    }
    Ok(())
}

pub(crate) async fn batches(channel: &Channel) -> Result<()> {
    ack_in_batches(channel, async |batch| {
        for order in batch.iter().map(decode).collect::<Result<Vec<_>>>()? {
            handle(&order).await?;
        }
        Ok(())
    })
    .await
}

pub(crate) async fn dispatch(channel: &Channel) -> Result<()> {
    ack_in_batches(channel, async |batch| {
        for delivery in batch {
            match delivery.properties.kind().as_ref().map(|kind| kind.as_str()) {
                Some("even" | "odd") => handle(&decode(delivery)?).await?,
                other => bail!("no function takes the type {other:?}"),
            }
        }
        Ok(())
    })
    .await
}

/// Takes what has arrived, up to a batch, and covers it with one ack.
async fn ack_in_batches(channel: &Channel, each: impl AsyncFn(&[Delivery]) -> Result<()>) -> Result<()> {
    let mut batches = subscribe(channel, QUEUE, false).await?.try_ready_chunks(BATCH);
    while let Some(batch) = batches.next().await {
        let batch = batch?;
        each(&batch).await?;
        batch[batch.len() - 1].ack(BasicAckOptions { multiple: true }).await?;
    }
    Ok(())
}
