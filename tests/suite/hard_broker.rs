//! Faults that take a broker of the test's own: its limits, its permissions, its alarms and its death.

use std::time::Duration;

use rabbit_listener::{prelude::*, status::ListenerState};
use testbed::{
    Broker,
    QueueType::{Classic, Quorum},
    eventually, eventually_eq,
    lapin::BasicProperties,
};
use tests::script::{Fault, job};
use tokio::time::{sleep, timeout};

use crate::rig::*;

/// One test, because each start of a broker is costly and these faults would disturb each other.
#[tokio::test(flavor = "multi_thread")]
async fn listeners_outlast_what_a_broker_does_to_them() {
    let mut broker = Broker::start().unwrap();
    a_closed_connection_gets_the_same_consumers_again(&broker).await;
    the_start_says_what_a_user_may_not_do(&broker).await;
    another_users_message_is_delayed_and_dead_lettered(&broker).await;
    acks_flow_during_a_memory_alarm_and_failures_wait(&broker).await;
    workers_share_consumers_where_the_broker_limits_them(&broker).await;
    a_killed_broker_is_waited_for(&mut broker).await;
}

async fn rig(broker: &Broker) -> Rig {
    let rig = Rig::at(&broker.url()).await;
    rig.client.declare(&rig.queue, Quorum).await;
    rig
}

async fn a_closed_connection_gets_the_same_consumers_again(broker: &Broker) {
    let mut rig = rig(broker).await;
    let containers = rig.start("concurrency: 3, prefetch: 7").await;
    broker.ctl(&["close_all_connections", "for a test"]).unwrap();
    eventually_eq("the reconnects", 1, async || status(&containers).reconnects).await;
    rig.client = testbed::Client::connect_to(&broker.url()).await;
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    let consumers = broker.ctl(&["list_consumers", "prefetch_count", "--silent"]).unwrap();
    assert_eq!(consumers.split_whitespace().collect::<Vec<_>>(), ["7"; 3]);
    rig.stop_leaving(&containers, 0).await;
}

fn limited_url(broker: &Broker) -> String {
    broker.url().replace("guest:guest", "limited:secret")
}

async fn the_start_says_what_a_user_may_not_do(broker: &Broker) {
    let rig = rig(broker).await;
    broker.ctl(&["add_user", "limited", "secret"]).unwrap();
    let start = async |simple: &str| {
        let url = limited_url(broker);
        rig.record.factory(Settings::from_yaml(&yaml(&url, simple, "")).unwrap()).listener(rig.listener()).start().await
    };
    let assert_says = async |simple, parts: &[&str]| {
        let error = start(simple).await.unwrap_err().to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    };

    broker.ctl(&["set_permissions", "limited", "^$", "^$", ".*"]).unwrap();
    assert_says("", &["amq.default", &rig.dlq(), "Grant", "dead-letter.mode"]).await;
    let containers = start("dead-letter.mode: reject").await.unwrap();
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    rig.stop_leaving(&containers, 0).await;

    rig.client.declare(&rig.dlq(), Classic).await;
    broker.ctl(&["set_permissions", "limited", "^$", ".*", "dlq"]).unwrap();
    assert_says("concurrency: 2, retry.initial-interval: 1m", &[".retry.60000", "retry.delay-queues"]).await;
    assert_says("", &["read permission", &rig.queue]).await;
}

async fn another_users_message_is_delayed_and_dead_lettered(broker: &Broker) {
    let rig = rig(broker).await;
    broker.ctl(&["set_permissions", "limited", ".*", ".*", ".*"]).unwrap();
    let of_guest = BasicProperties::default().with_user_id("guest".into());
    rig.publish([(job(0).takes(2).always(Fault::Transient).json(), of_guest)]).await;
    let settings = Settings::from_yaml(&yaml(&limited_url(broker), ON_THE_BROKER, "")).unwrap();
    let containers = rig.record.factory(settings).listener(rig.listener()).start().await.unwrap();
    assert_eq!(header(&rig.dead_letters(1).await[0], "x-listener-user-id").unwrap(), "guest");
    assert!(rig.record.calls()[2].meta.headers().contains_key("x-listener-failed-at"), "it waited in memory");
    rig.stop_leaving(&containers, 0).await;
}

async fn acks_flow_during_a_memory_alarm_and_failures_wait(broker: &Broker) {
    let rig = rig(broker).await;
    rig.publish((0..600).map(|id| if id < 200 && id % 40 != 0 { job(id) } else { job(id).always(Fault::Permanent) }))
        .await;
    broker.ctl(&["set_vm_memory_high_watermark", "0.000001"]).unwrap();
    let settings = "concurrency: 2, prefetch: 10, shutdown-timeout: 1s";
    let containers = rig.start(settings).await;
    rig.record.wait_for_done(195).await;
    eventually_eq("the failures that wait", 20, async || status(&containers).waiting).await;
    sleep(Duration::from_millis(500)).await;
    assert_eq!(rig.record.started().len(), 215);
    // Far below every other limit that could end a stop whose copies are blocked.
    timeout(Duration::from_secs(8), containers.shutdown()).await.unwrap().unwrap();
    rig.wait_for_ready(405).await;

    let containers = rig.start(settings).await;
    broker.ctl(&["set_vm_memory_high_watermark", "0.6"]).unwrap();
    eventually_eq("the dead letters", 405, async || status(&containers).counts.dead_lettered()).await;
    assert!(rig.client.ready(&rig.dlq()).await >= 405);
    rig.stop_leaving(&containers, 0).await;
}

async fn workers_share_consumers_where_the_broker_limits_them(broker: &Broker) {
    // RabbitMQ 3.10 has no such limit, and gives each worker its consumer.
    let consumers = if broker.version().starts_with("3.10") { 8 } else { 3 };
    broker.ctl(&["eval", "application:set_env(rabbit, consumer_max_per_channel, 3)."]).unwrap();
    let rig = rig(broker).await;
    rig.publish((0..100).map(|id| job(id).once(Fault::Hang))).await;
    let containers = rig.start("concurrency: 8, prefetch: 1, shutdown-timeout: 100ms").await;
    rig.record.wait_for_calls(8).await;
    rig.wait_for_consumers(consumers).await;
    let connections = rig.link.attempts();
    assert!(connections <= 3, "{connections} connections, though the broker's first refusal named its limit");
    sleep(Duration::from_secs(1)).await;
    assert_eq!((status(&containers).state, rig.link.attempts()), (ListenerState::Consuming, connections));
    rig.stop_leaving(&containers, 100).await;
}

async fn a_killed_broker_is_waited_for(broker: &mut Broker) {
    let (mut rig, idle) = (rig(broker).await, rig(broker).await);
    rig.publish((0..2000).map(|id| job(id).takes(2))).await;
    let services: [Containers; 2] = [rig.start("concurrency: 2").await, idle.start("").await];
    rig.record.wait_for_done(200).await;
    broker.kill();
    eventually("both to be unready", async || services.iter().all(|it| !it.status().is_ready())).await;
    broker.restart().unwrap();
    rig.record.wait_for_done(2000).await;
    rig.client = testbed::Client::connect_to(&broker.url()).await;
    rig.client.publish(&idle.queue, [job(0)]).await;
    idle.record.wait_for_done(1).await;
    services[1].shutdown().await.unwrap();
    services[0].shutdown().await.unwrap();
}
