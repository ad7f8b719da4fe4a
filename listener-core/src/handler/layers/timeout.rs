use tower::{Layer, Service};

use crate::handler::{CallService, around};

/// Fails a call that outlasts `handler-timeout`.
pub(crate) fn time_out(inner: CallService) -> CallService {
    let layer = around(|call, inner| {
        let Some(limit) = call.settings().handler_timeout else { return inner.call(call) };
        let running = tokio::time::timeout(limit, inner.call(call));
        Box::pin(async move { running.await.map_err(|_| format!("timed out after {limit:?} (handler-timeout)"))? })
    });
    layer.layer(inner)
}
