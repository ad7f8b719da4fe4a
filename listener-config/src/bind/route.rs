//! Finds what a key, without its root, refers to.

use crate::{
    keys::{BINDING, EXCHANGE, GENERAL, Key, Kind, LIMIT, LISTENER, ONE_LISTENER, QUEUE},
    source::Medium,
    spelling::{Word, after, nearest, spells, written},
};

const LISTENER_GROUPS: [&str; 3] = ["retry", "dead-letter", "circuit-breaker"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Group {
    Factories,
    Listeners,
    Limits,
}

impl Group {
    pub(crate) const ALL: [Self; 3] = [Self::Factories, Self::Listeners, Self::Limits];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Factories => "factories",
            Self::Listeners => "listeners",
            Self::Limits => "limits",
        }
    }

    pub(super) fn tables(self) -> Vec<&'static [Key]> {
        match self {
            Self::Factories => vec![LISTENER],
            Self::Listeners => vec![ONE_LISTENER, LISTENER],
            Self::Limits => vec![LIMIT],
        }
    }
}

pub(super) enum Scope {
    General,
    Simple,
    Direct,
    Named(Group, String),
    Exchange(usize),
    Queue(usize),
    Binding(usize, usize),
}

pub(super) enum Leaf {
    Key { table: &'static [Key], key: &'static Key, is_item: bool },
    Argument(String),
}

pub(super) fn route(words: &[Word], medium: Medium) -> Option<(Scope, Leaf)> {
    if let Some(leaf) = leaf(words, &[GENERAL]) {
        return Some((Scope::General, leaf));
    }
    // Boot 1 had no `simple`.
    for (prefix, scope) in
        [("listener.simple", Scope::Simple), ("listener.direct", Scope::Direct), ("listener", Scope::Simple)]
    {
        if let Some(leaf) = after(words, prefix).and_then(|rest| leaf(rest, &[LISTENER])) {
            return Some((scope, leaf));
        }
    }
    let named = |group: Group| named(group, after(words, group.name())?, medium);
    Group::ALL.into_iter().find_map(named).or_else(|| declaration(after(words, "topology")?, medium))
}

pub(super) fn leaf(words: &[Word], tables: &[&'static [Key]]) -> Option<Leaf> {
    let mut keys = tables.iter().flat_map(|table| table.iter().map(move |key| (*table, key)));
    keys.find_map(|(table, key)| {
        let is_list = matches!(key.kind, Kind::Addresses | Kind::Alias("addresses") | Kind::Names | Kind::NoEffect);
        match after(words, key.name)? {
            [] => Some(Leaf::Key { table, key, is_item: false }),
            [item] if is_list && item.index().is_some() => Some(Leaf::Key { table, key, is_item: true }),
            _ => None,
        }
    })
}

/// A name may span several words, so the key is the longest ending that is one.
fn named(group: Group, words: &[Word], medium: Medium) -> Option<(Scope, Leaf)> {
    let tables = group.tables();
    let (name, leaf) = (1..words.len()).find_map(|at| Some((&words[..at], leaf(&words[at..], &tables)?)))?;
    // `payment.retry.prefetch` is a slip. A name that does end so is written `payment-retry` or `[payment.retry]`.
    if let [_, .., last] = name
        && medium != Medium::Environment
        && nearest(&last.written, LISTENER_GROUPS.into_iter().chain(["simple"]), 1).is_some()
    {
        return None;
    }
    let separator = if medium == Medium::Environment { "_" } else { "." };
    Some((Scope::Named(group, written(name, separator)), leaf))
}

fn declaration(words: &[Word], medium: Medium) -> Option<(Scope, Leaf)> {
    let (scope, table, rest) = if let Some((at, rest)) = item(words, "exchanges") {
        (Scope::Exchange(at), EXCHANGE, rest)
    } else {
        let (queue, rest) = item(words, "queues")?;
        match item(rest, "bindings") {
            Some((at, rest)) => (Scope::Binding(queue, at), BINDING, rest),
            None => (Scope::Queue(queue), QUEUE, rest),
        }
    };
    let separator = if medium == Medium::Environment { "-" } else { "." };
    match after(rest, "arguments") {
        Some([_, .., item]) if item.index().is_some() && medium != Medium::Environment => None,
        Some(name @ [_, ..]) => Some((scope, Leaf::Argument(written(name, separator)))),
        _ => Some((scope, leaf(rest, &[table])?)),
    }
}

fn item<'a>(words: &'a [Word], list: &str) -> Option<(usize, &'a [Word])> {
    let (index, rest) = after(words, list)?.split_first()?;
    Some((index.index()?, rest))
}

/// Whether the key is a heading for others, such as `ssl` or `listeners.charge`.
pub(super) fn is_heading(words: &[Word]) -> bool {
    let heads = |words: &[Word], table: &[Key]| {
        let mut headings = table.iter().flat_map(|key| key.name.match_indices('.').map(|(at, _)| &key.name[..at]));
        words.is_empty() || headings.any(|heading| spells(words, heading))
    };
    let ends_in =
        |words: &[Word], names: &[&str]| (0..words.len()).any(|at| names.iter().any(|name| spells(&words[at..], name)));
    let shared = ["listener.simple", "listener.direct", "listener"].iter().filter_map(|prefix| after(words, prefix));
    let named = Group::ALL.iter().filter_map(|group| after(words, group.name()));
    heads(words, GENERAL)
        || shared.into_iter().any(|rest| heads(rest, LISTENER))
        || named.into_iter().any(|rest| rest.len() <= 1 || ends_in(rest, &LISTENER_GROUPS))
        || after(words, "topology")
            .is_some_and(|rest| rest.is_empty() || ends_in(rest, &["exchanges", "queues", "bindings", "arguments"]))
}
