//! Queue order, order per key, and order across instances.

use std::time::Duration;

use rabbit_listener::{prelude::*, status::ListenerState};
use testbed::{
    QueueType::{Classic, Quorum},
    Signal, eventually, eventually_eq,
    lapin::{BasicProperties, types::AMQPValue},
    table,
};
use tests::script::{Fault, Job, job};
use tokio::time::sleep;

use crate::rig::*;

/// Also checks that no two calls of one key overlapped.
fn assert_ordered(record: &Record) {
    let done: Vec<_> = record.calls().into_iter().filter(|call| call.succeeded.is_some()).collect();
    assert_in_order_per_key(done.iter().map(|call| (call.id, call.key)));
    let mut ends = std::collections::HashMap::new();
    for call in done {
        assert!(ends.insert(call.key, call.succeeded).flatten().is_none_or(|end| end <= call.started), "{call:?}");
    }
}

fn uneven(count: u32, keys: u32) -> impl Iterator<Item = Job> {
    (0..count).map(move |id| job(id).key(id * 7 % keys).takes(u64::from(id % 5)).fails(u32::from(id % 41 == 0)))
}

#[tokio::test]
async fn with_one_worker_a_failing_message_is_not_overtaken() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).fails(2), job(1).always(Fault::Transient), job(2)]).await;
    let containers = rig.start(QUICK_RETRY).await;
    rig.record.wait_for_done(2).await;
    assert_eq!(rig.record.started(), [0, 0, 0, 1, 1, 1, 2]);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_waiting_key_holds_only_itself() {
    let stuck = [job(0).key(1).fails(1), job(1).key(1), job(2).key(2).takes(50_000), job(3).key(2)];
    let model = Model::with(stuck.into_iter().chain((4..500).map(|id| job(id).key(id).takes(1)))).await;
    let listener = model.record.listener("work").queue("work").order_by(|job: &Job| job.key);
    model.factory("concurrency: 2, retry.initial-interval: 30s", "").listener(listener).start().await.unwrap();
    sleep(Duration::from_secs(5)).await;
    assert_eq!((model.record.done().len(), model.broker.consumers("work")), (496, 1));
    model.record.wait_for_done(500).await;
    assert_ordered(&model.record);
    assert_eq!(model.broker.queue_names(), ["work", "work.dlq"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_source_of_a_key_keeps_its_order_and_runs_keys_in_parallel() {
    for source in ["json:/key", "header:tenant", "routing-key", "queue"] {
        let rig = Rig::new(Classic).await;
        let other = rig.client.fresh_queue("other", Classic).await;
        let key_of = |key| format!("{}.{key}", rig.queue);
        for (key, queue) in [(0, &rig.queue), (1, if source == "queue" { &other } else { &rig.queue })] {
            rig.client.bind(queue, "amq.direct", &key_of(key)).await;
            let properties = BasicProperties::default().with_headers(table([("tenant", AMQPValue::LongUInt(key))]));
            let jobs = (0..50).map(|n| job(50 * key + n).key(key).takes(1).fails(u32::from(n % 10 == 0)));
            rig.client.publish_to("amq.direct", &key_of(key), jobs.map(|job| (job.json(), properties.clone()))).await;
        }
        let settings = format!("concurrency: 8, order-by: '{source}', retry.initial-interval: 200ms");
        let containers = rig.start_with(&settings, rig.listener().queue(&other)).await;
        rig.record.wait_for_done(100).await;
        assert_ordered(&rig.record);
        assert!(rig.record.calls_of(50)[0].started < rig.record.calls_of(49)[0].started, "{source}");
        assert!(rig.record.calls_of(0)[0].started < rig.record.calls_of(99)[0].started, "{source}");
        rig.stop_leaving(&containers, 0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn messages_without_a_key_share_one() {
    let model = Model::with((0..50).map(|id| job(id).takes(u64::from(50 - id)))).await;
    model.start("concurrency: 8, order-by: 'header:absent'").await;
    model.record.wait_for_done(50).await;
    assert_ordered(&model.record);
}

#[tokio::test(flavor = "multi_thread")]
async fn order_holds_through_scaling_retuning_pauses_cuts_and_restarts() {
    let rig = Rig::new(Quorum).await;
    rig.publish(uneven(9000, 60)).await;
    let (settings, mut seen) = (format!("concurrency: 2-16, {QUICK_RETRY}"), 0);
    let start = async || rig.start_with(&settings, rig.listener().order_by(|job: &Job| job.key)).await;
    let mut containers = start().await;
    for step in 0..8 {
        seen += 800;
        rig.record.wait_for_done(seen).await;
        match step % 4 {
            0 => containers.retune("work", [("concurrency", "3-9")]).unwrap(),
            1 => rig.link.cut(),
            2 => {
                containers.pause("work").await.unwrap();
                containers.resume("work").unwrap();
            }
            _ => {
                containers.shutdown().await.unwrap();
                containers = start().await;
            }
        }
    }
    rig.record.wait_for_done(9000).await;
    assert_ordered(&rig.record);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn after_a_cut_a_key_is_not_started_while_its_old_call_runs() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).takes(3000), job(1)]).await;
    let containers = rig.start("concurrency: 4, order-by: 'json:/key'").await;
    rig.record.wait_for_calls(1).await;
    rig.link.cut();
    rig.record.wait_for_done(2).await;
    assert_eq!(rig.record.started(), [0, 0, 1]);
    assert_ordered(&rig.record);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test(start_paused = true)]
async fn keyed_batches_keep_order_when_items_and_whole_batches_fail() {
    let model = Model::with(uneven(3000, 20)).await;
    let handler = async |batch: Batch<Json<Job>>, State(record): State<Record>| {
        let first_bad = (0..batch.len()).find(|&index| batch.meta(index).attempt() <= batch[index].failures);
        match first_bad {
            Some(index) if batch[index].id.is_multiple_of(2) => return Err(Failure::transient("the whole batch")),
            Some(index) => batch.fail_and_return_rest(index, "one item"),
            None => {}
        }
        for index in 0..first_bad.unwrap_or(batch.len()) {
            record.run(*batch[index], batch.meta(index).clone()).await?;
        }
        Ok(())
    };
    let listener = Listener::new("work", "work", handler).order_by(|job: &Job| job.key);
    let factory = model.factory(&format!("concurrency: 4, batch-size: 25, {QUICK_RETRY}"), "");
    factory.state(model.record.clone()).listener(listener).start().await.unwrap();
    model.record.wait_for_done(3000).await;
    assert_ordered(&model.record);
    assert_eq!(model.record.done().len(), 3000);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_instances_hand_a_single_active_consumer_queue_back_and_forth_in_order() {
    let rig = Rig::without_queue().await;
    rig.client.declare_with(&rig.queue, Quorum, table([("x-single-active-consumer", true.into())])).await;
    rig.publish(uneven(12_000, 40)).await;
    let settings = format!("concurrency: 8, order-by: 'json:/key', {QUICK_RETRY}");
    let mut services = vec![rig.spawn(&settings)];
    for active in 0..5 {
        services[active].wait_for_line("work: consuming").await;
        services.push(rig.spawn(&settings));
        services[active + 1].wait_for_line("work: consuming").await;
        eventually("work to be done", async || services[active].stdout().len() > 1000).await;
        assert!(services[active + 1].stdout().is_empty(), "the standby worked");
        services[active].signal(Signal::TERM);
        assert!(services[active].wait().await.success());
    }
    services[5].wait_for_line("done").await;
    eventually_eq("the messages handled", 12_000, async || distinct(ids(&done_by(&services))).len()).await;
    let done = done_by(&services);
    assert_in_order_per_key(done.iter().map(|report| (report.id, report.key)));
    assert_eq!(done.len(), 12_000);
}

#[tokio::test]
async fn a_refused_exclusive_instance_stands_by_healthy_and_takes_over() {
    let rig = Rig::new(Classic).await;
    let first = rig.start_with("concurrency: 3", rig.listener().exclusive()).await;
    let second = rig.start_with("concurrency: 3", rig.listener().exclusive()).await;
    assert!(status(&second).state == ListenerState::Standby && second.status().is_ready());
    assert_eq!(rig.client.consumers(&rig.queue).await, 1);
    first.shutdown().await.unwrap();
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    assert_eq!((status(&second).state, status(&second).reconnects), (ListenerState::Consuming, 0));
    rig.stop_leaving(&second, 0).await;
}

#[tokio::test]
async fn the_consumer_with_the_higher_priority_is_served_first() {
    let (rig, favourite) = (Rig::new(Quorum).await, Record::default());
    let low = rig.start_with("", rig.listener().priority(-1)).await;
    let high = rig.start_with("", favourite.listener("work").queue(&rig.queue).priority(10)).await;
    rig.publish((0..50).map(job)).await;
    favourite.wait_for_done(50).await;
    assert!(rig.record.started().is_empty());
    low.shutdown().await.unwrap();
    rig.stop_leaving(&high, 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_instances_share_16_partitions_and_order_survives_a_kill() {
    let rig = Rig::without_queue().await;
    let settings = format!("partitions: 16, concurrency: 8, order-by: 'json:/key', {QUICK_RETRY}");
    let publisher = Publisher::connect(&Settings::from_yaml(&yaml(&testbed::amqp_url(), "", "")).unwrap());
    let publish = async |jobs: Vec<Job>| {
        let message = |job: Job| Message::json(&job).unwrap().to_partition(&rig.queue, 16, job.key.to_string());
        assert!(publisher.send_all(jobs.into_iter().map(message)).await.iter().all(Result::is_ok));
    };
    let mut services: Vec<_> = (0..3).map(|_| rig.spawn(&settings)).collect();
    for service in &services {
        service.wait_for_line("work: consuming").await;
    }
    let jobs: Vec<_> = uneven(12_000, 200).collect();
    // Priorities are drawn at random, so about one instance in 650 ranks highest nowhere. It is started again.
    for round in 0..3 {
        publish(jobs[round * 500..][..500].to_vec()).await;
        eventually("the first messages", async || done_by(&services).len() >= (round + 1) * 500).await;
        for idle in services.iter_mut().filter(|service| round < 2 && service.stdout().is_empty()) {
            *idle = rig.spawn(&settings);
            idle.wait_for_line("work: consuming").await;
        }
    }
    // Older brokers only fail over.
    let working = services.iter().filter(|service| !service.stdout().is_empty()).count();
    assert!(working == 3 || testbed::is_rabbitmq_3(), "{working} instances had work");

    let victim = (0..3).max_by_key(|&index| services[index].stdout().len()).unwrap();
    let before = services[victim].stdout().len();
    let kill = async {
        eventually("load", async || services[victim].stdout().len() > before + 1000).await;
        services[victim].signal(Signal::KILL);
    };
    tokio::join!(publish(jobs[1500..].to_vec()), kill);
    eventually_eq("the messages handled", 12_000, async || distinct(ids(&done_by(&services))).len()).await;
    assert_in_order_per_key(done_by(&services).iter().map(|report| (report.id, report.key)));

    for count in [8, 17] {
        let error = rig.factory("", "").listener(rig.listener().partitions(count)).start().await.unwrap_err();
        assert!(error.to_string().contains("changed count"), "{error}");
    }
}
