use std::{future::pending, sync::Arc, time::Duration};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use rabbit_listener::prelude::*;
use sqlx::{Connection, PgPool, Postgres, Sqlite, postgres::PgPoolOptions};
use testbed::{Link, eventually, eventually_eq};
use tokio::sync::{Notify, mpsc};

use super::rig::*;

on_both_databases! {
    async fn a_failure_a_panic_and_a_timeout_each_roll_back(rig) {
        async fn handle(how: String, meta: Meta, mut tx: Tx<Db>) -> Result<(), Failure> {
            effect!(tx, format!("{how} {}", meta.attempt() > 1))?;
            match (how.as_str(), meta.attempt()) {
                ("failure", 1) => Err(Failure::transient("not yet")),
                ("panic", 1) => panic!("not yet"),
                ("timeout", 1) => pending().await,
                _ => Ok(()),
            }
        }
        rig.send(["failure", "panic", "timeout"]).await;
        let listener = Listener::new(ID, &rig.queue, handle).set("handler-timeout", "3s").set("retry.max-attempts", 9);
        finish(rig.start(listener).await, 3).await;
        assert_eq!(rig.effects().await, ["failure true", "panic true", "timeout true"]);
    }

    async fn a_savepoint_lets_a_handler_survive_a_failed_statement(rig) {
        async fn handle(mut tx: Tx<Db>) -> sqlx::Result<()> {
            effect!(tx, "before")?;
            let mut savepoint = tx.begin().await?;
            effect!(savepoint, "undone")?;
            effect!(savepoint, None::<&str>).unwrap_err();
            drop(savepoint);
            effect!(tx, "after").map(drop)
        }
        rig.send(["x"]).await;
        assert_eq!(finish(rig.start(Listener::new(ID, &rig.queue, handle)).await, 1).await.failed, 0);
        assert_eq!(rig.effects().await, ["after", "before"]);
    }

    async fn a_tx_that_outlives_its_call_commits_nothing(rig) {
        let (keep, mut kept) = mpsc::unbounded_channel();
        let handle = move |tx: Tx<Db>| {
            keep.send(tx).unwrap();
            std::future::ready(())
        };
        rig.send(["x"]).await;
        let service = rig.start(Listener::new(ID, &rig.queue, handle)).await;
        eventually_eq("dead letters", 1, async || counts(&service).dead_lettered()).await;
        let mut late = kept.recv().await.unwrap();
        effect!(late, "late").unwrap();
        drop(late);
        finish(service, 1).await;
        assert!(rig.dead_letters().await[0].contains("`Tx` was still in use"));
        assert!(rig.effects().await.is_empty());
    }

    async fn a_handler_that_ends_the_transaction_itself_is_neither_acked_nor_published_for(rig) {
        async fn handle(what: String, mut tx: Tx<Db>) -> Result<(), Failure> {
            effect!(tx, "undone")?;
            if what == "publish" {
                tx.publish("key", Message::text("undone").to_queue("nowhere"))?;
            }
            sqlx::raw_sql("ROLLBACK").execute(&mut *tx).await?;
            Ok(())
        }
        rig.send(["publish", "only write"]).await;
        finish(rig.start(Listener::new(ID, &rig.queue, handle)).await, 2).await;
        let ended = rig.dead_letters().await.into_iter().filter(|error| error.contains("transaction ended"));
        assert_eq!(ended.count(), 2);
        assert_eq!((rig.count("effects").await, rig.count("rabbit_listener_outbox").await), (0, 0));
    }

    async fn a_failed_commit_is_rolled_back_and_retried(rig) {
        rig.sql("CREATE TABLE parents (id INT PRIMARY KEY); INSERT INTO parents VALUES (2);
                 CREATE TABLE children (parent INT REFERENCES parents DEFERRABLE INITIALLY DEFERRED)").await;
        async fn handle(meta: Meta, mut tx: Tx<Db>) -> sqlx::Result<()> {
            effect!(tx, format!("attempt {}", meta.attempt()))?;
            sqlx::query("INSERT INTO children VALUES ($1)").bind(meta.attempt() as i32).execute(&mut *tx).await.unwrap();
            Ok(())
        }
        rig.send([with_id("1", "x")]).await;
        let counts = finish(rig.start(Listener::new(ID, &rig.queue, handle).idempotent_by("message-id")).await, 1).await;
        assert_eq!((counts.retried, counts.succeeded), (1, 1));
        assert_eq!(rig.effects().await, ["attempt 2"]);
    }

    async fn many_workers_share_a_smaller_pool_without_a_failure(rig) {
        async fn handle(name: String, mut tx: Tx<Db>) -> sqlx::Result<()> {
            effect!(tx, name).map(drop)
        }
        rig.send((0..300).map(|n| n.to_string())).await;
        let counts = finish(rig.start(Listener::new(ID, &rig.queue, handle).concurrency(40)).await, 300).await;
        assert_eq!((counts.failed, rig.count("effects").await), (0, 300));
    }
}

#[tokio::test]
async fn a_swallowed_sql_error_is_not_mistaken_for_a_commit() {
    async fn handle(mut tx: Tx<Postgres>) {
        effect!(tx, "lost").unwrap();
        let _ = effect!(tx, None::<&str>);
    }
    let rig = Rig::postgres().await;
    rig.send(["x"]).await;
    let counts = finish(rig.start(Listener::new(ID, &rig.queue, handle)).await, 1).await;
    assert_eq!((counts.succeeded, counts.failed), (0, 3));
    assert!(rig.dead_letters().await[0].contains("a statement failed, and the handler returned no error"));
    assert!(rig.effects().await.is_empty());
}

#[tokio::test]
async fn a_database_timeout_is_rolled_back_and_retried() {
    async fn handle(meta: Meta, mut tx: Tx<Postgres>) -> sqlx::Result<()> {
        effect!(tx, format!("attempt {}", meta.attempt()))?;
        if meta.attempt() == 1 {
            sqlx::raw_sql("SET LOCAL statement_timeout = 50; SELECT pg_sleep(600)").execute(&mut *tx).await?;
        }
        Ok(())
    }
    let rig = Rig::postgres().await;
    rig.send(["x"]).await;
    finish(rig.start(Listener::new(ID, &rig.queue, handle)).await, 1).await;
    assert_eq!(rig.effects().await, ["attempt 2"]);
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_has_one_effect() {
    async fn handle(mut tx: Tx<Postgres>) -> sqlx::Result<()> {
        effect!(tx, "once").map(drop)
    }
    let rig = Rig::postgres().await;
    rig.sql(
        "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()",
    )
    .await;
    let gate = rig.pool.begin_with("BEGIN; SELECT pg_advisory_xact_lock(1)").await.unwrap();
    let (link, errors) = (Link::to(&rig.url), Seen::default());
    let seen = errors.clone();
    let service = factory(Listener::new(ID, &rig.queue, handle).idempotent_by("message-id"))
        .state(PgPool::connect(&link.url()).await.unwrap())
        .on_failure(move |_, failure| {
            seen.add(failure.message());
            failure
        });
    let service = service.start().await.unwrap();
    rig.send([with_id("1", "x")]).await;
    let committing = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    eventually_eq("commits under way", 1, async || rig.count(committing).await).await;
    link.cut();
    eventually("the failure", async || !errors.all().is_empty()).await;
    gate.rollback().await.unwrap();

    let counts = finish(service, 1).await;
    assert!(errors.all()[0].contains("may have taken effect"), "{:?}", errors.all());
    assert_eq!((counts.succeeded, counts.duplicates), (0, 1));
    assert_eq!(rig.effects().await, ["once"]);
}

#[tokio::test]
async fn the_message_is_not_acked_before_its_commit() {
    let (rig, wrote) = (Rig::postgres().await, Arc::new(Notify::new()));
    rig.sql("ALTER TABLE effects ADD UNIQUE (name) DEFERRABLE INITIALLY DEFERRED").await;
    let mut rival = rig.pool.begin().await.unwrap();
    effect!(rival, "contested").unwrap();
    let handle = async |State(wrote): State<Arc<Notify>>, mut tx: Tx<Postgres>| {
        effect!(tx, "contested").map(|_| wrote.notify_one())
    };
    let listener = Listener::new(ID, &rig.queue, handle).set("shutdown-timeout", "200ms");
    let service = factory(listener).state(rig.pool.clone()).state(wrote.clone()).start().await.unwrap();
    rig.send(["x"]).await;
    wrote.notified().await;
    let _ = service.shutdown().await;
    eventually_eq("returned messages", 1, async || rig.client.ready(&rig.queue).await).await;
}

#[tokio::test]
async fn an_exhausted_pool_is_named_and_its_waits_are_measured() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let rig = Rig::postgres().await;
    let patience = Duration::from_secs(3);
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(patience).connect(&rig.url).await.unwrap();
    let listener = Listener::new(ID, &rig.queue, async |_: Batch<String>, _: Tx<Postgres>| ())
        .set("retry.enabled", false)
        .set("batch-size", 4)
        .set("batch-timeout", "1m");
    let service = factory(listener).state(pool.clone()).start().await.unwrap();
    let _only_connection = pool.acquire().await.unwrap();
    rig.send(["1", "2", "3", "4"]).await;
    finish(service, 4).await;
    assert!(rig.dead_letters().await[0].contains("Raise its `max_connections`"));

    let mut measures = recorder.snapshotter().snapshot().into_vec().into_iter();
    let (key, .., waits) = measures.find(|(key, ..)| key.key().name().ends_with("database.wait.duration")).unwrap();
    assert_eq!(key.key().labels().map(|label| label.value()).collect::<Vec<_>>(), [ID, &rig.queue]);
    let DebugValue::Histogram(waits) = waits else { panic!("{waits:?} is no histogram") };
    assert!(matches!(waits[..], [wait] if *wait >= patience.as_secs_f64()), "one wait for the batch: {waits:?}");
}

#[tokio::test]
async fn what_cannot_be_safe_does_not_start() {
    let rig = Rig::sqlite().await;
    let queue = &rig.queue;
    let with_tx = || Listener::new(ID, queue, async |_: Tx<Sqlite>| ());
    for (listener, words) in [
        (Listener::new(ID, queue, async |_: Ack, _: Tx<Sqlite>| ()), "both `Ack` and `Tx`"),
        (Listener::new(ID, queue, async |_: Tx<Sqlite>, _: Ack| ()), "both `Ack` and `Tx`"),
        (Listener::new(ID, queue, async |_: Tx<Sqlite>, _: Tx<Sqlite>| ()), "`Tx` twice"),
        (Listener::new(ID, queue, async |_: Tx<Postgres>| ()), "Postgres>`. Pass one to `.state(..)`"),
        (Listener::new(ID, queue, async || ()).idempotent_by("message-id"), "Take `Tx<Postgres>` or"),
        (Listener::new(ID, queue, async || ()).newest_by(|_: &Meta| (1, 1)), "`newest_by` keeps its record"),
        (with_tx().set("acknowledge-mode", "none"), "would ack before the commit"),
        (with_tx().idempotent_by("messageid"), "Write \"message-id\""),
        (with_tx().idempotent_by("json:id"), "json:/pointer"),
        (with_tx().idempotent_by("${no.such.key}"), "no.such.key"),
        (with_tx().idempotent_by("message-id").idempotent_by("header:id"), "`idempotent_by` twice"),
    ] {
        let refusal = rig.refusal(listener).await;
        assert!(refusal.contains(words), "{words:?} is not in: {refusal}");
    }
}
