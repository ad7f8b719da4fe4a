use tower::Layer;
use tracing::field::Empty;

#[cfg(feature = "otel")]
use super::otel::continue_trace as call_in;
use crate::handler::{CallService, around};

/// Runs each call in a span with OpenTelemetry's messaging attributes.
pub(crate) fn trace(inner: CallService) -> CallService {
    let layer = around(|call, inner| {
        let (meta, count) = (call.meta(), call.deliveries().len());
        // Text from the message is quoted, so that it cannot forge a log line.
        let span = tracing::info_span!(
            target: "rabbit_listener::call",
            "process",
            listener = meta.listener_id(),
            attempt = meta.attempt(),
            otel.name = Empty,
            otel.kind = "consumer",
            messaging.system = "rabbitmq",
            "messaging.operation.type" = "process",
            messaging.operation.name = "process",
            messaging.destination.name = meta.queue(),
            messaging.rabbitmq.destination.routing_key = meta.routing_key(),
            messaging.message.id = meta.message_id(),
            messaging.message.conversation_id = meta.correlation_id(),
            messaging.batch.message_count = (count > 1).then_some(count),
        );
        call_in(span, call, inner)
    });
    layer.layer(inner)
}

#[cfg(not(feature = "otel"))]
fn call_in(span: tracing::Span, call: crate::handler::Call, inner: &mut CallService) -> crate::handler::CallFuture {
    use tower::Service;
    use tracing::Instrument;

    if span.is_disabled() {
        return inner.call(call);
    }
    Box::pin(span.in_scope(|| inner.call(call)).instrument(span))
}
