//! `Batch<_>`.

use std::{collections::BTreeSet, time::Duration};

use rabbit_listener::{prelude::*, testing::TestService};
use testbed::QueueType;

use super::{Desk, Noted, Notes, body, cause, json, producer_batch};
use crate::rig::{Rig, header};

type Numbers = Batch<Json<u32>>;

/// Batches are then full, however slowly the messages come.
const FULL: &str = "batch-timeout: 60s";

fn note(batch: &Numbers, notes: &Noted) {
    notes.push(format!("{:?}", batch.iter().map(|number| number.0).collect::<Vec<_>>()));
}

async fn note_batch(batch: Numbers, notes: Noted) {
    note(&batch, &notes);
}

/// Fails as a whole while 37 is in it, as a database does. It notes what it stores, and on which attempt.
async fn store(batch: Numbers, notes: Noted) -> Result<(), &'static str> {
    if batch.iter().any(|number| number.0 == 37) {
        return Err("a constraint is violated");
    }
    batch.iter().enumerate().for_each(|(at, number)| notes.push(format!("{} {}", number.0, batch.meta(at).attempt())));
    Ok(())
}

async fn one_bad_message_in_a_hundred(kind: QueueType, simple: &str) -> Vec<String> {
    let desk = Desk { rig: Rig::new(kind).await, ..Desk::new().await };
    desk.send((0..100).map(json)).await;
    desk.finish(&desk.start(simple, store).await, 100).await;

    let letter = &desk.rig.dead_letters(1).await[0];
    assert_eq!((body(letter), &*cause(letter)), ("37", "exhausted: a constraint is violated"));
    assert_eq!(header(letter, "x-listener-attempts").unwrap(), "3");
    desk.notes.all()
}

fn each_other_on_its_first_attempt() -> Vec<String> {
    (0..100).filter(|&number| number != 37).map(|number| format!("{number} 1")).collect()
}

#[tokio::test]
async fn one_bad_message_in_a_batch_of_100_dead_letters_exactly_one_and_order_holds() {
    assert_eq!(one_bad_message_in_a_hundred(QueueType::Quorum, "").await, each_other_on_its_first_attempt());
}

#[tokio::test]
async fn one_bad_message_is_isolated_among_several_workers_too() {
    let stored = one_bad_message_in_a_hundred(QueueType::Classic, "concurrency: 3").await;
    assert_eq!(
        (stored.len(), BTreeSet::from_iter(stored)),
        (99, BTreeSet::from_iter(each_other_on_its_first_attempt()))
    );
}

#[tokio::test]
async fn full_batches_go_at_once_and_a_short_one_after_the_timeout() {
    let desk = Desk::new().await;
    desk.send((0..5).map(json)).await;
    let containers = desk.start(&format!("{FULL}, batch-size: 2"), note_batch).await;
    assert_eq!(desk.notes.at_least(2).await, ["[0, 1]", "[2, 3]"]);

    containers.retune("work", [("batch-timeout", "10ms")]).unwrap();
    desk.finish(&containers, 5).await;
    assert_eq!(desk.notes.all()[2..], ["[4]"]);
}

#[tokio::test]
async fn the_window_fits_a_batch_whatever_the_prefetch() {
    for simple in ["prefetch: 1", "prefetch: 1, concurrency: 2", "concurrency: 2", "order-by: routing-key"] {
        let desk = Desk::new().await;
        desk.send((0..600).map(json)).await;
        let handler = async |batch: Numbers, notes: Noted| notes.push(batch.len().to_string());
        desk.finish(&desk.start(&format!("batch-timeout: 1h, batch-size: 300, {simple}"), handler).await, 600).await;
        assert_eq!(desk.notes.all(), ["300", "300"], "{simple}");
    }
}

