//! `Publisher`, on the in-memory broker and on RabbitMQ.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashSet},
    pin::pin,
    time::{Duration, SystemTime},
};

use futures_util::{FutureExt, future::join_all};
use listener_core::{
    broker::{Exchange, MemoryBroker, Settlement},
    message::{Delivery, Properties},
    publish::{Message, PublishError, PublishErrorKind as Kind, Publisher},
};
use testbed::{amqp_url, eventually, unique_name};
use tokio::time::{Instant, sleep, timeout};

use crate::either_broker::*;

fn publisher(stage: &Stage, template: &str) -> Publisher {
    Publisher::with_broker(stage.client(), settings("amqp://unused.invalid", template).template().clone())
}

fn numbered(queue: &str, count: usize) -> impl Iterator<Item = Message> {
    (0..count).map(move |n| Message::text(n.to_string()).to_queue(queue))
}

fn numbers(deliveries: &[Delivery]) -> Vec<usize> {
    bodies(deliveries).iter().map(|body| body.parse().unwrap()).collect()
}

fn failure<T>(result: &Result<T, PublishError>) -> Option<(Kind, bool)> {
    result.as_ref().err().map(|error| (error.kind(), error.may_have_arrived()))
}

/// Answers this many requests with their own bodies, the last first, once `ready` has finished.
async fn echo(stage: &Stage, queue: &str, count: usize, ready: impl Future<Output = ()>) {
    let (channel, responder) = (stage.channel().await, publisher(stage, ""));
    let mut requests = channel.consume(&consumer(queue, "echo", 0)).await.unwrap();
    let requests = next_few(&mut requests, count).await;
    ready.await;
    for Delivery { tag, properties, body, .. } in requests.into_iter().rev() {
        let reply = Message::bytes(body).to_queue(properties.reply_to.unwrap());
        responder.send(reply.correlation_id(properties.correlation_id.unwrap())).await.unwrap();
        channel.settle(Settlement::Ack(tag));
    }
}

async fn in_memory() -> (Stage, MemoryBroker, String) {
    let stage = Stage::in_memory();
    let Server::Memory(broker) = &stage.server else { unreachable!() };
    let (broker, queue) = (broker.clone(), stage.queue("classic", &[]).await);
    (stage, broker, queue)
}

