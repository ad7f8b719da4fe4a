//! Which queues an exchange picks.

use std::collections::BTreeMap;

use crate::{
    broker::{Binding, Exchange},
    message::{HeaderValue, Headers, topic_matches},
};

pub(super) const KINDS: [&str; 4] = ["direct", "fanout", "topic", "headers"];

pub(super) struct ExchangeState {
    pub declared: Exchange,
    pub bindings: Vec<Binding>,
}

impl ExchangeState {
    pub(super) fn new(declared: Exchange) -> Self {
        Self { declared, bindings: Vec::new() }
    }

    pub(super) fn predeclared() -> BTreeMap<String, Self> {
        let named = KINDS.map(|kind| (format!("amq.{kind}"), kind));
        let exchanges = named.into_iter().chain([("amq.match".to_owned(), "headers")]).map(|(name, kind)| Exchange {
            name,
            kind: kind.to_owned(),
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Headers::new(),
        });
        exchanges.map(|exchange| (exchange.name.clone(), Self::new(exchange))).collect()
    }

    pub(super) fn alternate(&self) -> Option<&str> {
        self.declared.arguments.get("alternate-exchange")?.as_str()
    }

    pub(super) fn queues_for(&self, key: &str, headers: &Headers) -> impl Iterator<Item = &str> {
        let matches = move |binding: &&Binding| match self.declared.kind.as_str() {
            "direct" => binding.key == key,
            "topic" => topic_matches(&binding.key, key),
            "headers" => headers_match(&binding.arguments, headers),
            _ => true,
        };
        self.bindings.iter().filter(matches).map(|binding| binding.queue.as_str())
    }
}

fn headers_match(arguments: &Headers, headers: &Headers) -> bool {
    let mode = arguments.get("x-match").and_then(HeaderValue::as_str).unwrap_or("all");
    let mut results = arguments
        .iter()
        .filter(|(name, _)| *name != "x-match" && (mode.ends_with("-with-x") || !name.starts_with("x-")))
        .map(|(name, wanted)| {
            headers.get(name).is_some_and(|value| *wanted == HeaderValue::Void || same(wanted, value))
        });
    if mode.starts_with("any") { results.any(|matched| matched) } else { results.all(|matched| matched) }
}

/// Equal as the broker sees it, which ignores the width of a whole number.
pub(super) fn same(a: &HeaderValue, b: &HeaderValue) -> bool {
    a == b || a.as_i64().is_some_and(|a| Some(a) == b.as_i64())
}
