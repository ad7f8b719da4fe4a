//! Messages that lapin cannot parse, written and read by a client that shares no code with the product.

use std::sync::{Arc, Mutex};

use listener_core::{
    broker::BrokerErrorKind,
    message::{HeaderValue, Outgoing},
};
use rabbit_listener::{dead_letters::Filter, prelude::*};
use testbed::{RawClient, RawMessage, amqp_url, eventually_eq, unique_name};

use crate::either_broker::*;

const HEADERS: u16 = 1 << 13;
const PERSISTENT: (u16, u8) = (1 << 12, 2);
const CORRELATION_ID: u16 = 1 << 10;
const REPLY_TO: u16 = 1 << 9;
const MESSAGE_ID: u16 = 1 << 7;
/// `content_type`, `content_encoding`, `correlation_id`, `reply_to`, `message_id`, `type` and `app_id`.
const TEXTS: [u16; 7] = [1 << 15, 1 << 14, CORRELATION_ID, REPLY_TO, MESSAGE_ID, 1 << 5, 1 << 3];

const BINARY: &[u8] = b"id\xff\x00\xc3";

/// A persistent message. Each property is its flag and its bytes.
fn message(routing_key: &[u8], properties: impl IntoIterator<Item = (u16, Vec<u8>)>) -> RawMessage {
    let mut properties: Vec<_> = properties.into_iter().chain([(PERSISTENT.0, vec![PERSISTENT.1])]).collect();
    properties.sort_by_key(|&(flag, _)| std::cmp::Reverse(flag));
    let flags: u16 = properties.iter().map(|(flag, _)| flag).sum();
    let properties =
        flags.to_be_bytes().into_iter().chain(properties.into_iter().flat_map(|(_, bytes)| bytes)).collect();
    RawMessage { routing_key: routing_key.to_vec(), properties, body: b"odd\xff".to_vec() }
}

fn text_entry(name: &[u8], value: &[u8]) -> Vec<u8> {
    [RawClient::short(name), vec![b'S'], RawClient::long(value)].concat()
}

fn table_entry(name: &[u8], entries: &[u8]) -> Vec<u8> {
    [RawClient::short(name), vec![b'F'], RawClient::long(entries)].concat()
}

fn nested(depth: usize) -> Vec<u8> {
    (0..depth).fold(text_entry(b"leaf", b"x"), |inner, _| table_entry(b"in", &inner))
}

fn with_headers(entries: &[u8]) -> RawMessage {
    message(b"key", [(HEADERS, RawClient::long(entries))])
}

/// Those that can be published again exactly as they came.
fn reversible() -> Vec<RawMessage> {
    let mut messages = TEXTS.map(|flag| message(b"key", [(flag, RawClient::short(BINARY))])).to_vec();
    messages.extend([
        message(b"key", TEXTS.map(|flag| (flag, RawClient::short(&[0xff; 255])))),
        message(BINARY, []),
        with_headers(&text_entry(BINARY, b"value\xff")),
        with_headers(&text_entry(b"a\0b", b"value")),
        with_headers(&table_entry(b"outer", &text_entry(&[0xfe; 255], b"value"))),
        with_headers(&nested(63)),
    ]);
    messages
}

#[tokio::test]
async fn bytes_that_are_not_text_are_delivered_and_published_again_unchanged() {
    let (stage, mut raw) = (Stage::on_rabbitmq(), RawClient::connect());
    let (inbound, outbound) = (stage.exchange("fanout").await, stage.exchange("fanout").await);
    let (first, second) = (stage.bound(&inbound, "", &[]).await, stage.bound(&outbound, "", &[]).await);
    let (consuming, publishing) = (stage.channel().await, stage.publishing_channel().await);
    let mut deliveries = consuming.consume(&consumer(&first, "c", 0)).await.unwrap();
    for original in reversible() {
        raw.publish(&inbound, &original);
        let delivery = next(&mut deliveries).await;
        let (exchange, routing_key) = (outbound.clone(), delivery.routing_key);
        let copy =
            Outgoing { exchange, routing_key, mandatory: true, properties: delivery.properties, body: delivery.body };
        publishing.publish(copy.clone()).await.unwrap();
        assert_eq!(raw.take(&second), original);

        // A return carries the same bytes.
        let stray = Outgoing { exchange: "amq.direct".to_owned(), ..copy };
        assert_eq!(publishing.publish(stray).await.unwrap_err().kind(), BrokerErrorKind::Unroutable);
    }
}

#[tokio::test]
async fn a_binary_id_is_seen_escaped_with_its_bytes_in_a_header() {
    let stage = Stage::on_rabbitmq();
    let queue = stage.queue("quorum", &[]).await;
    let ids = [CORRELATION_ID, MESSAGE_ID].map(|flag| (flag, RawClient::short(BINARY)));
    RawClient::connect().publish("", &message(queue.as_bytes(), ids));
    let properties = stage.take(&queue, 1).await.remove(0).properties;
    assert_eq!([properties.correlation_id.unwrap(), properties.message_id.unwrap()], [r"id\xff\x00\xc3"; 2]);
    for header in ["x-listener-raw-correlation-id", "x-listener-raw-message-id"] {
        assert_eq!(properties.headers[header], HeaderValue::Bytes(BINARY.into()));
    }
}

