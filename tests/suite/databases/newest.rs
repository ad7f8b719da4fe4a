use rabbit_listener::prelude::*;
use serde::{Deserialize, Serialize};
use sqlx::Sqlite;
use testbed::eventually_eq;

use super::rig::*;

#[derive(Deserialize, Serialize)]
struct Position {
    aircraft: String,
    sequence: i64,
}

fn position(aircraft: &str, sequence: i64) -> String {
    serde_json::to_string(&Position { aircraft: aircraft.into(), sequence }).unwrap()
}

fn by_sequence(position: &Position) -> (String, i64) {
    (position.aircraft.clone(), position.sequence)
}

on_both_databases! {
    async fn positions_sent_shuffled_and_duplicated_to_two_instances_end_at_each_aircrafts_newest(rig) {
        // It overwrites blindly, so only `newest_by` keeps an old position out.
        async fn handle(Json(position): Json<Position>, mut tx: Tx<Db>) -> sqlx::Result<()> {
            sqlx::query("INSERT INTO positions VALUES ($1, $2) ON CONFLICT (aircraft) DO UPDATE SET sequence = $2")
                .bind(position.aircraft).bind(position.sequence).execute(&mut *tx).await.map(drop)
        }
        rig.sql("CREATE TABLE positions (aircraft TEXT PRIMARY KEY, sequence BIGINT)").await;
        let start = || rig.start(Listener::new(ID, &rig.queue, handle).newest_by(by_sequence).concurrency(4).prefetch(5));
        let services = [start().await, start().await];
        let mut messages: Vec<_> = (0..2000).map(|n| position(&format!("D-{}", n % 20), n / 40 - 9)).collect();
        fastrand::shuffle(&mut messages);
        rig.send(messages).await;
        eventually_eq("settled messages", 2000, async || services.iter().map(settled).sum()).await;

        assert_eq!(rig.sql("SELECT CAST(sequence AS TEXT) FROM positions").await, ["40"; 20]);
        assert!(services.iter().map(|service| counts(service).outdated).sum::<u64>() >= 1000);
        for service in services {
            assert!(counts(&service).received > 0 && counts(&service).failed == 0);
            service.shutdown().await.unwrap();
        }
    }

    async fn a_batch_gets_each_keys_newest_or_the_next_if_that_fails(rig) {
        async fn handle(batch: Batch<Json<Position>>, mut tx: Tx<Db>) -> sqlx::Result<()> {
            for (index, position) in batch.iter().enumerate() {
                effect!(tx, format!("{} {}", position.aircraft, position.sequence))?;
                if position.sequence == 13 {
                    batch.fail(index, Failure::permanent("unlucky"));
                }
            }
            Ok(())
        }
        rig.send([("a", 9), ("b", 13), ("a", 10), ("b", 12), ("a", 10), ("a", 2)].map(|(it, n)| position(it, n))).await;
        let listener = Listener::new(ID, &rig.queue, handle).newest_by(by_sequence).set("batch-timeout", "2s");
        let counts = finish(rig.start(listener).await, 6).await;
        assert_eq!(rig.effects().await, ["a 10", "b 12"]);
        assert_eq!((counts.succeeded, counts.outdated, counts.dead_lettered()), (2, 3, 1));
    }

    async fn a_handlers_own_conditional_upsert_is_counted_as_outdated(rig) {
        async fn handle(Json(position): Json<Position>, mut tx: Tx<Db>) -> sqlx::Result<Option<Skipped>> {
            let upsert = "INSERT INTO positions VALUES ($1, $2)
                          ON CONFLICT (aircraft) DO UPDATE SET sequence = $2 WHERE positions.sequence < $2";
            let done = sqlx::query(upsert).bind(position.aircraft).bind(position.sequence).execute(&mut *tx).await?;
            Ok((done.rows_affected() == 0).then_some(Skipped::Outdated))
        }
        rig.sql("CREATE TABLE positions (aircraft TEXT PRIMARY KEY, sequence BIGINT)").await;
        rig.send([2, 1, 3].map(|sequence| position("a", sequence))).await;
        assert_eq!(finish(rig.start(Listener::new(ID, &rig.queue, handle)).await, 3).await.outdated, 1);
        assert_eq!(rig.sql("SELECT CAST(sequence AS TEXT) FROM positions").await, ["3"]);
    }
}

#[tokio::test]
async fn a_sequence_breaks_the_tie_between_equal_times() {
    type Report = (Option<String>, u8);
    async fn handle(Json((_, sequence)): Json<Report>, mut tx: Tx<Sqlite>) -> sqlx::Result<()> {
        effect!(tx, sequence.to_string()).map(drop)
    }
    let rig = Rig::sqlite().await;
    rig.send([
        r#"["2024-05-01T12:00:00Z", 2]"#,
        r#"["2024-05-01T13:30:00+02:00", 9]"#,
        r#"["2024-05-01T14:00:00+02:00", 3]"#,
        r#"["2024-05-01T12:00:00.5Z", 1]"#,
        r#"["noon", 4]"#,
        r#"[null, 5]"#,
    ])
    .await;
    let listener = Listener::new(ID, &rig.queue, handle).newest_by(|it: &Report| ("key", it.0.clone(), it.1));
    finish(rig.start(listener).await, 6).await;
    assert_eq!(rig.effects().await, ["1", "2", "3"]);
    assert_eq!(rig.dead_letters().await.iter().filter(|error| error.contains("version for `newest_by`")).count(), 2);
}

#[tokio::test]
async fn a_later_part_of_a_spring_batch_is_newer_than_an_earlier_one_with_the_same_properties() {
    let rig = Rig::sqlite().await;
    let handle = async |name: String, mut tx: Tx<Sqlite>| effect!(tx, name).map(drop);
    rig.send([spring_batch("2", &["a", "b"]), spring_batch("1", &["c", "d", "e"])]).await;
    let listener =
        Listener::new(ID, &rig.queue, handle).newest_by(|it: &Meta| ("key", it.message_id().map(str::to_owned)));
    finish(rig.start(listener).await, 2).await;
    assert_eq!(rig.effects().await, ["a", "b"]);
}
