//! The features that wrap a handler. The container knows none of them.

mod dispatch;
mod isolate;
#[cfg(feature = "otel")]
pub(crate) mod otel;
mod producer_batch;
mod reply;
mod timeout;
mod trace;

pub(crate) use dispatch::{Route, dispatch};
pub(crate) use isolate::isolate_failures;
pub(crate) use producer_batch::split_producer_batches;
pub(crate) use reply::send_replies;
pub(crate) use timeout::time_out;
pub(crate) use trace::trace;
