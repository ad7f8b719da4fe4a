//! Each option of `#[rabbit_listener]` reaches the listener.

use std::time::Duration;

use rabbit_listener::{prelude::*, testing::TestService};

use super::{Noted, Notes, json};

const QUEUE: &str = "attribute.constant";
const QUEUES: [&str; 2] = ["attribute.first", "attribute.second"];
const WORKERS: u16 = 3;

async fn start(id: &str, yaml: &str) -> (TestService, Notes<String>) {
    let (settings, notes) = (Settings::from_yaml(yaml).unwrap(), Notes::new());
    (TestService::start(ContainerFactory::new(settings).state(notes.clone()).only([id])).await.unwrap(), notes)
}

fn in_force<const N: usize>(service: &TestService, id: &str, keys: [&str; N]) -> [String; N] {
    let all = serde_json::to_value(service.containers().settings_in_force(id).unwrap()).unwrap();
    let find = |key| all.as_array().unwrap().iter().find(|it| it["key"] == key).unwrap()["value"].to_string();
    keys.map(|key| find(key).replace('"', ""))
}

fn queues(service: &TestService) -> Vec<String> {
    crate::rig::status(service.containers()).queues.into_iter().map(|queue| queue.name).collect()
}

#[rabbit_listener(
    id = "attribute-tuned",
    queue = "${attribute.queue:unused}",
    factory = "careful",
    concurrency = "2-${attribute.most:6}",
    prefetch = 7,
    priority = -3,
)]
async fn tuned(Json(number): Json<u32>) -> Json<u32> {
    Json(number + 1)
}

#[tokio::test(start_paused = true)]
async fn options_are_settings_and_placeholders_are_filled_in() {
    let yaml = "{ attribute.queue: named, rabbitmq.factories.careful: { retry.max-attempts: 9, prefetch: 1 } }";
    let (service, _) = start("attribute-tuned", yaml).await;
    let keys = ["concurrency", "max-concurrency", "prefetch", "priority", "retry.max-attempts"];
    assert_eq!(in_force(&service, "attribute-tuned", keys), ["2", "6", "7", "-3", "9"]);
    assert_eq!(queues(&service), ["named"]);
}

#[tokio::test]
async fn the_function_stays_callable() {
    assert_eq!(tuned(Json(1)).await, Json(2));
}

#[rabbit_listener(queues = QUEUES, concurrency = WORKERS)]
#[rabbit_listener(id = "attribute_listed", queues = [QUEUE, concat!("attribute.", "joined")])]
#[rabbit_listener(id = "attribute_exclusive", queue = QUEUE, exclusive)]
#[rabbit_listener(id = "attribute_partitioned", queue = "attribute.parts", partitions = 2)]
#[rabbit_listener(id = "attribute_bare")]
fn attribute_repeated() {}

#[tokio::test(start_paused = true)]
async fn the_attribute_may_repeat_and_takes_constants() {
    let (service, _) = start("attribute_repeated", "{}").await;
    assert_eq!(queues(&service), QUEUES);
    assert_eq!(service.send_all(QUEUES.map(|queue| json(1).to_queue(queue))).await.succeeded(), 2);
    assert_eq!(in_force(&service, "attribute_repeated", ["concurrency"]), ["3"]);

    assert_eq!(queues(&start("attribute_listed", "{}").await.0), [QUEUE, "attribute.joined"]);
    assert_eq!(queues(&start("attribute_partitioned", "{}").await.0), ["attribute.parts.0", "attribute.parts.1"]);
    assert_eq!(queues(&start("attribute_bare", "rabbitmq.listeners.attribute_bare.queues: given").await.0), ["given"]);
    let (service, _) = start("attribute_exclusive", "{}").await;
    assert_eq!(in_force(&service, "attribute_exclusive", ["exclusive"]), ["true"]);
}

#[rabbit_listener(
    queue = "attribute.bound",
    bind(exchange = "attribute.shop", key = ["order.*", "refund.*"]),
    bind(exchange = "attribute.news", kind = "fanout"),
    reply_to = "audit/seen"
)]
async fn attribute_bound(meta: Meta) -> Message {
    Message::text(meta.routing_key())
}

#[tokio::test(start_paused = true)]
async fn bind_may_repeat_with_several_keys_or_none() {
    let (service, _) = start("attribute_bound", "{}").await;
    let routes = [("shop", "order.paid"), ("shop", "login"), ("shop", "refund.made"), ("news", "anything")];
    let messages = routes.map(|(exchange, key)| json(1).to(format!("attribute.{exchange}"), key).mandatory(false));
    let report = service.send_all(messages).await;

    let seen: Vec<_> = report.published.iter().map(|reply| reply.text()).collect();
    assert_eq!(seen, ["order.paid", "refund.made", "anything"]);
    assert_eq!((&*report.published[0].exchange, &*report.published[0].routing_key), ("audit", "seen"));
}

#[rabbit_listener(queue = "attribute.keyed", declare, concurrency = 4, order_by = |(key, _): &(char, u64)| *key)]
async fn attribute_keyed(Json((key, seconds)): Json<(char, u64)>, notes: Noted) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    notes.push(format!("{key}{seconds}"));
}

#[tokio::test(start_paused = true)]
async fn order_by_takes_a_closure() {
    let (service, notes) = start("attribute_keyed", "{}").await;
    service.send_all([('a', 9), ('a', 1), ('b', 2)].map(|entry| json(entry).to_queue("attribute.keyed"))).await;
    assert_eq!(notes.all(), ["b2", "a9", "a1"]);
}

macro_rules! routed {
    ($($name:ident: $($option:ident $(= $value:expr)?),*;)*) => {$(
        #[rabbit_listener(id = "attribute_routed", queue = QUEUE, $($option $(= $value)?),*)]
        fn $name(notes: Noted) {
            notes.push(stringify!($name).into());
        }
    )*};
}

routed! {
    r#type: on_type = "A", on_key = "attribute.*";
    elsewhere: on_type = "A", on_key = "other.*";
    the_rest: fallback;
}

#[tokio::test(start_paused = true)]
async fn functions_that_share_an_id_are_routed_even_when_a_macro_writes_them() {
    let (service, notes) = start("attribute_routed", "{}").await;
    service.send_all([json(1).kind("A"), json(2).kind("B")].map(|message| message.to_queue(QUEUE))).await;
    assert_eq!(notes.all(), ["r#type", "the_rest"]);
}

#[tokio::test(start_paused = true)]
async fn a_plain_concurrency_keeps_the_shared_maximum_as_in_spring() {
    let (service, _) = start("attribute_repeated", "rabbitmq.listener.simple.max-concurrency: 9").await;
    assert_eq!(in_force(&service, "attribute_repeated", ["concurrency", "max-concurrency"]), ["3", "9"]);
}
