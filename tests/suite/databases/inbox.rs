use rabbit_listener::prelude::*;
use sqlx::{Postgres, Sqlite};
use testbed::{
    QueueType, eventually_eq,
    lapin::{BasicProperties, types::AMQPValue},
    table,
};

use super::rig::*;

#[derive(serde::Deserialize)]
struct Payment {
    id: String,
}

fn payment(id: &str) -> String {
    serde_json::json!({ "id": id }).to_string()
}

async fn record(name: String, mut tx: Tx<Sqlite>) -> sqlx::Result<()> {
    effect!(tx, name).map(drop)
}

on_both_databases! {
    async fn a_duplicate_is_acked_and_counted_and_a_message_with_no_id_is_dead_lettered(rig) {
        async fn handle(name: String, mut tx: Tx<Db>) -> sqlx::Result<()> {
            effect!(tx, name).map(drop)
        }
        rig.send([with_id("1", "a"), with_id("1", "b"), "c".into(), with_id("", "d"), with_id("2", "e")]).await;
        let counts = finish(rig.start(Listener::new(ID, &rig.queue, handle).idempotent_by("message_id")).await, 5).await;
        assert_eq!((counts.succeeded, counts.duplicates, counts.retried), (2, 1, 0));
        assert_eq!(rig.effects().await, ["a", "e"]);
        assert_eq!(rig.dead_letters().await, ["the message has no id for `idempotent_by`: message_id is missing or empty"; 2]);
        assert_eq!(rig.client.ready(&rig.queue).await, 0);
    }

    async fn long_and_odd_ids_are_each_their_own(rig) {
        let noise: String = (0..100_000).map(|_| fastrand::alphanumeric()).collect();
        let ids = [&noise, &format!("{noise}!"), "a", "A", "a ", "a\0", "a%00", "é", "e\u{301}", "'); --", "\"\\", "1", "01", "{}"];
        let payments = ids.map(payment);
        rig.send(payments.iter().chain(&payments).cloned()).await;
        let listener = Listener::new(ID, &rig.queue, async |_: Tx<Db>| ()).idempotent_by(|it: &Payment| it.id.clone());
        let counts = finish(rig.start(listener).await, 28).await;
        assert_eq!((counts.succeeded, counts.duplicates), (14, 14));
    }

    async fn a_failed_item_rolls_its_batch_back_and_the_others_run_again_uncharged(rig) {
        async fn handle(batch: Batch<String>, mut tx: Tx<Db>) -> Result<(), Failure> {
            for (index, name) in batch.iter().enumerate() {
                effect!(tx, format!("{name} {}", batch.meta(index).attempt()))?;
                match name.as_str() {
                    "marked" => batch.fail(index, Failure::permanent("marked")),
                    "returned" => return Err(Failure::permanent("returned")),
                    _ => {}
                }
            }
            Ok(())
        }
        let listener = || Listener::new(ID, &rig.queue, handle).idempotent_by("message-id").set("batch-timeout", "1s");
        rig.send([("1", "a"), ("1", "twin"), ("2", "marked"), ("2", "b"), ("3", "c")].map(|(id, it)| with_id(id, it))).await;
        let counts = finish(rig.start(listener()).await, 5).await;
        assert_eq!((counts.succeeded, counts.duplicates, counts.dead_lettered()), (3, 1, 1));

        rig.send([with_id("3", "old"), with_id("4", "returned"), "no id".into(), with_id("5", "d")]).await;
        let counts = finish(rig.start(listener()).await, 4).await;
        assert_eq!((counts.succeeded, counts.duplicates, counts.dead_lettered()), (1, 1, 2));
        assert_eq!(rig.effects().await, ["a 1", "b 1", "c 1", "d 1"]);
        assert_eq!(rig.sql("SELECT id FROM rabbit_listener_inbox ORDER BY id").await, ["1", "2", "3", "5"]);
    }

    async fn old_ids_are_pruned_for_their_own_listener_only(rig) {
        rabbit_listener::database::migrate(&rig.pool).await.unwrap();
        let long_ago = if rig.url.starts_with("postgres") { "now() - interval '8 days'" } else { "unixepoch() - 8 * 86400" };
        rig.sql(&format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5000)
             INSERT INTO rabbit_listener_inbox SELECT '{ID}', CAST(n AS TEXT), {long_ago} FROM numbers;
             INSERT INTO rabbit_listener_inbox VALUES ('other', 'old', {long_ago});
             INSERT INTO rabbit_listener_inbox (listener, id) VALUES ('{ID}', 'young')"
        )).await;
        let service = rig.start(Listener::new(ID, &rig.queue, async |_: Tx<Db>| ()).idempotent_by("message-id")).await;
        eventually_eq("ids", 2, async || rig.count("rabbit_listener_inbox").await).await;
        assert_eq!(rig.sql("SELECT id FROM rabbit_listener_inbox ORDER BY id").await, ["old", "young"]);
        service.shutdown().await.unwrap();
    }
}

