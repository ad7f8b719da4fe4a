//! Queues and copies as the first release left them on a broker. The sample is never edited: a change adds another.

use rabbit_listener::dead_letters::Filter;
use serde_json::Value;
use testbed::{
    QueueType::Quorum,
    lapin::{
        BasicProperties,
        types::{AMQPValue, FieldTable},
    },
    table,
};
use tests::script::job;

use crate::rig::*;

fn sample(rig: &Rig) -> Value {
    serde_json::from_str(&include_str!("stored/copies-v1.json").replace("{queue}", &rig.queue)).unwrap()
}

fn fields(object: &Value) -> FieldTable {
    let field = |value: &Value| {
        value.as_i64().map_or_else(|| AMQPValue::LongString(value.as_str().unwrap().into()), AMQPValue::LongLongInt)
    };
    table(object.as_object().unwrap().iter().map(|(name, value)| (name.as_str(), field(value))))
}

async fn declare_all(rig: &Rig) {
    for (queue, arguments) in sample(rig)["queues"].as_object().unwrap() {
        rig.client.declare_with(queue, Quorum, fields(arguments)).await;
    }
}

#[tokio::test]
async fn what_the_first_release_stored_is_taken_up_where_it_left_off() {
    let rig = Rig::without_queue().await;
    declare_all(&rig).await;
    let copy = |id, kind: &str| (job(id).json(), BasicProperties::default().with_headers(fields(&sample(&rig)[kind])));
    rig.publish([copy(0, "retry copy")]).await;
    rig.client.publish(&format!("{}.suspects", rig.queue), [copy(1, "retry copy")]).await;
    rig.client.publish(&rig.dlq(), [copy(2, "dead letter")]).await;

    let containers = rig.start_with("concurrency: 2", rig.listener().declare()).await;
    containers.dead_letters().select(rig.dlq(), Filter::default()).replay().await.unwrap();
    rig.record.wait_for_done(3).await;
    for (id, attempt) in [(0, 3), (1, 3), (2, 1)] {
        let meta = rig.record.calls_of(id).remove(0).meta;
        assert_eq!((meta.attempt(), meta.exchange(), meta.routing_key()), (attempt, "amq.topic", "order.paid"));
    }
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn what_is_stored_today_is_what_the_sample_shows() {
    let rig = Rig::without_queue().await;
    let containers = rig.start_with("concurrency: 2, retry.initial-interval: 11s", rig.listener().declare()).await;
    assert!(rig.client.exists(&format!("{}.retry.11000", rig.queue)).await);
    // The broker refuses arguments that differ from those in place.
    declare_all(&rig).await;
    let copy = BasicProperties::default().with_headers(fields(&sample(&rig)["retry copy"]));
    rig.publish([(job(0).fails(3).json(), copy)]).await;

    let without_time = |headers: &FieldTable| {
        let mut headers = headers.inner().clone();
        headers.retain(|name, _| name.as_str() != "x-delivery-count");
        headers.remove("x-listener-failed-at").map(|_| headers)
    };
    let letter = rig.dead_letters(1).await.remove(0);
    assert_eq!(
        without_time(letter.properties.headers().as_ref().unwrap()),
        without_time(&fields(&sample(&rig)["dead letter"]))
    );
    rig.stop_leaving(&containers, 0).await;
}
