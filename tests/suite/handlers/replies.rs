//! What a handler returns.

use std::time::Duration;

use futures_util::future::join_all;
use rabbit_listener::prelude::*;
use testbed::{
    QueueType, eventually_eq,
    lapin::{BasicProperties, ExchangeKind, message::Delivery},
    unique_name,
};

use super::{Desk, Noted, body, cause, json};

async fn double(Json(number): Json<u32>, notes: Noted) -> Json<u32> {
    notes.push(number.to_string());
    Json(2 * number)
}

async fn inbox(desk: &Desk) -> String {
    desk.rig.client.fresh_queue("replies", QueueType::Classic).await
}

async fn take(desk: &Desk, queue: &str, count: u32) -> Vec<Delivery> {
    eventually_eq("the replies", count, async || desk.rig.client.ready(queue).await).await;
    desk.rig.client.take_all(queue).await
}

fn correlation(reply: &Delivery) -> Option<&str> {
    reply.properties.correlation_id().as_ref().map(|id| id.as_str())
}

#[tokio::test]
async fn a_reply_finds_every_address_form_that_spring_knows_in_order() {
    let (desk, exchange) = (Desk::new().await, unique_name("replies"));
    let queue = inbox(&desk).await;
    desk.rig.client.declare_exchange(&exchange, ExchangeKind::Direct).await;
    for key in ["key", "with/slash", ""] {
        desk.rig.client.bind(&queue, &exchange, key).await;
    }
    let forms = ["{q}", "/{q}", "{x}/key", "{x}/with/slash", "{x}/", "direct://{x}/key"];
    let addresses = forms.map(|form| form.replace("{q}", &queue).replace("{x}", &exchange));
    desk.send(addresses.iter().zip(0..).map(|(address, number)| json(number).reply_to(address))).await;
    desk.finish(&desk.start("", double).await, 6).await;

    let replies = take(&desk, &queue, 6).await;
    assert_eq!(replies.iter().map(body).collect::<Vec<_>>(), ["0", "2", "4", "6", "8", "10"]);
    assert_eq!(replies[0].properties.content_type().as_ref().unwrap().as_str(), "application/json");
}

#[tokio::test]
async fn a_reply_carries_the_correlation_id_or_else_the_message_id() {
    let desk = Desk::new().await;
    let queue = inbox(&desk).await;
    let bare = || BasicProperties::default().with_reply_to(queue.as_str().into());
    let with_id = || bare().with_message_id("message".into());
    desk.rig.publish([("1", with_id().with_correlation_id("own".into())), ("2", with_id()), ("3", bare())]).await;
    desk.finish(&desk.start("", double).await, 3).await;

    let replies = take(&desk, &queue, 3).await;
    assert_eq!(replies.iter().map(correlation).collect::<Vec<_>>(), [Some("own"), Some("message"), None]);
}

#[tokio::test]
async fn two_hundred_callers_each_get_their_own_direct_reply() {
    let desk = Desk::new().await;
    let containers = desk.start("concurrency: 8", double).await;
    let ask = |number| desk.producer.request_within(json(number).to_queue(&desk.rig.queue), testbed::PATIENCE);
    for (reply, number) in join_all((0..200).map(ask)).await.into_iter().zip(0..) {
        assert_eq!(reply.unwrap().json::<u32>().unwrap(), 2 * number);
    }
    desk.finish(&containers, 200).await;
}

#[tokio::test]
async fn the_listeners_address_serves_only_a_request_that_has_none() {
    let desk = Desk::new().await;
    let (asked, fixed) = (inbox(&desk).await, inbox(&desk).await);
    desk.send([json(1).reply_to(&asked), json(2), json(3).reply_to("")]).await;
    desk.finish(&desk.factory("").listener(desk.listener(double).reply_to(&fixed)).start().await.unwrap(), 3).await;

    assert_eq!(desk.rig.client.take_texts(&asked).await, ["2"]);
    assert_eq!(desk.rig.client.take_texts(&fixed).await, ["4", "6"]);
}

#[tokio::test]
async fn with_no_address_or_a_caller_that_has_gone_the_request_is_acked_after_one_call() {
    let desk = Desk::new().await;
    desk.send([json(1), json(2).reply_to(unique_name("gone")), json(3).reply_to("amq.rabbitmq.reply-to.gone")]).await;
    desk.finish(&desk.start("", double).await, 3).await;
    assert_eq!((desk.notes.all().len(), desk.rig.dead_letters(0).await.len()), (3, 0));
}

