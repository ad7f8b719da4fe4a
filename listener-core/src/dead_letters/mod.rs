//! Looking into dead-letter queues, and getting letters back: what the `dlq` commands and the console do.
//!
//! ```no_run
//! # use listener_core::dead_letters::{Cause, DeadLetterError, DeadLetters, Filter};
//! # async fn after_an_outage(dead_letters: DeadLetters) -> Result<(), DeadLetterError> {
//! let filter = Filter { causes: vec![Cause::Exhausted], ..Filter::default() };
//! let report = dead_letters.select("payment.queue.dlq", filter).replay().await?;
//! println!("{} letters are back in their queues", report.done);
//! # Ok(()) }
//! ```

mod client;
mod error;
mod filter;
mod import;
mod letter;
mod line;
mod listing;
mod origin;
mod pace;
mod pages;
mod pass;
mod printable;
mod replay;
mod report;
mod selection;

pub use client::{DeadLetters, QueueSummary};
pub use error::{DeadLetterError, DeadLetterErrorKind};
pub use filter::Filter;
pub use letter::Letter;
pub use listing::{ErrorCount, Group, Listing};
pub use origin::{Cause, Origin};
pub use printable::{printable, printable_json};
pub use report::Report;
pub use selection::Selection;
