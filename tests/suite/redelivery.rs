//! A message that keeps coming back.

use std::time::Duration;

use testbed::{QueueType::Quorum, Signal, eventually, eventually_eq};
use tests::script::{Fault, Job, job};
use tokio::time::sleep;

use crate::rig::*;

async fn one_aborting_message_among_200(settings: &str) -> Vec<u32> {
    let rig = Rig::new(Quorum).await;
    let culprit = job(20).always(Fault::Abort);
    rig.publish((0..200).map(|id| if id == 20 { culprit } else { job(id).takes(3) })).await;
    let mut services = vec![rig.spawn(settings)];
    eventually("the culprit to be found and the rest handled", async || {
        if !services.last_mut().unwrap().is_running() {
            services.push(rig.spawn(settings));
        }
        distinct(ids(&done_by(&services))).len() == 199 && rig.client.ready(&rig.dlq()).await > 0
    })
    .await;
    let last = services.last_mut().unwrap();
    last.signal(Signal::TERM);
    assert!(last.wait().await.success());
    let letter = rig.dead_letters(1).await.remove(0);
    assert_eq!(
        (header(&letter, "x-listener-failure").unwrap(), letter.data),
        ("redelivery-limit".into(), culprit.json().into_bytes())
    );
    rig.wait_for_ready(0).await;
    ids(&done_by(&services))
}

#[tokio::test]
async fn a_message_that_aborts_an_ordered_listener_takes_no_neighbour_and_breaks_no_order() {
    let done = one_aborting_message_among_200("prefetch: 250").await;
    assert_in_order_per_key(done.into_iter().map(|id| (id, 0)));
}

#[tokio::test]
async fn a_message_that_aborts_four_workers_takes_no_neighbour() {
    one_aborting_message_among_200("concurrency: 4, prefetch: 250").await;
}

/// Returns how many were dead-lettered.
async fn restarts_while_messages_sit_prefetched(settings: &str) -> u32 {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..150).map(|id| job(id).takes(150))).await;
    for _ in 0..25 {
        let (before, containers) = (rig.record.started().len(), rig.start(settings).await);
        eventually("a call", async || rig.record.started().len() > before || rig.client.ready(&rig.dlq()).await > 0)
            .await;
        containers.shutdown().await.unwrap();
    }
    let containers = rig.start(settings).await;
    let accounted = async || distinct(rig.record.done()).len() as u32 + rig.client.ready(&rig.dlq()).await;
    eventually_eq("the messages handled or dead-lettered", 150, accounted).await;
    rig.stop_leaving(&containers, 0).await;
    rig.client.ready(&rig.dlq()).await
}

#[tokio::test]
async fn twenty_five_restarts_cost_an_unordered_listener_nothing() {
    assert_eq!(restarts_while_messages_sit_prefetched("concurrency: 2, prefetch: 100, force-stop: true").await, 0);
}

#[tokio::test]
async fn twenty_five_restarts_make_an_ordered_listener_dead_letter_rather_than_lose() {
    assert!(restarts_while_messages_sit_prefetched("").await > 0);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_broker_drops_while_its_copy_cannot_leave_is_not_lost() {
    for settings in ["concurrency: 4, prefetch: 1", ""] {
        let model = Model::with((0..4).map(|id| job(id).always(Fault::Permanent))).await;
        model.broker.block_publishers();
        let _containers = model.start(settings).await;
        while model.left("work") > 0 {
            sleep(Duration::from_millis(5)).await;
            model.broker.cut_connections();
            while model.left("work") > 0 && model.broker.unacked("work") == 0 {
                sleep(Duration::from_millis(1)).await;
            }
        }
        sleep(Duration::from_secs(5)).await;
        model.broker.unblock_publishers();
        sleep(Duration::from_secs(60)).await;
        let letters = model.broker.ready("work.dlq");
        let dead = letters.iter().map(|letter| serde_json::from_slice::<Job>(&letter.body).unwrap().id);
        assert_eq!(distinct(dead.collect()), up_to(4), "with {settings:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn cuts_that_come_before_the_deliveries_arrive_do_not_use_up_their_limit() {
    let rig = Rig::new(Quorum).await;
    rig.link.delay(Duration::from_millis(25));
    let containers = rig.start("concurrency: 2, prefetch: 100").await;
    rig.wait_for_consumers(2).await;
    rig.link.freeze();
    rig.publish((0..100).map(job)).await;
    for _ in 0..23 {
        rig.link.refuse();
        rig.link.cut();
        rig.link.thaw();
        rig.wait_for_consumers(0).await;
        rig.link.accept();
        let consumes = async { while rig.client.consumers(&rig.queue).await == 0 {} };
        tokio::time::timeout(testbed::PATIENCE, consumes).await.unwrap();
    }
    rig.link.delay(Duration::ZERO);
    rig.record.wait_for_done(100).await;
    eventually_eq("the window", 200, async || status(&containers).window).await;
    rig.stop_leaving(&containers, 0).await;
    assert_eq!(rig.client.ready(&rig.dlq()).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_suspect_that_hangs_does_not_stop_the_other_workers() {
    let model = Model::with([]).await;
    model.publish("work.suspects", [job(0).always(Fault::Hang)]).await;
    model.start("concurrency: 4").await;
    model.record.wait_for_calls(1).await;
    model.publish("work", (1..50).map(job)).await;
    sleep(Duration::from_secs(29)).await;
    assert_eq!(model.record.started(), [0]);
    model.record.wait_for_done(49).await;
}
