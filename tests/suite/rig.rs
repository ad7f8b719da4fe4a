//! A listener that obeys [`Job`]s, on a real queue, in memory, or in a process of its own.

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, Mutex},
};

use listener_core::broker::{MemoryBroker, Purpose, Queue};
use rabbit_listener::{
    prelude::*,
    status::{EventKind, ListenerStatus},
};
use testbed::{Client, Link, QueueType, Service, amqp_url, eventually, eventually_eq, lapin};
use tests::script::Job;
use tokio::time::Instant;

pub(crate) const QUICK_RETRY: &str = "retry.initial-interval: 20ms";

/// So short a consumer timeout sends every retry through a delay queue.
pub(crate) const ON_THE_BROKER: &str =
    "concurrency: 2, prefetch: 1, consumer-timeout: 1ms, retry.initial-interval: 100ms";

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub id: u32,
    pub key: u32,
    pub meta: Meta,
    pub started: Instant,
    pub succeeded: Option<Instant>,
}

/// What a listener has done.
#[derive(Clone, Default)]
pub(crate) struct Record {
    calls: Arc<Mutex<Vec<Call>>>,
    events: Arc<Mutex<Vec<EventKind>>>,
}

impl Record {
    pub(crate) async fn run(&self, job: Job, meta: Meta) -> Result<(), Failure> {
        let (attempt, call) =
            (meta.attempt(), Call { id: job.id, key: job.key, meta, started: Instant::now(), succeeded: None });
        let index = {
            let mut calls = self.calls.lock().unwrap();
            calls.push(call);
            calls.len() - 1
        };
        job.run(attempt).await?;
        self.calls.lock().unwrap()[index].succeeded = Some(Instant::now());
        Ok(())
    }

    pub(crate) fn listener(&self, id: &str) -> Listener {
        let record = self.clone();
        Listener::without_queue(id, move |Json(job): Json<Job>, meta: Meta| {
            let record = record.clone();
            async move { record.run(job, meta).await }
        })
    }

    pub(crate) fn factory(&self, settings: Settings) -> ContainerFactory {
        let events = self.events.clone();
        let factory = ContainerFactory::new(settings).without_annotated();
        factory.on_event(move |event| events.lock().unwrap().push(event.kind.clone()))
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub(crate) fn calls_of(&self, id: u32) -> Vec<Call> {
        self.calls.lock().unwrap().iter().filter(|call| call.id == id).cloned().collect()
    }

    /// The ids of all calls, in the order of their starts.
    pub(crate) fn started(&self) -> Vec<u32> {
        self.calls.lock().unwrap().iter().map(|call| call.id).collect()
    }

    /// The ids of the calls that succeeded, in the order of their starts.
    pub(crate) fn done(&self) -> Vec<u32> {
        self.calls.lock().unwrap().iter().filter(|call| call.succeeded.is_some()).map(|call| call.id).collect()
    }

    pub(crate) fn events(&self) -> Vec<EventKind> {
        self.events.lock().unwrap().clone()
    }

    pub(crate) async fn wait_for_calls(&self, count: usize) {
        eventually(&format!("{count} calls"), async || self.started().len() >= count).await;
    }

    pub(crate) async fn wait_for_done(&self, count: usize) {
        eventually_eq("the messages handled", count, async || distinct(self.done()).len().min(count)).await;
    }

    pub(crate) async fn wait_for_event(&self, matches: impl Fn(&EventKind) -> bool) -> EventKind {
        eventually("the event", async || self.events().iter().any(&matches)).await;
        self.events().into_iter().find(matches).unwrap()
    }
}

pub(crate) fn sorted(mut ids: Vec<u32>) -> Vec<u32> {
    ids.sort_unstable();
    ids
}

pub(crate) fn distinct(ids: Vec<u32>) -> Vec<u32> {
    let mut ids = sorted(ids);
    ids.dedup();
    ids
}

pub(crate) fn up_to(count: u32) -> Vec<u32> {
    (0..count).collect()
}

/// The first success of each id comes after those of all lower ids with its key.
pub(crate) fn assert_in_order_per_key(done: impl IntoIterator<Item = (u32, u32)>) {
    let (mut seen, mut last) = (std::collections::HashSet::new(), HashMap::new());
    for (id, key) in done.into_iter().filter(|&(id, _)| seen.insert(id)) {
        assert!(last.insert(key, id).is_none_or(|before| before < id), "{id} of key {key} was overtaken");
    }
}

pub(crate) fn status(containers: &Containers) -> ListenerStatus {
    containers.status().listeners.remove(0)
}

/// `simple` is the inside of a YAML flow mapping, and `more` further lines under the root.
pub(crate) fn yaml(url: &str, simple: &str, more: &str) -> String {
    format!("rabbitmq:\n  addresses: '{url}'\n  listener.simple: {{ {simple} }}\n  {more}\n")
}

pub(crate) fn header(message: &lapin::message::Delivery, name: &str) -> Option<String> {
    use lapin::types::AMQPValue;
    Some(match message.properties.headers().as_ref()?.inner().get(name)? {
        AMQPValue::LongString(text) => text.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        other => format!("{other:?}"),
    })
}

/// A fresh queue on RabbitMQ, which listeners reach through a link that can fail.
pub(crate) struct Rig {
    pub client: Client,
    pub queue: String,
    pub link: Link,
    pub record: Record,
    folder: tempfile::TempDir,
}

impl Rig {
    pub(crate) async fn new(kind: QueueType) -> Self {
        let rig = Self::without_queue().await;
        rig.client.declare(&rig.queue, kind).await;
        rig
    }

