//! The `#[rabbit_listener]` attribute. Services depend on the `rabbit-listener` crate instead.
//!
//! It parses, checks, and emits calls to the `Listener` builder. It has no run-time logic.

#![deny(missing_docs)]

mod bind;
mod expand;
mod function;
mod options;
mod value;

use proc_macro::TokenStream;

/// Makes a function the handler of a listener, which `ContainerFactory` finds and runs. The function may be async
/// or plain, and stays callable as it is.
///
/// ```text
/// #[rabbit_listener(queue = "payment.queue", concurrency = "5-20")]
/// async fn charge(Json(payment): Json<Payment>, State(bank): State<Bank>) -> Result<(), Failure> { .. }
/// ```
///
/// Text is a literal or a `const`, and may hold `${name:default}`, which is filled in from the settings or the
/// environment at the start.
///
/// | Option | Meaning |
/// |---|---|
/// | `queue = "a"`, `queues = ["a", "b"]` | What it consumes. Without either, `listeners.<id>.queues` says |
/// | `id = ".."` | Its name in settings, logs and metrics. The default is the function's name |
/// | `factory = ".."` | Takes its settings from `factories.<name>` |
/// | `concurrency = 5` or `"5-20"` | Its workers |
/// | `prefetch = 10` or `"auto"` | Unacknowledged messages per consumer |
/// | `declare` | Declares its queues |
/// | `bind(exchange = "..", key = "..", kind = "..")` | Declares and binds them, or a private queue if it has none. It may repeat. `key` may be a list or absent; `kind` is the exchange's type |
/// | `exclusive` | Asks to be the only consumer |
/// | `priority = 10` | The consumer's priority |
/// | `partitions = 16` | Consumes `<queue>.0` to `<queue>.15`, shared among the running instances |
/// | `order_by = \|p: &Position\| p.aircraft.clone()` | Keeps order within a key, and runs keys in parallel |
/// | `idempotent_by = ..`, `newest_by = ..` | Skips duplicate or outdated messages. They need the feature `postgres` or `sqlite` |
/// | `reply_to = ".."` | Where a reply goes when its request does not say |
/// | `on_type = ".."`, `on_key = "order.*"`, `fallback` | Which messages it gets, among the functions that share its `id` |
#[proc_macro_attribute]
pub fn rabbit_listener(options: TokenStream, item: TokenStream) -> TokenStream {
    let registration = expand::registration(options.into(), item.clone().into());
    // The item is kept whatever is wrong, so that one mistake is one error and editors go on working.
    [item, registration.unwrap_or_else(syn::Error::into_compile_error).into()].into_iter().collect()
}
