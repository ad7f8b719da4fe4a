//! Bodies as producers really send them.

use std::io::Read;

use flate2::{Compression, read};
use rabbit_listener::prelude::*;

use super::{Desk, Noted, cause, json, producer_batch};
use crate::rig::header;

const JSON: &[u8] = "\"café\"".as_bytes();

fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    all(read::GzEncoder::new(bytes, Compression::fast()))
}

fn labelled(content_type: &str, content_encoding: &str, body: impl Into<Vec<u8>>) -> Message {
    Message::bytes(body.into()).content_type(content_type).content_encoding(content_encoding)
}

async fn note_json(Json(text): Json<String>, notes: Noted) {
    notes.push(text);
}

#[tokio::test]
async fn json_arrives_under_any_label_charset_and_compression() {
    let desk = Desk::new().await;
    desk.rig.publish([JSON]).await;
    desk.send([
        labelled("Application/JSON; Charset=\"utf-8\"", "identity", JSON),
        labelled("application/vnd.shop+json; v=2", "", [b"\xef\xbb\xbf", JSON].concat()),
        labelled("text/x-json; charset=ISO-8859-1", "", *b"\"caf\xe9\""),
        labelled("application/json", "gzip:ISO-8859-1", gzip(b"\"caf\xe9\"")),
        labelled("application/json", "deflate, UTF-8", all(read::ZlibEncoder::new(JSON, Compression::fast()))),
    ])
    .await;
    desk.finish(&desk.start("", note_json).await, 6).await;
    assert_eq!(desk.notes.all(), ["café"; 6]);
}

#[tokio::test]
async fn bytes_are_inflated_and_otherwise_untouched() {
    let desk = Desk::new().await;
    desk.send([labelled("", "gzip", gzip(b"\xff\0")), labelled("text/plain", "ISO-8859-1", *b"\xe9")]).await;
    desk.finish(&desk.start("", async |body: Bytes, notes: Noted| notes.push(format!("{body:?}"))).await, 2).await;
    assert_eq!(desk.notes.all(), [r#"b"\xff\0""#, r#"b"\xe9""#]);
}

#[tokio::test]
async fn an_undecodable_body_is_dead_lettered_once_intact_and_with_what_it_was() {
    let desk = Desk::new().await;
    let bomb = gzip(&vec![b' '; 1_000_000]);
    desk.send([
        labelled("application/x-java-serialized-object", "", *b"\xac\xed\0\x05"),
        labelled("application/json", "", *b"\n  \"torn"),
        json(7),
        labelled("application/json", "gzip", bomb.clone()),
    ])
    .await;
    // Without a limit on attempts, so that only the failure's class can end them.
    let factory = desk.rig.factory("max-inflated-size: 10KB, default-requeue-rejected: true", "");
    let containers = factory.state(desk.notes.clone()).listener(desk.listener(note_json)).start().await.unwrap();
    desk.finish(&containers, 4).await;

    let letters = desk.rig.dead_letters(4).await;
    let expected = ["Java-serialised", "line 2 column 7", "integer `7`, expected a string", "max-inflated-size"];
    for (letter, expected) in letters.iter().zip(expected) {
        assert!(cause(letter).starts_with("undecodable") && cause(letter).contains(expected), "{}", cause(letter));
    }
    assert_eq!((&letters[3].data, desk.notes.all().len()), (&bomb, 0));
}

#[tokio::test]
async fn an_ordering_key_is_read_from_a_compressed_body() {
    let desk = Desk::new().await;
    let entry = |key: &str, step: u8| serde_json::to_vec(&(key, step)).unwrap();
    desk.send([json(("a", 1)), labelled("", "gzip", gzip(&entry("a", 2))), labelled("", "gzip", gzip(&entry("b", 1)))])
        .await;
    let handler = async |Json((key, step)): Json<(String, u8)>, notes: Noted| {
        while (&*key, step) == ("a", 1) && notes.all().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        notes.push(format!("{key}{step}"));
    };
    let listener = desk.listener(handler).order_by(|(key, _): &(String, u8)| key.clone());
    desk.finish(&desk.factory("concurrency: 3").listener(listener).start().await.unwrap(), 3).await;
    assert_eq!(desk.notes.all(), ["b1", "a1", "a2"]);
}

async fn note_part(text: String, meta: Meta, notes: Noted) -> Result<(), Failure> {
    notes.push(format!("{text} {}", meta.part().unwrap()));
    match (&*text, meta.attempt()) {
        ("once", 1) => Err(Failure::transient("later")),
        ("bad", _) => Err(Failure::permanent("never")),
        _ => Ok(()),
    }
}

#[tokio::test]
async fn a_producer_batch_runs_in_order_and_is_retried_or_dead_lettered_whole() {
    let desk = Desk::new().await;
    desk.send([producer_batch(&["a", "once", "b"]), producer_batch(&["c", "bad", "d"])]).await;
    desk.finish(&desk.start("", note_part).await, 2).await;

    assert_eq!(desk.notes.all(), ["a 0", "once 1", "a 0", "once 1", "b 2", "c 0", "bad 1"]);
    let letter = &desk.rig.dead_letters(1).await[0];
    assert_eq!(letter.data, b"\0\0\0\x01c\0\0\0\x03bad\0\0\0\x01d");
    assert_eq!(header(letter, "springBatchFormat").unwrap(), "lengthHeader4");
}

#[tokio::test]
async fn a_compressed_producer_batch_is_split_and_a_corrupt_one_runs_no_part() {
    let desk = Desk::new().await;
    let batch = |encoding, body| labelled("text/plain", encoding, body).header("springBatchFormat", "lengthHeader4");
    desk.send([
        batch("gzip, ISO-8859-1", gzip(b"\0\0\0\x01\xe9\0\0\0\x01b")),
        batch("", b"\0\0\0\x01c\0\0\0\x09d".into()),
    ])
    .await;
    desk.finish(&desk.start("", note_part).await, 2).await;

    assert_eq!(desk.notes.all(), ["é 0", "b 1"]);
    assert!(cause(&desk.rig.dead_letters(1).await[0]).starts_with("undecodable: the producer's batch is corrupt"));
}

#[tokio::test]
async fn a_producer_batch_stays_whole_with_de_batching_off() {
    let desk = Desk::new().await;
    desk.send([producer_batch(&["a", "b"])]).await;
    let handler = async |body: Bytes, notes: Noted| notes.push(body.len().to_string());
    desk.finish(&desk.start("de-batching-enabled: false", handler).await, 1).await;
    assert_eq!(desk.notes.all(), ["10"]);
}

#[tokio::test]
async fn acking_one_part_does_not_ack_the_producer_batch() {
    let desk = Desk::new().await;
    desk.send([producer_batch(&["a", "bad"])]).await;
    let handler = async |text: String, ack: Ack| if text == "bad" { ack.dead_letter("never") } else { ack.ack() };
    desk.finish(&desk.start("", handler).await, 1).await;
    assert_eq!(cause(&desk.rig.dead_letters(1).await[0]), "permanent: never");
}
