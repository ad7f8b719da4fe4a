//! From a delivery to a function and back: a listener runs one tower service, which takes a [`Call`] and gives
//! an [`Outcome`] for each of its deliveries.

mod by_type;
mod call;
mod current;
mod extract;
mod function;
mod header;
mod key;
pub(crate) mod layers;
mod meta;
mod outcome;
mod result;
mod service;
mod setup;
mod stalls;

pub(crate) use by_type::ByType;
pub use call::Call;
pub(crate) use call::Surroundings;
pub(crate) use current::LISTENER;
pub use current::current_listener;
pub(crate) use extract::AckNow;
pub use extract::{Ack, Batch, FromBody, FromCall, Json, State};
pub use function::Handler;
pub(crate) use function::handler_service;
pub use header::FromHeader;
pub use key::KeySource;
pub(crate) use key::{KeyReader, OrderKey};
pub use meta::Meta;
pub(crate) use meta::Source;
pub use outcome::{Deferred, Outcome, Outcomes, Skipped};
pub use result::{HandlerResult, Success};
pub(crate) use service::{BoxedLayer, boxed_layer, run_guarded};
pub use service::{CallFuture, CallService, around};
pub use setup::Setup;
pub(crate) use setup::{Preparation, Task};
pub(crate) use stalls::Stalls;
