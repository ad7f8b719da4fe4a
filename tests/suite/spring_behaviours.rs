//! Behaviours from Spring's own tests that no other topic covers. docs/from-spring.md lists all 46.

use std::time::Duration;

use rabbit_listener::prelude::*;
use testbed::{QueueType, amqp_url, eventually_eq};
use tests::script::job;

use crate::rig::{Model, Rig, header, sorted, status, up_to, yaml};

fn jobs(ids: std::ops::Range<u32>) -> impl Iterator<Item = String> {
    ids.map(|id| job(id).json())
}

#[tokio::test]
async fn one_listener_serves_two_queues_with_one_worker_or_several() {
    for workers in [1, 3] {
        let rig = Rig::new(QueueType::Classic).await;
        let second = rig.client.fresh_queue("second", QueueType::Classic).await;
        rig.publish(jobs(0..50)).await;
        rig.client.publish(&second, jobs(50..100)).await;
        let containers = rig.start_with(&format!("concurrency: {workers}"), rig.listener().queue(&second)).await;

        rig.record.wait_for_done(100).await;
        eventually_eq("the consumers", workers, async || rig.client.consumers(&second).await).await;
        rig.stop_leaving(&containers, 0).await;
        assert_eq!((sorted(rig.record.started()), rig.client.ready(&second).await), (up_to(100), 0));
    }
}

#[tokio::test]
async fn the_consumer_count_follows_retuning_and_ends_at_none() {
    let rig = Rig::new(QueueType::Classic).await;
    let containers = rig.start("concurrency: 4, ordering: none").await;
    rig.wait_for_consumers(4).await;
    for workers in [1, 2] {
        containers.retune("work", [("concurrency", workers)]).unwrap();
        rig.wait_for_consumers(workers).await;
    }
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn under_load_the_minimum_never_moves_the_workers_and_a_lower_maximum_does() {
    let rig = Rig::new(QueueType::Classic).await;
    rig.publish((0..5000).map(|_| "")).await;
    let slow = Listener::new("work", &rig.queue, async || tokio::time::sleep(Duration::from_millis(100)).await);
    let containers = rig.start_with("concurrency: 2, max-concurrency: 5, prefetch: 2", slow).await;
    rig.wait_for_consumers(5).await;

    assert!(containers.retune("work", [("concurrency", 6)]).is_err());
    for minimum in [4, 1] {
        containers.retune("work", [("concurrency", minimum)]).unwrap();
        let calls = status(&containers).calls;
        testbed::eventually("further calls", async || status(&containers).calls > calls + 20).await;
        assert_eq!(status(&containers).workers, 5);
    }
    containers.retune("work", [("max-concurrency", 3)]).unwrap();
    rig.wait_for_consumers(3).await;
    containers.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_idle_listener_stops_at_once() {
    let containers = Model::with([]).await.start("concurrency: 3").await;
    let asked = tokio::time::Instant::now();
    containers.shutdown().await.unwrap();
    assert!(asked.elapsed() < Duration::from_secs(1), "{:?}", asked.elapsed());
}

#[tokio::test]
async fn a_wrong_login_fails_the_start_without_showing_the_password() {
    let url = amqp_url();
    let (scheme, rest) = url.split_once("://").unwrap();
    let wrong = format!("{scheme}://nobody:s3cret@{}", rest.rsplit('@').next().unwrap());
    let factory = ContainerFactory::new(Settings::from_yaml(&yaml(&wrong, "", "")).unwrap()).without_annotated();
    let error = factory.listener(Listener::new("work", "work", async || ())).start().await.unwrap_err().to_string();
    assert!(error.contains("nobody") && !error.contains("s3cret"), "{error}");
}

#[tokio::test]
async fn a_connection_lost_in_the_middle_of_the_set_up_is_tried_again() {
    let rig = Rig::without_queue().await;
    // Each of the set-up's many round trips is slow, so that the cut falls among them.
    rig.link.delay(Duration::from_millis(50));
    let cut_once_declared = async {
        testbed::eventually("the queue", async || rig.client.exists(&rig.queue).await).await;
        rig.link.cut();
        rig.link.delay(Duration::ZERO);
    };
    let (containers, ()) = tokio::join!(rig.start_with("", rig.listener().declare()), cut_once_declared);

    rig.publish(jobs(0..1)).await;
    rig.record.wait_for_done(1).await;
    assert!(rig.client.exists(&rig.dlq()).await);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn an_undecodable_body_is_dead_lettered_in_manual_mode_too() {
    let rig = Rig::new(QueueType::Classic).await;
    rig.publish(["torn"]).await;
    let manual = Listener::new("work", &rig.queue, async |ack: Ack, _: Json<u32>| ack.ack());
    let containers = rig.start_with("", manual).await;
    assert_eq!(header(&rig.dead_letters(1).await[0], "x-listener-failure").unwrap(), "undecodable");
    rig.stop_leaving(&containers, 0).await;
}
