//! The integration tests: one binary, with a module for each topic. Run them with `cargo xtask test`.

mod conformance;
mod connections;
#[cfg(feature = "databases")]
mod databases;
mod dead_letters;
mod either_broker;
mod handlers;
mod odd_bytes;
mod publishing;
mod test_tools;
mod tls;