on_either_broker! {
    async fn a_message_is_persistent_and_has_an_id_and_springs_content_type(stage) {
        let (queue, publisher) = (stage.queue("classic", &[]).await, publisher(&stage, ""));
        for message in [Message::json(&["é"]).unwrap(), Message::text("é"), Message::bytes(&b"e"[..])] {
            publisher.send(message.to_queue(&queue)).await.unwrap();
        }
        let arrived = stage.take(&queue, 3).await;
        assert_eq!(bodies(&arrived), [r#"["é"]"#, "é", "e"]);
        let properties = || arrived.iter().map(|delivery| &delivery.properties);
        let types: Vec<_> = properties().map(|it| (it.content_type.as_deref().unwrap(), it.content_encoding.as_deref())).collect();
        assert_eq!(types, [("application/json", Some("UTF-8")), ("text/plain", Some("UTF-8")), ("application/octet-stream", None)]);
        assert!(properties().all(|it| it.persistent));
        assert_eq!(properties().map(|it| it.message_id.as_ref().unwrap()).collect::<HashSet<_>>().len(), 3);
    }

    async fn every_property_arrives_as_it_was_set(stage) {
        let queue = stage.queue("classic", &[]).await;
        let message = Message::bytes("").to_queue(&queue).content_type("a/b").content_encoding("gzip").header("n", 1)
            .headers([("t", "x")]).persistent(false).priority(3).correlation_id("c").reply_to("r")
            .expiration(Duration::from_secs(600)).message_id("m").timestamp(SystemTime::UNIX_EPOCH + Duration::from_secs(7))
            .kind("k").app_id("app");
        publisher(&stage, "").send(message).await.unwrap();
        let text = |text: &str| Some(text.to_owned());
        let expected = Properties {
            content_type: text("a/b"),
            content_encoding: text("gzip"),
            headers: table(&[("n", 1.into()), ("t", "x".into())]),
            persistent: false,
            priority: Some(3),
            correlation_id: text("c"),
            reply_to: text("r"),
            expiration: text("600000"),
            message_id: text("m"),
            timestamp: Some(7),
            kind: text("k"),
            user_id: None,
            app_id: text("app"),
        };
        assert_eq!(stage.take(&queue, 1).await[0].properties, expected);
    }

    async fn the_template_gives_the_defaults(stage) {
        let exchange = stage.exchange("direct").await;
        let queue = stage.bound(&exchange, "k", &[]).await;
        let publisher = publisher(&stage, &format!("exchange: {exchange}, routing-key: k, mandatory: false"));
        publisher.send(Message::text("default")).await.unwrap();
        let stray = Message::text("stray").to(&exchange, "other");
        publisher.send(stray.clone()).await.unwrap();
        assert_eq!(failure(&publisher.send(stray.mandatory(true)).await), Some((Kind::Unroutable, false)));
        assert_eq!(bodies(&stage.take(&queue, 1).await), ["default"]);
    }

    async fn many_messages_keep_their_order(stage) {
        let (queue, publisher) = (stage.queue("quorum", &[]).await, publisher(&stage, ""));
        assert!(publisher.send_all(numbered(&queue, 1500)).await.iter().all(Result::is_ok));
        assert!(numbers(&stage.take(&queue, 1500).await).into_iter().eq(0..1500));

        let queue = stage.queue("classic", &[]).await;
        assert!(join_all(numbered(&queue, 3000).map(|message| publisher.send(message))).await.iter().all(Result::is_ok));
        assert!(numbers(&stage.take(&queue, 3000).await).into_iter().eq(0..3000));
    }

    async fn a_bad_message_fails_alone_and_duplicates_no_other(stage) {
        let (queue, publisher) = (stage.queue("quorum", &[]).await, publisher(&stage, ""));
        let full = stage.queue("classic", &[("x-max-length", 0.into()), ("x-overflow", "reject-publish".into())]).await;
        let internal = Exchange { internal: true, ..exchange(&unique_name("internal"), "fanout") };
        stage.channel().await.declare_exchange(&internal).await.unwrap();
        let plain = Message::text("bad").to_queue(&queue);
        let bad = [
            (plain.clone().to_queue(unique_name("missing")), Kind::Unroutable),
            (plain.clone().to(unique_name("missing"), ""), Kind::NoSuchExchange),
            (plain.clone().to(&internal.name, ""), Kind::Forbidden),
            (plain.clone().to_queue(&full), Kind::Refused),
            (plain.clone().user_id("somebody-else"), Kind::Invalid),
            (plain.clone().expiration(Duration::MAX), Kind::Invalid),
            (plain.clone().reply_to("amq.rabbitmq.reply-to"), Kind::Invalid),
            (plain.to_queue("q".repeat(256)), Kind::Invalid),
        ];
        let mut plan: Vec<_> = numbered(&queue, 200).map(|message| (message, None)).collect();
        for (n, (message, kind)) in bad.into_iter().enumerate() {
            plan.insert(20 * (n + 1), (message, Some((kind, false))));
        }
        let (messages, expected): (Vec<_>, Vec<_>) = plan.into_iter().unzip();
        assert_eq!(publisher.send_all(messages).await.iter().map(failure).collect::<Vec<_>>(), expected);
        assert!(numbers(&stage.take(&queue, 200).await).into_iter().eq(0..200));
    }

    async fn an_exchange_that_disappears_fails_only_its_own_messages(stage) {
        let (queue, publisher) = (stage.queue("classic", &[]).await, publisher(&stage, ""));
        let fleeting = Exchange { auto_delete: true, ..exchange(&unique_name("fleeting"), "fanout") };
        let channel = stage.channel().await;
        channel.declare_exchange(&fleeting).await.unwrap();
        let (its_queue, doomed) = (stage.bound(&fleeting.name, "", &[]).await, Message::text("x").to(&fleeting.name, ""));
        publisher.send(doomed.clone()).await.unwrap();
        channel.delete_queue(&its_queue).await.unwrap();

        let mut messages: Vec<_> = numbered(&queue, 40).collect();
        messages.insert(20, doomed);
        let results = publisher.send_all(messages).await;
        let failed: Vec<_> = results.iter().enumerate().filter_map(|(n, result)| Some((n, failure(result)?.0))).collect();
        assert_eq!(failed, [(20, Kind::NoSuchExchange)]);
        let mut arrived = numbers(&stage.take(&queue, channel.inspect_queue(&queue).await.unwrap().ready).await);
        let mut seen = HashSet::new();
        arrived.retain(|n| seen.insert(*n));
        assert!(arrived.into_iter().eq(0..40));
    }

    async fn a_message_waits_for_a_broker_that_is_away(stage) {
        let (queue, patient) = (stage.queue("classic", &[]).await, publisher(&stage, ""));
        stage.accept_connections(false);
        let mut waiting = pin!(patient.send(Message::text("waited").to_queue(&queue)));
        assert!(waiting.as_mut().now_or_never().is_none());

        let result = publisher(&stage, "confirm-timeout: 200ms").send(Message::text("gave up").to_queue(&queue)).await;
        assert_eq!(failure(&result), Some((Kind::TimedOut, false)));
        assert!(result.unwrap_err().to_string().contains(&queue));
        stage.accept_connections(true);
        waiting.await.unwrap();
        assert_eq!(bodies(&stage.take(&queue, 1).await), ["waited"]);
    }

    async fn it_connects_again_after_a_cut(stage) {
        let queue = stage.queue("classic", &[]).await;
        let publisher = publisher(&stage, "retry: { enabled: true, initial-interval: 10ms }");
        for message in numbered(&queue, 3) {
            publisher.send(message).await.unwrap();
            stage.cut();
        }
        let mut arrived = numbers(&stage.take(&queue, stage.channel().await.inspect_queue(&queue).await.unwrap().ready).await);
        arrived.dedup();
        assert_eq!(arrived, [0, 1, 2]);
    }

    async fn each_request_gets_its_own_reply(stage) {
        let (queue, publisher) = (stage.queue("classic", &[]).await, publisher(&stage, "reply-timeout: 90s"));
        let requests = join_all((0..10).map(|n| publisher.request(Message::json(&n).unwrap().to_queue(&queue))));
        // Requests that close their channel come between the others and their replies.
        let disturb = async {
            let missing = publisher.request(Message::text("").to(unique_name("missing"), "")).await;
            assert_eq!(failure(&missing), Some((Kind::NoSuchExchange, false)));
            let unroutable = publisher.request(Message::text("").to_queue(unique_name("missing"))).await;
            assert_eq!(failure(&unroutable), Some((Kind::Unroutable, false)));
        };
        let (replies, ()) = tokio::join!(requests, echo(&stage, &queue, 10, disturb));
        for (n, reply) in replies.into_iter().map(Result::unwrap).enumerate() {
            assert_eq!((reply.json::<usize>().unwrap(), reply.text().unwrap()), (n, n.to_string()));
            assert_eq!(reply.bytes().unwrap(), n.to_string());
        }
    }

    async fn a_request_ends_at_its_timeout_or_with_its_connection(stage) {
        let (queue, publisher) = (stage.queue("classic", &[]).await, publisher(&stage, "reply-timeout: 1s"));
        let request = || Message::text("anyone?").to_queue(&queue).correlation_id("same");
        let (cut, ()) = tokio::join!(publisher.request_within(request(), testbed::PATIENCE), async {
            stage.wait_for_ready(&queue, 1).await;
            assert_eq!(failure(&publisher.request(request()).await), Some((Kind::Invalid, false)));
            stage.cut();
        });
        assert_eq!(failure(&cut), Some((Kind::ConnectionLost, true)));
        // On a loaded machine the first may run out of time before it is confirmed.
        eventually("no reply", async || failure(&publisher.request(request()).await) == Some((Kind::NoReply, true))).await;
    }

    async fn closing_waits_for_what_is_under_way_and_refuses_the_rest(stage) {
        let (queue, publisher) = (stage.queue("classic", &[]).await, publisher(&stage, ""));
        let (results, ()) = tokio::join!(biased; publisher.send_all(numbered(&queue, 50)), publisher.close());
        assert!(results.iter().all(Result::is_ok));
        assert_eq!(failure(&publisher.clone().send(Message::text("late").to_queue(&queue)).await), Some((Kind::Closed, false)));
        stage.wait_for_ready(&queue, 50).await;
    }
}

#[tokio::test]
async fn a_service_without_listeners_publishes_to_a_partition() {
    let (stage, name) = (Stage::on_rabbitmq(), unique_name("partitioned"));
    stage.channel().await.declare_queue(&queue(&format!("{name}.6"), &[])).await.unwrap();
    let publisher = Publisher::connect(&settings(&amqp_url(), ""));
    publisher.send(Message::text("keyed").to_partition(&name, 16, "123456789")).await.unwrap();
    publisher.close().await;
    assert_eq!(bodies(&stage.take(&format!("{name}.6"), 1).await), ["keyed"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn rabbitmq_limits_logins_and_alarms_are_each_reported() {
    let broker = testbed::Broker::options().config("max_message_size = 100000").start().unwrap();
    let stage = Stage::on_rabbitmq_at(&broker.url());
    let (queue, publisher) = (stage.queue("classic", &[]).await, publisher(&stage, "confirm-timeout: 3s"));

    let mut messages: Vec<_> = numbered(&queue, 40).collect();
    messages.insert(20, Message::bytes(vec![0; 100_001]).to_queue(&queue));
    let results = self::publisher(&stage, "").send_all(messages).await;
    let failed: Vec<_> = results.iter().enumerate().filter_map(|(n, result)| Some((n, failure(result)?))).collect();
    assert_eq!(failed, [(20, (Kind::Invalid, false))]);
    assert!(numbers(&stage.take(&queue, 40).await).into_iter().eq(0..40));

    let stranger = Publisher::connect(&settings(&broker.url().replace(":guest@", ":wrong@"), ""));
    assert_eq!(failure(&stranger.send(Message::text("")).await), Some((Kind::Login, false)));

    let send = async || publisher.send(Message::text("0").to_queue(&queue)).await;
    eventually("a first confirm", async || send().await.is_ok()).await;
    broker.ctl(&["set_vm_memory_high_watermark", "absolute", "1"]).unwrap();
    eventually("a blocked message", async || {
        send().await.is_err_and(|error| error.kind() == Kind::TimedOut && error.to_string().contains("blocking"))
    })
    .await;
    broker.ctl(&["set_vm_memory_high_watermark", "0.9"]).unwrap();
    eventually("a confirm after the alarm", async || send().await.is_ok()).await;
}

#[tokio::test(start_paused = true)]
async fn a_blocked_broker_is_given_a_bounded_amount_and_an_outage_costs_one_timeout() {
    for (size, most) in [(1, 1024), (1 << 20, 32)] {
        let (stage, broker, queue) = in_memory().await;
        let (publisher, message) =
            (publisher(&stage, "confirm-timeout: 10s"), Message::bytes(vec![0; size]).to_queue(&queue));
        publisher.send(message.clone()).await.unwrap();
        broker.block_publishers();

        let (started, taken) = (Instant::now(), Cell::new(0));
        let messages = std::iter::repeat_n(message.clone(), 5000).inspect(|_| taken.set(taken.get() + 1));
        let (results, ()) = tokio::join!(publisher.send_all(messages), async {
            sleep(Duration::from_secs(9)).await;
            assert_eq!(taken.get(), most);
        });
        assert_eq!(started.elapsed().as_secs(), 10);
        assert!(results.iter().enumerate().all(|(n, result)| failure(result) == Some((Kind::TimedOut, n < most))));
        assert_eq!(results.len(), 5000);

        let later = join_all((0..2000).map(|_| publisher.send(message.clone()))).await;
        assert!(later.iter().all(|result| failure(result) == Some((Kind::TimedOut, false))));
        assert!(later[0].as_ref().unwrap_err().to_string().contains("low on memory"));
        broker.unblock_publishers();
        publisher.send(message).await.unwrap();
        assert_eq!(broker.ready(&queue).len(), most + 2);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_sends_are_pipelined_up_to_the_window() {
    let (stage, broker, queue) = in_memory().await;
    let publisher = publisher(&stage, "confirm-timeout: 10s");
    publisher.send(Message::text("0").to_queue(&queue)).await.unwrap();
    broker.block_publishers();
    let results = join_all(numbered(&queue, 3000).map(|message| publisher.send(message))).await;
    let left = results.iter().filter(|result| failure(result) == Some((Kind::TimedOut, true))).count();
    broker.unblock_publishers();
    assert!((100..=1024).contains(&left), "{left}");
    assert_eq!(broker.ready(&queue).len(), left + 1);
}

#[tokio::test(start_paused = true)]
async fn only_template_retry_sends_again_after_a_lost_connection() {
    for (template, expected, arrived) in
        [("", Some((Kind::ConnectionLost, true)), vec![0]), ("retry: { enabled: true }", None, vec![0, 0, 1, 2])]
    {
        let (stage, broker, queue) = in_memory().await;
        let publisher = publisher(&stage, template);
        publisher.send(Message::text("0").to_queue(&queue)).await.unwrap();
        broker.block_publishers();
        let (results, ()) = tokio::join!(publisher.send_all(numbered(&queue, 3)), async {
            sleep(Duration::from_secs(1)).await;
            broker.cut_connections();
            broker.unblock_publishers();
        });
        assert_eq!(results.iter().map(failure).collect::<Vec<_>>(), [expected; 3]);
        assert_eq!(numbers(&broker.ready(&queue)), arrived);
    }
}

#[tokio::test(start_paused = true)]
async fn it_dials_lazily_and_slowly_and_a_dropped_send_is_withdrawn() {
    let (stage, broker, queue) = in_memory().await;
    let (before, publisher) = (broker.connection_attempts(), publisher(&stage, "confirm-timeout: 5m"));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(broker.connection_attempts(), before);

    broker.refuse_connections();
    let sends = join_all(numbered(&queue, 100).map(|message| publisher.send(message)));
    assert!(timeout(Duration::from_secs(60), sends).await.is_err());
    assert!((30..70).contains(&(broker.connection_attempts() - before)), "{}", broker.connection_attempts());
    broker.accept_connections();
    publisher.send(Message::text("kept").to_queue(&queue)).await.unwrap();
    assert_eq!(bodies(&broker.ready(&queue)), ["kept"]);
}

#[tokio::test(start_paused = true)]
async fn a_prepared_message_has_passed_the_hook_and_is_later_sent_unchanged() {
    let (stage, broker, queue) = in_memory().await;
    let traced = publisher(&stage, &format!("routing-key: {queue}")).before_send(|message| {
        message.properties.headers.entry("traceparent".to_owned()).or_insert("00-1".into());
    });
    let stored = traced.prepare(Message::text("stored"));
    assert!(stored.mandatory && stored.properties.message_id.is_some());
    publisher(&stage, "routing-key: elsewhere").send(stored.clone().into()).await.unwrap();
    traced.send(Message::text("direct")).await.unwrap();

    let arrived = broker.ready(&queue);
    assert_eq!(arrived[0].properties, stored.properties);
    assert!(arrived.iter().map(|delivery| delivery.properties.headers["traceparent"].as_str()).eq([Some("00-1"); 2]));
}

#[test]
fn a_value_that_json_cannot_hold_is_an_error() {
    assert_eq!(failure(&Message::json(&BTreeMap::from([((1, 2), 3)]))), Some((Kind::Invalid, false)));
}
