//! W3C trace context and baggage in a message's headers.
//!
//! The global propagator is not asked, because it propagates nothing until a program remembers to set it.

use opentelemetry::{
    Context,
    propagation::{Extractor, Injector, TextMapPropagator},
    trace::TraceContextExt,
};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};

use super::{HeaderValue, Headers};

/// The sender's context. It has no span if the headers name none, or a malformed one.
pub(crate) fn read(headers: &Headers) -> Context {
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &Reader(headers));
    BaggagePropagator::new().extract_with_context(&context, &Reader(headers))
}

/// A message that is in a trace already stays in it, as one from the outbox must.
pub(crate) fn write(context: &Context, headers: &mut Headers) {
    if !read(headers).has_active_span() {
        TraceContextPropagator::new().inject_context(context, &mut Writer(headers));
        BaggagePropagator::new().inject_context(context, &mut Writer(headers));
    }
}

struct Reader<'a>(&'a Headers);

impl Extractor for Reader<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        match self.0.get(name)? {
            // .NET clients send header text as bytes.
            HeaderValue::Bytes(bytes) => str::from_utf8(bytes).ok(),
            value => value.as_str(),
        }
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }
}

struct Writer<'a>(&'a mut Headers);

impl Injector for Writer<'_> {
    fn set(&mut self, name: &str, value: String) {
        if !value.is_empty() {
            self.0.insert(name.to_owned(), value.into());
        }
    }
}
