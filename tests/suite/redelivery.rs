//! A message that keeps coming back.

use testbed::{QueueType::Quorum, Signal, eventually};
use tests::script::{Fault, job};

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
    testbed::eventually_eq("the messages handled or dead-lettered", 150, accounted).await;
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
async fn a_suspect_that_hangs_does_not_stop_the_other_workers() {
    let model = Model::with([]).await;
    model.publish("work.suspects", [job(0).always(Fault::Hang)]).await;
    model.start("concurrency: 4").await;
    model.record.wait_for_calls(1).await;
    model.publish("work", (1..50).map(job)).await;
    tokio::time::sleep(std::time::Duration::from_secs(29)).await;
    assert_eq!(model.record.started(), [0]);
    model.record.wait_for_done(49).await;
}