#[tokio::test]
async fn instances_that_race_on_the_same_ids_in_opposite_orders_have_one_effect_and_no_deadlock() {
    async fn handle(batch: Batch<String>, mut tx: Tx<Postgres>) -> sqlx::Result<()> {
        sqlx::query("INSERT INTO effects SELECT unnest($1)").bind(&batch[..]).execute(&mut *tx).await.map(drop)
    }
    let rig = Rig::postgres().await;
    rabbit_listener::database::migrate(&rig.pool).await.unwrap();
    // Each insert is slow, so that the two batches overlap.
    rig.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NEW; END';
         CREATE TRIGGER slow BEFORE INSERT ON rabbit_listener_inbox FOR EACH ROW EXECUTE FUNCTION slow()",
    )
    .await;
    let other_queue = rig.client.fresh_queue("stored", QueueType::Classic).await;
    let messages = (0..100).map(|n| with_id(&n.to_string(), &n.to_string()));
    rig.send(messages.clone()).await;
    rig.client.publish(&other_queue, messages.rev()).await;
    let start =
        |queue| rig.start(Listener::new(ID, queue, handle).idempotent_by("message-id").set("batch-timeout", "5s"));
    let (one, other) = tokio::join!(start(&rig.queue), start(&other_queue));
    let (one, other) = tokio::join!(finish(one, 100), finish(other, 100));
    assert_eq!((one.succeeded + other.succeeded, rig.count("effects").await), (100, 100));
    // Sessions report their deadlocks as they end.
    rig.pool.close().await;
    let observer = sqlx::PgPool::connect(&rig.url).await.unwrap();
    let deadlocks = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()";
    assert_eq!(sqlx::query_scalar::<_, i64>(deadlocks).fetch_one(&observer).await.unwrap(), 0);
}

#[tokio::test]
async fn a_rival_waits_for_the_first_transaction_and_runs_if_that_rolls_back() {
    let rig = Rig::postgres().await;
    let handle = async |mut tx: Tx<Postgres>| effect!(tx, "second").map(drop);
    let service = rig.start(Listener::new(ID, &rig.queue, handle).idempotent_by("message-id")).await;
    let mut first = rig.pool.begin().await.unwrap();
    sqlx::query("INSERT INTO rabbit_listener_inbox VALUES ($1, '1')").bind(ID).execute(&mut *first).await.unwrap();
    rig.send([with_id("1", "x")]).await;
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'";
    eventually_eq("waiting transactions", 1, async || rig.count(waiting).await).await;
    first.rollback().await.unwrap();
    assert_eq!(finish(service, 1).await.succeeded, 1);
    assert_eq!(rig.effects().await, ["second"]);
}

#[tokio::test]
async fn each_listener_has_an_inbox_of_its_own() {
    let rig = Rig::sqlite().await;
    for id in ["charge", "notify"] {
        rig.send([with_id("1", id)]).await;
        finish(rig.start(Listener::new(id, &rig.queue, record).idempotent_by("message-id")).await, 1).await;
    }
    assert_eq!(rig.effects().await, ["charge", "notify"]);
}

