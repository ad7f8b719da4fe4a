use std::{collections::BTreeMap, future::pending};

use rabbit_listener::{database::Outbox, prelude::*};
use sqlx::{Postgres, Sqlite};
use testbed::{Link, QueueType, amqp_url, eventually, eventually_eq, unique_name};

use super::rig::*;

const OUTBOX: &str = "rabbit_listener_outbox";

fn publisher() -> Publisher {
    Publisher::connect(&settings(&amqp_url()))
}

on_both_databases! {
    async fn a_message_is_sent_only_if_its_transaction_commits(rig) {
        async fn handle(target: String, meta: Meta, mut tx: Tx<Db>) -> Result<(), Failure> {
            tx.publish("key", Message::text(format!("first of {}", meta.attempt())).to_queue(&target))?;
            tx.publish("key", Message::text(format!("second of {}", meta.attempt())).to_queue(&target))?;
            if meta.attempt() == 1 { Err(Failure::transient("not yet")) } else { Ok(()) }
        }
        let target = rig.client.fresh_queue("target", QueueType::Classic).await;
        rig.send([target.as_str()]).await;
        let service = rig.start(Listener::new(ID, &rig.queue, handle)).await;
        assert_eq!(rig.arrivals(&target, 2).await, ["first of 2", "second of 2"]);
        eventually_eq("stored messages", 0, async || rig.count(OUTBOX).await).await;
        finish(service, 1).await;
    }

    async fn each_key_arrives_in_commit_order_from_rival_transactions_and_relays(rig) {
        // The counter's row lock puts the transactions of a key in order.
        async fn handle(Json((key, target)): Json<(i64, String)>, mut tx: Tx<Db>) -> Result<(), Failure> {
            let next = "INSERT INTO counters VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET n = counters.n + 1 RETURNING n";
            let n: i64 = sqlx::query_scalar(next).bind(key).fetch_one(&mut *tx).await?;
            tx.publish(key, Message::json(&(key, n))?.to_queue(target))
        }
        rig.sql("CREATE TABLE counters (key BIGINT PRIMARY KEY, n BIGINT)").await;
        let target = rig.client.fresh_queue("target", QueueType::Classic).await;
        let start = || rig.start(Listener::new(ID, &rig.queue, handle).concurrency(3).prefetch(3));
        let services = [start().await, start().await, start().await];
        rig.send((0..600).map(|n| format!("[{}, {target:?}]", n % 4))).await;
        eventually_eq("settled messages", 600, async || services.iter().map(settled).sum()).await;
        eventually_eq("stored messages", 0, async || rig.count(OUTBOX).await).await;

        let mut newest = BTreeMap::new();
        for text in rig.client.take_texts(&target).await {
            let (key, n): (i64, i64) = serde_json::from_str(&text).unwrap();
            let newest = newest.entry(key).or_insert(0);
            assert!(n <= *newest + 1, "{n} of key {key} came after {newest}");
            *newest = n.max(*newest);
        }
        assert_eq!(newest.into_values().collect::<Vec<_>>(), [150; 4]);
        for service in services {
            service.shutdown().await.unwrap();
        }
    }

    async fn an_unroutable_message_is_kept_and_holds_up_only_its_own_key(rig) {
        let (missing, present) = (unique_name("missing"), &rig.queue);
        let outbox = Outbox::open(rig.pool.clone(), publisher()).await.unwrap();
        let mut tx = rig.pool.begin().await.unwrap();
        outbox.publish(&mut tx, "held", Message::text("unroutable").to_queue(&missing)).await.unwrap();
        // More than one round of the relay, so that the other key is not even seen at first.
        for n in 0..510 {
            outbox.publish(&mut tx, "held", Message::text(n.to_string()).to_queue(present).persistent(false)).await.unwrap();
        }
        outbox.publish(&mut tx, "free", Message::text("free").to_queue(present)).await.unwrap();
        tx.commit().await.unwrap();

        outbox.relay(async {
            assert_eq!(rig.arrivals(present, 1).await, ["free"]);
            let errors = rig.sql(&format!("SELECT last_error FROM {OUTBOX} WHERE attempts > 0")).await;
            assert!(matches!(&errors[..], [error] if error.contains(&missing)), "{errors:?}");
            rig.client.declare(&missing, QueueType::Classic).await;
            assert_eq!(rig.arrivals(&missing, 1).await, ["unroutable"]);
            assert_eq!(rig.arrivals(present, 510).await, (0..510).map(|n| n.to_string()).collect::<Vec<_>>());
        }).await;
    }

    async fn a_dead_relays_lease_is_honoured_until_it_expires(rig) {
        let outbox = Outbox::open(rig.pool.clone(), publisher()).await.unwrap();
        let soon = if rig.url.starts_with("postgres") { "now() + interval '2 s'" } else { "unixepoch('subsec') + 2" };
        let started = std::time::Instant::now();
        rig.sql(&format!("INSERT INTO rabbit_listener_leases VALUES ('outbox', 'dead', {soon})")).await;
        let message = Message::text("late").to_queue(&rig.queue);
        outbox.publish(&mut rig.pool.acquire().await.unwrap(), 1, message).await.unwrap();
        outbox.relay(async { assert_eq!(rig.arrivals(&rig.queue, 1).await, ["late"]) }).await;
        assert!(started.elapsed().as_millis() >= 1990);
    }

    async fn bodies_larger_than_a_round_and_empty_ones_arrive_whole(rig) {
        let outbox = Outbox::open(rig.pool.clone(), publisher()).await.unwrap();
        let bodies = [vec![], vec![0xff; 9 << 20], vec![0; 9 << 20], vec![1]];
        for body in &bodies {
            let message = Message::bytes(body.clone()).to_queue(&rig.queue);
            outbox.publish(&mut rig.pool.acquire().await.unwrap(), 1, message).await.unwrap();
        }
        outbox.relay(eventually_eq("stored messages", 0, async || rig.count(OUTBOX).await)).await;
        assert!(rig.client.take_all(&rig.queue).await.into_iter().map(|it| it.data).eq(bodies));
    }
}

