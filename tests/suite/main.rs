//! The integration tests: one binary, with a module for each topic. Run them with `cargo xtask test`.

mod acks;
mod breaker;
mod changing;
mod cited_tests;
mod conformance;
mod connections;
mod consumer_timeout;
#[cfg(feature = "databases")]
mod databases;
mod dead_letters;
mod either_broker;
mod failures;
mod handlers;
mod hard_broker;
mod odd_bytes;
mod odd_messages;
mod ordering;
mod publishing;
mod recovery;
mod redelivery;
mod rig;
mod scaling;
mod simulation;
mod spring_behaviours;
mod starting;
mod stopping;
mod stored_copies;
mod test_tools;
mod tls;
mod topology;
