//! The one definition of every key. Binding, defaults, the JSON Schema and the reference page all read it.

mod general;
mod listener;
mod reference;
mod schema;
mod topology;

pub(crate) use general::{GENERAL, LIMIT};
pub(crate) use listener::{LISTENER, ONE_LISTENER};
pub use reference::reference_page;
pub use schema::json_schema;
pub(crate) use topology::{BINDING, EXCHANGE, QUEUE};

pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    /// As it would be written in a file. Empty is unset.
    pub(crate) default: &'static str,
    /// What it does; for [`Kind::NoEffect`], why it does nothing.
    pub(crate) about: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text,
    /// Text that fits AMQP's short string.
    Name,
    Secret,
    Flag,
    /// From the first number to the second.
    Whole(i64, i64),
    /// A bare number is milliseconds.
    Duration,
    /// A duration above zero.
    Period,
    /// Whole seconds, as is a bare number.
    Seconds,
    Size,
    Multiplier,
    Choice(&'static [&'static str]),
    Addresses,
    Names,
    /// A number, or a range that also sets `max-concurrency`.
    Concurrency,
    Prefetch,
    Rate,
    OrderBy,
    /// Another name for this key of the same table.
    Alias(&'static str),
    /// Sets this key of the same table to one more.
    Retries(&'static str),
    NoEffect,
}

pub(crate) const COUNT: Kind = Kind::Whole(1, u16::MAX as i64);
pub(crate) const LARGE_COUNT: Kind = Kind::Whole(1, u32::MAX as i64);
pub(crate) const PORT: Kind = COUNT;

const fn key(name: &'static str, kind: Kind, default: &'static str, about: &'static str) -> Key {
    Key { name, kind, default, about }
}

const fn no_effect(name: &'static str, reason: &'static str) -> Key {
    key(name, Kind::NoEffect, "", reason)
}

impl Key {
    /// Whether it has a value of its own, rather than setting another key or nothing.
    pub(crate) fn holds_value(&self) -> bool {
        !matches!(self.kind, Kind::Alias(_) | Kind::Retries(_) | Kind::NoEffect)
    }
}

/// The keys of `listeners.<id>`, of an attribute and of a retune.
pub(crate) fn per_listener() -> impl Iterator<Item = &'static Key> + Clone {
    ONE_LISTENER.iter().chain(LISTENER)
}
