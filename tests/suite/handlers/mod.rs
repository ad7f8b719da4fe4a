//! What a handler can take and return.

mod attribute;
mod batches;
mod bodies;
mod dispatch;
mod meta;
mod middleware;
mod replies;
mod test_service;

use std::sync::{Arc, Mutex};

use rabbit_listener::prelude::*;
use testbed::{QueueType, amqp_url, eventually, lapin::message::Delivery};

use crate::rig::{QUICK_RETRY, Rig, header, yaml};

/// What handlers have noted, in order.
struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Notes<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone> Notes<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn push(&self, note: T) {
        self.0.lock().unwrap().push(note);
    }

    fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    async fn at_least(&self, count: usize) -> Vec<T> {
        eventually(&format!("{count} notes"), async || self.0.lock().unwrap().len() >= count).await;
        self.all()
    }
}

type Noted = State<Notes<String>>;

/// A queue on RabbitMQ, and handlers that can take [`Noted`].
struct Desk {
    rig: Rig,
    notes: Notes<String>,
    producer: Publisher,
}

impl Desk {
    async fn new() -> Self {
        let producer = Publisher::connect(&Settings::from_yaml(&yaml(&amqp_url(), "", "")).unwrap());
        Self { rig: Rig::new(QueueType::Classic).await, notes: Notes::new(), producer }
    }

    fn listener<Kind: 'static>(&self, handler: impl rabbit_listener::Handler<Kind>) -> Listener {
        Listener::new("work", &self.rig.queue, handler)
    }

    fn factory(&self, simple: &str) -> ContainerFactory {
        self.rig.factory(&format!("{QUICK_RETRY}, {simple}"), "").state(self.notes.clone())
    }

    async fn start<Kind: 'static>(&self, simple: &str, handler: impl rabbit_listener::Handler<Kind>) -> Containers {
        self.factory(simple).listener(self.listener(handler)).start().await.unwrap()
    }

    async fn send(&self, messages: impl IntoIterator<Item = Message>) {
        let sent = self.producer.send_all(messages.into_iter().map(|message| message.to_queue(&self.rig.queue))).await;
        sent.into_iter().for_each(Result::unwrap);
    }

    /// Waits until so many messages have been handled or dead-lettered, stops, and checks that none is left.
    async fn finish(&self, containers: &Containers, count: u64) {
        testbed::eventually_eq("the settled messages", count, async || {
            let counts = crate::rig::status(containers).counts;
            counts.succeeded + counts.duplicates + counts.outdated + counts.dead_lettered()
        })
        .await;
        self.rig.stop_leaving(containers, 0).await;
    }
}

fn json(value: impl serde::Serialize) -> Message {
    Message::json(&value).unwrap()
}

/// A dead letter's reason and error.
fn cause(letter: &Delivery) -> String {
    let [reason, error] = ["x-listener-failure", "x-exception-message"].map(|name| header(letter, name).unwrap());
    format!("{reason}: {error}")
}

fn body(message: &Delivery) -> &str {
    str::from_utf8(&message.data).unwrap()
}

/// As Spring's `BatchingRabbitTemplate` sends it.
fn producer_batch(parts: &[&str]) -> Message {
    let framed = parts.iter().flat_map(|part| [&(part.len() as u32).to_be_bytes(), part.as_bytes()].concat());
    Message::bytes(framed.collect::<Vec<_>>()).header("springBatchFormat", "lengthHeader4")
}
