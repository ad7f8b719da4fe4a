//! The consumer never stops in silence.

use std::time::Duration;

use rabbit_listener::{
    prelude::*,
    status::{EventKind, ListenerState},
};
use testbed::{
    QueueType::{Classic, Quorum},
    eventually, eventually_eq, unique_name,
};
use tests::script::{Fault, Job, job};
use tokio::time::sleep;

use crate::rig::*;

async fn wait_for_state(containers: &Containers, state: ListenerState) {
    eventually_eq("the state", state, async || status(containers).state).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn thirty_cuts_during_a_backlog_lose_nothing_and_dead_letter_nothing() {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..4000).map(|id| job(id).takes(5))).await;
    let containers = rig.start("concurrency: 4, prefetch: 100").await;
    for _ in 0..30 {
        rig.record.wait_for_calls(rig.record.started().len() + 3).await;
        let before = status(&containers).reconnects;
        rig.link.cut();
        eventually("the loss to be seen", async || status(&containers).reconnects > before).await;
    }
    let whereabouts = async || {
        let (ready, dead) = (rig.client.ready(&rig.queue).await, rig.client.ready(&rig.dlq()).await);
        (distinct(rig.record.done()).len(), ready, status(&containers).unacked, dead)
    };
    eventually_eq("the messages (handled, ready, held, dead-lettered)", (4000, 0, 0, 0), whereabouts).await;
    rig.wait_for_consumers(4).await;
    assert!(rig.record.events().contains(&EventKind::Recovered));
    rig.stop_leaving(&containers, 0).await;
    assert_eq!(rig.client.ready(&rig.dlq()).await, 0);
}

#[tokio::test]
async fn after_a_cut_the_old_call_settles_nothing_and_the_old_buffer_is_not_started() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).takes(1500), job(1).once(Fault::Hang)]).await;
    let containers = rig.start("shutdown-timeout: 500ms").await;
    rig.record.wait_for_calls(1).await;
    rig.link.cut();
    rig.record.wait_for_calls(3).await;
    let calls: Vec<_> = rig.record.calls().iter().map(|call| (call.id, call.meta.redelivered())).collect();
    assert_eq!((calls, status(&containers).reconnects), (vec![(0, false), (0, true), (1, true)], 1));
    rig.stop_leaving(&containers, 1).await;
}

#[tokio::test(start_paused = true)]
async fn reconnects_back_off_and_never_give_up() {
    let model = Model::with([]).await;
    let containers = model.start("").await;
    model.broker.refuse_connections();
    model.broker.cut_connections();
    sleep(Duration::from_secs(3600)).await;
    assert!((1800..3700).contains(&model.broker.connection_attempts()));
    assert!(model.record.events().len() < 10 && !containers.status().is_ready());
    model.broker.accept_connections();
    sleep(Duration::from_millis(2100)).await;
    assert!(containers.status().is_ready());
}

