//! Exchanges, queues and bindings from settings and from code.

use rabbit_listener::prelude::*;
use testbed::{
    QueueType::{Classic, Quorum},
    eventually, eventually_eq,
    lapin::{BasicProperties, types::AMQPValue},
    table, unique_name,
};
use tests::script::{Fault, job};

use crate::rig::*;

#[tokio::test]
async fn every_built_in_exchange_type_routes_and_all_is_declared_again_after_a_reconnect() {
    let (rig, name) = (Rig::without_queue().await, unique_name("x"));
    let (queue, unconsumed) = (&rig.queue, unique_name("unconsumed"));
    let topology = format!(
        "topology:
    exchanges:
      - {{ name: {name}.direct, type: direct }}
      - {{ name: {name}.topic, type: topic }}
      - {{ name: {name}.fanout, type: fanout }}
      - {{ name: {name}.headers, type: headers }}
    queues:
      - {{ name: {unconsumed}, type: classic }}
      - name: {queue}
        arguments: {{ x-max-length: 1000 }}
        bindings:
          - {{ exchange: {name}.direct, key: a.b }}
          - {{ exchange: {name}.topic, key: 'a.*' }}
          - {{ exchange: {name}.fanout }}
          - {{ exchange: {name}.headers, arguments: {{ x-match: all, tenant: acme }} }}"
    );
    let containers = rig.factory("", &topology).listener(rig.listener().declare()).start().await.unwrap();
    let properties = BasicProperties::default().with_headers(table([("tenant", AMQPValue::LongString("acme".into()))]));
    for round in 0..2 {
        for (id, kind) in (4 * round..).zip(["direct", "topic", "fanout", "headers"]) {
            rig.client.publish_to(&format!("{name}.{kind}"), "a.b", [(job(id).json(), properties.clone())]).await;
        }
        rig.record.wait_for_done(4 * round as usize + 4).await;
        rig.link.refuse();
        rig.link.cut();
        rig.client.delete(queue).await;
        rig.client.delete(&unconsumed).await;
        let channel = rig.client.channel().await;
        channel.exchange_delete(format!("{name}.topic").into(), Default::default()).await.unwrap();
        eventually("the loss to be seen", async || !containers.status().is_ready()).await;
        rig.link.accept();
        containers.ready().await.unwrap();
        assert!(rig.client.exists(&unconsumed).await);
    }
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_mismatch_names_the_argument_and_both_values() {
    let rig = Rig::without_queue().await;
    rig.client.declare_with(&rig.queue, Quorum, table([("x-max-length", 111.into())])).await;
    let topology = format!("topology.queues: [{{ name: {}, arguments: {{ x-max-length: 222 }} }}]", rig.queue);
    let error = rig.factory("", &topology).listener(rig.listener()).start().await.unwrap_err().to_string();
    assert!(["x-max-length", "111", "222", &rig.queue].iter().all(|part| error.contains(part)), "{error}");
}

#[tokio::test]
async fn bind_declares_a_quorum_queue_that_the_broker_dead_letters_too() {
    let (rig, exchange) = (Rig::without_queue().await, unique_name("orders"));
    let containers = rig.start_with("", rig.listener().bind(&exchange, "order.*")).await;
    rig.client.publish_to(&exchange, "order.paid", [job(0)]).await;
    rig.record.wait_for_done(1).await;
    rig.stop_leaving(&containers, 0).await;
    rig.publish([("late", BasicProperties::default().with_expiration("1".into()))]).await;
    assert_eq!(rig.dead_letters(1).await[0].data, b"late");
}

#[tokio::test]
async fn dead_letters_go_where_the_queues_own_entry_says() {
    let (rig, parked) = (Rig::without_queue().await, unique_name("parked"));
    let arguments = format!("{{ x-dead-letter-exchange: '', x-dead-letter-routing-key: {parked} }}");
    let topology = format!("topology.queues: [{{ name: {}, type: classic, arguments: {arguments} }}]", rig.queue);
    let containers = rig.factory("", &topology).listener(rig.listener().declare()).start().await.unwrap();
    rig.publish([job(0).always(Fault::Permanent)]).await;
    eventually_eq("the dead letters", 1, async || rig.client.ready(&parked).await).await;
    assert!(!rig.client.exists(&rig.dlq()).await);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn each_instance_has_a_private_queue_that_survives_a_pause_and_is_bound_again_after_a_cut() {
    let (rig, other, exchange) = (Rig::without_queue().await, Rig::without_queue().await, unique_name("news"));
    let id = &rig.queue;
    let listener = |rig: &Rig| rig.record.listener(id).exchange(&exchange, "fanout").bind(&exchange, "");
    let (first, second) =
        (rig.start_with(QUICK_RETRY, listener(&rig)).await, other.start_with("", listener(&other)).await);
    first.pause(id).await.unwrap();
    rig.client.publish_to(&exchange, "", [job(0)]).await;
    other.record.wait_for_done(1).await;
    first.resume(id).unwrap();
    rig.record.wait_for_done(1).await;
    second.shutdown().await.unwrap();

    rig.link.cut();
    eventually_eq("the reconnects", 1, async || status(&first).reconnects).await;
    first.ready().await.unwrap();
    rig.client.publish_to(&exchange, "", [job(1).always(Fault::Transient)]).await;
    assert_eq!(header(&rig.dead_letters(1).await[0], "x-listener-attempts").unwrap(), "3");
    first.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_queue_name_of_250_bytes_still_gets_its_delay_and_dead_letter_queues() {
    let rig = Rig::without_queue().await;
    let queue = format!("{:q<250}", rig.queue);
    rig.client.declare(&queue, Classic).await;
    rig.client.publish(&queue, [job(0).takes(5).always(Fault::Transient)]).await;
    let settings = format!("concurrency: 2, consumer-timeout: 1ms, {QUICK_RETRY}");
    let containers = rig.start_with(&settings, rig.record.listener("work").queue(&queue)).await;
    let dead_letters = status(&containers).queues[0].dead_letter_queue.clone().unwrap();
    eventually_eq("the dead letters", 1, async || rig.client.ready(&dead_letters).await).await;
    assert!(rig.record.calls()[2].meta.headers().contains_key("x-listener-attempts"));
    containers.shutdown().await.unwrap();
}

#[tokio::test]
async fn retuning_does_not_delete_an_auto_delete_queue() {
    let rig = Rig::without_queue().await;
    let options =
        testbed::lapin::options::QueueDeclareOptions { durable: true, auto_delete: true, ..Default::default() };
    rig.client.channel().await.queue_declare(rig.queue.as_str().into(), options, Default::default()).await.unwrap();
    rig.publish((0..300).map(|id| job(id).takes(2))).await;
    let containers: Containers = rig.start("ordering: none, prefetch: 2").await;
    containers.retune("work", [("prefetch", 5)]).unwrap();
    rig.record.wait_for_done(300).await;
    assert_eq!(status(&containers).window, 5);
    containers.shutdown().await.unwrap();
}
