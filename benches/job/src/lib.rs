//! What every contender is told, does for each message, and reports.
//!
//! A contender is a process that talks to the driver in lines, on its standard input and output:
//!
//! | The driver sends | The contender answers |
//! |---|---|
//! | a [`Job`], as JSON | `ready` |
//! | `start` | nothing |
//! | `report`, any number of times | a [`Report`], as JSON |
//! | `stop` | `stopped`, once it has shut down in good order |

mod contender;
mod job;
mod order;
mod tally;
mod work;

pub use contender::{job, serve, stop_requested, tally};
pub use job::{CALLERS, Job, QUEUE, REPLIES, Way, queue_name};
pub use order::Order;
pub use tally::{Report, Tally, now_micros};
pub use work::{Refused, call_from_all_callers, handle};
