//! The tables are a stored format. The files in `stored/` are never edited: a new version adds its own.

use futures_util::future::try_join_all;
use rabbit_listener::{
    database::{migrate, migrations},
    prelude::*,
};
use sqlx::{PgPool, Postgres, Sqlite};
use testbed::{eventually_eq, lapin::types::AMQPValue, unique_name};

use super::rig::*;

const POSTGRES_V1: &str = include_str!("../stored/tables-v1.postgres.sql");
const SQLITE_V1: &str = include_str!("../stored/tables-v1.sqlite.sql");

on_both_databases! {
    async fn the_tables_of_version_1_are_still_understood(rig) {
        let fixture = if rig.url.starts_with("postgres") { POSTGRES_V1 } else { SQLITE_V1 };
        let target = rig.client.fresh_queue("target", testbed::QueueType::Classic).await;
        rig.sql(&fixture.replace("receipt.queue", &target)).await;

        type Update = (String, String, i64);
        let update = |id: &str, key, sequence| serde_json::to_string(&(id, key, sequence)).unwrap();
        rig.send([
            update("p-1", "new", 1),
            update("a,b#1%\0", "new", 1),
            update(&"a".repeat(256), "new", 1),
            update("p-2", "D-AIMA", 42),
            update("p-3", "D-AIMA", 43),
        ]).await;
        let listener = Listener::new(ID, &rig.queue, async |_: Tx<Db>| ())
            .idempotent_by(|update: &Update| update.0.clone())
            .newest_by(|update: &Update| (update.1.clone(), update.2));
        let service = rig.start(listener).await;
        eventually_eq("stored messages", 0, async || rig.count("rabbit_listener_outbox").await).await;
        let counts = finish(service, 5).await;
        assert_eq!((counts.duplicates, counts.outdated, counts.succeeded), (3, 1, 1));

        let sent = rig.client.take_all(&target).await;
        assert_eq!(sent.iter().map(|it| &it.data[..]).collect::<Vec<_>>(), [&b"{}"[..], b"\0\xff"]);
        let properties = &sent[0].properties;
        assert_eq!(properties.message_id(), &Some("r-1".into()));
        assert_eq!((properties.kind(), properties.delivery_mode()), (&Some("Receipt".into()), &Some(2)));
        let headers = properties.headers().as_ref().unwrap().inner();
        assert_eq!(headers["tenant"], AMQPValue::LongString("acme".into()));
        assert_eq!(headers["version"], AMQPValue::LongInt(3));
    }

    async fn instances_that_migrate_at_once_all_succeed(rig) {
        // Another spelling of the file's path hides from SQLite's instances that they share a process.
        let url = |n| rig.url.replace("/test.db", &format!("{}/test.db", format!("/../{}", folder(&rig.url)).repeat(n)));
        let pools = try_join_all((0..6).map(|n| sqlx::Pool::<Db>::connect_lazy(&url(n))).map(std::future::ready)).await.unwrap();
        try_join_all(pools.iter().map(migrate)).await.unwrap();
        assert_eq!(rig.count("rabbit_listener_migrations").await, migrations::<Db>().len());
    }

    async fn tables_that_a_later_release_has_extended_are_left_alone(rig) {
        migrate(&rig.pool).await.unwrap();
        rig.sql("INSERT INTO rabbit_listener_migrations VALUES (1000); ALTER TABLE rabbit_listener_inbox ADD note TEXT").await;
        rig.send([with_id("1", "x")]).await;
        let listener = Listener::new(ID, &rig.queue, async |_: Tx<Db>| ()).idempotent_by("message-id");
        assert_eq!(finish(rig.start(listener).await, 1).await.succeeded, 1);
    }
}

fn folder(url: &str) -> &str {
    url.rsplit('/').nth(1).unwrap()
}

#[test]
fn a_released_migration_never_changes() {
    assert!(POSTGRES_V1.starts_with(migrations::<Postgres>()[0].sql));
    assert!(SQLITE_V1.starts_with(migrations::<Sqlite>()[0].sql));
}

#[tokio::test]
async fn a_user_who_may_not_create_tables_is_told_so_and_works_once_another_tool_has_made_them() {
    let (rig, user) = (Rig::postgres().await, unique_name("user"));
    rig.sql(&format!("CREATE ROLE {user}; REVOKE CREATE ON SCHEMA public FROM PUBLIC")).await;
    let pool = PgPool::connect(&format!("{}?options=-c%20role%3D{user}", rig.url)).await.unwrap();
    let start = || {
        let listener = Listener::new(ID, &rig.queue, async |_: Tx<Postgres>| ()).idempotent_by("message-id");
        factory(listener).state(pool.clone()).start()
    };
    let refusal = start().await.unwrap_err().to_string();
    assert!(refusal.contains("Allow this database user") && refusal.contains("permission denied"), "{refusal}");

    for migration in migrations::<Postgres>() {
        rig.sql(migration.sql).await;
    }
    rig.sql(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {user}")).await;
    rig.send([with_id("1", "x")]).await;
    assert_eq!(finish(start().await.unwrap(), 1).await.succeeded, 1);
    rig.sql(&format!("DROP OWNED BY {user}; DROP ROLE {user}")).await;
}
