//! The ruststream-lapin contender.

use std::{num::NonZero, time::Duration};

use anyhow::{Context as _, Result};
use bench_job::{Job, Order, QUEUE, Way, call_from_all_callers, handle, queue_name, serve, stop_requested, tally};
use futures_util::{StreamExt, TryStreamExt, stream};
use ruststream::{Broker, OutgoingMessage, runtime::RETRY_COUNT_HEADER};
use ruststream_lapin::prelude::*;
use serde::Serialize;

/// What its guide to production uses.
const PREFETCH: u16 = 64;
const UNCONFIRMED: usize = 1000;

#[subscriber(RabbitQueue::new(QUEUE))]
async fn consume(order: &Order, ctx: &mut Context<'_>) -> HandlerOutcome {
    match handle(order).await {
        Ok(()) => HandlerOutcome::ack(),
        Err(_) if ctx.headers().get_str(RETRY_COUNT_HEADER).is_none() => {
            HandlerOutcome::retry_after(Duration::from_secs(1))
        }
        Err(_) => HandlerOutcome::retry_after(Duration::from_secs(2)),
    }
}

#[derive(Serialize, Outgoing)]
#[serde(transparent)]
struct Answer(Order);

#[subscriber(RabbitQueue::new(QUEUE), reply("unrouted"))]
async fn answer(order: &Order) -> Answer {
    Answer(order.clone())
}

fn main() -> Result<()> {
    serve(async |job| {
        let workers = NonZero::new(job.max_workers.into()).context("no workers")?;
        let prefetch = NonZero::new(job.prefetch.unwrap_or(PREFETCH.max(job.max_workers))).context("no prefetch")?;
        let broker = LapinBroker::new(&job.url).prefetch(prefetch);
        let app = RustStream::new(AppInfo::new("bench", "0")).with_broker(broker, |scope| match job.way {
            Way::Publish => {}
            Way::Rpc => {
                scope.include(answer.workers(workers)).out_reply(Publish::default()).transform(DirectReplyTo);
            }
            Way::Keyed => {
                scope.include(consume.workers_by_key(workers));
            }
            _ => {
                for queue in (0..job.listeners).map(|listener| RabbitQueue::new(queue_name(listener))) {
                    if job.max_workers == 1 {
                        scope.include(consume.map_source(|_| queue));
                    } else {
                        scope.include(consume.map_source(|_| queue).workers(workers));
                    }
                }
            }
        });
        let running = app.start().await?;
        match job.way {
            Way::Publish => publish(job).await?,
            Way::Rpc => call(job).await?,
            _ => {}
        }
        stop_requested().await;
        Ok(running.shutdown().await?)
    })
}

async fn publish(job: &Job) -> Result<()> {
    let broker = LapinBroker::new(&job.url).connect().await?;
    let publisher = broker.publisher(Publish::default().persistent(true).confirms());
    tally().start();
    let publish_one = async |id| {
        publisher.publish(OutgoingMessage::new(QUEUE, &Order::new(id, job.size).to_json()[..]), None).await?;
        tally().succeed(id);
        Ok(())
    };
    stream::iter(0..job.messages).map(Ok).try_for_each_concurrent(UNCONFIRMED, publish_one).await
}

async fn call(job: &Job) -> Result<()> {
    let broker = LapinBroker::new(&job.url).connect().await?;
    let requester = &broker.requester(Request::default().persistent(true));
    call_from_all_callers(|order| async move {
        let body = order.to_json();
        let reply = requester.request(OutgoingMessage::new(QUEUE, &body[..]), Duration::from_secs(5)).await?;
        Ok(serde_json::from_slice(reply.payload())?)
    })
    .await
}
