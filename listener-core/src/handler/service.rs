use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use tower::{Layer, Service, ServiceExt, layer::layer_fn, util::BoxCloneSyncService};

use super::{Call, Outcomes, Surroundings};
use crate::message::{BoxError, Failure};

/// What a layer wraps. An error fails the call as a whole; `Failure::from` reads its class.
pub type CallService = BoxCloneSyncService<Call, Outcomes, BoxError>;

/// The future of a [`CallService`].
pub type CallFuture = BoxFuture<'static, Result<Outcomes, BoxError>>;

pub(crate) type BoxedLayer = Arc<dyn Fn(CallService) -> CallService + Send + Sync>;

pub(crate) fn boxed_layer<L>(layer: L) -> BoxedLayer
where
    L: Layer<CallService> + Send + Sync + 'static,
    L::Service: Service<Call, Response = Outcomes, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    Arc::new(move |inner| CallService::new(layer.layer(inner).map_err(Into::into)))
}

/// A tower layer from a function, which gets each call and the inner service, ready to be called once.
///
/// ```
/// use listener_core::handler::around;
/// use tower::Service;
///
/// let timing = around(|call, inner| {
///     let (started, running) = (std::time::Instant::now(), inner.call(call));
///     Box::pin(async move {
///         let outcomes = running.await;
///         println!("took {:?}", started.elapsed());
///         outcomes
///     })
/// });
/// ```
pub fn around<F>(function: F) -> impl Layer<CallService, Service = CallService> + Clone + Send + Sync + 'static
where
    F: Fn(Call, &mut CallService) -> CallFuture + Send + Sync + 'static,
{
    let function = Arc::new(function);
    layer_fn(move |inner| CallService::new(Around { function: function.clone(), inner }))
}

struct Around<F> {
    function: Arc<F>,
    inner: CallService,
}

impl<F> Clone for Around<F> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), inner: self.inner.clone() }
    }
}

impl<F: Fn(Call, &mut CallService) -> CallFuture> Service<Call> for Around<F> {
    type Response = Outcomes;
    type Error = BoxError;
    type Future = CallFuture;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, call: Call) -> CallFuture {
        (self.function)(call, &mut self.inner)
    }
}

/// Runs a call to its real end: a panic is a failure, and a plain function that was timed out has returned.
pub(crate) async fn run_guarded(
    service: &mut CallService,
    call: Call,
    surroundings: &Surroundings,
) -> Result<Outcomes, Failure> {
    let expected = call.deliveries().len();
    let result = AssertUnwindSafe(async { service.ready().await?.call(call).await }).catch_unwind().await;
    if !surroundings.blocking.is_empty() {
        surroundings.blocking.wait().await;
    }
    match result {
        Ok(Ok(outcomes)) if outcomes.len() == expected => Ok(outcomes),
        Ok(Ok(outcomes)) => {
            Err(Failure::permanent(format!("a layer gave {} outcomes for {expected} deliveries", outcomes.len())))
        }
        Ok(Err(error)) => Err(error.into()),
        Err(panic) => Err(Failure::from_panic(&*panic)),
    }
}
