//! The `otel` feature: one trace from the sender, through every attempt, to whatever the handler sends.

use std::sync::{Arc, LazyLock, Mutex};

use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use rabbit_listener::prelude::*;
use testbed::{
    Client, QueueType, amqp_url, eventually_eq,
    lapin::{BasicProperties, types::AMQPValue},
    table,
};
use tracing::{Dispatch, subscriber::DefaultGuard};
use tracing_subscriber::{filter::Targets, prelude::*};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SENDER: &str = "00f067aa0ba902b7";

#[derive(Clone, Debug, Default)]
struct Exported(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Exported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Exported {
    /// Exports the spans of this thread, on which the test's runtime runs every task.
    fn start() -> (Self, DefaultGuard) {
        // With one subscriber in the process, `tracing` lets the first thread to reach a span decide for all.
        static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(tracing_subscriber::registry()));
        LazyLock::force(&SECOND);
        let exported = Self::default();
        let tracer = SdkTracerProvider::builder().with_simple_exporter(exported.clone()).build().tracer("test");
        let ours = Targets::new().with_target("rabbit_listener", tracing::Level::INFO);
        let subscriber = tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer));
        (exported, tracing::subscriber::set_default(subscriber.with(ours)))
    }

    async fn spans(&self, count: usize) -> Vec<SpanData> {
        eventually_eq("spans", count, async || self.0.lock().unwrap().len()).await;
        self.0.lock().unwrap().clone()
    }
}

fn traced(trace: &str) -> BasicProperties {
    let text = |text: &str| AMQPValue::LongString(text.into());
    let parent = format!("00-{trace}-{SENDER}-01");
    let headers = [("traceparent", text(&parent)), ("tracestate", text("vendor=1")), ("baggage", text("tenant=7"))];
    BasicProperties::default().with_headers(table(headers))
}

fn parent_naming(span: &SpanData) -> String {
    format!("00-{}-{}-01", span.span_context.trace_id(), span.span_context.span_id())
}

fn attribute(span: &SpanData, key: &str) -> Option<String> {
    span.attributes.iter().find(|it| it.key.as_str() == key).map(|it| it.value.to_string())
}

async fn queues<const N: usize>(client: &Client) -> [String; N] {
    let mut names = Vec::new();
    for _ in 0..N {
        names.push(client.fresh_queue("traces", QueueType::Classic).await);
    }
    names.try_into().unwrap()
}

async fn start(listener: Listener) -> Containers {
    let settings = Settings::default().with("addresses", amqp_url()).unwrap();
    ContainerFactory::new(settings).without_annotated().listener(listener).start().await.unwrap()
}

/// The `traceparent`, `tracestate` and `baggage` of the one message that reaches `queue`.
async fn context_in(client: &Client, queue: &str) -> [String; 3] {
    eventually_eq("messages", 1, async || client.ready(queue).await).await;
    let headers = client.take_all(queue).await[0].properties.headers().clone().unwrap_or_default();
    let text = |name| headers.inner().get(name).map(|value| value.as_long_string().unwrap().to_string());
    ["traceparent", "tracestate", "baggage"].map(|name| text(name).unwrap_or_default())
}

#[tokio::test]
async fn a_call_continues_the_senders_trace_into_its_publishes_and_its_reply() {
    let ((exported, _guard), client) = (Exported::start(), Client::connect().await);
    let [queue, onward, replies] = queues(&client).await;
    let next = onward.clone();
    let containers = start(Listener::new("relay", &queue, move |publisher: Publisher| {
        let message = Message::text("onward").to_queue(&next);
        async move { publisher.send(message).await.map(|()| Json("done")) }
    }))
    .await;
    client.publish(&queue, [("", traced(TRACE).with_reply_to(replies.as_str().into()))]).await;

    let span = &exported.spans(1).await[0];
    assert_eq!([span.span_context.trace_id().to_string(), span.parent_span_id.to_string()], [TRACE, SENDER]);
    assert_eq!((&*span.name, &span.span_kind), (&*format!("process {queue}"), &SpanKind::Consumer));
    assert_eq!(attribute(span, "messaging.system").unwrap(), "rabbitmq");
    assert_eq!(attribute(span, "messaging.destination.name").unwrap(), queue);
    for queue in [onward, replies] {
        assert_eq!(context_in(&client, &queue).await, [&parent_naming(span), "vendor=1", "tenant=7"]);
    }
    containers.shutdown().await.unwrap();
}

#[tokio::test]
async fn all_attempts_and_the_dead_letter_share_a_trace_even_if_the_sender_named_none() {
    let ((exported, _guard), client) = (Exported::start(), Client::connect().await);
    let [queue] = queues(&client).await;
    // The first wait is spent in memory, and the second on the broker.
    let fails = async |meta: Meta| match meta.attempt() {
        2 => Err::<(), _>(Failure::retry_after(std::time::Duration::from_millis(10_001), "busy")),
        _ => Err(Failure::transient("the bank is away")),
    };
    let containers = start(Listener::new("fails", &queue, fails).concurrency(2)).await;
    client.publish(&queue, [("", traced("malformed"))]).await;

    let spans = exported.spans(3).await;
    assert_eq!(spans[0].status, Status::error("the bank is away"));
    assert_eq!(attribute(&spans[0], "error.type").unwrap(), "transient");
    for later in &spans[1..] {
        assert_eq!(later.span_context.trace_id(), spans[0].span_context.trace_id());
        assert_eq!(later.parent_span_id, spans[0].span_context.span_id());
    }
    assert_eq!(context_in(&client, &format!("{queue}.dlq")).await[0], parent_naming(&spans[0]));
    containers.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_batch_is_linked_to_each_sender() {
    let ((exported, _guard), client) = (Exported::start(), Client::connect().await);
    let ([queue], traces) = (queues(&client).await, [TRACE, &"1".repeat(32)]);
    let listener = Listener::new("batch", &queue, async |_: Batch<String>| ());
    let containers = start(listener.set("batch-size", 2).set("batch-timeout", "5m")).await;
    client.publish(&queue, traces.map(|trace| ("", traced(trace)))).await;

    let span = &exported.spans(1).await[0];
    assert_eq!(span.links.iter().map(|link| link.span_context.trace_id().to_string()).collect::<Vec<_>>(), traces);
    containers.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_stored_message_keeps_its_trace_although_nothing_is_exported_and_the_handler_blocks() {
    let client = Client::connect().await;
    let [queue, onward] = queues(&client).await;
    let (outbox, mut stored) = tokio::sync::mpsc::unbounded_channel();
    let containers = start(Listener::new("stores", &queue, move |publisher: Publisher| {
        outbox.send(publisher.prepare(Message::text("later"))).unwrap();
    }))
    .await;
    client.publish(&queue, [("", traced(TRACE))]).await;

    let message = Message::from(stored.recv().await.unwrap()).to_queue(&onward);
    let _exporting = Exported::start();
    let relay = tracing::info_span!(target: "rabbit_listener", "relay");
    tracing::Instrument::instrument(containers.publisher().send(message), relay).await.unwrap();
    assert_eq!(context_in(&client, &onward).await[0], format!("00-{TRACE}-{SENDER}-01"));
    containers.shutdown().await.unwrap();
}
