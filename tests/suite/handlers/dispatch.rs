//! Several handlers on one queue.

use std::time::Duration;

use rabbit_listener::{prelude::*, status::EventKind};
use testbed::unique_name;

use super::{Desk, Noted, cause, json};

fn noting(name: &'static str) -> Listener {
    Listener::without_queue("work", move |body: String, notes: Noted| notes.push(format!("{name} {body}")))
}

async fn start(
    desk: &Desk,
    handlers: impl IntoIterator<Item = Listener>,
) -> Result<Containers, rabbit_listener::Error> {
    let handlers = handlers.into_iter().map(|handler| handler.queue(&desk.rig.queue));
    handlers.fold(desk.factory(""), ContainerFactory::listener).start().await
}

#[tokio::test]
async fn the_type_property_or_springs_header_chooses_the_handler_and_the_fallback_gets_the_rest() {
    let desk = Desk::new().await;
    desk.send([
        json(1).kind("Placed"),
        json(2).header("__TypeId__", "com.shop.Cancelled"),
        json(3).kind("Placed").header("__TypeId__", "com.shop.Cancelled"),
        json(4).kind("placed"),
        json(5),
    ])
    .await;
    let handlers =
        [noting("other").fallback(), noting("gone").on_type("com.shop.Cancelled"), noting("new").on_type("Placed")];
    desk.finish(&start(&desk, handlers).await.unwrap(), 5).await;
    assert_eq!(desk.notes.all(), ["new 1", "gone 2", "new 3", "other 4", "other 5"]);
}

#[tokio::test]
async fn an_unknown_type_is_announced_and_dead_lettered_at_once() {
    let desk = Desk::new().await;
    desk.send([json(1).kind("Line\nbreak"), json(2).kind("Placed")]).await;
    desk.finish(&start(&desk, [noting("new").on_type("Placed")]).await.unwrap(), 2).await;

    let expected = r#"no handler takes a message with type "Line\nbreak""#;
    assert!(cause(&desk.rig.dead_letters(1).await[0]).starts_with(&format!("permanent: {expected}")));
    let is_told =
        |event: &EventKind| matches!(event, EventKind::DeadLettered { error, .. } if error.contains(expected));
    assert!(desk.rig.record.events().iter().any(is_told));
    assert_eq!(desk.notes.all(), ["new 2"]);
}

#[tokio::test]
async fn a_routing_key_still_chooses_the_handler_after_a_wait_on_the_broker() {
    let (desk, exchange) = (Desk::new().await, unique_name("shop"));
    desk.rig.client.declare_exchange(&exchange, testbed::lapin::ExchangeKind::Topic).await;
    desk.rig.client.bind(&desk.rig.queue, &exchange, "#").await;
    let order = async |meta: Meta, notes: Noted| {
        notes.push(format!("order {} {}", meta.attempt(), meta.delivery_tag()));
        tokio::time::sleep(Duration::from_millis(5)).await;
        if meta.attempt() == 1 { Err("once") } else { Ok(()) }
    };
    let order = Listener::without_queue("work", order).on_key("order.*").concurrency(2);
    // Every wait goes to the broker once a delivery is half this old.
    let order = order.set("consumer-timeout", "1ms").prefetch(5);
    let containers = start(&desk, [order, noting("invoice").on_key("invoice.#")]).await.unwrap();
    desk.rig.client.publish_to(&exchange, "invoice.eu.paid", ["a"]).await;
    desk.notes.at_least(1).await;
    desk.rig.client.publish_to(&exchange, "order.paid", ["b"]).await;
    desk.finish(&containers, 2).await;
    assert_eq!(desk.notes.all(), ["invoice a", "order 1 2", "order 2 3"]);
}

#[tokio::test]
async fn handlers_with_and_without_ack_share_a_listener() {
    let desk = Desk::new().await;
    desk.send([json(1).kind("Manual"), json(2).kind("Auto")]).await;
    let manual = Listener::without_queue("work", async |ack: Ack| ack.ack()).on_type("Manual");
    desk.finish(&start(&desk, [manual, noting("auto").on_type("Auto")]).await.unwrap(), 2).await;
    assert_eq!(desk.notes.all(), ["auto 2"]);
}

#[tokio::test]
async fn routes_that_could_take_the_same_message_fail_the_start() {
    let desk = Desk::new().await;
    let batch = Listener::without_queue("work", async |_: Batch<Bytes>| ());
    for (first, second, expected) in [
        (noting("a").on_type("A"), noting("b").on_type("A"), r#"(on_type = "A") and (on_type = "A") overlap"#),
        (noting("a").on_key("order.*"), noting("b").on_key("*.paid"), "overlap"),
        (noting("a").on_type("A"), noting("b").on_key("order.*"), "overlap"),
        (noting("a").fallback(), noting("b").fallback(), "overlap"),
        (noting("a").on_type("A"), noting("b"), "two handlers have this id"),
        (noting("a").on_type("A"), batch.on_type("B"), "`Batch` cannot have a route"),
    ] {
        let error = start(&desk, [first, second]).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
