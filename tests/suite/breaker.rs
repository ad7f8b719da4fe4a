//! An outage leaves the backlog in its queue.

use std::time::Duration;

use rabbit_listener::{
    prelude::*,
    status::{EventKind, ListenerState},
};
use testbed::{QueueType::Quorum, eventually};
use tests::script::{Fault, Job, job};
use tokio::time::{Instant, sleep, sleep_until};

use crate::rig::*;

const ON: &str = "circuit-breaker.enabled: true";

/// Every call fails until then.
pub(crate) fn failing_until(end: Instant, record: &Record, queue: &str) -> Listener {
    let record = record.clone();
    Listener::new("work", queue, move |Json(job): Json<Job>, meta: Meta| {
        let (record, job) = (record.clone(), if Instant::now() < end { job.always(Fault::Transient) } else { job });
        async move { record.run(job, meta).await }
    })
}

async fn a_12_second_outage(settings: &str) -> Record {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..3000).map(|id| job(id).key(id % 50))).await;
    let end = Instant::now() + Duration::from_secs(12);
    let containers = rig.start_with(&format!("{ON}, {settings}"), failing_until(end, &rig.record, &rig.queue)).await;
    rig.record.wait_for_event(|event| matches!(event, EventKind::BreakerOpened { .. })).await;
    eventually("the backlog to be back in its queue", async || {
        let (ready, dead) = (rig.client.ready(&rig.queue).await, rig.client.ready(&rig.dlq()).await);
        ready + dead == 3000 && rig.client.consumers(&rig.queue).await == 0
    })
    .await;
    assert!(status(&containers).state == ListenerState::BreakerOpen && !containers.status().is_ready());
    sleep_until(end).await;
    let (calls, dead) =
        (rig.record.calls().iter().filter(|it| it.started < end).count(), rig.client.ready(&rig.dlq()).await);
    assert!(calls < 500 && dead < 30, "{calls} calls, {dead} dead letters");

    rig.record.wait_for_done(3000 - dead as usize).await;
    assert!(rig.record.events().contains(&EventKind::BreakerClosed) && containers.status().is_ready());
    rig.stop_leaving(&containers, 0).await;
    assert_eq!((rig.record.done().len() as u32, rig.client.ready(&rig.dlq()).await), (3000 - dead, dead));
    rig.record
}

#[tokio::test]
async fn an_outage_leaves_an_unordered_backlog_queued() {
    a_12_second_outage("concurrency: 10").await;
}

#[tokio::test]
async fn an_outage_leaves_the_default_listener_in_order() {
    assert!(a_12_second_outage("").await.done().is_sorted());
}

#[tokio::test]
async fn an_outage_leaves_keys_in_order() {
    let record = a_12_second_outage("concurrency: 8, order-by: 'json:/key'").await;
    assert_in_order_per_key(record.done().into_iter().map(|id| (id, id % 50)));
}

#[tokio::test(start_paused = true)]
async fn one_poison_message_does_not_open_it() {
    let model = Model::with([job(0).always(Fault::Transient), job(1)]).await;
    model.start(&format!("{ON}, retry: {{ max-attempts: 40, max-interval: 1s }}")).await;
    model.record.wait_for_done(1).await;
    assert!(!model.record.events().iter().any(|event| matches!(event, EventKind::BreakerOpened { .. })));
}

#[tokio::test(start_paused = true)]
async fn poison_does_not_keep_it_open() {
    for settings in ["concurrency: 4", "ordering: strict"] {
        // Enough to open it, and one more at the head when it probes.
        let model =
            Model::with((0..100).map(|id| if id < 4 { job(id).always(Fault::Transient) } else { job(id).takes(5000) }))
                .await;
        let containers = model.start(&format!("{ON}, circuit-breaker.failure-threshold: 4, {settings}")).await;
        sleep(Duration::from_secs(1800)).await;
        assert!(model.record.events().contains(&EventKind::BreakerClosed), "{settings}");
        assert_eq!((distinct(model.record.done()).len(), model.left("work.dlq")), (96, 4), "{settings}");
        assert!(containers.status().is_ready());
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_or_a_pause_of_hours_loses_nothing_to_the_delivery_limit() {
    for settings in ["concurrency: 4", "ordering: strict"] {
        let model = Model::with((0..500).map(job)).await;
        let end = Instant::now() + Duration::from_secs(3 * 3600);
        let factory = model.factory(&format!("{ON}, {settings}"), "");
        let containers = factory.listener(failing_until(end, &model.record, "work")).start().await.unwrap();
        sleep_until(end).await;
        containers.pause("work").await.unwrap();
        sleep(Duration::from_secs(3 * 3600)).await;
        assert_eq!(model.broker.unacked("work"), 0);
        containers.resume("work").unwrap();
        let dead = model.left("work.dlq");
        assert!(dead < 15, "{settings}: {dead}");
        model.record.wait_for_done(500 - dead).await;
    }
}
