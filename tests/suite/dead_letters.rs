//! `DeadLetters`, on the in-memory broker and on RabbitMQ.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use listener_core::{
    broker::{Binding, Queue, RabbitBroker, Settlement},
    dead_letters::{Cause, DeadLetterErrorKind as Kind, DeadLetters, Filter, Report, Selection},
    message::{Delivery, HeaderValue, Outgoing, stored},
};
use rabbit_listener::{ContainerFactory, Failure, Listener, Meta};
use testbed::unique_name;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::either_broker::*;

/// Written by the first release. Every later one must read it.
const EXPORT_V1: &str = include_str!("stored/export-v1.jsonl");

/// A work queue and a dead-letter queue of ours.
struct Office {
    stage: Stage,
    work: String,
    dlq: String,
    dead_letters: DeadLetters,
}

impl Office {
    async fn open(stage: Stage) -> Self {
        let work = stage.queue("classic", &[]).await;
        let dlq = stored::dead_letter_queue(&work);
        stage.channel().await.declare_queue(&Queue::keeping(&dlq)).await.unwrap();
        let dead_letters = DeadLetters::new(stage.client(), &settings("amqp://unused.invalid", ""));
        Self { stage, work, dlq, dead_letters }
    }

    fn select(&self, filter: Filter) -> Selection {
        self.dead_letters.select(&self.dlq, filter)
    }

    fn all(&self) -> Selection {
        self.select(Filter::default())
    }

    /// Every third is permanent, the others are exhausted.
    fn letter(&self, n: usize) -> Outgoing {
        let (cause, error) = if n.is_multiple_of(3) { ("permanent", "No Amount") } else { ("exhausted", "busy") };
        let mut letter = outgoing("", &self.dlq, &n.to_string());
        letter.properties.message_id = Some(format!("m-{n}"));
        letter.properties.headers = table(&[
            (stored::LISTENER_ID, "charge".into()),
            (stored::QUEUE, self.work.as_str().into()),
            (stored::ATTEMPTS, 3.into()),
            (stored::FAILURE, cause.into()),
            (stored::FAILED_AT, "2020-01-01T00:00:00.000Z".into()),
            (stored::ERROR, error.into()),
            (stored::ORIGINAL_EXCHANGE, "shop".into()),
            (stored::ORIGINAL_ROUTING_KEY, "order.created".into()),
        ]);
        letter
    }

    fn letter_with(&self, n: usize, header: &str, value: &str) -> Outgoing {
        let mut letter = self.letter(n);
        letter.properties.headers.insert(header.to_owned(), value.into());
        letter
    }

    async fn post(&self, letters: impl IntoIterator<Item = Outgoing>) {
        let channel = self.stage.publishing_channel().await;
        try_join_all(letters.into_iter().map(|letter| channel.publish(letter))).await.unwrap();
    }

    async fn fill(&self, count: usize) {
        self.post((0..count).map(|n| self.letter(n))).await;
    }

    /// The numbers of the selected letters, which stay.
    async fn shown(&self, filter: Filter) -> Vec<usize> {
        let letters = self.select(filter).show().await.unwrap();
        letters.iter().map(|letter| letter.text().unwrap().parse().unwrap()).collect()
    }

    async fn take(&self, queue: &str, count: u32) -> Vec<usize> {
        bodies(&self.stage.take(queue, count).await).iter().map(|body| body.parse().unwrap()).collect()
    }
}

fn with_cause(cause: Cause) -> Filter {
    Filter { causes: vec![cause], ..Filter::default() }
}

fn counts(report: &Report) -> [u64; 4] {
    [report.total, report.read, report.matched, report.done]
}

fn header<'a>(delivery: &'a Delivery, name: &str) -> Option<&'a str> {
    delivery.properties.headers.get(name)?.as_str()
}