#[tokio::test]
async fn a_header_is_one_id_as_a_number_or_as_text_and_may_be_binary() {
    let rig = Rig::sqlite().await;
    let with = |body, id| (body, BasicProperties::default().with_headers(table([("key", id)])));
    rig.send([
        with("number", AMQPValue::LongInt(7)),
        with("text", AMQPValue::LongString("7".into())),
        with("ff", AMQPValue::ByteArray(vec![0xff].into())),
        with("fe", AMQPValue::ByteArray(vec![0xfe].into())),
        with("real", AMQPValue::Double(7.5)),
    ])
    .await;
    finish(rig.start(Listener::new(ID, &rig.queue, record).idempotent_by("header:${id.header:key}")).await, 5).await;
    assert_eq!(rig.effects().await, ["fe", "ff", "number"]);
    assert!(rig.dead_letters().await[0].contains("header:key is not text"));
}

#[tokio::test]
async fn the_parts_of_a_spring_batch_share_an_id_and_each_has_its_effect_once() {
    async fn handle(name: String, meta: Meta, mut tx: Tx<Sqlite>) -> Result<(), Failure> {
        effect!(tx, &name)?;
        if name == "b" && meta.attempt() == 1 { Err(Failure::transient("not yet")) } else { Ok(()) }
    }
    let rig = Rig::sqlite().await;
    rig.send(vec![spring_batch("1", &["a", "b", "c"]); 2]).await;
    let listener = Listener::new(ID, &rig.queue, handle).idempotent_by(|it: &Meta| it.message_id().map(str::to_owned));
    finish(rig.start(listener).await, 2).await;
    assert_eq!(rig.effects().await, ["a", "b", "c"]);
}

#[tokio::test]
async fn an_id_in_the_body_is_a_duplicate_in_whichever_spring_batch_it_comes() {
    let rig = Rig::sqlite().await;
    let [a, b, c] = ["a", "b", "c"].map(payment);
    rig.send([spring_batch("1", &[&a, &b]), spring_batch("2", &[&b, &c]), a.as_str().into()]).await;
    finish(rig.start(Listener::new(ID, &rig.queue, record).idempotent_by("json:/id")).await, 3).await;
    assert_eq!(rig.effects().await, [a, b, c]);
}

#[tokio::test]
async fn a_reply_is_sent_only_for_a_commit() {
    async fn handle(meta: Meta, mut tx: Tx<Postgres>) -> Message {
        let _ = effect!(tx, (meta.attempt() > 1).then_some("done"));
        Message::text(format!("attempt {}", meta.attempt()))
    }
    let rig = Rig::postgres().await;
    let replies = rig.client.fresh_queue("replies", QueueType::Classic).await;
    rig.send([with_id("1", "x"), with_id("1", "x")]).await;
    finish(rig.start(Listener::new(ID, &rig.queue, handle).idempotent_by("message-id").reply_to(&replies)).await, 2)
        .await;
    assert_eq!(rig.client.take_texts(&replies).await, ["attempt 2"]);
}

#[rabbit_listener(queue = "queue.from.the.settings", concurrency = 4, idempotent_by = "message-id")]
async fn annotated_with_an_inbox(target: String, meta: Meta, mut tx: Tx<Sqlite>) -> Result<(), Failure> {
    tx.publish(meta.message_id(), Message::text("sent").to_queue(target))?;
    if meta.attempt() == 1 { Err(Failure::transient("not yet")) } else { Ok(()) }
}

#[tokio::test]
async fn the_attribute_takes_a_named_id_and_a_database_in_memory_will_do() {
    let rig = Rig::sqlite().await;
    let target = rig.client.fresh_queue("target", QueueType::Classic).await;
    rig.send((0..200).map(|n| with_id(&(n / 2).to_string(), &target))).await;
    let settings = settings(&testbed::amqp_url()).with("listeners.annotated_with_an_inbox.queues", &rig.queue).unwrap();
    let service = ContainerFactory::new(settings.with("listener.simple.retry.max-attempts", 2).unwrap())
        .state(sqlx::SqlitePool::connect("sqlite::memory:").await.unwrap())
        .only(["annotated_with_an_inbox"]);
    let service = service.start().await.unwrap();
    rig.arrivals(&target, 100).await;
    let counts = finish(service, 200).await;
    assert_eq!((counts.succeeded, counts.duplicates), (100, 100));
}
