//! Makes the compiler name the missing feature when an attribute has a database option.

use listener_core::handler::Setup;

#[diagnostic::on_unimplemented(
    message = "`idempotent_by` and `newest_by` need a database",
    note = "turn on the feature `postgres` or `sqlite` of `rabbit-listener`"
)]
pub trait NeedsDatabase {}

#[doc(hidden)]
pub fn option(_: impl NeedsDatabase) -> fn(&mut Setup<'_>) {
    |_| {}
}
