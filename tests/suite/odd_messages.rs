//! Each odd message is handled or dead-lettered once, survives a delayed retry, and lets the next one through.

use std::io::Write;

use rabbit_listener::prelude::*;
use testbed::{
    QueueType::{Classic, Quorum},
    eventually_eq,
    lapin::{
        BasicProperties,
        types::{AMQPValue, FieldArray},
    },
    table,
};
use tests::script::job;
use tokio::sync::mpsc;

use crate::rig::*;

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

fn with_headers<'a>(headers: impl IntoIterator<Item = (&'a str, AMQPValue)>) -> BasicProperties {
    BasicProperties::default().with_headers(table(headers))
}

#[tokio::test]
async fn odd_properties_neither_refuse_duplicate_expire_nor_drop_a_copy() {
    let rig = Rig::new(Quorum).await;
    let bystander = rig.client.fresh_queue("bystander", Classic).await;
    let nested = (0..20).fold(text("core"), |inner, _| AMQPValue::FieldTable(table([("in", inner)])));
    let death = table([("queue", text(&rig.queue)), ("reason", text("expired")), ("count", AMQPValue::LongLongInt(3))]);
    let ours = |listener, attempts| {
        with_headers([
            ("x-listener-id", text(listener)),
            ("x-listener-queue", text(&rig.queue)),
            ("x-listener-attempts", attempts),
        ])
    };
    let odd = [
        BasicProperties::default(),
        with_headers([("large", text(&"h".repeat(100_000)))]),
        with_headers([("nested", nested)]),
        BasicProperties::default().with_user_id("guest".into()),
        with_headers([("CC", AMQPValue::FieldArray(FieldArray::from(vec![text(&bystander)])))]),
        with_headers([("x-death", AMQPValue::FieldArray(FieldArray::from(vec![AMQPValue::FieldTable(death)])))]),
        with_headers([("x-delivery-count", AMQPValue::LongLongInt(99))]),
        ours("work", AMQPValue::LongLongInt(-5)),
        ours("work", AMQPValue::LongLongInt(i64::MAX)),
        ours("work", text("many")),
        ours("another", AMQPValue::LongLongInt(2)),
    ];
    let containers = rig.start(ON_THE_BROKER).await;
    // Shorter than the waits together, and first, so that it is delivered before it expires.
    let odd: Vec<_> = [BasicProperties::default().with_expiration("250".into())].into_iter().chain(odd).collect();
    let count = odd.len() as u32;
    rig.publish((0..).zip(odd).map(|(id, properties)| (job(id).takes(2).fails(3).json(), properties))).await;
    rig.publish([job(count)]).await;

    let letters = rig.dead_letters(count).await;
    rig.record.wait_for_done(1).await;
    for id in 0..count {
        let calls = rig.record.calls_of(id);
        assert_eq!(calls.iter().map(|call| call.meta.attempt()).collect::<Vec<_>>(), [1, 2, 3], "message {id}");
        assert!(calls[2].meta.headers().contains_key("x-listener-failed-at"), "message {id} waited in memory");
    }
    assert!(letters.iter().all(|it| it.properties.expiration().is_none() && it.properties.user_id().is_none()));
    assert!(letters.iter().any(|letter| header(letter, "large").is_some_and(|large| large.len() == 100_000)));
    assert_eq!(rig.client.ready(&bystander).await, 1);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn text_arrives_right_or_is_dead_lettered_with_its_reason() {
    let rig = Rig::new(Quorum).await;
    let labelled =
        |charset| BasicProperties::default().with_content_type(format!("text/plain; charset={charset}").into());
    let utf16: Vec<u8> = "grüß".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let latin1 = b"gr\xfc\xdf".to_vec();
    let plain = BasicProperties::default();
    let bodies = [
        (vec![], plain.clone()),
        (utf16, labelled("UTF-16BE")),
        (latin1.clone(), labelled("ISO-8859-1")),
        (latin1, plain),
    ];
    rig.publish(bodies).await;
    let (sender, mut texts) = mpsc::unbounded_channel();
    let handler = move |text: String, meta: Meta| {
        std::thread::sleep(std::time::Duration::from_millis(2));
        if meta.attempt() == 1 { Err("once") } else { sender.send(text).map_err(|_| "gone") }
    };
    let containers = rig.start_with(ON_THE_BROKER, Listener::new("work", &rig.queue, handler)).await;
    let letter = rig.dead_letters(1).await.remove(0);
    assert!(header(&letter, "x-exception-message").unwrap().contains("UTF-8") && letter.data == b"gr\xfc\xdf");
    eventually_eq("the texts", 3, async || texts.len()).await;
    let mut texts: Vec<_> = std::iter::from_fn(|| texts.try_recv().ok()).collect();
    texts.sort();
    assert_eq!(texts, ["", "grüß", "grüß"]);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_huge_error_is_cut_and_headers_that_fill_a_frame_make_way_for_ours() {
    let rig = Rig::new(Quorum).await;
    rig.publish([("a", BasicProperties::default()), ("b", with_headers([("filling", text(&"h".repeat(130_000)))]))])
        .await;
    let handler = async || {
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        Err::<(), _>("語".repeat(350_000))
    };
    let containers = rig.start_with(ON_THE_BROKER, Listener::new("work", &rig.queue, handler)).await;
    for letter in rig.dead_letters(2).await {
        let error = header(&letter, "x-exception-message").unwrap();
        assert!(error.len() <= 4096 && error.ends_with("語…"));
        assert_eq!(header(&letter, "x-listener-attempts").unwrap(), "3");
        assert_eq!(header(&letter, "x-listener-dropped-headers").is_some(), letter.data == b"b");
    }
    rig.stop_leaving(&containers, 0).await;
}

fn ten_gigabytes_of_gzip() -> (Vec<u8>, BasicProperties) {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(&vec![b' '; 1 << 20]).unwrap();
    (member.finish().unwrap().repeat(10_000), BasicProperties::default().with_content_encoding("gzip".into()))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_body_that_inflates_to_10_gigabytes_takes_no_more_memory_than_the_limit_allows() {
    let rig = Rig::new(Classic).await;
    rig.publish([ten_gigabytes_of_gzip()]).await;
    rig.publish([job(1)]).await;
    let service = rig.spawn("");
    rig.dead_letters(1).await;
    service.wait_for_line("done 1").await;
    let status = std::fs::read_to_string(format!("/proc/{}/status", service.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap();
    assert!(peak.parse::<u32>().unwrap() < 300_000, "{peak} kB, with a max-inflated-size of 100 MB");
}

#[tokio::test]
async fn a_body_past_a_limit_is_dead_lettered_with_that_limit_as_its_reason() {
    let rig = Rig::new(Quorum).await;
    let plain = BasicProperties::default();
    rig.publish([
        (vec![b' '; 13 << 20], plain.clone()),
        ten_gigabytes_of_gzip(),
        (format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)).into_bytes(), plain.clone()),
        (b"1".to_vec(), plain),
    ])
    .await;
    let listener = Listener::new("work", &rig.queue, async |_: Json<serde_json::Value>| {});
    let containers = rig.start_with("max-body-size: 12MB", listener).await;
    let errors: Vec<_> =
        rig.dead_letters(3).await.iter().map(|it| header(it, "x-exception-message").unwrap()).collect();
    for limit in ["max-body-size", "max-inflated-size", "recursion limit"] {
        assert!(errors.iter().any(|error| error.contains(limit)), "{limit} is not in {errors:?}");
    }
    eventually_eq("the messages handled", 1, async || status(&containers).counts.succeeded).await;
    rig.stop_leaving(&containers, 0).await;
}
