//! Health, metrics, controls and the console of `rabbit-listener`. Services turn on that crate's `admin` feature
//! instead of depending on this one.

#![deny(missing_docs)]

mod access;
mod admin;
mod console;
mod dead_letters;
mod health;
mod history;
mod listeners;
mod problem;
mod prometheus;
mod server;

pub use admin::Admin;
pub use axum::Router;
