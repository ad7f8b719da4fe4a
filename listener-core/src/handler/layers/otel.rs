//! Makes a call's span part of the trace that its message is in.

use opentelemetry::{
    Context,
    context::FutureExt,
    trace::{Status, TraceContextExt},
};
use tower::Service;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{
    handler::{Call, CallFuture, CallService, Meta, Outcome},
    message::{Failure, trace_context},
};

pub(super) fn continue_trace(span: Span, call: Call, inner: &mut CallService) -> CallFuture {
    // A span has one parent, so a batch is linked to its senders instead.
    let parent = if let [only] = call.deliveries() { context_of(only) } else { Context::new() };
    if span.set_parent(parent.clone()).is_err() {
        // Nothing exports this span, but the trace still passes through to what the handler sends.
        let _entered = parent.clone().attach();
        return Box::pin(span.in_scope(|| inner.call(call)).instrument(span).with_context(parent));
    }
    span.record("otel.name", format!("process {}", call.meta().queue()));
    for meta in call.deliveries().iter().filter(|_| call.deliveries().len() > 1) {
        span.add_link(context_of(meta).span().span_context().clone());
    }
    let own = span.context().span().span_context().clone();
    for meta in call.deliveries() {
        meta.first_call().get_or_init(|| own.clone());
    }
    let running = span.in_scope(|| inner.call(call)).instrument(span.clone());
    Box::pin(async move {
        let result = running.await.map_err(Failure::from);
        let failure = result.as_ref().map_or_else(Some, |outcomes| outcomes.iter().find_map(failure_of));
        if let Some(failure) = failure {
            span.set_attribute("error.type", if failure.is_transient() { "transient" } else { "permanent" });
            span.set_status(Status::error(failure.message()));
        }
        result.map_err(|failure| failure.into_error().into())
    })
}

/// The sender's context or, if that names no trace, the first call's: all attempts at a message are in one trace.
pub(crate) fn context_of(meta: &Meta) -> Context {
    let sent = trace_context::read(meta.headers());
    match meta.first_call().get() {
        Some(first) if !sent.has_active_span() => sent.with_remote_span_context(first.clone()),
        _ => sent,
    }
}

fn failure_of(outcome: &Outcome) -> Option<&Failure> {
    if let Outcome::Failed(failure) = outcome { Some(failure) } else { None }
}
