use std::{
    marker::PhantomData,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use futures_util::FutureExt;
use tracing::Span;

use super::{
    Call, CallFuture, CallService, FromCall, HandlerResult, Outcome, Outcomes, Setup, Success,
    extract::{AckWatch, ItemOutcomes},
    outcome::Returned,
};
use crate::message::{BoxError, Failure};

/// A function or closure, async or plain, of up to twelve arguments that are each [`FromCall`], with a
/// [`HandlerResult`]. `Kind` only keeps the implementations apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "this function cannot be a handler",
    note = "each argument must be `Json<T>`, `Bytes`, `String`, `Batch<_>`, `State<T>`, `Meta`, `Ack`, `Publisher`, \
            `Containers` or another `FromCall`; in a closure, write out their types",
    note = "it must return `()`, `Skipped`, `Json<T>` or a `Result` of one, and its future must be `Send`"
)]
pub trait Handler<Kind>: Send + Sync + 'static {
    #[doc(hidden)]
    const TAKES_ACK: bool;

    #[doc(hidden)]
    fn setup(setup: &mut Setup<'_>);

    #[doc(hidden)]
    fn call(this: &Arc<Self>, call: Call) -> CallFuture;
}

#[doc(hidden)]
pub struct Async<Arguments, Result>(PhantomData<(Arguments, Result)>);

#[doc(hidden)]
pub struct Plain<Arguments, Result>(PhantomData<(Arguments, Result)>);

pub(crate) fn handler_service<Kind, H: Handler<Kind>>(handler: H) -> CallService {
    let handler = Arc::new(handler);
    CallService::new(tower::service_fn(move |call| H::call(&handler, call)))
}

macro_rules! handlers {
    (@one $($argument:ident)*) => {
        #[diagnostic::do_not_recommend]
        #[allow(non_snake_case, unused, reason = "the arguments are named for their types")]
        impl<F, Running, Kind, $($argument: FromCall),*> Handler<Async<($($argument,)*), Kind>> for F
        where
            F: Fn($($argument),*) -> Running + Send + Sync + 'static,
            Running: Future<Output: HandlerResult<Kind>> + Send + 'static,
        {
            handlers!(@setup $($argument)*);

            fn call(this: &Arc<Self>, mut call: Call) -> CallFuture {
                let running = handlers!(@extract call $($argument)*).map(|($($argument,)*)| this($($argument),*));
                Box::pin(async move {
                    let result = match running {
                        Ok(running) => {
                            let running = running.map(HandlerResult::into_success);
                            unless_panicked(AssertUnwindSafe(running).catch_unwind().await)
                        }
                        Err(failure) => Err(failure),
                    };
                    conclude(call, result)
                })
            }
        }

        #[diagnostic::do_not_recommend]
        #[allow(non_snake_case, unused, reason = "the arguments are named for their types")]
        impl<F, Output, Kind, $($argument: FromCall),*> Handler<Plain<($($argument,)*), Kind>> for F
        where
            F: Fn($($argument),*) -> Output + Send + Sync + 'static,
            Output: HandlerResult<Kind>,
        {
            handlers!(@setup $($argument)*);

            fn call(this: &Arc<Self>, call: Call) -> CallFuture {
                let this = this.clone();
                on_blocking_pool(call, move |mut call| {
                    let ($($argument,)*) = handlers!(@extract call $($argument)*)?;
                    this($($argument),*).into_success()
                })
            }
        }
    };
    (@setup $($argument:ident)*) => {
        const TAKES_ACK: bool = false $(|| $argument::IS_ACK)*;

        fn setup(setup: &mut Setup<'_>) {
            $(setup.bodies += usize::from($argument::IS_BODY);)*
            $($argument::setup(setup);)*
        }
    };
    (@extract $call:ident $($argument:ident)*) => {
        'extracted: {
            Ok::<_, Failure>(($(match $argument::from_call(&mut $call) {
                Ok(argument) => argument,
                Err(failure) => break 'extracted Err(failure),
            },)*))
        }
    };
    () => { handlers!(@one); };
    ($first:ident $($rest:ident)*) => {
        handlers!(@one $first $($rest)*);
        handlers!($($rest)*);
    };
}

handlers!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12);

fn on_blocking_pool(
    mut call: Call,
    function: impl FnOnce(&mut Call) -> Result<Success, Failure> + Send + 'static,
) -> CallFuture {
    Box::pin(async move {
        let (still_running, span) = (call.surroundings.blocking.token(), Span::current());
        let listener = super::current_listener();
        #[cfg(feature = "otel")]
        let context = opentelemetry::Context::current();
        let running = tokio::task::spawn_blocking(move || {
            #[cfg(feature = "otel")]
            let _entered = context.attach();
            let _still_running = still_running;
            let guarded = || panic::catch_unwind(AssertUnwindSafe(|| function(&mut call)));
            let result = super::LISTENER.sync_scope(listener, || span.in_scope(guarded));
            conclude(call, unless_panicked(result))
        });
        running.await?
    })
}

fn unless_panicked(result: std::thread::Result<Result<Success, Failure>>) -> Result<Success, Failure> {
    result.unwrap_or_else(|panic| Err(Failure::from_panic(&*panic)))
}

/// Joins what the handler returned with what it said through `Ack` and about single items of a `Batch`.
fn conclude(mut call: Call, result: Result<Success, Failure>) -> Result<Outcomes, BoxError> {
    let (returned, reply) = match result {
        Ok(Success::Done) => (Outcome::Done, None),
        Ok(Success::Skipped(skipped)) => (Outcome::Skipped(skipped), None),
        Ok(Success::Reply(reply)) => (Outcome::Done, Some(reply)),
        Err(failure) => (Outcome::Failed(failure), None),
    };
    let whole = match call.take::<AckWatch>() {
        Some(ack) => ack.outcome(returned),
        None => returned,
    };
    let items = call.take::<ItemOutcomes>();
    let reply = reply.map(|message| Returned { message, answers_request: items.is_none() });
    let mut outcomes = match (items, whole) {
        (Some(items), whole) => items.or(whole),
        (None, Outcome::Failed(failure)) => Err(failure),
        (None, whole) => Ok(std::iter::repeat_n(whole, call.deliveries().len()).collect()),
    }
    .map_err(Failure::into_error)?;
    outcomes.reply = reply;
    Ok(outcomes)
}
