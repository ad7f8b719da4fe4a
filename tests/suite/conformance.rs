//! What the in-memory broker and RabbitMQ agree on. Every case runs on both.

use std::time::Duration;

use futures_util::StreamExt;
use listener_core::{
    broker::{
        Binding, BrokerError, BrokerErrorKind as Kind, ConsumerSpec, DIRECT_REPLY_TO, Deliveries, Exchange, Purpose,
        Queue,
        Settlement::{Ack, AckThrough, Reject, Requeue},
    },
    message::{Delivery, DeliveryTag, HeaderValue, Outgoing, topic_matches},
};
use testbed::{PATIENCE, eventually, unique_name};
use tokio::time::{Instant, timeout};

use crate::either_broker::*;

const QUEUE_TYPES: [&str; 2] = ["classic", "quorum"];

fn is_rabbitmq_3(stage: &Stage) -> bool {
    matches!(stage.server, Server::Rabbit(_)) && testbed::is_rabbitmq_3()
}

fn kind<T>(result: Result<T, BrokerError>) -> Option<Kind> {
    result.err().map(|error| error.kind())
}

/// How the stream ends, which it must do next: `None` after a cancel.
async fn end(deliveries: &mut Deliveries) -> Option<BrokerError> {
    timeout(PATIENCE, deliveries.next()).await.expect("the consumer did not end").map(Result::unwrap_err)
}

fn delivery_count(delivery: &Delivery) -> i64 {
    delivery.properties.headers.get("x-delivery-count").map_or(0, |count| count.as_i64().unwrap())
}

fn dead_letters_to(queue: &str) -> Vec<(&'static str, HeaderValue)> {
    vec![("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", queue.into())]
}

fn death(delivery: &Delivery) -> Option<&str> {
    delivery.properties.headers.get("x-first-death-reason")?.as_str()
}