#[tokio::test]
async fn a_header_that_nests_too_deep_is_kept_as_bytes_and_the_queue_flows() {
    let (stage, mut raw) = (Stage::on_rabbitmq(), RawClient::connect());
    let exchange = stage.exchange("fanout").await;
    let queue = stage.bound(&exchange, "", &[]).await;
    let odd = [nested(64), nested(10_000)];
    for entry in &odd {
        raw.publish(&exchange, &with_headers(&[text_entry(b"tenant", b"first"), entry.clone()].concat()));
    }
    stage.fill(&queue, 1).await;
    let deliveries = stage.take(&queue, 3).await;
    for (delivery, entry) in deliveries.iter().zip(odd) {
        let expected = [("tenant", "first".into()), ("x-listener-raw-headers", HeaderValue::Bytes(entry.into()))];
        assert!(delivery.properties.headers == table(&expected));
    }
    assert_eq!(deliveries[2].body, "0");
}

/// Whether `copy` has every text property and every header of `original`, byte for byte, and its body.
fn holds(copy: &RawMessage, original: &RawMessage) -> bool {
    let has = |part: &[u8]| part.is_empty() || copy.properties.windows(part.len()).any(|window| window == part);
    let flags = |message: &RawMessage| u16::from_be_bytes([message.properties[0], message.properties[1]]);
    // The copy's table has more entries, and so another length. It stands just before the delivery mode.
    let rest = &original.properties[2..];
    let parts = match flags(original) & HEADERS {
        0 => rest.splitn(2, |&byte| byte == PERSISTENT.1).collect(),
        _ => vec![&rest[4..rest.len() - 1]],
    };
    flags(copy) == flags(original) | HEADERS && copy.body == original.body && parts.into_iter().all(has)
}

#[tokio::test]
async fn an_unparsable_message_is_handled_delayed_dead_lettered_and_replayed_with_its_bytes() {
    let (stage, mut raw) = (Stage::on_rabbitmq(), RawClient::connect());
    let (exchange, queue) = (stage.exchange("fanout").await, unique_name("odd"));
    let dlq = format!("{queue}.dlq");
    let calls = Arc::new(Mutex::new(Vec::new()));
    let record = calls.clone();
    let handler = move |meta: Meta| {
        record.lock().unwrap().push((meta.raw_body().clone(), meta.attempt(), meta.routing_key().to_owned()));
        let is_odd = meta.raw_body().starts_with(b"odd");
        async move { if is_odd { Err(Failure::transient("busy")) } else { Ok(()) } }
    };
    let listener = Listener::new("odd", &queue, handler).bind(&exchange, "").concurrency(2);
    // The shortest whole wait that is spent in a delay queue.
    let retry = [("retry.max-attempts", "2"), ("retry.initial-interval", "11s"), ("retry.max-interval", "11s")];
    let listener = retry.into_iter().fold(listener, |listener, (key, value)| listener.set(key, value));
    let factory = ContainerFactory::new(settings(&amqp_url(), "")).without_annotated();
    let service = factory.listener(listener).start().await.unwrap();
    service.ready().await.unwrap();

    let mut originals = reversible();
    originals.push(with_headers(&nested(1000)));
    for (n, original) in originals.iter_mut().enumerate() {
        original.body.push(n as u8);
        raw.publish(&exchange, original);
    }
    let count = originals.len() as u32;
    stage.fill(&queue, 1).await;
    eventually_eq("calls", count as usize + 1, async || calls.lock().unwrap().len()).await;
    testbed::eventually("the delay queue has them", async || {
        let delayed = stage.channel().await.inspect_queue(&format!("{queue}.retry.11000")).await;
        delayed.is_ok_and(|facts| facts.ready == count)
    })
    .await;
    stage.wait_for_ready(&dlq, count).await;
    for original in &originals {
        let calls = calls.lock().unwrap();
        let calls: Vec<_> =
            calls.iter().filter(|call| call.0 == original.body).map(|call| (call.1, &*call.2)).collect();
        let key = original.routing_key.escape_ascii().to_string();
        assert_eq!(calls, [(1, &*key), (2, &*key)]);
    }

    // Through an export and a replay too, which end in the work queue.
    service.pause("odd").await.unwrap();
    let letters = service.dead_letters().select(&dlq, Filter::default());
    let mut exported = Vec::new();
    letters.export(&mut exported).await.unwrap();
    let dead: Vec<_> = (0..count).map(|_| raw.take(&dlq)).collect();
    letters.import(&*exported).await.unwrap();
    assert_eq!(letters.replay().await.unwrap().done, u64::from(count));
    let replayed = (0..count).map(|_| raw.take(&queue)).collect::<Vec<_>>();
    for (copies, original) in [&dead, &replayed].into_iter().flat_map(|it| originals.iter().map(move |one| (it, one))) {
        let copy = copies.iter().find(|copy| holds(copy, original));
        let copy = copy.unwrap_or_else(|| panic!("nothing holds {}", original.properties.escape_ascii()));
        assert!(copy.properties.windows(original.routing_key.len()).any(|it| it == original.routing_key));
    }
    service.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_reply_echoes_a_binary_id() {
    let (stage, mut raw) = (Stage::on_rabbitmq(), RawClient::connect());
    let (requests, replies) = (stage.queue("classic", &[]).await, stage.queue("classic", &[]).await);
    let factory = ContainerFactory::new(settings(&amqp_url(), "")).without_annotated();
    let service = factory.listener(Listener::new("echo", &requests, async || Json(1))).start().await.unwrap();
    for id in [CORRELATION_ID, MESSAGE_ID] {
        let properties = [(id, RawClient::short(BINARY)), (REPLY_TO, RawClient::short(replies.as_bytes()))];
        raw.publish("", &message(requests.as_bytes(), properties));
        let reply = stage.take(&replies, 1).await.remove(0).properties;
        assert_eq!(reply.headers.get("x-listener-raw-correlation-id"), Some(&HeaderValue::Bytes(BINARY.into())));
    }
    service.shutdown().await.unwrap();
}
