//! What operators see: traces, metrics and the admin server. They install a process-wide recorder, and so have a
//! binary of their own.

mod access;
mod controls;
mod health;
mod metrics;
mod served;
mod traces;