on_either_broker! {
    async fn direct_and_fanout_exchanges_route_by_key_and_to_all(stage) {
        let (direct, fanout) = (stage.exchange("direct").await, stage.exchange("fanout").await);
        let (a, b) = (stage.bound(&direct, "a", &[]).await, stage.bound(&direct, "b", &[]).await);
        let (c, d) = (stage.bound(&fanout, "c", &[]).await, stage.bound(&fanout, "d", &[]).await);
        let channel = stage.publishing_channel().await;
        channel.publish(outgoing(&direct, "a", "keyed")).await.unwrap();
        channel.publish(outgoing(&fanout, "a", "everyone")).await.unwrap();

        let keyed = &stage.take(&a, 1).await[0];
        assert_eq!((&keyed.exchange, &*keyed.routing_key, &*keyed.queue), (&direct, "a", &*a));
        stage.wait_for_ready(&b, 0).await;
        assert_eq!(bodies(&stage.take(&c, 1).await), ["everyone"]);
        assert_eq!(bodies(&stage.take(&d, 1).await), ["everyone"]);
    }

    async fn a_topic_exchange_routes_as_topic_matches_says(stage) {
        let channel = stage.publishing_channel().await;
        for pattern in ["#", "*", "", "a.*", "a.#", "#.b", "*.*", "a.#.b", "#.#", "#.*", "a..b", "a*"] {
            let exchange = stage.exchange("topic").await;
            stage.bound(&exchange, pattern, &[]).await;
            for key in ["", "a", "b", "a.b", "a.", ".", "a..b", "a.x.y.b", "ab", "a*"] {
                let routed = channel.publish(outgoing(&exchange, key, "")).await.is_ok();
                assert_eq!(routed, topic_matches(pattern, key), "{pattern:?} and {key:?}");
            }
        }
    }

    async fn a_headers_exchange_matches_all_or_any(stage) {
        let exchange = stage.exchange("headers").await;
        let wanted = |mode: &str| [("x-match", mode.into()), ("a", 1_i32.into()), ("b", "two".into())];
        let (all, any) = (stage.bound(&exchange, "", &wanted("all")).await, stage.bound(&exchange, "", &wanted("any")).await);
        let channel = stage.publishing_channel().await;
        for (body, a, b) in [("both", 1_i64, "two"), ("one", 1, "three"), ("neither", 2, "three")] {
            let mut message = Outgoing { mandatory: false, ..outgoing(&exchange, "", body) };
            message.properties.headers = table(&[("a", a.into()), ("b", b.into())]);
            channel.publish(message).await.unwrap();
        }
        assert_eq!(bodies(&stage.take(&all, 1).await), ["both"]);
        assert_eq!(bodies(&stage.take(&any, 2).await), ["both", "one"]);
    }

    async fn an_alternate_exchange_takes_what_is_not_routed(stage) {
        let alternate = stage.exchange("fanout").await;
        let queue = stage.bound(&alternate, "", &[]).await;
        let arguments = table(&[("alternate-exchange", alternate.into())]);
        let first = Exchange { arguments, ..exchange(&unique_name("first"), "direct") };
        stage.channel().await.declare_exchange(&first).await.unwrap();
        stage.publishing_channel().await.publish(outgoing(&first.name, "k", "stray")).await.unwrap();
        assert_eq!(bodies(&stage.take(&queue, 1).await), ["stray"]);
    }

    async fn the_amq_exchanges_exist_and_their_prefix_is_reserved(stage) {
        let channel = stage.channel().await;
        for name in ["", "amq.direct", "amq.topic", "amq.fanout", "amq.headers", "amq.match"] {
            channel.inspect_exchange(name).await.unwrap();
        }
        assert_eq!(kind(channel.declare_exchange(&exchange("amq.mine", "direct")).await), Some(Kind::AccessRefused));
    }

    async fn declaring_again_is_harmless_unless_it_differs(stage) {
        let (name, topic) = (stage.queue("classic", &[("x-message-ttl", 5_i32.into())]).await, stage.exchange("topic").await);
        let channel = stage.channel().await;
        channel.declare_queue(&queue(&name, &[("x-message-ttl", 5_i64.into()), ("x-queue-type", "classic".into())])).await.unwrap();
        channel.declare_exchange(&exchange(&topic, "topic")).await.unwrap();

        assert_eq!(kind(channel.declare_queue(&queue(&name, &[])).await), Some(Kind::Mismatch));
        assert!(!channel.is_open());
        assert_eq!(kind(channel.inspect_queue(&name).await), Some(Kind::Closed));
        assert_eq!(kind(stage.channel().await.declare_exchange(&exchange(&topic, "direct")).await), Some(Kind::Mismatch));
        let classic_with_limit = queue(&unique_name("limit"), &[("x-delivery-limit", 5.into())]);
        assert_eq!(kind(stage.channel().await.declare_queue(&classic_with_limit).await), Some(Kind::Mismatch));
    }

    async fn what_is_missing_closes_the_channel(stage) {
        let (missing, queue) = (unique_name("missing"), stage.queue("classic", &[]).await);
        let binding = Binding { queue, exchange: missing.clone(), key: String::new(), arguments: table(&[]) };
        for attempt in 0..5 {
            let channel = if attempt == 4 { stage.publishing_channel().await } else { stage.channel().await };
            channel.delete_queue(&missing).await.unwrap();
            let found = match attempt {
                0 => kind(channel.inspect_queue(&missing).await),
                1 => kind(channel.inspect_exchange(&missing).await),
                2 => kind(channel.bind(&binding).await),
                3 => kind(channel.consume(&consumer(&missing, "c", 1)).await),
                _ => kind(channel.publish(outgoing(&missing, "", "")).await),
            };
            assert_eq!((found, channel.is_open()), (Some(Kind::NotFound), false), "attempt {attempt}");
        }
    }

    async fn only_a_mandatory_message_fails_for_reaching_no_queue(stage) {
        let (channel, nowhere) = (stage.publishing_channel().await, outgoing("", &unique_name("missing"), ""));
        assert_eq!(kind(channel.publish(nowhere.clone()).await), Some(Kind::Unroutable));
        channel.publish(Outgoing { mandatory: false, ..nowhere }).await.unwrap();
    }

    async fn a_foreign_user_or_a_bad_expiration_closes_the_channel(stage) {
        let queue = stage.queue("classic", &[]).await;
        let [mut foreign, mut expiring] = [outgoing("", &queue, ""), outgoing("", &queue, "")];
        foreign.properties.user_id = Some("somebody-else".to_owned());
        expiring.properties.expiration = Some("soon".to_owned());
        for message in [foreign, expiring] {
            let channel = stage.publishing_channel().await;
            assert_eq!(kind(channel.publish(message).await), Some(Kind::Invalid));
            assert!(!channel.is_open());
        }
    }

    async fn prefetch_limits_each_consumer(stage) {
        for queue_type in QUEUE_TYPES {
            let (queue, channel) = (stage.queue(queue_type, &[]).await, stage.channel().await);
            stage.fill(&queue, 10).await;
            let mut first = channel.consume(&consumer(&queue, "first", 2)).await.unwrap();
            assert_eq!(bodies(&next_few(&mut first, 2).await), ["0", "1"]);
            let mut second = channel.consume(&consumer(&queue, "second", 3)).await.unwrap();
            assert_eq!(bodies(&next_few(&mut second, 3).await), ["2", "3", "4"]);
            stage.wait_for_ready(&queue, 5).await;

            channel.settle(Ack(DeliveryTag(2)));
            let sixth = next(&mut first).await;
            assert_eq!((sixth.tag, &sixth.body[..]), (DeliveryTag(6), &b"5"[..]));
            stage.wait_for_ready(&queue, 4).await;
        }
    }

    async fn consumers_take_turns(stage) {
        let (queue, channel) = (stage.queue("classic", &[]).await, stage.channel().await);
        let mut first = channel.consume(&consumer(&queue, "first", 10)).await.unwrap();
        let mut second = channel.consume(&consumer(&queue, "second", 10)).await.unwrap();
        stage.fill(&queue, 4).await;
        assert_eq!(bodies(&next_few(&mut first, 2).await), ["0", "2"]);
        assert_eq!(bodies(&next_few(&mut second, 2).await), ["1", "3"]);
    }

    async fn a_lower_priority_is_served_only_while_the_higher_is_full(stage) {
        for queue_type in QUEUE_TYPES {
            let (queue, channel) = (stage.queue(queue_type, &[]).await, stage.channel().await);
            let mut low = channel.consume(&consumer(&queue, "low", 10)).await.unwrap();
            let mut high = channel.consume(&ConsumerSpec { priority: Some(5), ..consumer(&queue, "high", 2) }).await.unwrap();
            stage.fill(&queue, 3).await;
            assert_eq!(bodies(&next_few(&mut high, 2).await), ["0", "1"]);
            assert_eq!(next(&mut low).await.body, "2");
        }
    }

    async fn only_a_classic_queue_honours_an_exclusive_consumer(stage) {
        for (queue_type, refusal) in [("classic", Some(Kind::InUse)), ("quorum", None)] {
            let (queue, channel) = (stage.queue(queue_type, &[]).await, stage.channel().await);
            let _first = channel.consume(&ConsumerSpec { exclusive: true, ..consumer(&queue, "first", 1) }).await.unwrap();
            assert_eq!(kind(stage.channel().await.consume(&consumer(&queue, "second", 1)).await), refusal);
        }
    }

    async fn an_exclusive_queue_belongs_to_its_connection_and_outlives_a_channel(stage) {
        let (owner, private) = (stage.client(), Queue { exclusive: true, ..queue(&unique_name("private"), &[]) });
        let channel = owner.channel(Purpose::Consume).await.unwrap();
        channel.declare_queue(&private).await.unwrap();
        channel.close().await;
        owner.channel(Purpose::Consume).await.unwrap().inspect_queue(&private.name).await.unwrap();
        assert_eq!(kind(stage.channel().await.consume(&consumer(&private.name, "c", 1)).await), Some(Kind::InUse));

        owner.close().await;
        let is_gone = async || kind(stage.channel().await.inspect_queue(&private.name).await) == Some(Kind::NotFound);
        eventually("the queue is gone", is_gone).await;
    }

    async fn the_next_single_active_consumer_starts_with_what_the_last_gave_back(stage) {
        for queue_type in QUEUE_TYPES {
            let queue = stage.queue(queue_type, &[("x-single-active-consumer", true.into())]).await;
            let (old, new) = (stage.channel().await, stage.channel().await);
            let mut active = old.consume(&consumer(&queue, "old", 2)).await.unwrap();
            let mut waiting = new.consume(&consumer(&queue, "new", 10)).await.unwrap();
            stage.fill(&queue, 4).await;
            next_few(&mut active, 2).await;
            stage.wait_for_ready(&queue, 2).await;
            old.close().await;
            assert_eq!(bodies(&next_few(&mut waiting, 4).await), ["0", "1", "2", "3"]);
        }
    }

    async fn a_cancel_promotes_the_next_single_active_consumer_at_once(stage) {
        for queue_type in QUEUE_TYPES {
            let queue = stage.queue(queue_type, &[("x-single-active-consumer", true.into())]).await;
            let (old, new) = (stage.channel().await, stage.channel().await);
            let mut active = old.consume(&consumer(&queue, "old", 2)).await.unwrap();
            let mut waiting = new.consume(&consumer(&queue, "new", 10)).await.unwrap();
            stage.fill(&queue, 4).await;
            next_few(&mut active, 2).await;
            old.cancel("old").await.unwrap();
            if queue_type == "classic" && is_rabbitmq_3(&stage) {
                // Before 4.0 it waits until the old one's channel has gone.
                old.settle(AckThrough(DeliveryTag(2)));
                old.close().await;
            }
            assert_eq!(bodies(&next_few(&mut waiting, 2).await), ["2", "3"]);
        }
    }

    async fn a_higher_priority_takes_over_a_quorum_queue_once_the_active_has_settled(stage) {
        let queue = stage.queue("quorum", &[("x-single-active-consumer", true.into())]).await;
        let (old, new) = (stage.channel().await, stage.channel().await);
        let mut active = old.consume(&consumer(&queue, "old", 2)).await.unwrap();
        stage.fill(&queue, 5).await;
        next_few(&mut active, 2).await;
        let mut higher = new.consume(&ConsumerSpec { priority: Some(1), ..consumer(&queue, "new", 10) }).await.unwrap();
        old.settle(Ack(DeliveryTag(1)));
        if is_rabbitmq_3(&stage) {
            return assert_eq!(next(&mut active).await.body, "2", "priorities do not pre-empt before 4.0");
        }
        assert_eq!(old.inspect_queue(&queue).await.unwrap().ready, 3);
        old.settle(Ack(DeliveryTag(2)));
        assert_eq!(bodies(&next_few(&mut higher, 3).await), ["2", "3", "4"]);
    }

    async fn settling_a_tag_that_is_not_unsettled_closes_the_channel(stage) {
        for wrong in [Ack(DeliveryTag(2)), AckThrough(DeliveryTag(2)), Reject(DeliveryTag(9))] {
            let (queue, channel) = (stage.queue("classic", &[]).await, stage.channel().await);
            stage.fill(&queue, 2).await;
            let mut deliveries = channel.consume(&consumer(&queue, "c", 2)).await.unwrap();
            next_few(&mut deliveries, 2).await;
            channel.settle(Ack(DeliveryTag(2)));
            channel.settle(wrong);
            assert!(end(&mut deliveries).await.unwrap().to_string().contains("unknown delivery tag"));
            assert!(end(&mut deliveries).await.is_none() && !channel.is_open());
            assert_eq!(bodies(&stage.take(&queue, 1).await), ["0"]);
        }
        if let Server::Memory(broker) = &stage.server {
            assert_eq!(broker.violations().len(), 3);
        }
    }

    async fn a_multiple_ack_covers_every_consumer_of_the_channel(stage) {
        let (a, b) = (stage.queue("classic", &[]).await, stage.queue("classic", &[]).await);
        let (channel, mut streams) = (stage.channel().await, Vec::new());
        for queue in [&a, &b] {
            stage.fill(queue, 2).await;
            streams.push(channel.consume(&consumer(queue, queue, 2)).await.unwrap());
            next_few(streams.last_mut().unwrap(), 2).await;
        }
        channel.settle(Ack(DeliveryTag(2)));
        channel.settle(AckThrough(DeliveryTag(3)));
        channel.close().await;
        assert_eq!(bodies(&stage.take(&b, 1).await), ["1"]);
        stage.wait_for_ready(&a, 0).await;
    }

    async fn a_cut_connection_gives_back_its_deliveries_in_order_and_marked(stage) {
        for (queue_type, count) in [("classic", 0), ("quorum", 1)] {
            let (queue, client) = (stage.queue(queue_type, &[]).await, stage.client());
            stage.fill(&queue, 4).await;
            let channel = client.channel(Purpose::Consume).await.unwrap();
            let mut deliveries = channel.consume(&consumer(&queue, "c", 3)).await.unwrap();
            next_few(&mut deliveries, 3).await;
            stage.cut();
            assert_eq!(end(&mut deliveries).await.unwrap().kind(), Kind::Closed);

            let again = stage.take(&queue, 4).await;
            assert_eq!(bodies(&again), ["0", "1", "2", "3"]);
            let marks: Vec<_> = again.iter().map(|delivery| (delivery.redelivered, delivery_count(delivery))).collect();
            assert_eq!(marks, [(true, count), (true, count), (true, count), (false, 0)]);
            client.channel(Purpose::Consume).await.unwrap();
        }
    }

    async fn a_refused_connection_is_unreachable(stage) {
        let client = stage.client();
        stage.accept_connections(false);
        assert_eq!(kind(client.channel(Purpose::Consume).await), Some(Kind::Unreachable));
        stage.accept_connections(true);
        client.channel(Purpose::Consume).await.unwrap();
    }

    async fn a_cancel_ends_the_stream_and_leaves_deliveries_unsettled(stage) {
        let (queue, channel) = (stage.queue("classic", &[]).await, stage.channel().await);
        stage.fill(&queue, 3).await;
        let mut deliveries = channel.consume(&consumer(&queue, "c", 2)).await.unwrap();
        stage.wait_for_ready(&queue, 1).await;
        channel.cancel("c").await.unwrap();
        let held = next_few(&mut deliveries, 2).await;
        assert!(end(&mut deliveries).await.is_none());
        channel.settle(Ack(held[0].tag));
        channel.close().await;
        assert_eq!(bodies(&stage.take(&queue, 2).await), ["1", "2"]);
    }

    async fn deleting_a_queue_ends_its_consumers_but_not_their_channel(stage) {
        let (queue, channel) = (stage.queue("classic", &[]).await, stage.channel().await);
        stage.fill(&queue, 1).await;
        let mut deliveries = channel.consume(&consumer(&queue, "c", 2)).await.unwrap();
        let held = next(&mut deliveries).await;
        stage.channel().await.delete_queue(&queue).await.unwrap();
        assert!(end(&mut deliveries).await.is_none());
        channel.settle(Ack(held.tag));
        channel.inspect_exchange("amq.direct").await.unwrap();
    }

    async fn a_message_past_the_delivery_limit_is_dead_lettered(stage) {
        let dead = stage.queue("classic", &[]).await;
        let queue = stage.queue("quorum", &[dead_letters_to(&dead), vec![("x-delivery-limit", 2.into())]].concat()).await;
        stage.fill(&queue, 1).await;
        let channel = stage.channel().await;
        let mut deliveries = channel.consume(&consumer(&queue, "c", 1)).await.unwrap();
        for count in 0..=2 {
            let delivery = next(&mut deliveries).await;
            assert_eq!(delivery_count(&delivery), count);
            channel.settle(Requeue(delivery.tag));
        }
        assert_eq!(death(&stage.take(&dead, 1).await[0]), Some("delivery_limit"));
    }

    async fn a_rejected_message_is_dead_lettered_without_its_expiration(stage) {
        let dead = stage.queue("classic", &[]).await;
        let (queue, channel) = (stage.queue("classic", &dead_letters_to(&dead)).await, stage.channel().await);
        let mut message = outgoing("", &queue, "bad");
        message.properties.expiration = Some("600000".to_owned());
        stage.publishing_channel().await.publish(message).await.unwrap();
        let mut deliveries = channel.consume(&consumer(&queue, "c", 1)).await.unwrap();
        channel.settle(Reject(next(&mut deliveries).await.tag));
        let letter = &stage.take(&dead, 1).await[0];
        assert_eq!((death(letter), &letter.routing_key, letter.redelivered), (Some("rejected"), &dead, false));
        assert_eq!(letter.properties.expiration, None);
    }

    async fn a_delay_queue_feeds_a_waiting_consumer_after_its_ttl(stage) {
        let (work, channel) = (stage.queue("quorum", &[]).await, stage.channel().await);
        let delaying = vec![
            ("x-message-ttl", 300.into()),
            ("x-dead-letter-strategy", "at-least-once".into()),
            ("x-overflow", "reject-publish".into()),
        ];
        let delay = stage.queue("quorum", &[dead_letters_to(&work), delaying].concat()).await;
        let mut deliveries = channel.consume(&consumer(&work, "c", 10)).await.unwrap();
        let started = Instant::now();
        let (arrived, ()) = tokio::join!(next_few(&mut deliveries, 3), stage.fill(&delay, 3));
        assert!(started.elapsed() >= Duration::from_millis(299), "{:?}", started.elapsed());
        assert_eq!((bodies(&arrived), death(&arrived[0])), (vec!["0", "1", "2"], Some("expired")));
    }

    async fn a_message_that_expires_in_a_cycle_is_dropped(stage) {
        let name = unique_name("cycle");
        let arguments = [dead_letters_to(&name), vec![("x-message-ttl", 0.into())]].concat();
        stage.channel().await.declare_queue(&queue(&name, &arguments)).await.unwrap();
        stage.fill(&name, 1).await;
        stage.wait_for_ready(&name, 0).await;
    }

    async fn a_full_queue_refuses_or_drops_its_head(stage) {
        let most = ("x-max-length", 2.into());
        let refusing = stage.queue("classic", &[most.clone(), ("x-overflow", "reject-publish".into())]).await;
        stage.fill(&refusing, 2).await;
        assert_eq!(kind(stage.publishing_channel().await.publish(outgoing("", &refusing, "2")).await), Some(Kind::Refused));
        assert_eq!(bodies(&stage.take(&refusing, 2).await), ["0", "1"]);

        let dropping = stage.queue("classic", &[most]).await;
        stage.fill(&dropping, 3).await;
        assert_eq!(bodies(&stage.take(&dropping, 2).await), ["1", "2"]);
    }

    async fn a_direct_reply_reaches_the_channel_that_asked(stage) {
        let (queue, caller) = (stage.queue("classic", &[]).await, stage.publishing_channel().await);
        let mut request = outgoing("", &queue, "ping");
        request.properties.reply_to = Some(DIRECT_REPLY_TO.to_owned());
        assert_eq!(kind(stage.publishing_channel().await.publish(request.clone()).await), Some(Kind::Invalid));

        let mut replies = caller.consume(&ConsumerSpec { no_ack: true, ..consumer(DIRECT_REPLY_TO, "r", 0) }).await.unwrap();
        caller.publish(request).await.unwrap();
        let address = stage.take(&queue, 1).await.remove(0).properties.reply_to.unwrap();
        assert!(address.starts_with("amq.rabbitmq.reply-to."), "{address}");
        let reply = Outgoing { mandatory: false, ..outgoing("", &address, "pong") };
        stage.publishing_channel().await.publish(reply).await.unwrap();
        assert_eq!(next(&mut replies).await.body, "pong");
    }
}