on_either_broker! {
    async fn after_25_listings_all_300_remain_in_order_and_one_replay_returns_them(stage) {
        let office = Office::open(stage).await;
        office.fill(300).await;
        for _ in 0..25 {
            let listing = office.all().list().await.unwrap();
            let groups: Vec<_> = listing.groups.iter().map(|it| (it.cause, it.count, &*it.errors[0].text)).collect();
            assert_eq!(groups, [(Cause::Exhausted, 200, "busy"), (Cause::Permanent, 100, "No Amount")]);
        }
        assert_eq!(office.shown(Filter { limit: Some(2), ..Filter::default() }).await, [0, 1]);
        assert_eq!(counts(&office.all().dry_run(true).replay().await.unwrap()), [300; 4]);
        assert_eq!(counts(&office.all().replay().await.unwrap()), [300; 4]);
        assert!(office.take(&office.work, 300).await.into_iter().eq(0..300));
        assert_eq!(office.dead_letters.inspect(&office.dlq).await.unwrap().letters, 0);
    }

    async fn what_a_filter_leaves_keeps_its_order_and_what_it_takes_stays_away(stage) {
        let office = Office::open(stage).await;
        office.fill(3300).await;
        assert_eq!(counts(&office.select(with_cause(Cause::Permanent)).replay().await.unwrap()), [3300, 3300, 1100, 1100]);
        assert!(office.take(&office.work, 1100).await.into_iter().eq((0..3300).step_by(3)));
        assert!(office.shown(Filter::default()).await.into_iter().eq((0..3300).filter(|n| n % 3 > 0)));

        let purge = || office.select(Filter { limit: Some(2198), ..Filter::default() });
        assert_eq!(purge().dry_run(true).purge().await.unwrap().done, 2198);
        assert_eq!(counts(&purge().purge().await.unwrap()), [2200, 2200, 2198, 2198]);
        assert_eq!(office.shown(Filter::default()).await, [3298, 3299]);
    }

    async fn two_looks_at_once_each_see_everything(stage) {
        let office = Office::open(stage).await;
        office.fill(100).await;
        let (first, second) = tokio::join!(office.shown(Filter::default()), office.shown(Filter::default()));
        assert_eq!((first.len(), second.len()), (100, 100));
    }

    async fn a_replayed_letter_has_its_first_route_and_no_past(stage) {
        let office = Office::open(stage).await;
        office.post([office.letter_with(1, "tenant", "t")]).await;
        office.all().list().await.unwrap();
        office.all().replay().await.unwrap();
        let back = office.stage.take(&office.work, 1).await.remove(0).properties;
        let expected = table(&[
            ("tenant", "t".into()),
            (stored::QUEUE, office.work.as_str().into()),
            (stored::ORIGINAL_EXCHANGE, "shop".into()),
            (stored::ORIGINAL_ROUTING_KEY, "order.created".into()),
        ]);
        assert_eq!((back.headers, back.message_id.as_deref(), back.persistent), (expected, Some("m-1"), true));
    }

    async fn a_letter_of_the_broker_returns_to_its_queue_and_not_to_other_subscribers(stage) {
        let office = Office::open(stage).await;
        let (stage, exchange) = (&office.stage, office.stage.exchange("fanout").await);
        let routes = [("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", office.dlq.as_str().into())];
        let (failing, other) = (stage.queue("quorum", &routes).await, stage.bound(&exchange, "", &[]).await);
        let channel = stage.channel().await;
        let binding = Binding { queue: failing.clone(), exchange: exchange.clone(), key: String::new(), arguments: table(&[]) };
        channel.bind(&binding).await.unwrap();
        office.post([outgoing(&exchange, "order.paid", "1")]).await;
        let mut deliveries = channel.consume(&consumer(&failing, "c", 1)).await.unwrap();
        channel.settle(Settlement::Reject(next(&mut deliveries).await.tag));
        stage.wait_for_ready(&office.dlq, 1).await;

        assert_eq!(office.select(with_cause(Cause::Rejected)).replay().await.unwrap().done, 1);
        let back = next(&mut deliveries).await;
        assert_eq!(header(&back, stored::ORIGINAL_EXCHANGE), Some(&*exchange));
        assert_eq!(header(&back, stored::ORIGINAL_ROUTING_KEY), Some("order.paid"));
        assert!(!back.properties.headers.contains_key("x-death"));
        assert_eq!(office.take(&other, 1).await, [1]);
    }

    async fn a_listeners_letter_is_replayed_to_the_same_handler_with_fresh_attempts(stage) {
        let (exchange, queue) = (stage.exchange("topic").await, unique_name("orders"));
        let (other, dlq) = (stage.bound(&exchange, "#", &[]).await, stored::dead_letter_queue(&queue));
        let (record, mut calls) = tokio::sync::mpsc::unbounded_channel();
        let handler = move |meta: Meta| {
            record.send((meta.attempt(), meta.exchange().to_owned(), meta.routing_key().to_owned())).unwrap();
            async { Err::<(), _>(Failure::transient("the bank is away")) }
        };
        let listener = Listener::new("charge", &queue, handler).bind(&exchange, "order.*").on_key("order.*");
        let factory = ContainerFactory::new(settings("amqp://unused.invalid", "")).broker(stage.client());
        let listener = listener.set("retry.initial-interval", "1ms");
        let service = factory.without_annotated().listener(listener).start().await.unwrap();
        stage.publishing_channel().await.publish(outgoing(&exchange, "order.paid", "1")).await.unwrap();
        stage.wait_for_ready(&dlq, 1).await;

        let all = service.dead_letters().select(&dlq, Filter::default());
        let origin = all.show().await.unwrap().remove(0).origin;
        assert_eq!((origin.cause, origin.attempts, origin.error.unwrap()), (Cause::Exhausted, Some(3), "the bank is away".into()));
        assert_eq!(all.replay().await.unwrap().done, 1);
        for attempt in [1, 2, 3, 1, 2, 3] {
            let call = tokio::time::timeout(testbed::PATIENCE, calls.recv()).await.unwrap();
            assert_eq!(call, Some((attempt, exchange.clone(), "order.paid".to_owned())));
        }
        stage.wait_for_ready(&dlq, 1).await;
        stage.wait_for_ready(&other, 1).await;
        service.shutdown().await.unwrap();
    }

    async fn a_letter_with_nowhere_to_go_stays_until_it_is_given_a_queue(stage) {
        let office = Office::open(stage).await;
        let full = office.stage.queue("classic", &[("x-max-length", 0.into()), ("x-overflow", "reject-publish".into())]).await;
        let spring = |n: usize, exchange: &str| {
            let mut letter = outgoing("", &office.dlq, &n.to_string());
            let route = [(stored::ORIGINAL_EXCHANGE, exchange.into()), (stored::ORIGINAL_ROUTING_KEY, office.work.as_str().into())];
            letter.properties.headers = table(&[&route[..], &[(stored::ERROR, "boom".into())]].concat());
            letter
        };
        let from = |n, queue| office.letter_with(n, stored::QUEUE, queue);
        let too_long = "q".repeat(300);
        office.post([spring(0, "shop"), spring(1, ""), from(2, "gone"), from(3, &full), from(4, &too_long), office.letter(5)]).await;

        let report = office.all().replay().await.unwrap();
        let reasons = report.stayed.keys().cloned().collect::<Vec<_>>().join("\n");
        assert_eq!((report.done, report.stayed.values().sum()), (2, 4_u64));
        assert!(["names no queue", "\"gone\" is gone", "full"].iter().all(|why| reasons.contains(why)), "{reasons}");
        assert_eq!(office.all().replay_to(&unique_name("missing")).await.unwrap_err().kind(), Kind::NoSuchQueue);
        assert_eq!(office.all().replay_to(&office.dlq).await.unwrap_err().kind(), Kind::Invalid);
        assert_eq!(office.all().replay_to(&office.work).await.unwrap().done, 4);
        assert_eq!(office.take(&office.work, 6).await, [1, 5, 0, 2, 3, 4]);
    }

    async fn a_replay_ends_though_its_letters_fail_again_at_once(stage) {
        let office = Office::open(stage).await;
        let bouncing = [
            ("x-message-ttl", 0.into()),
            ("x-dead-letter-exchange", "".into()),
            ("x-dead-letter-routing-key", office.dlq.as_str().into()),
        ];
        let bouncing = office.stage.queue("classic", &bouncing).await;
        office.fill(200).await;
        assert_eq!(counts(&office.all().replay_to(&bouncing).await.unwrap()), [200; 4]);
        assert!(office.take(&office.dlq, 200).await.into_iter().eq(0..200));
    }

    async fn only_a_queue_with_an_unknown_delivery_limit_needs_consent(stage) {
        let office = Office::open(stage).await;
        for (queue, is_safe) in [
            (office.stage.queue("classic", &[]).await, true),
            (office.stage.queue("quorum", &[]).await, false),
            (office.stage.queue("quorum", &[("x-delivery-limit", 5.into())]).await, false),
        ] {
            office.stage.fill(&queue, 1).await;
            let all = || office.dead_letters.select(&queue, Filter::default());
            assert_eq!(all().list().await.err().map(|error| error.kind()), (!is_safe).then_some(Kind::Risky));
            assert_eq!(all().accept_risk(true).list().await.unwrap().groups[0].cause, Cause::Unknown);
        }
        let missing = office.dead_letters.select(unique_name("missing"), Filter::default());
        for _ in 0..2 {
            assert_eq!(missing.list().await.unwrap_err().kind(), Kind::NoSuchQueue);
        }
    }

    async fn a_stopped_replay_leaves_each_letter_in_exactly_one_queue(stage) {
        let (office, stop) = (Office::open(stage).await, CancellationToken::new());
        office.fill(300).await;
        let replay = office.all().stop_on(stop.clone()).on_progress(move |report| if report.done > 10 { stop.cancel() });
        let report = replay.replay().await.unwrap();
        assert!(report.stopped && report.done < 300);
        let mut all = office.take(&office.work, report.done as u32).await;
        all.extend(office.shown(Filter::default()).await);
        assert!(all.into_iter().eq(0..300));
    }

    async fn a_replay_ends_when_another_consumer_has_taken_the_rest(stage) {
        let office = Office::open(stage).await;
        office.fill(50).await;
        let (slowly, channel) = (office.all().rate("1/s".parse().ok()), office.stage.channel().await);
        let (report, _taken) = tokio::join!(slowly.replay(), async {
            testbed::eventually("a first letter", async || channel.inspect_queue(&office.work).await.unwrap().ready > 0).await;
            channel.consume(&consumer(&office.dlq, "other", 0)).await.unwrap()
        });
        let report = report.unwrap();
        assert!(report.read < 50 && report.done == report.read, "{report:?}");
    }

    async fn a_replay_that_loses_its_connection_loses_no_letter(stage) {
        let office = Office::open(stage).await;
        office.fill(300).await;
        let (slowly, channel) = (office.all().rate("10/s".parse().ok()), office.stage.channel().await);
        let (outcome, ()) = tokio::join!(slowly.replay(), async {
            testbed::eventually("a first letter", async || channel.inspect_queue(&office.work).await.unwrap().ready > 0).await;
            office.stage.cut();
        });
        assert_eq!(outcome.unwrap_err().kind(), Kind::Broker);
        testbed::eventually("all letters are back", async || {
            office.all().replay().await.is_ok() && office.dead_letters.inspect(&office.work).await.unwrap().letters >= 300
        })
        .await;
        let mut back = office.take(&office.work, office.dead_letters.inspect(&office.work).await.unwrap().letters as u32).await;
        back.sort_unstable();
        back.dedup();
        assert!(back.into_iter().eq(0..300));
    }

    async fn the_first_export_format_is_read_and_written_with_every_type(stage) {
        let office = Office::open(stage).await;
        let dlq = unique_name("imported");
        let all = || office.dead_letters.select(&dlq, Filter::default());
        assert_eq!(all().dry_run(true).import(EXPORT_V1.as_bytes()).await.unwrap().done, 3);
        assert_eq!(all().list().await.unwrap_err().kind(), Kind::NoSuchQueue);
        assert_eq!(counts(&all().import(EXPORT_V1.as_bytes()).await.unwrap()), [3; 4]);

        let letters = all().show().await.unwrap();
        assert_eq!(letters[1].body, [0, 0xff, 0x1b][..]);
        assert_eq!(letters[1].properties.headers["decimal"], HeaderValue::Decimal { scale: 2, value: 314 });
        let mut exported = Vec::new();
        all().export(&mut exported).await.unwrap();
        assert_eq!(String::from_utf8(exported).unwrap().replace(&dlq, "orders.dlq"), EXPORT_V1);
    }
}

