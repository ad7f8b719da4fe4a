//! A fresh database and queue for each case.

use std::{
    any::Any,
    sync::{Arc, Mutex},
};

use rabbit_listener::{database::Database, prelude::*, status::Counts};
use sqlx::{AssertSqlSafe, ColumnIndex, Decode, Executor, Pool, Postgres, Row, Sqlite, Type, pool::PoolOptions};
use testbed::{
    Client, QueueType, amqp_url, eventually_eq,
    lapin::{BasicProperties, types::AMQPValue},
};

/// Makes two tests of each `async fn(Rig<Db>)`, in which `Db` names the database.
macro_rules! on_both_databases {
    ($(async fn $name:ident($rig:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn on_postgres() {
                type Db = sqlx::Postgres;
                let $rig = Rig::<Db>::postgres().await;
                $body
            }

            #[tokio::test]
            async fn on_sqlite() {
                type Db = sqlx::Sqlite;
                let $rig = Rig::<Db>::sqlite().await;
                $body
            }
        }
    )*};
}
pub(super) use on_both_databases;

/// Inserts a name into the table `effects`.
macro_rules! effect {
    ($tx:expr, $name:expr) => {
        sqlx::query("INSERT INTO effects (name) VALUES ($1)").bind($name).execute(&mut *$tx).await
    };
}
pub(super) use effect;

/// The id of every listener here.
pub(super) const ID: &str = "stored";

pub(super) struct Rig<Db: Database> {
    pub pool: Pool<Db>,
    pub url: String,
    pub client: Client,
    pub queue: String,
    _storage: Box<dyn Any>,
}

impl Rig<Postgres> {
    pub(super) async fn postgres() -> Self {
        let database = testbed::Database::fresh();
        Self::new(database.url(), Box::new(database)).await
    }
}

impl Rig<Sqlite> {
    pub(super) async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let rig = Self::new(format!("sqlite://{}/test.db?mode=rwc", folder.path().display()), Box::new(folder)).await;
        rig.sql("PRAGMA journal_mode = WAL").await;
        rig
    }
}

impl<Db: Database> Rig<Db>
where
    for<'c> &'c mut Db::Connection: Executor<'c, Database = Db>,
    for<'r> String: Decode<'r, Db> + Type<Db>,
    usize: ColumnIndex<Db::Row>,
{
    async fn new(url: String, storage: Box<dyn Any>) -> Self {
        let (pool, client) =
            (PoolOptions::new().max_connections(8).connect(&url).await.unwrap(), Client::connect().await);
        let queue = client.fresh_queue("stored", QueueType::Classic).await;
        let rig = Self { pool, url, client, queue, _storage: storage };
        rig.sql("CREATE TABLE effects (name TEXT NOT NULL)").await;
        rig
    }

    /// Runs SQL, and gives the first column of its rows, which must be text.
    pub(super) async fn sql(&self, sql: &str) -> Vec<String> {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&self.pool).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }

    pub(super) async fn count(&self, table: &str) -> usize {
        self.sql(&format!("SELECT CAST(count(*) AS TEXT) FROM {table}")).await[0].parse().unwrap()
    }

    pub(super) async fn effects(&self) -> Vec<String> {
        let mut names = self.sql("SELECT name FROM effects").await;
        names.sort();
        names
    }

    pub(super) async fn start(&self, listener: Listener) -> Containers {
        factory(listener).state(self.pool.clone()).start().await.unwrap()
    }

    pub(super) async fn refusal(&self, listener: Listener) -> String {
        factory(listener).state(self.pool.clone()).start().await.unwrap_err().to_string()
    }

    pub(super) async fn send(&self, messages: impl IntoIterator<Item = impl Into<testbed::Message>>) {
        self.client.publish(&self.queue, messages).await;
    }

    /// Takes the dead letters, and gives the error of each.
    pub(super) async fn dead_letters(&self) -> Vec<String> {
        let letters = self.client.take_all(&format!("{}.dlq", self.queue)).await;
        let error = |headers: &testbed::lapin::types::FieldTable| match &headers.inner()["x-exception-message"] {
            AMQPValue::LongString(text) => text.to_string(),
            other => panic!("the error is {other:?}"),
        };
        letters.iter().map(|letter| error(letter.properties.headers().as_ref().unwrap())).collect()
    }

    /// Waits for so many messages in a queue, and takes them.
    pub(super) async fn arrivals(&self, queue: &str, count: u32) -> Vec<String> {
        eventually_eq("arrivals", count, async || self.client.ready(queue).await).await;
        self.client.take_texts(queue).await
    }
}

pub(super) fn settings(url: &str) -> Settings {
    let quick = "listener.simple.retry: { initial-interval: 10ms, max-interval: 50ms }";
    Settings::from_yaml(&format!("rabbitmq: {{ addresses: '{url}', {quick} }}")).unwrap()
}

pub(super) fn factory(listener: Listener) -> ContainerFactory {
    ContainerFactory::new(settings(&amqp_url())).without_annotated().listener(listener)
}

pub(super) fn with_id(id: &str, body: &str) -> testbed::Message {
    (body, BasicProperties::default().with_message_id(id.into())).into()
}

/// What Spring's `BatchingRabbitTemplate` sends for these parts.
pub(super) fn spring_batch(id: &str, parts: &[&str]) -> testbed::Message {
    let framed = parts.iter().flat_map(|part| (part.len() as u32).to_be_bytes().into_iter().chain(part.bytes()));
    let headers = testbed::table([("springBatchFormat", AMQPValue::LongString("lengthHeader4".into()))]);
    (framed.collect::<Vec<_>>(), BasicProperties::default().with_message_id(id.into()).with_headers(headers)).into()
}

pub(super) fn counts(service: &Containers) -> Counts {
    service.status().listeners.swap_remove(0).counts
}

pub(super) fn settled(service: &Containers) -> u64 {
    let counts = counts(service);
    counts.succeeded + counts.duplicates + counts.outdated + counts.dead_lettered()
}

/// Waits until so many messages are settled, and stops the service.
pub(super) async fn finish(service: Containers, messages: u64) -> Counts {
    eventually_eq("settled messages", messages, async || settled(&service)).await;
    let counts = counts(&service);
    service.shutdown().await.unwrap();
    counts
}

/// What handlers saw.
#[derive(Clone, Default)]
pub(super) struct Seen(Arc<Mutex<Vec<String>>>);

impl Seen {
    pub(super) fn add(&self, text: impl Into<String>) {
        self.0.lock().unwrap().push(text.into());
    }

    pub(super) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
