//! Tests of your own listeners, in milliseconds and with no broker.
//!
//! [`TestService`] runs a [`ContainerFactory`](crate::ContainerFactory) on a broker in memory. Everything else is
//! the real thing: settings, decoding, dispatch, batches, retries and dead letters. On tokio's paused clock, the waits
//! between attempts take no time.
//!
//! ```standalone_crate
//! use rabbit_listener::{prelude::*, testing::TestService};
//!
//! #[rabbit_listener(queue = "payment.queue")]
//! async fn charge(Json(cents): Json<u64>) -> Result<(), Failure> {
//!     Err(Failure::transient(format!("the bank cannot take {cents} now")))
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), rabbit_listener::BoxError> {
//! // In a #[tokio::test(start_paused = true)]:
//! let service = TestService::start(ContainerFactory::new(Settings::default())).await?;
//! let report = service.send(Message::json(&1250)?.to_queue("payment.queue")).await;
//!
//! assert_eq!(report.attempts.len(), 3);
//! assert_eq!(report.dead_letters[0].error, "the bank cannot take 1250 now");
//! # Ok(()) }
//! ```

mod recorder;
mod report;
mod service;

pub use listener_core::broker::MemoryBroker;
pub use report::{Attempt, DeadLetter, Published, Report};
pub use service::TestService;
