//! A handler's arguments.

mod ack;
mod batch;
mod body;
mod json;
mod state;

pub use ack::Ack;
pub(crate) use ack::{AckNow, AckWatch};
pub use batch::Batch;
pub(crate) use batch::ItemOutcomes;
pub use body::FromBody;
pub use json::Json;
pub use state::State;

use super::{Call, Meta, Setup};
use crate::message::Failure;

/// An argument of a handler. For a body format, implement [`FromBody`] instead, which also works in a batch.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a handler",
    label = "cannot be read from a delivery",
    note = "for a JSON body take `Json<T>`, where `T` has `#[derive(serde::Deserialize)]`",
    note = "for something shared take `State<T>`, where `T` is `Clone + Send + Sync` and given to `.state(..)`",
    note = "the other arguments are `Bytes`, `String`, `Batch<_>`, `Meta`, `Ack`, `Publisher` and `Containers`"
)]
pub trait FromCall: Sized + Send + 'static {
    #[doc(hidden)]
    const IS_BODY: bool = false;

    #[doc(hidden)]
    const IS_ACK: bool = false;

    /// Runs once before the listener starts, to require a state, or to add a layer or a task.
    fn setup(_setup: &mut Setup<'_>) {}

    /// Makes the argument. After a failure the handler is not called.
    fn from_call(call: &mut Call) -> Result<Self, Failure>;
}

impl FromCall for Meta {
    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        Ok(call.meta().clone())
    }
}