#[tokio::test]
async fn a_handler_fails_and_skips_single_items_in_one_call() {
    let desk = Desk::new().await;
    desk.send((0..4).map(json)).await;
    let handler = async |batch: Numbers, notes: Noted| {
        note(&batch, &notes);
        batch.fail(1, Failure::permanent("odd"));
        batch.skip(2, Skipped::Duplicate);
    };
    let containers = desk.start(&format!("{FULL}, batch-size: 4"), handler).await;
    desk.finish(&containers, 4).await;

    assert_eq!(desk.notes.all(), ["[0, 1, 2, 3]"]);
    assert_eq!(body(&desk.rig.dead_letters(1).await[0]), "1");
    assert_eq!(crate::rig::status(&containers).counts.duplicates, 1);
}

#[tokio::test]
async fn an_undecodable_item_never_reaches_the_handler_and_indexes_still_match() {
    let desk = Desk::new().await;
    desk.send([Message::text("torn"), json(1), json(2), Message::text("torn"), json("a"), json("b")]).await;
    let handler = async |batch: Numbers, notes: Noted| {
        note(&batch, &notes);
        batch.fail(1, Failure::permanent("the second"));
    };
    desk.finish(&desk.start(&format!("{FULL}, batch-size: 3"), handler).await, 6).await;

    assert_eq!(desk.notes.all(), ["[1, 2]"]);
    let letters = desk.rig.dead_letters(5).await;
    let refused: Vec<_> = letters.iter().filter(|letter| !cause(letter).starts_with("undecodable")).map(body).collect();
    assert_eq!(refused, ["2"]);
}

#[tokio::test]
async fn a_producer_batch_reaches_a_batch_handler_as_its_parts() {
    let desk = Desk::new().await;
    desk.send([producer_batch(&["1", "2", "3"])]).await;
    desk.finish(&desk.start("batch-size: 2", note_batch).await, 1).await;
    assert_eq!(desk.notes.all(), ["[1, 2]", "[3]"]);
}

#[tokio::test]
async fn one_ack_settles_a_whole_batch() {
    let desk = Desk::new().await;
    desk.send((0..4).map(json)).await;
    let handler = async |batch: Numbers, ack: Ack, notes: Noted| {
        note(&batch, &notes);
        tokio::spawn(async { ack.ack() });
    };
    desk.finish(&desk.start(&format!("{FULL}, batch-size: 4"), handler).await, 4).await;
    assert_eq!(desk.notes.all(), ["[0, 1, 2, 3]"]);
}

/// The calls that the numbers 0 to 3 lead to.
async fn calls_in_memory<Kind: 'static>(handler: impl rabbit_listener::Handler<Kind>) -> (Vec<String>, usize) {
    let (notes, listener) = (Notes::<String>::new(), Listener::new("work", "work", handler));
    let factory = ContainerFactory::new(Settings::default()).without_annotated().state(notes.clone());
    let service = TestService::start(factory.listener(listener)).await.unwrap();
    let report = service.send_all((0..4).map(|number| json(number).to_queue("work"))).await;
    (notes.all(), report.dead_letters.len())
}

#[tokio::test(start_paused = true)]
async fn a_request_to_wait_is_obeyed_instead_of_halving_the_batch() {
    let (calls, dead) = calls_in_memory(async |batch: Numbers, notes: Noted| {
        note(&batch, &notes);
        if notes.all().len() == 1 { Err(Failure::retry_after(Duration::from_secs(5), "busy")) } else { Ok(()) }
    })
    .await;
    assert_eq!((calls, dead), (["[0, 1, 2, 3]", "[0]", "[1]", "[2]", "[3]"].map(String::from).into(), 0));
}

#[tokio::test(start_paused = true)]
async fn items_that_are_handed_back_follow_the_failed_one() {
    let (calls, dead) = calls_in_memory(async |batch: Numbers, notes: Noted| {
        note(&batch, &notes);
        if notes.all().len() == 1 {
            batch.fail_and_return_rest(1, "once");
        }
    })
    .await;
    assert_eq!((calls, dead), (["[0, 1, 2, 3]", "[1]", "[2, 3]"].map(String::from).into(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_isolated_like_an_error() {
    let (calls, dead) = calls_in_memory(async |batch: Numbers, notes: Noted| {
        assert!(batch.iter().all(|number| number.0 != 3));
        note(&batch, &notes);
    })
    .await;
    assert_eq!((calls, dead), (["[0, 1]", "[2]"].map(String::from).into(), 1));
}
