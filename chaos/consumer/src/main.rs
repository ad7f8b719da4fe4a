//! A service that writes down what it handles. Its arguments are a name, the journal's path, and the listeners to run.

use std::{env, fs::File, io::Write, sync::Arc, time::Duration};

use anyhow::Context;
use rabbit_listener::{
    prelude::*,
    sqlx::{self, Postgres, postgres::PgPoolOptions},
};
use tokio::{runtime::Handle, time::sleep};

#[derive(serde::Deserialize)]
struct Numbered {
    number: i64,
    key: u32,
    fate: Fate,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fate {
    Quick,
    Slow,
    FailsOnce,
    Bad,
}

impl Numbered {
    async fn work(&self, meta: &Meta) -> Result<(), Failure> {
        match self.fate {
            Fate::Slow => sleep(Duration::from_millis(20)).await,
            Fate::FailsOnce if meta.attempt() == 1 => return Err(Failure::transient("it fails once")),
            Fate::Bad => return Err(Failure::permanent("it is bad")),
            Fate::Quick | Fate::FailsOnce => {}
        }
        Ok(())
    }
}

/// A file that all processes append to. A line is one write, so it survives a kill and has its place among the others.
#[derive(Clone)]
struct Journal {
    file: Arc<File>,
    process: Arc<str>,
}

impl Journal {
    fn write(&self, number: i64) -> Result<(), Failure> {
        Ok((&*self.file).write_all(format!("{} {number}\n", self.process).as_bytes())?)
    }
}

#[rabbit_listener(queue = "plain", concurrency = "2-8")]
async fn plain(Json(message): Json<Numbered>, meta: Meta, State(journal): State<Journal>) -> Result<(), Failure> {
    message.work(&meta).await?;
    journal.write(message.number)
}

#[rabbit_listener(queue = "keyed", concurrency = "4-16", order_by = |message: &Numbered| message.key)]
async fn keyed(Json(message): Json<Numbered>, meta: Meta, State(journal): State<Journal>) -> Result<(), Failure> {
    message.work(&meta).await?;
    journal.write(message.number)
}

#[rabbit_listener(queue = "inbox", concurrency = "3", idempotent_by = |message: &Numbered| message.number)]
async fn inbox(
    Json(message): Json<Numbered>,
    meta: Meta,
    mut tx: Tx<Postgres>,
    State(journal): State<Journal>,
) -> Result<(), Failure> {
    sqlx::query("INSERT INTO effects VALUES ($1)").bind(message.number).execute(&mut *tx).await?;
    message.work(&meta).await?;
    journal.write(message.number)
}

/// The broker looks for overdue deliveries once a minute.
#[rabbit_listener(queue = "overrun")]
async fn overrun(text: String, meta: Meta) {
    if text == "first" && !meta.redelivered() {
        sleep(Duration::from_secs(70)).await;
    }
    println!("handled {text}, redelivered: {}", meta.redelivered());
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = env::args().skip(1);
    let (process, path) = arguments.next().zip(arguments.next()).context("give a name and the journal's path")?;
    let journal = Journal { file: File::options().append(true).open(path)?.into(), process: process.into() };
    let pool = PgPoolOptions::new().max_connections(4).connect_lazy(&env::var("DATABASE_URL")?)?;
    let settings = Settings::from_file(concat!(env!("CARGO_MANIFEST_DIR"), "/application.yml"))?;
    tokio::select! {
        ended = ContainerFactory::new(settings).state(journal).state(pool).only(arguments).run() => Ok(ended?),
        never = count_tasks() => never,
    }
}

async fn count_tasks() -> ! {
    loop {
        println!("tasks {}", Handle::current().metrics().num_alive_tasks());
        sleep(Duration::from_secs(1)).await;
    }
}
