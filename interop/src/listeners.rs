//! What we receive from the Spring service.

use opentelemetry::trace::TraceContextExt;
use rabbit_listener::prelude::*;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{Event, Order, Price, seen};

fn scenario(meta: &Meta) -> &str {
    meta.header("scenario").unwrap_or("no scenario")
}

#[rabbit_listener(queue = "${run}.rust.orders", declare)]
async fn orders(Json(order): Json<Order>, meta: Meta) {
    seen(scenario(&meta), format!("{} {} {}", order.id, order.customer, order.cents));
}

#[rabbit_listener(queue = "${run}.rust.orders.dlq")]
async fn refused(meta: Meta) {
    seen(scenario(&meta), meta.header("x-exception-message").unwrap_or("no reason"));
}

#[rabbit_listener(queue = "${run}.rust.text", declare)]
async fn text(text: String) {
    seen("from Spring: text", text);
}

#[rabbit_listener(queue = "${run}.rust.headers", declare)]
async fn headers(meta: Meta) {
    let simple = (meta.header::<u8>("count"), meta.header::<bool>("urgent"), meta.header::<f64>("price"));
    let long = meta.header::<&str>("long").map(|text| text.chars().count());
    seen("from Spring: typed headers", format!("{simple:?} {:?} {long:?}", meta.header::<u64>("at")));
}

#[rabbit_listener(id = "events", queue = "${run}.rust.events", declare, on_type = "interop.Service$Placed")]
async fn placed(Json(event): Json<Event>) {
    seen("from Spring: type headers", format!("placed {}", event.id));
}

#[rabbit_listener(id = "events", on_type = "interop.Service$Cancelled")]
async fn cancelled(Json(event): Json<Event>) {
    seen("from Spring: type headers", format!("cancelled {}", event.id));
}

#[rabbit_listener(id = "events", fallback)]
async fn other(meta: Meta) {
    seen("from Spring: type headers", format!("other {}", meta.message_type().unwrap_or_default()));
}

#[rabbit_listener(queue = "${run}.rust.rpc", declare, concurrency = 4)]
async fn price(Json(order): Json<Order>) -> Json<Price> {
    Json(Price { id: order.id, cents: 2 * order.cents })
}

#[rabbit_listener(queue = "${run}.rust.unaddressed", declare)]
async fn unaddressed(text: String) -> Json<String> {
    seen("from Spring: a reply with no address", "call");
    Json(text)
}

/// Spring reads its dead letters.
#[rabbit_listener(queue = "${run}.rust.refusing", declare)]
async fn refusing(Json(order): Json<Order>) -> Result<(), Failure> {
    if order.cents == 2 { Err(Failure::permanent("not today")) } else { Ok(()) }
}

#[rabbit_listener(queue = "${run}.rust.failing", declare)]
async fn failing(text: String) -> Result<(), String> {
    seen("one file: retries in Rust", "call");
    Err(text)
}

#[rabbit_listener(queue = "${run}.rust.traced", declare, reply_to = "${run}.spring.traced")]
async fn traced(springs_trace: String) -> Message {
    let ours = tracing::Span::current().context().span().span_context().clone();
    let is_same = ours.trace_id().to_string() == springs_trace;
    seen("one trace: from Spring into our handler", if is_same { "the same trace" } else { "another trace" });
    println!("shown\t2. our handler       trace {} span {}", ours.trace_id(), ours.span_id());
    Message::text(format!("{springs_trace} {}", ours.span_id()))
}
