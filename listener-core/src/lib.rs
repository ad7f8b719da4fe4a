//! The containers, handlers and broker access of `rabbit-listener`. Services depend on that crate instead.
//!
//! A module imports only those listed before it.

#![deny(missing_docs)]

pub mod message;

mod policy;

pub mod broker;

pub mod publish;

pub mod dead_letters;

pub mod handler;

pub mod container;