#[tokio::test]
async fn more_pages_than_channels_still_keep_their_order() {
    let mut office = Office::open(Stage::on_rabbitmq()).await;
    let few_channels = crate::connections::settings(&testbed::amqp_url(), "requested-channel-max: 530");
    office.dead_letters =
        DeadLetters::new(Arc::new(RabbitBroker::new(few_channels.connection().clone())), &few_channels);
    office.fill(600).await;
    // At this rate a page has one letter.
    let replay = office.select(with_cause(Cause::Unknown)).rate("1/m".parse().ok());
    assert_eq!(counts(&replay.replay().await.unwrap()), [600, 600, 0, 0]);
    assert!(office.shown(Filter::default()).await.into_iter().eq(0..600));
}

#[tokio::test(start_paused = true)]
async fn each_filter_selects_its_letters() {
    let office = Office::open(Stage::in_memory()).await;
    let recent = office.letter_with(1, stored::FAILED_AT, "2999-01-01T00:00:00Z");
    let elsewhere =
        [office.letter_with(2, stored::QUEUE, "other"), office.letter_with(3, stored::LISTENER_ID, "audit")];
    office.post([office.letter(0), recent].into_iter().chain(elsewhere).chain([outgoing("", &office.dlq, "4")])).await;
    let (any, day) = (Filter::default, Some(Duration::from_secs(86_400)));
    let last = office.all().show().await.unwrap()[4].id();
    for (filter, expected) in [
        (Filter { causes: vec![Cause::Permanent, Cause::Unknown], ..any() }, &[0, 3, 4][..]),
        (Filter { error: Some("no AM".into()), ..any() }, &[0, 3]),
        (Filter { queue: Some("other".into()), ..any() }, &[2]),
        (Filter { listener: Some("audit".into()), ..any() }, &[3]),
        (Filter { older_than: day, ..any() }, &[0, 2, 3]),
        (Filter { newer_than: day, ..any() }, &[1]),
        (Filter { ids: vec!["m-2".into(), last], ..any() }, &[2, 4]),
        (Filter { older_than: day, limit: Some(1), ..with_cause(Cause::Exhausted) }, &[2]),
    ] {
        assert_eq!(office.shown(filter.clone()).await, expected, "{filter:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_keeps_to_its_rate_and_waits_for_confirms() {
    let office = Office::open(Stage::in_memory()).await;
    let Server::Memory(broker) = &office.stage.server else { unreachable!() };
    office.fill(200).await;
    let started = Instant::now();
    office.select(Filter { limit: Some(101), ..Filter::default() }).rate("50/s".parse().ok()).replay().await.unwrap();
    assert!((1900..2200).contains(&started.elapsed().as_millis()), "{:?}", started.elapsed());

    broker.block_publishers();
    let all = office.all();
    let (outcome, ()) = tokio::join!(all.replay(), async {
        sleep(Duration::from_secs(5)).await;
        assert_eq!(broker.ready(&office.dlq).len() + broker.unacked(&office.dlq), 99);
    });
    assert_eq!((outcome.unwrap_err().report().unwrap().done, broker.ready(&office.dlq).len()), (0, 99));
}

#[tokio::test(start_paused = true)]
async fn an_export_keeps_the_deepest_headers_and_numbers_that_json_lacks() {
    let office = Office::open(Stage::in_memory()).await;
    let deep = (1..64).fold(HeaderValue::F64(f64::INFINITY), |inner, _| table(&[("in", inner)]).into());
    let mut letter = office.letter(0);
    letter.properties.headers.insert("deep".to_owned(), deep.clone());
    office.post([letter]).await;
    let mut exported = Vec::new();
    office.all().export(&mut exported).await.unwrap();
    office.all().import(&*exported).await.unwrap();
    assert_eq!(office.all().show().await.unwrap()[1].properties.headers["deep"], deep);
}

#[tokio::test(start_paused = true)]
async fn a_line_that_is_no_letter_is_named_with_its_fault() {
    let office = Office::open(Stage::in_memory()).await;
    for (line, fault) in [
        (r#"{"version":2,"new":1}"#, "version 2"),
        (r#"{"version":1,"body":"torn"#, "EOF"),
        (r#"{"version":1}"#, "`body`"),
        (r#"{"version":1,"body":"","proprties":{}}"#, "proprties"),
        (r#"{"version":1,"body_base64":"!"}"#, "body_base64"),
        (r#"{"version":1,"body":"","properties":{"headers":{"n":["i8",300]}}}"#, "\"n\""),
    ] {
        let error = office.all().import(format!("\u{feff}{EXPORT_V1}\r\n{line}").as_bytes()).await.unwrap_err();
        let text = error.to_string();
        assert!(error.kind() == Kind::Invalid && text.starts_with("line 5 ") && text.contains(fault), "{text}");
    }
}

/// A web handler's future must be `Send`.
#[tokio::test(start_paused = true)]
async fn every_operation_can_be_spawned() {
    let office = Office::open(Stage::in_memory()).await;
    office.fill(2).await;
    let all = office.all();
    let work = tokio::spawn(async move {
        let mut exported = Vec::new();
        all.export(&mut exported).await?;
        all.replay().await?;
        all.import(&*exported).await?;
        all.list().await?;
        all.show().await?;
        all.purge().await
    });
    assert_eq!(work.await.unwrap().unwrap().done, 2);
}
