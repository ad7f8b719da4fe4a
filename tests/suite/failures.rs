//! Retry, delay queues and dead letters.

use std::{collections::HashMap, time::Duration};

use rabbit_listener::{
    prelude::*,
    status::{EventKind, ListenerState},
};
use testbed::{
    QueueType::{Classic, Quorum},
    Signal, eventually, eventually_eq,
    lapin::{BasicProperties, ExchangeKind, types::AMQPValue},
    table, unique_name,
};
use tests::script::{Fault, Job, job};
use tokio::time::sleep;

use crate::rig::*;

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_3000_messages_of_mixed_fate_gets_its_calls_and_ends_in_its_place() {
    let rig = Rig::new(Quorum).await;
    // The body, the calls that it is due, and its dead letter's reason.
    let fate = |id: u32| match id % 10 {
        0 => (job(id).fails(1).json(), 2, None),
        1 => (job(id).fails(2).json(), 3, None),
        2 => (job(id).always(Fault::Transient).json(), 3, Some("exhausted")),
        3 => (job(id).always(Fault::Permanent).json(), 1, Some("permanent")),
        4 => (job(id).always(Fault::Panic).json(), 3, Some("exhausted")),
        5 => (format!("{{\"id\": {id}, \"ke"), 0, Some("undecodable")),
        _ => (job(id).json(), 1, None),
    };
    rig.publish((0..3000).map(|id| fate(id).0)).await;
    let containers = rig.start("concurrency: 4-8, retry.initial-interval: 100ms").await;

    rig.record.wait_for_done(1800).await;
    let letters = rig.dead_letters(1200).await;
    rig.stop_leaving(&containers, 0).await;
    let letters: HashMap<_, _> = letters.iter().map(|letter| (letter.data.clone(), letter)).collect();
    for id in 0..3000 {
        let (body, calls, reason) = fate(id);
        let attempts: Vec<_> = rig.record.calls_of(id).iter().map(|call| call.meta.attempt()).collect();
        assert_eq!(attempts, (1..=calls).collect::<Vec<_>>(), "message {id}");
        let letter = letters.get(body.as_bytes());
        assert_eq!(letter.and_then(|letter| header(letter, "x-listener-failure")).as_deref(), reason);
        assert!(letter.is_none_or(|letter| header(letter, "x-listener-attempts") == Some(calls.to_string())));
    }
    assert_eq!(rig.client.ready(&rig.dlq()).await, 0);
}

#[tokio::test]
async fn a_long_wait_survives_a_kill_with_its_time_and_its_attempt_count() {
    let rig = Rig::new(Quorum).await;
    let settings = "concurrency: 2, retry.initial-interval: 12s";
    rig.publish([job(1).fails(1)]).await;
    let mut first = rig.spawn(settings);
    first.wait_for_line("the next is in 12s").await;
    let delay_queue = format!("{}.retry.12000", rig.queue);
    eventually_eq("the waiting copies", 1, async || rig.client.ready(&delay_queue).await).await;
    sleep(Duration::from_secs(3)).await;
    first.signal(Signal::KILL);

    let second = rig.spawn(settings);
    second.wait_for_line("done 1").await;
    let (failed, again) = (reports(&first, "start"), reports(&second, "start"));
    assert_eq!((failed.len(), again.len(), again[0].attempt), (1, 1, 2));
    // A wait that began anew at the kill would take 15 s.
    let waited = Duration::from_micros(again[0].micros - failed[0].micros);
    assert!((12.0..14.9).contains(&waited.as_secs_f64()), "{waited:?}");
}

#[tokio::test]
async fn a_kill_during_a_wait_in_memory_brings_the_message_back() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(1).fails(1)]).await;
    let mut service = rig.spawn("retry.initial-interval: 10s");
    service.wait_for_line("the next is in 10s").await;
    service.signal(Signal::KILL);
    rig.wait_for_ready(1).await;
}