#[tokio::test]
async fn a_message_that_commits_after_a_later_one_was_sent_is_not_passed_over() {
    let rig = Rig::<Postgres>::postgres().await;
    let outbox = Outbox::open(rig.pool.clone(), publisher()).await.unwrap();
    let (mut slow, mut quick) = (rig.pool.begin().await.unwrap(), rig.pool.begin().await.unwrap());
    outbox.publish(&mut slow, 1, Message::text("slow").to_queue(&rig.queue)).await.unwrap();
    outbox.publish(&mut quick, 2, Message::text("quick").to_queue(&rig.queue)).await.unwrap();
    outbox
        .relay(async {
            quick.commit().await.unwrap();
            assert_eq!(rig.arrivals(&rig.queue, 1).await, ["quick"]);
            slow.commit().await.unwrap();
            assert_eq!(rig.arrivals(&rig.queue, 1).await, ["slow"]);
        })
        .await;
}

#[tokio::test]
async fn the_relay_outlasts_outages_of_the_broker_and_the_database() {
    let rig = Rig::postgres().await;
    let (to_broker, to_database) = (Link::to(&amqp_url()), Link::to(&rig.url));
    let impatient = settings(&to_broker.url()).with("template.confirm-timeout", "2s").unwrap();
    let pool = sqlx::PgPool::connect(&to_database.url()).await.unwrap();
    let outbox = Outbox::open(pool, Publisher::connect(&impatient)).await.unwrap();
    let message = Message::text("kept").to_queue(&rig.queue);
    outbox.publish(&mut rig.pool.acquire().await.unwrap(), 1, message).await.unwrap();
    to_broker.refuse();
    let outages = async {
        eventually("a failed send", async || rig.count(&format!("{OUTBOX} WHERE attempts > 0")).await == 1).await;
        to_database.refuse();
        let attempts = to_database.attempts();
        to_database.cut();
        eventually("refused connections", async || to_database.attempts() > attempts + 1).await;
        to_broker.accept();
        to_database.accept();
        eventually_eq("stored messages", 0, async || rig.count(OUTBOX).await).await;
    };
    tokio::select! {
        () = outbox.relay(pending()) => panic!("the relay gave up"),
        () = outages => assert_eq!(rig.client.take_texts(&rig.queue).await[0], "kept"),
    }
}

#[tokio::test]
async fn a_message_that_could_never_be_sent_fails_its_handler_instead_of_holding_up_its_key() {
    async fn handle(Json((key, queue)): Json<(String, String)>, mut tx: Tx<Sqlite>) -> Result<(), Failure> {
        tx.publish(key, Message::text("x").to_queue(queue))
    }
    let rig = Rig::sqlite().await;
    rig.send([format!(r#"["key", "{}"]"#, "q".repeat(256)), r#"["", "queue"]"#.into()]).await;
    finish(rig.start(Listener::new(ID, &rig.queue, handle)).await, 2).await;
    let errors = rig.dead_letters().await;
    assert!(errors[0].contains("AMQP allows 255") && errors[1].contains("its key is missing"), "{errors:?}");
    assert_eq!(rig.count(OUTBOX).await, 0);
}
