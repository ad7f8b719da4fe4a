//! What binding produces. A value of these types has been checked, and is never checked again.

mod connection;
mod listener;
mod process;
mod topology;

pub use connection::*;
pub use listener::*;
pub use process::*;
pub use topology::*;
