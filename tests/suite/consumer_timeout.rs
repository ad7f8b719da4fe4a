//! The broker's consumer timeout, with 20 seconds standing for its 30 minutes.

use std::time::Duration;

use futures_util::future::join_all;
use rabbit_listener::{prelude::*, status::EventKind};
use testbed::{Broker, QueueType::Quorum, eventually};
use tests::script::{Job, job};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{breaker::failing_until, rig::*};

const TIMEOUT: Duration = Duration::from_secs(20);
const TOLD: &str = "consumer-timeout: 20s";

/// One test, because each start of a broker is costly. Its parts mostly wait, so they run side by side.
#[tokio::test(flavor = "multi_thread")]
async fn only_a_handler_that_overruns_the_consumer_timeout_meets_it() {
    let broker = Broker::options().config(format!("consumer_timeout = {}", TIMEOUT.as_millis())).start().unwrap();
    // A channel looks for overdue deliveries on this tick, which is otherwise a minute.
    broker.ctl(&["eval", "application:set_env(rabbit, channel_tick_interval, 500)."]).unwrap();
    let listeners = ["ordering: strict", "concurrency: 2"];
    tokio::join!(
        an_overrun_is_explained_and_the_listener_goes_on(&broker),
        join_all(listeners.map(|it| the_buffer_of_a_slow_handler_stays_clear_of_it(&broker, it))),
        join_all(listeners.map(|it| a_longer_pause_loses_nothing(&broker, it))),
        join_all(listeners.map(|it| a_longer_outage_loses_nothing(&broker, it))),
    );
}

async fn rig_with(broker: &Broker, jobs: impl IntoIterator<Item = Job>) -> Rig {
    let rig = Rig::at(&broker.url()).await;
    rig.client.declare(&rig.queue, Quorum).await;
    rig.publish(jobs).await;
    rig
}

async fn an_overrun_is_explained_and_the_listener_goes_on(broker: &Broker) {
    let rig = rig_with(broker, [job(0), job(1)]).await;
    let (overdue, is_overdue) = tokio::sync::watch::channel(false);
    let handler = move |Json(job): Json<Job>, meta: Meta, State(record): State<Record>| {
        let mut is_overdue = is_overdue.clone();
        async move {
            is_overdue.wait_for(|&it| it).await?;
            record.run(job, meta).await
        }
    };
    let factory = rig.factory("", "").state(rig.record.clone());
    let containers = factory.listener(Listener::new("work", &rig.queue, handler)).start().await.unwrap();
    let explains = |text: String| text.contains("timed out") && text.contains("consumer-timeout");
    rig.record.wait_for_event(|event| explains(event.to_string())).await;
    overdue.send_replace(true);
    rig.record.wait_for_done(2).await;
    assert_eq!(rig.record.done(), [0, 0, 1]);
    rig.wait_for_consumers(1).await;
    rig.stop_leaving(&containers, 0).await;
}

async fn the_buffer_of_a_slow_handler_stays_clear_of_it(broker: &Broker, settings: &str) {
    let rig = rig_with(broker, (0..100).map(|id| job(id).takes(3000))).await;
    let containers = rig.start(&format!("{TOLD}, force-stop: true, {settings}")).await;
    sleep(TIMEOUT * 3 / 2).await;
    containers.shutdown().await.unwrap();
    let done = rig.record.done();
    assert!(!done.is_empty() && distinct(done.clone()).len() == done.len(), "{settings}: {done:?}");
    assert_eq!(status(&containers).reconnects, 0, "{settings}");
    rig.wait_for_ready(100 - done.len() as u32).await;
}

async fn a_longer_pause_loses_nothing(broker: &Broker, settings: &str) {
    let rig = rig_with(broker, (0..100).map(|id| job(id).takes(20))).await;
    let containers = rig.start(&format!("{TOLD}, {settings}")).await;
    rig.record.wait_for_calls(1).await;
    containers.pause("work").await.unwrap();
    rig.wait_for_ready(100 - rig.record.done().len() as u32).await;
    sleep(TIMEOUT * 5 / 4).await;
    containers.resume("work").unwrap();
    rig.record.wait_for_done(100).await;
    assert_eq!((rig.record.done().len(), status(&containers).reconnects), (100, 0), "{settings}");
    rig.stop_leaving(&containers, 0).await;
}

/// It probes so often that a return for each probe would pass the delivery limit.
async fn a_longer_outage_loses_nothing(broker: &Broker, settings: &str) {
    let rig = rig_with(broker, (0..100).map(job)).await;
    let end = Instant::now() + TIMEOUT * 2;
    let breaker = "circuit-breaker: { enabled: true, initial-interval: 100ms, max-interval: 200ms }";
    let settings = format!("{TOLD}, {QUICK_RETRY}, {breaker}, {settings}");
    let containers = rig.start_with(&settings, failing_until(end, &rig.record, &rig.queue)).await;
    rig.record.wait_for_event(|event| matches!(event, EventKind::BreakerOpened { .. })).await;
    sleep_until(end).await;
    let dead = async || rig.client.ready(&rig.dlq()).await as usize;
    eventually("all to be handled or dead", async || distinct(rig.record.done()).len() + dead().await == 100).await;
    assert!(dead().await < 30, "{settings}: {} dead letters", dead().await);
    rig.stop_leaving(&containers, 0).await;
}