#[tokio::test]
async fn a_silent_link_is_noticed_by_its_heartbeats() {
    let rig = Rig::new(Classic).await;
    let containers = rig.factory("", "requested-heartbeat: 2s").listener(rig.listener()).start().await.unwrap();
    rig.link.freeze();
    wait_for_state(&containers, ListenerState::Unavailable).await;
    rig.link.thaw();
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_handler_that_blocks_the_only_thread_for_three_heartbeats_keeps_the_connection() {
    let rig = Rig::new(Classic).await;
    // Not through the link, which runs on the thread that is blocked.
    let settings = Settings::from_yaml(&yaml(&testbed::amqp_url(), "", "requested-heartbeat: 2s")).unwrap();
    let blocking = async |Json(job): Json<Job>| std::thread::sleep(Duration::from_millis(job.millis));
    let factory = rig.record.factory(settings).listener(Listener::new("work", &rig.queue, blocking));
    let containers = factory.start().await.unwrap();
    rig.publish([job(0).takes(7000), job(1)]).await;
    eventually_eq("the messages handled", 2, async || status(&containers).counts.succeeded).await;
    assert_eq!((status(&containers).reconnects, status(&containers).counts.redelivered), (0, 0));
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_deleted_queue_makes_the_listener_unready_until_it_is_back() {
    for kind in [Classic, Quorum] {
        let rig = Rig::new(kind).await;
        let containers = rig.start("concurrency: 3").await;
        rig.client.delete(&rig.queue).await;
        eventually("the reason", async || status(&containers).reason.is_some_and(|it| it.contains("does not exist")))
            .await;
        assert!(!containers.status().is_ready());
        rig.client.declare(&rig.queue, kind).await;
        rig.publish([job(0)]).await;
        rig.record.wait_for_done(1).await;
        rig.wait_for_consumers(3).await;
        rig.stop_leaving(&containers, 0).await;
    }
}

#[tokio::test]
async fn a_deleted_queue_of_ours_is_declared_again_with_its_bindings() {
    let (rig, exchange) = (Rig::without_queue().await, unique_name("orders"));
    let containers = rig.start_with("", rig.listener().bind(&exchange, "paid")).await;
    rig.client.delete(&rig.queue).await;
    rig.record.wait_for_event(|event| *event == EventKind::Recovered).await;
    rig.client.publish_to(&exchange, "paid", [job(0)]).await;
    rig.record.wait_for_done(1).await;
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn with_one_of_two_queues_missing_the_other_flows_and_it_attaches_when_it_appears() {
    let (rig, late) = (Rig::new(Quorum).await, unique_name("late"));
    let containers = rig.start_with("", rig.listener().queue(&late)).await;
    containers.ready().await.unwrap();
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    assert!(
        status(&containers).state == ListenerState::Degraded && status(&containers).reason.unwrap().contains(&late)
    );
    rig.client.declare(&late, Classic).await;
    rig.client.publish(&late, [job(1)]).await;
    rig.record.wait_for_done(2).await;
    wait_for_state(&containers, ListenerState::Consuming).await;
    assert_eq!(status(&containers).reconnects, 0);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn when_one_of_two_queues_is_deleted_the_other_flows() {
    let rig = Rig::new(Quorum).await;
    let doomed = rig.client.fresh_queue("doomed", Classic).await;
    let containers = rig.start_with("", rig.listener().queue(&doomed)).await;
    containers.ready().await.unwrap();
    rig.client.delete(&doomed).await;
    wait_for_state(&containers, ListenerState::Degraded).await;
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_mismatch_met_while_recovering_is_reported_until_it_is_put_right() {
    let rig = Rig::without_queue().await;
    let topology = format!("topology.queues: [{{ name: {}, arguments: {{ x-max-length: 222 }} }}]", rig.queue);
    let containers = rig.factory("", &topology).listener(rig.listener()).start().await.unwrap();
    rig.link.refuse();
    rig.link.cut();
    rig.client.delete(&rig.queue).await;
    rig.client.declare_with(&rig.queue, Quorum, testbed::table([("x-max-length", 111.into())])).await;
    rig.link.accept();
    let says_why = async || status(&containers).reason.is_some_and(|reason| reason.contains("x-max-length"));
    testbed::eventually("the reason", says_why).await;
    rig.client.delete(&rig.queue).await;
    wait_for_state(&containers, ListenerState::Consuming).await;
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_listener_that_an_exclusive_consumer_shuts_out_is_not_ready_and_says_why() {
    let rig = Rig::new(Classic).await;
    let owner = rig.start_with("", rig.listener().exclusive()).await;
    owner.ready().await.unwrap();
    let containers = rig.start("").await;
    wait_for_state(&containers, ListenerState::Unavailable).await;
    assert!(status(&containers).reason.unwrap().contains("exclusive"));
    owner.shutdown().await.unwrap();
    wait_for_state(&containers, ListenerState::Consuming).await;
    rig.stop_leaving(&containers, 0).await;
}
