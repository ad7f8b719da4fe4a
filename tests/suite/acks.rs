//! Who settles a message, and when.

use std::time::Duration;

use rabbit_listener::prelude::*;
use testbed::{QueueType::Quorum, eventually, eventually_eq};
use tests::script::{Fault, Job, job};
use tokio::{sync::mpsc, time::sleep};

use crate::rig::*;

#[tokio::test]
async fn a_bad_message_after_two_slow_good_ones_is_dead_lettered_alone_and_they_are_not_acked_early() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).once(Fault::Hang), job(1).once(Fault::Hang), job(2).always(Fault::Permanent), job(3)]).await;
    let containers = rig.start("concurrency: 4, shutdown-timeout: 1s").await;
    rig.record.wait_for_done(1).await;
    assert_eq!(rig.dead_letters(1).await[0].data, job(2).always(Fault::Permanent).json().into_bytes());
    rig.stop_leaving(&containers, 2).await;
    let mut left = rig.client.take_texts(&rig.queue).await;
    left.sort();
    assert_eq!(left, [0, 1].map(|id| job(id).once(Fault::Hang).json()));
}

#[tokio::test]
async fn a_manual_handler_acks_retries_or_dead_letters_and_the_container_settles_what_it_leaves() {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..7).map(|id| job(id).json()).chain(["torn".to_owned()])).await;
    let handler = async |Json(job): Json<Job>, meta: Meta, ack: Ack, State(record): State<Record>| {
        record.run(job, meta.clone()).await?;
        match (job.id, meta.attempt()) {
            (1, 1) => ack.retry("not yet"),
            (2, _) => ack.dead_letter("never"),
            (3, _) => drop(ack),
            (4, _) => return Err(Failure::permanent("the error decides")),
            (5, 1) => drop(tokio::spawn(async move { drop((sleep(Duration::from_millis(50)).await, ack)) })),
            (6, _) => {
                ack.ack();
                return Err(Failure::permanent("too late"));
            }
            _ => ack.ack(),
        }
        Ok(())
    };
    let factory = rig.factory(QUICK_RETRY, "").state(rig.record.clone());
    let containers = factory.listener(Listener::new("work", &rig.queue, handler)).start().await.unwrap();
    let letters = rig.dead_letters(4).await;
    let reasons: Vec<_> = letters.iter().map(|letter| header(letter, "x-listener-failure").unwrap()).collect();
    assert_eq!(reasons, ["permanent", "exhausted", "permanent", "undecodable"]);
    assert_eq!(rig.record.started(), [0, 1, 1, 2, 3, 3, 3, 4, 5, 5, 6]);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn an_ack_may_move_to_another_task_and_holds_no_worker_meanwhile() {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..6).map(job)).await;
    let (sender, mut acks) = mpsc::unbounded_channel();
    let handler = move |ack: Ack| sender.send(ack).unwrap();
    let containers = rig
        .start_with("ordering: none, prefetch: 6, shutdown-timeout: 1s", Listener::new("work", &rig.queue, handler))
        .await;
    eventually_eq("the acks handed over", 6, async || acks.len()).await;
    let kept = acks.recv().await;
    (0..5).for_each(|_| acks.try_recv().unwrap().ack());
    eventually_eq("the acked", 5, async || status(&containers).counts.succeeded).await;
    rig.stop_leaving(&containers, 1).await;
    drop(kept);
}

#[tokio::test]
async fn mode_none_acks_only_what_has_started() {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..10).map(|id| job(id).once(Fault::Hang))).await;
    let containers = rig.start("acknowledge-mode: none, concurrency: 2, prefetch: 3, shutdown-timeout: 1s").await;
    rig.record.wait_for_calls(2).await;
    rig.wait_for_ready(2).await;
    rig.stop_leaving(&containers, 8).await;
}

#[tokio::test]
async fn mode_none_still_retries_and_a_stop_returns_what_waits() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).always(Fault::Permanent), job(1).fails(1)]).await;
    let containers = rig.start("acknowledge-mode: none, retry.initial-interval: 10m").await;
    rig.dead_letters(1).await;
    eventually("the failure", async || status(&containers).counts.retried == 1).await;
    rig.stop_leaving(&containers, 1).await;
    let containers = rig.start("acknowledge-mode: none").await;
    rig.record.wait_for_done(1).await;
    assert_eq!(rig.record.calls_of(1).iter().map(|call| call.meta.attempt()).collect::<Vec<_>>(), [1, 2]);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test(start_paused = true)]
async fn mode_none_does_not_take_the_backlog_into_memory_during_an_outage() {
    let model = Model::with((0..5000).map(|id| job(id).always(Fault::Transient))).await;
    model.start("acknowledge-mode: none, concurrency: 2, prefetch: 10, retry.initial-interval: 10s").await;
    sleep(Duration::from_secs(5)).await;
    assert!(model.broker.ready("work").len() > 4900);
}

#[tokio::test(start_paused = true)]
async fn a_shared_manual_default_does_not_make_a_handler_manual_and_skipped_messages_are_acked() {
    let model = Model::with((0..3).map(job)).await;
    let handler =
        async |Json(job): Json<Job>| [None, Some(Skipped::Duplicate), Some(Skipped::Outdated)][job.id as usize];
    let factory = model.factory("acknowledge-mode: manual", "").listener(Listener::new("work", "work", handler));
    let containers = factory.start().await.unwrap();
    eventually_eq("the messages left", 0, async || model.left("work")).await;
    let counts = status(&containers).counts;
    assert_eq!((counts.succeeded, counts.duplicates, counts.outdated, counts.failed), (1, 1, 1, 0));
}