    pub(crate) async fn without_queue() -> Self {
        Self::at(&amqp_url()).await
    }

    pub(crate) async fn at(url: &str) -> Self {
        let (client, queue, folder) =
            (Client::connect_to(url).await, testbed::unique_name("work"), tempfile::tempdir().unwrap());
        Self { client, queue, link: Link::to(url), record: Record::default(), folder }
    }

    pub(crate) fn listener(&self) -> Listener {
        self.record.listener("work").queue(&self.queue)
    }

    pub(crate) fn factory(&self, simple: &str, more: &str) -> ContainerFactory {
        self.record.factory(Settings::from_yaml(&yaml(&self.link.url(), simple, more)).unwrap())
    }

    pub(crate) async fn start(&self, simple: &str) -> Containers {
        self.start_with(simple, self.listener()).await
    }

    pub(crate) async fn start_with(&self, simple: &str, listener: Listener) -> Containers {
        self.factory(simple, "").listener(listener).start().await.unwrap()
    }

    /// The same listener in a process of its own.
    pub(crate) fn spawn(&self, simple: &str) -> Service {
        let file = tempfile::Builder::new().suffix(".yml").tempfile_in(self.folder.path()).unwrap().keep().unwrap().1;
        std::fs::write(&file, format!("queue: {}\n{}", self.queue, yaml(&self.link.url(), simple, ""))).unwrap();
        Service::spawn(
            Command::new(env!("CARGO_BIN_EXE_scripted"))
                .arg(file)
                .current_dir(self.folder.path())
                .env("RUST_LOG", "rabbit_listener=debug,rabbit_listener::call=off"),
        )
    }

    pub(crate) async fn publish(&self, messages: impl IntoIterator<Item = impl Into<testbed::Message>>) {
        self.client.publish(&self.queue, messages).await;
    }

    pub(crate) fn dlq(&self) -> String {
        format!("{}.dlq", self.queue)
    }

    /// Takes the dead letters, once there are so many.
    pub(crate) async fn dead_letters(&self, count: u32) -> Vec<lapin::message::Delivery> {
        eventually("the dead-letter queue", async || self.client.exists(&self.dlq()).await).await;
        eventually_eq("the dead letters", count, async || self.client.ready(&self.dlq()).await).await;
        self.client.take_all(&self.dlq()).await
    }

    pub(crate) async fn wait_for_consumers(&self, count: u32) {
        eventually_eq("the consumers", count, async || self.client.consumers(&self.queue).await).await;
    }

    pub(crate) async fn wait_for_ready(&self, count: u32) {
        eventually_eq("the ready messages", count, async || self.client.ready(&self.queue).await).await;
    }

    /// Stops the listeners, and checks how many messages the queue then has.
    pub(crate) async fn stop_leaving(&self, containers: &Containers, count: u32) {
        containers.shutdown().await.unwrap();
        self.wait_for_consumers(0).await;
        self.wait_for_ready(count).await;
    }
}

/// One line of the scripted service.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    pub id: u32,
    pub key: u32,
    pub attempt: u32,
    pub micros: u64,
}

/// `what` is `start` or `done`.
pub(crate) fn reports(service: &Service, what: &str) -> Vec<Report> {
    let report = |line: &String| {
        let numbers: Vec<u64> = line.strip_prefix(what)?.split_whitespace().map(|it| it.parse().unwrap()).collect();
        Some(Report { id: numbers[0] as u32, key: numbers[1] as u32, attempt: numbers[2] as u32, micros: numbers[3] })
    };
    service.stdout().iter().filter_map(report).collect()
}

/// What several processes have handled, in the order in which they did.
pub(crate) fn done_by<'a>(services: impl IntoIterator<Item = &'a Service>) -> Vec<Report> {
    let mut done: Vec<_> = services.into_iter().flat_map(|service| reports(service, "done")).collect();
    done.sort_by_key(|report| report.micros);
    done
}

pub(crate) fn ids(reports: &[Report]) -> Vec<u32> {
    reports.iter().map(|report| report.id).collect()
}

/// The queue `work` in memory, for rules about time, which a paused clock shows exactly.
#[derive(Default)]
pub(crate) struct Model {
    pub broker: MemoryBroker,
    pub record: Record,
}

impl Model {
    pub(crate) async fn with(jobs: impl IntoIterator<Item = Job>) -> Self {
        let model = Self::default();
        model.publish("work", jobs).await;
        model
    }

    pub(crate) async fn publish(&self, queue: &str, jobs: impl IntoIterator<Item = Job>) {
        let (client, arguments) = (self.broker.client(), [("x-queue-type".to_owned(), "quorum".into())].into());
        let channel = client.channel(Purpose::Consume).await.unwrap();
        channel.declare_queue(&Queue { name: queue.into(), exclusive: false, arguments }).await.unwrap();
        let publisher = Publisher::with_broker(client, Settings::default().template().clone());
        let sent = publisher.send_all(jobs.into_iter().map(|job| Message::json(&job).unwrap().to_queue(queue))).await;
        assert!(sent.iter().all(Result::is_ok));
    }

    pub(crate) fn factory(&self, simple: &str, more: &str) -> ContainerFactory {
        self.record.factory(Settings::from_yaml(&yaml("localhost", simple, more)).unwrap()).broker(self.broker.client())
    }

    pub(crate) async fn start(&self, simple: &str) -> Containers {
        self.factory(simple, "").listener(self.record.listener("work").queue("work")).start().await.unwrap()
    }

    /// Messages that are ready or unacknowledged.
    pub(crate) fn left(&self, queue: &str) -> usize {
        self.broker.ready(queue).len() + self.broker.unacked(queue)
    }
}
