//! Decisions, as pure functions of settings, measurements and the time. Nothing here waits or does I/O.

pub(crate) mod backoff;
pub(crate) mod breaker;
pub(crate) mod pace;
pub(crate) mod redelivery;
pub(crate) mod retry;
pub(crate) mod scaling;
pub(crate) mod solitude;
pub(crate) mod usage;
pub(crate) mod window;
