//! The rabbit-listener contender.

mod listeners;

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_job::{Job, Order, QUEUE, Way, call_from_all_callers, serve, stop_requested, tally};
use rabbit_listener::prelude::*;
use sqlx::PgPool;

fn main() -> Result<()> {
    serve(async |job| {
        if job.way == Way::Publish {
            return publish(job).await;
        }
        let mut factory =
            listeners::of(job).into_iter().fold(ContainerFactory::new(settings(job)?), ContainerFactory::listener);
        if let Some(url) = &job.database_url {
            factory = factory.state(PgPool::connect(url).await?);
        }
        let containers = factory.start().await?;
        if job.way == Way::Rpc {
            call(&containers.publisher()).await?;
        }
        tokio::select! {
            () = stop_requested() => {}
            () = async { note_window(&containers, job).await; stop_requested().await } => {}
        }
        Ok(containers.shutdown().await?)
    })
}

/// Everything else keeps its default.
fn settings(job: &Job) -> Result<Settings> {
    let given = [
        ("listener.simple.concurrency", Some(job.workers.to_string())),
        ("listener.simple.max-concurrency", Some(job.max_workers.to_string())),
        ("listener.simple.prefetch", job.prefetch.map(|prefetch| prefetch.to_string())),
        ("ssl.trust-store", job.authority.as_ref().map(|file| file.display().to_string())),
        ("admin.address", job.admin_address.clone()),
    ];
    let mut settings = Settings::from_yaml(&format!("rabbitmq.addresses: {}", job.url))?;
    for (key, value) in given {
        if let Some(value) = value {
            settings = settings.with(key, value)?;
        }
    }
    Ok(settings)
}

async fn note_window(containers: &Containers, job: &Job) {
    while tally().handled() < job.messages / 2 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    tally().note_window(containers.status().listeners[0].window as u32);
}

async fn publish(job: &Job) -> Result<()> {
    let publisher = Publisher::connect(&settings(job)?);
    tally().start();
    let message = |id| Message::json(&Order::new(id, job.size)).expect("an order is JSON").to_queue(QUEUE);
    let confirms = publisher.send_all((0..job.messages).map(message)).await;
    ensure!(confirms.iter().all(Result::is_ok), "the broker did not take every message");
    (0..job.messages).for_each(|id| tally().succeed(id));
    stop_requested().await;
    publisher.close().await;
    Ok(())
}

async fn call(publisher: &Publisher) -> Result<()> {
    call_from_all_callers(|order| async move {
        Ok(publisher.request(Message::json(&order)?.to_queue(QUEUE)).await?.json()?)
    })
    .await
}