#[tokio::test(start_paused = true)]
async fn looking_into_the_in_memory_broker_disturbs_nothing() {
    let stage = Stage::in_memory();
    let Server::Memory(broker) = &stage.server else { unreachable!() };
    let (queue, channel) = (stage.queue("quorum", &[]).await, stage.channel().await);
    stage.fill(&queue, 3).await;
    let _held = channel.consume(&consumer(&queue, "c", 1)).await.unwrap();
    for _ in 0..2 {
        assert_eq!(bodies(&broker.ready(&queue)), ["1", "2"]);
        assert_eq!((broker.unacked(&queue), broker.consumers(&queue)), (1, 1));
    }
    assert_eq!(broker.queue_names(), [queue]);
}

#[tokio::test(start_paused = true)]
async fn in_memory_a_retry_waits_for_its_missing_work_queue() {
    let (stage, work) = (Stage::in_memory(), "work");
    let safely = vec![
        ("x-message-ttl", 1000.into()),
        ("x-dead-letter-strategy", "at-least-once".into()),
        ("x-overflow", "reject-publish".into()),
    ];
    stage.fill(&stage.queue("quorum", &[dead_letters_to(work), safely].concat()).await, 1).await;
    let (started, channel) = (Instant::now(), stage.channel().await);
    tokio::time::advance(Duration::from_secs(5)).await;
    channel.declare_queue(&queue(work, &[])).await.unwrap();
    channel.consume(&consumer(work, "c", 1)).await.unwrap().next().await.unwrap().unwrap();
    assert_eq!(started.elapsed().as_secs(), 181);
}