#[tokio::test]
async fn a_reply_that_cannot_be_sent_dead_letters_its_request_and_harms_no_other() {
    let desk = Desk::new().await;
    let queue = inbox(&desk).await;
    let nowhere = format!("{}/key", unique_name("missing"));
    desk.send([json(1).reply_to(&queue), json(2).reply_to(nowhere), json(3).reply_to(&queue), json(4)]).await;
    let listener = desk.listener(double).reply_to(unique_name("missing"));
    desk.finish(&desk.factory("").listener(listener).start().await.unwrap(), 4).await;

    assert_eq!(desk.notes.all(), ["1", "2", "3", "4"]);
    assert_eq!(desk.rig.client.take_texts(&queue).await, ["2", "6"]);
    for letter in desk.rig.dead_letters(2).await {
        assert!(cause(&letter).starts_with("permanent: it was handled, but its reply could not be sent"));
    }
}

#[tokio::test]
async fn a_message_sets_its_own_headers_or_destination_and_none_sends_nothing() {
    let desk = Desk::new().await;
    let (asked, other) = (inbox(&desk).await, inbox(&desk).await);
    let elsewhere = other.clone();
    let handler = move |Json(number): Json<u32>| match number {
        1 => Some(Message::text("one").kind("Answer")),
        2 => Some(Message::text("two").to_queue(&elsewhere)),
        _ => None,
    };
    desk.send((1..=3).map(|number| json(number).reply_to(&asked))).await;
    desk.finish(&desk.start("", handler).await, 3).await;

    assert_eq!(take(&desk, &asked, 1).await[0].properties.kind().as_ref().unwrap().as_str(), "Answer");
    assert_eq!(desk.rig.client.take_texts(&other).await, ["two"]);
}

#[tokio::test]
async fn a_manual_handler_replies_once_whenever_it_acks_and_not_when_it_retries() {
    let desk = Desk::new().await;
    let queue = inbox(&desk).await;
    let handler = async |when: String, meta: Meta, ack: Ack| {
        match (&*when, meta.attempt()) {
            ("later", _) => drop(tokio::spawn(async {
                tokio::time::sleep(Duration::from_millis(20)).await;
                ack.ack();
            })),
            ("second time", 1) => ack.retry("once"),
            _ => ack.ack(),
        }
        Message::text(when)
    };
    desk.send(["later", "second time", "now"].map(|when| Message::text(when).reply_to(&queue))).await;
    desk.finish(&desk.start("", handler).await, 3).await;
    assert_eq!(desk.rig.client.take_texts(&queue).await, ["later", "second time", "now"]);
}

#[tokio::test]
async fn what_a_batch_handler_returns_goes_to_the_listeners_address_and_to_no_requester() {
    let desk = Desk::new().await;
    let (asked, fixed) = (inbox(&desk).await, inbox(&desk).await);
    desk.send((0..3).map(|number| json(number).reply_to(&asked))).await;
    let listener = desk.listener(async |batch: Batch<Bytes>| Json(batch.len())).reply_to(&fixed);
    desk.finish(&desk.factory("batch-size: 3, batch-timeout: 60s").listener(listener).start().await.unwrap(), 3).await;

    let summary = &take(&desk, &fixed, 1).await[0];
    assert_eq!((body(summary), correlation(summary), desk.rig.client.ready(&asked).await), ("3", None, 0));
}

#[tokio::test(start_paused = true)]
async fn a_request_is_not_acked_before_its_reply_is_confirmed() {
    let listener = Listener::new("work", "work", async || Json(1));
    let factory = ContainerFactory::new(Settings::default()).without_annotated().listener(listener);
    let service = rabbit_listener::testing::TestService::start(factory).await.unwrap();
    service.containers().pause("work").await.unwrap();
    service.request(json(1).to_queue("work")).await;

    service.broker().block_publishers();
    service.containers().resume("work").unwrap();
    tokio::time::sleep(Duration::from_secs(600)).await;
    assert_eq!(service.broker().unacked("work"), 1);
    let status = || crate::rig::status(service.containers());
    assert!(!status().state.is_ready() && status().reason.unwrap().contains("a reply cannot be sent"));
    service.broker().unblock_publishers();
    assert_eq!(service.settle().await.attempts.len(), 1);
    testbed::eventually("readiness", async || status().state.is_ready()).await;
}