#[tokio::test]
async fn a_kill_between_a_copy_and_its_ack_brings_the_message_back() {
    let rig = Rig::new(Quorum).await;
    let mut service = rig.spawn("");
    service.wait_for_line("consuming").await;
    // The ack can reach the broker no sooner than a round trip after the copy.
    rig.link.delay(Duration::from_secs(2));
    rig.publish([job(1).always(Fault::Permanent)]).await;
    eventually_eq("the copies", 1, async || rig.client.ready(&rig.dlq()).await).await;
    service.signal(Signal::KILL);
    rig.link.cut();
    rig.wait_for_ready(1).await;
}

#[tokio::test]
async fn a_delayed_retry_reaches_only_its_own_queue_and_keeps_its_exchange_and_key() {
    let (rig, exchange) = (Rig::new(Quorum).await, unique_name("events"));
    let other = rig.client.fresh_queue("other", Classic).await;
    rig.client.declare_exchange(&exchange, ExchangeKind::Topic).await;
    for queue in [&rig.queue, &other] {
        rig.client.bind(queue, &exchange, "order.*").await;
    }
    let failing = job(1).always(Fault::RetryAfter(Duration::from_millis(900)));
    rig.client.publish_to(&exchange, "order.paid", [failing]).await;
    // So short a consumer timeout moves every wait to the broker.
    let containers = rig.start("concurrency: 2, consumer-timeout: 1ms, prefetch: 1").await;
    rig.client.publish_to(&exchange, "order.paid", [job(2).takes(5).fails(1)]).await;

    let letter = rig.dead_letters(1).await.remove(0);
    rig.record.wait_for_done(1).await;
    assert!(rig.client.exists(&format!("{}.retry.1000", rig.queue)).await);
    let calls = rig.record.calls();
    assert!(calls.iter().all(|call| (call.meta.exchange(), call.meta.routing_key()) == (&exchange, "order.paid")));
    assert_eq!((calls.len(), rig.client.ready(&other).await), (5, 2));

    let expected = [
        ("x-listener-id", "work"),
        ("x-listener-queue", &rig.queue),
        ("x-listener-attempts", "3"),
        ("x-listener-failure", "exhausted"),
        ("x-exception-message", "job 1 failed"),
        ("x-original-exchange", &exchange),
        ("x-original-routingKey", "order.paid"),
    ];
    for (name, value) in expected {
        assert_eq!(header(&letter, name).as_deref(), Some(value), "{name}");
    }
    assert!(header(&letter, "x-listener-failed-at").unwrap().ends_with('Z'));
    assert_eq!(letter.data, failing.json().into_bytes());
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test(start_paused = true)]
async fn the_first_row_of_the_failure_table_that_matches_decides() {
    let rows = [
        ("", 3),
        ("retry.max-attempts: 5", 5),
        ("retry.max-retries: 1", 2),
        ("retry.enabled: false", 1),
        ("default-requeue-rejected: false", 1),
        ("default-requeue-rejected: false, retry.multiplier: 3", 3),
        ("default-requeue-rejected: true, retry.enabled: true", 3),
        ("default-requeue-rejected: true", 51),
    ];
    for (settings, calls) in rows {
        let model = Model::with([job(1).fails(50), job(2).always(Fault::Permanent)]).await;
        let containers = model.start(settings).await;
        sleep(Duration::from_secs(600)).await;
        assert_eq!((model.record.calls_of(1).len(), model.record.calls_of(2).len()), (calls, 1), "{settings}");
        assert_eq!((model.left("work"), model.left("work.dlq")), (0, if calls > 50 { 1 } else { 2 }), "{settings}");
        containers.shutdown().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn waits_grow_as_set_and_hold_no_worker() {
    let model = Model::with([job(0).fails(4), job(1).once(Fault::RetryAfter(Duration::from_secs(7))), job(2)]).await;
    model.start("ordering: none, retry: { max-attempts: 5, multiplier: 3, max-interval: 20s }").await;
    model.record.wait_for_done(3).await;
    let waits = |id| {
        model.record.calls_of(id).windows(2).map(|it| (it[1].started - it[0].started).as_secs()).collect::<Vec<_>>()
    };
    assert_eq!((waits(0), waits(1), model.record.done()), (vec![1, 3, 9, 20], vec![7], vec![2, 1, 0]));
    assert!(model.broker.queue_names().contains(&"work.retry.20000".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn without_delay_queues_every_wait_stays_in_memory() {
    let model = Model::with([job(0).fails(1)]).await;
    model.start("concurrency: 2, retry: { initial-interval: 60s, delay-queues: false }").await;
    model.record.wait_for_done(1).await;
    assert_eq!(model.broker.queue_names(), ["work", "work.dlq"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_retries_do_not_crowd_out_messages_that_succeed() {
    let model = Model::with((0..200).map(|id| job(id).fails(id % 2))).await;
    model.start("concurrency: 2, prefetch: 4, retry.initial-interval: 10s").await;
    sleep(Duration::from_secs(5)).await;
    assert_eq!(model.record.done().len(), 100);
    model.record.wait_for_done(200).await;
    assert_eq!(model.record.calls().len(), 300);
}

#[tokio::test]
async fn an_outage_dead_letters_a_few_windows_and_not_the_backlog() {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..5000).map(|id| job(id).always(Fault::Transient))).await;
    let containers = rig.start("concurrency: 10").await;
    sleep(Duration::from_secs(4)).await;
    eventually("a dead letter", async || status(&containers).counts.dead_lettered() > 0).await;
    containers.shutdown().await.unwrap();
    let dead = rig.client.ready(&rig.dlq()).await;
    assert!(dead < 400, "{dead} dead letters");
    rig.wait_for_ready(5000 - dead).await;
}

#[tokio::test]
async fn a_hang_and_a_panic_are_transient_failures_that_leave_the_connection_up() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).once(Fault::Hang), job(1).once(Fault::Panic), job(2).always(Fault::Hang)]).await;
    let containers = rig.start(&format!("handler-timeout: 200ms, {QUICK_RETRY}")).await;
    let letter = rig.dead_letters(1).await.remove(0);
    assert!(header(&letter, "x-exception-message").unwrap().contains("handler-timeout"));
    assert_eq!((rig.record.started(), status(&containers).reconnects), (vec![0, 0, 1, 1, 2, 2, 2], 0));
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn reject_mode_leaves_dead_letters_to_the_queues_own_exchange() {
    let rig = Rig::without_queue().await;
    let graveyard = rig.client.fresh_queue("graveyard", Classic).await;
    let arguments = table([("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text(&graveyard))]);
    rig.client.declare_with(&rig.queue, Quorum, arguments).await;
    rig.publish([job(0).always(Fault::Transient), job(1)]).await;
    let containers = rig.start(&format!("dead-letter.mode: reject, {QUICK_RETRY}")).await;
    rig.record.wait_for_done(1).await;
    eventually_eq("the rejected", 1, async || rig.client.ready(&graveyard).await).await;
    assert_eq!(rig.record.started(), [0, 0, 0, 1]);
    assert!(!rig.client.exists(&rig.dlq()).await);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_declared_queue_rejects_into_its_dead_letter_queue() {
    let rig = Rig::without_queue().await;
    let containers = rig.start_with("dead-letter.mode: reject", rig.listener().declare()).await;
    rig.publish([job(0).always(Fault::Permanent)]).await;
    assert!(header(&rig.dead_letters(1).await[0], "x-death").is_some());
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn dead_letters_can_go_through_an_exchange() {
    let (rig, exchange, queue) = (Rig::new(Classic).await, unique_name("errors"), unique_name("parked"));
    rig.publish([job(0).always(Fault::Permanent)]).await;
    let containers =
        rig.start(&format!("dead-letter: {{ exchange: {exchange}, routing-key: bad, queue: {queue} }}")).await;
    eventually_eq("the dead letters", 1, async || rig.client.ready(&queue).await).await;
    let letter = rig.client.take_all(&queue).await.remove(0);
    assert_eq!((letter.exchange.as_str(), letter.routing_key.as_str()), (&*exchange, "bad"));
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_deleted_dead_letter_or_delay_queue_is_declared_again() {
    let rig = Rig::new(Quorum).await;
    let containers = rig.start("concurrency: 2, retry.initial-interval: 11s").await;
    let delay_queue = format!("{}.retry.11000", rig.queue);
    rig.client.delete(&rig.dlq()).await;
    rig.client.delete(&delay_queue).await;
    rig.publish([job(0).always(Fault::Permanent), job(1).fails(1)]).await;
    rig.dead_letters(1).await;
    rig.record.wait_for_done(1).await;
    assert!(rig.client.exists(&delay_queue).await);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn while_the_dead_letter_queue_refuses_the_original_stays_and_the_listener_says_so() {
    let rig = Rig::new(Quorum).await;
    let full = table([("x-max-length", 1.into()), ("x-overflow", text("reject-publish"))]);
    rig.client.declare_with(&rig.dlq(), Classic, full).await;
    rig.client.publish(&rig.dlq(), ["an older letter"]).await;
    rig.publish([job(0).always(Fault::Permanent)]).await;
    let containers = rig.start("shutdown-timeout: 1s").await;
    eventually_eq("the state", ListenerState::Degraded, async || status(&containers).state).await;
    sleep(Duration::from_secs(2)).await;
    let tries = rig.record.events().iter().filter(|event| matches!(event, EventKind::CopyFailed { .. })).count();
    assert!(tries < 30 && rig.record.started() == [0], "{tries} tries");
    rig.stop_leaving(&containers, 1).await;

    let containers = rig.start("").await;
    eventually_eq("the state", ListenerState::Degraded, async || status(&containers).state).await;
    assert_eq!(rig.client.take_all(&rig.dlq()).await.len(), 1);
    eventually_eq("the state", ListenerState::Consuming, async || status(&containers).state).await;
    rig.dead_letters(1).await;
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn while_a_delay_queue_refuses_the_original_stays_and_is_not_called_again() {
    let rig = Rig::new(Quorum).await;
    let delay_queue = format!("{}.retry.11000", rig.queue);
    let full = table([("x-max-length", 1.into()), ("x-overflow", text("reject-publish"))]);
    rig.client.declare_with(&delay_queue, Classic, full).await;
    rig.client.publish(&delay_queue, ["an older retry"]).await;
    rig.publish([job(0).fails(1), job(1)]).await;
    let containers = rig.start("concurrency: 2, retry.initial-interval: 11s").await;
    eventually_eq("the state", ListenerState::Degraded, async || status(&containers).state).await;
    rig.record.wait_for_done(1).await;
    eventually_eq("the messages held", 1, async || status(&containers).unacked).await;

    // The broker confirms a copy that reaches a queue as it is deleted, and deletes it too. So none may be on its way.
    rig.link.freeze_all_but_first();
    assert_eq!(rig.client.ready(&delay_queue).await, 1);
    rig.client.delete(&delay_queue).await;
    rig.link.thaw();
    rig.record.wait_for_done(2).await;
    assert_eq!(rig.record.calls_of(0).iter().map(|call| call.meta.attempt()).collect::<Vec<_>>(), [1, 2]);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_copy_that_is_cut_off_is_not_taken_for_stored() {
    for (settings, fault) in [("", Fault::Permanent), (ON_THE_BROKER, Fault::Transient)] {
        let rig = Rig::new(Quorum).await;
        rig.publish([job(0).takes(300).always(fault)]).await;
        let containers = rig.start(settings).await;
        rig.record.wait_for_calls(1).await;
        // Only the publishing connection, so that an early ack would get through.
        rig.link.freeze_all_but_first();
        rig.record.wait_for_event(|event| matches!(event, EventKind::Failed { .. })).await;
        rig.publish([job(1)]).await;
        eventually("the other connection to work", async || status(&containers).counts.received >= 2).await;
        rig.link.cut();
        rig.link.thaw();
        eventually("a dead letter", async || rig.client.ready(&rig.dlq()).await > 0).await;
        rig.record.wait_for_done(1).await;
        eventually("the ack", async || status(&containers).counts.dead_lettered() > 0).await;
        rig.stop_leaving(&containers, 0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_in_memory_that_the_broker_would_cut_short_is_a_dead_letter() {
    let model = Model::with([job(0).once(Fault::RetryAfter(Duration::from_secs(3600))), job(1)]).await;
    model.start("").await;
    model.record.wait_for_done(1).await;
    assert_eq!((model.record.started(), model.left("work.dlq")), (vec![0, 1], 1));
}

#[tokio::test]
async fn a_forged_history_cannot_keep_a_message_from_the_dead_letter_queue() {
    let rig = Rig::new(Quorum).await;
    let forged = [("x-listener-queue", text(&rig.queue)), ("x-original-routingKey", text(&"k".repeat(130_900)))];
    let properties = testbed::lapin::BasicProperties::default().with_headers(table(forged));
    rig.publish([(job(0).always(Fault::Permanent).json(), properties)]).await;
    let containers = rig.start("").await;
    assert_eq!(header(&rig.dead_letters(1).await[0], "x-original-routingKey").unwrap(), rig.queue);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_dead_letter_queue_that_sends_letters_back_makes_no_hot_loop_and_no_growth() {
    let rig = Rig::new(Quorum).await;
    let back = [("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text(&rig.queue))];
    rig.client.declare_with(&rig.dlq(), Classic, table(back.into_iter().chain([("x-message-ttl", 0.into())]))).await;
    rig.publish([job(0).always(Fault::Permanent)]).await;
    let containers = rig.start("").await;
    rig.record.wait_for_calls(5).await;
    containers.shutdown().await.unwrap();
    let calls = rig.record.calls();
    assert!(calls[4].started - calls[1].started > Duration::from_secs(2));
    assert_eq!(format!("{:?}", calls[1].meta.headers()).len(), format!("{:?}", calls[4].meta.headers()).len());
}

#[tokio::test]
async fn a_storm_of_failures_does_not_flood_the_log_and_text_cannot_forge_a_line() {
    let rig = Rig::new(Classic).await;
    let forged =
        serde_json::json!({ "id": 1, "key": 1, "millis": 0, "failures": 0, "fault": "x\nERROR forged\u{1b}[2J" });
    let panics = BasicProperties::default().with_headers(table([("panic", text("x\nERROR forged\u{1b}[2J"))]));
    rig.publish((0..1000).map(|_| forged.to_string())).await;
    rig.publish((0..1000).map(|id| (job(id).json(), panics.clone()))).await;
    let mut service = rig.spawn("retry.enabled: false");
    eventually("all dead letters", async || {
        rig.client.exists(&rig.dlq()).await && rig.client.ready(&rig.dlq()).await == 2000
    })
    .await;
    service.signal(Signal::TERM);
    assert!(service.wait().await.success());
    let log = service.stderr();
    assert!(log.len() < 200 && log.iter().any(|line| line.contains("forged")), "{} lines", log.len());
    assert!(log.iter().all(|line| !line.starts_with("ERROR forged") && !line.contains('\u{1b}')));
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_plain_function_keeps_its_worker_and_is_not_retried_until_it_returns() {
    let model = Model::with([job(0)]).await;
    let (release, released) = std::sync::mpsc::channel::<()>();
    let (released, record) = (std::sync::Mutex::new(released), model.record.clone());
    let (calls, mut called) = tokio::sync::mpsc::unbounded_channel();
    let blocking = move |_: Json<Job>, meta: Meta| {
        calls.send(meta.attempt()).unwrap();
        let _ = released.lock().unwrap().recv();
    };
    let factory = model.factory("concurrency: 2, handler-timeout: 1s", "");
    let containers = factory.listener(Listener::new("work", "work", blocking)).start().await.unwrap();
    assert_eq!(called.recv().await, Some(1));
    for _ in 0..60 {
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    assert!(called.is_empty() && status(&containers).busy == 1);
    drop(release);
    assert_eq!(called.recv().await, Some(2));
    record
        .wait_for_event(|it| matches!(it, EventKind::Failed { error, .. } if error.contains("handler-timeout")))
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_alarm_that_outlasts_the_confirm_timeout_is_reported_and_duplicates_no_copy() {
    let model = Model::with([job(0).takes(1000).always(Fault::Permanent)]).await;
    let containers = model.start("").await;
    model.broker.block_publishers();
    sleep(Duration::from_secs(100)).await;
    assert_eq!(status(&containers).state, ListenerState::Degraded);
    model.broker.unblock_publishers();
    sleep(Duration::from_secs(5)).await;
    assert_eq!((model.left("work"), model.left("work.dlq")), (0, 1));
    assert_eq!(status(&containers).state, ListenerState::Consuming);
}
