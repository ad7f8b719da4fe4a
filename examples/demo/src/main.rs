//! A payments service meets a burst, a passing failure and a bad message. `--in-memory` needs no broker.

mod payments;
mod traffic;

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use anyhow::{Context, Result, ensure};
use rabbit_listener::{
    prelude::*,
    status::{EventKind, ListenerStatus},
    testing::MemoryBroker,
};
use tokio::time::{Instant, sleep, timeout};

use crate::payments::{Bank, Payment, QUEUE};

const BURST: u64 = 1000;
const CENTS: u64 = 250;

#[tokio::main]
async fn main() -> Result<()> {
    let (bank, began) = (Bank::default(), Instant::now());
    let mut factory = ContainerFactory::new(Settings::load()?).state(bank.clone()).on_event(move |event| {
        if !matches!(event.kind, EventKind::PrefetchChanged { .. }) && !traffic::HAS_BEGUN.load(Relaxed) {
            println!("  {:5.2} s  {event}", began.elapsed().as_secs_f64());
        }
    });
    if std::env::args().any(|argument| argument == "--in-memory") {
        factory = factory.broker(MemoryBroker::new().client());
    }
    let containers = factory.start().await?;
    let shown = timeout(Duration::from_secs(120), show(&containers)).await;
    if let (Some(address), Ok(Ok(()))) = (&containers.settings().admin().address, &shown) {
        traffic::keep_busy(&containers, &bank, address).await?;
    }
    containers.shutdown().await?;
    shown.with_context(|| format!("the demo did not finish: {:?}", charge(&containers).reason))??;

    let ListenerStatus { counts, handler_time, .. } = charge(&containers);
    println!("\nSummary");
    println!("  received       {}", counts.received);
    println!("  charged        {} ({} cents)", counts.succeeded, bank.cents());
    println!("  retried        {}", counts.retried);
    println!("  dead-lettered  {}", counts.dead_lettered());
    println!("  handler time   {:.0?} (p95)", handler_time.p95);
    ensure!(bank.cents() == (BURST + 1) * CENTS, "each good payment should have been charged once");
    Ok(())
}

async fn show(containers: &Containers) -> Result<()> {
    containers.ready().await?;
    let workers = charge(containers).workers;

    println!("\n1. A burst of {BURST} payments. Workers are added, and removed again when it is over.");
    send(containers, (0..BURST).map(|number| Payment { id: format!("p-{number}"), cents: CENTS })).await?;
    until(containers, |status| status.counts.succeeded == BURST && status.workers == workers).await;

    println!("\n2. The bank is busy once. The payment waits, holding no worker, and is tried again.");
    send(containers, [Payment { id: "unlucky-1".into(), cents: CENTS }]).await?;
    until(containers, |status| status.counts.succeeded > BURST).await;
    println!("           the second attempt succeeded");

    println!("\n3. A payment has no amount. Retrying cannot help, so it is dead-lettered with the reason.");
    send(containers, [Payment { id: "p-empty".into(), cents: 0 }]).await?;
    until(containers, |status| status.counts.dead_lettered() > 0).await;
    println!();
    Ok(())
}

async fn send(containers: &Containers, payments: impl IntoIterator<Item = Payment>) -> Result<()> {
    let messages = payments.into_iter().map(|payment| Ok(Message::json(&payment)?.to_queue(QUEUE)));
    let results = containers.publisher().send_all(messages.collect::<Result<Vec<_>>>()?).await;
    Ok(results.into_iter().collect::<Result<_, _>>()?)
}

async fn until(containers: &Containers, holds: impl Fn(&ListenerStatus) -> bool) {
    while !holds(&charge(containers)) {
        sleep(Duration::from_millis(20)).await;
    }
}

fn charge(containers: &Containers) -> ListenerStatus {
    containers.status().listeners.remove(0)
}
