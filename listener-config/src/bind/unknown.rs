//! What to say about a key that is not a setting. Its value is never shown: it may be a password.

use std::sync::LazyLock;

use super::{
    route::{Group, is_heading, route},
    scalar::flag,
};
use crate::{
    error::Findings,
    keys::{BINDING, EXCHANGE, GENERAL, Key, Kind, LISTENER, QUEUE},
    source::{Entry, Medium},
    spelling::{self, Word, after, fold, nearest, spells, written},
};

/// What other clients call our keys.
const SYNONYMS: [(&str, &str); 8] = [
    ("passwd", "password"),
    ("pass", "password"),
    ("vhost", "virtual-host"),
    ("user", "username"),
    ("uri", "addresses"),
    ("address", "addresses"),
    ("hostname", "host"),
    ("heartbeat", "requested-heartbeat"),
];
/// What Spring's Java classes, and memory, call a listener's keys.
const LISTENER_SYNONYMS: [(&str, &str); 5] = [
    ("min-concurrency", "concurrency"),
    ("concurrent-consumers", "concurrency"),
    ("max-concurrent-consumers", "max-concurrency"),
    ("ack-mode", "acknowledge-mode"),
    ("prefetch-count", "prefetch"),
];
/// Last words that applications use for keys of their own, so that finding one elsewhere proves nothing.
const COMMON_WORDS: [&str; 11] =
    ["exchange", "queue", "routingkey", "enabled", "type", "mode", "address", "url", "limit", "priority", "token"];

/// The keys whose names are fixed, in full.
static FIXED: LazyLock<Vec<(String, &Key)>> = LazyLock::new(|| {
    let scopes = [("", GENERAL), ("listener.simple.", LISTENER), ("listener.direct.", LISTENER)];
    scopes
        .iter()
        .flat_map(|(prefix, keys)| keys.iter().map(move |key| (format!("{prefix}{}", key.name), key)))
        .collect()
});

/// Reports a key under a root, where `words` follow the root.
pub(super) fn under_root(entry: &Entry, words: &[Word], is_spring: bool, findings: &mut Findings) {
    let is_ours = |heading: &&str| after(words, heading).is_some();
    let in_our_group = ["listeners", "factories", "limits", "topology"].iter().any(is_ours);
    let root = if is_spring { "spring.rabbitmq" } else { "rabbitmq" };
    let origin = &entry.origin;
    if entry.medium == Medium::Environment {
        // The broker's image and Kubernetes set many `RABBITMQ_…` variables, and applications have their own.
        let is_link = words.iter().any(|word| matches!(word.folded.as_str(), "service" | "tcp"));
        let is_meant =
            is_spring || (!is_link && (in_our_group || ["listener.simple", "listener.direct"].iter().any(is_ours)));
        let near = near_miss(words, "_").or_else(|| misplaced(words).filter(|home| home.starts_with("listener")));
        match near.map(|near| format!("{root}.{near}").to_uppercase().replace(['.', '-'], "_")) {
            Some(near) if is_meant => {
                findings.problems.push(format!("{origin} is not a setting. Did you mean {near}?"));
            }
            Some(near) if !is_link => {
                findings
                    .warnings
                    .push(format!("{origin} is not a setting, and has no effect here. Did you mean {near}?"));
            }
            _ if is_meant => findings.warnings.push(format!("{origin} is not a setting, and has no effect here.")),
            _ => {}
        }
        return;
    }
    // In a properties file, `template.exchange.orders` is how applications keep several exchanges.
    let may_extend_a_key =
        in_our_group || (is_spring && is_ours(&"template") && !entry.text.is_empty() && !is_ours(&"template.retry"));
    if let Some(at) = (1..words.len()).find(|at| !may_extend_a_key && route(&words[..*at], entry.medium).is_some()) {
        let key = written(&words[..at], ".");
        return findings.problems.push(format!(
            "{origin}: {root}.{key} takes a value, not a map or a list of them. If it is text, put it in quotes."
        ));
    }
    let key = &entry.key;
    if is_heading(words) {
        let example = if spells(words, "ssl") { ", such as `enabled: true`" } else { "" };
        return findings
            .problems
            .push(format!("{origin}: {key} is a heading, not a value. Put `key: value` lines under it{example}."));
    }
    let suggestion = near_miss(words, ".").or_else(|| misplaced(words));
    // `{password:abc}` and `{password: a,bc}` both make a key, with no value, out of a password.
    let is_suspect = entry.text.is_empty() || key.contains([':', '=', ' ', '"', '\'', '@']);
    let key = if is_suspect && suggestion.is_none() { &format!("a key under {root}") } else { key };
    match suggestion {
        Some(near) => findings.problems.push(format!("{origin}: {key} is not a setting. Did you mean {root}.{near}?")),
        None if is_spring && !is_ours(&"topology") && !entry.key.contains([':', '=']) => {
            let is_tuning = ["listener.simple", "listener.direct"].iter().any(is_ours);
            let hint =
                far_miss(words).filter(|_| is_tuning).map_or(String::new(), |near| format!(" Did you mean `{near}`?"));
            findings.warnings.push(format!("{origin}: {key} is not a setting, and has no effect here.{hint}"));
        }
        None => {
            let remedy = match far_miss(words) {
                _ if is_suspect => {
                    "Check its spelling, the space after its colon, and the quotes of the value before it.".into()
                }
                Some(near) => format!("Did you mean `{near}`?"),
                None => {
                    format!("Check the settings reference, or move it out of `{root}` if it is the application's own.")
                }
            };
            findings.problems.push(format!("{origin}: {key} is not a setting. {remedy}"));
        }
    }
}

/// The problem to report if TLS ends up off, for an unknown key that seems to ask for it.
pub(super) fn tls_request(entry: &Entry, words: &[Word]) -> Option<String> {
    let name: String = words.iter().map(|word| word.folded.as_str()).collect();
    let name = ["use", "enable"].iter().find_map(|verb| name.strip_prefix(verb)).unwrap_or(&name);
    let rest = name.strip_prefix("ssl").or(name.strip_prefix("tls"))?;
    let asks = match flag(entry.text.trim()) {
        Ok(on) => on && (entry.medium != Medium::Environment || matches!(rest, "" | "enable" | "enabled")),
        Err(_) => entry.medium != Medium::Environment && !entry.text.is_empty(),
    };
    let Entry { origin, key, .. } = entry;
    asks.then(|| format!("{origin}: {key} seems to ask for TLS, but is not a setting. Set ssl.enabled, or remove it."))
}

/// Reports one of our keys that has slipped out from under its root, or whose root is misspelt.
///
/// A key as common as `host` may be the application's own, unless it follows a root with nothing under it.
pub(super) fn outside_root(entry: &Entry, follows_bare_root: bool, findings: &mut Findings) {
    if entry.medium == Medium::Environment || entry.text.is_empty() {
        return;
    }
    if let Some(meant) = in_a_wrong_shape(entry) {
        let Entry { origin, key, .. } = entry;
        return findings.warnings.push(format!("{origin}: {key} is not read. Did you mean spring.rabbitmq.{meant}?"));
    }
    let below_spring = after(&entry.words, "spring");
    let words = below_spring.unwrap_or(&entry.words);
    let Some((first, below_first)) = words.split_first() else { return };
    let (words, is_certain) = if nearest(&first.folded, ["rabbitmq"], 2).is_some() {
        (below_first, below_spring.is_some() || first.folded != "rabbit")
    } else if nearest(&first.folded, ["spring"], 1).is_some()
        && let Some(rest) = after(below_first, "rabbitmq")
    {
        (rest, true)
    } else if below_spring.is_some() {
        (words, follows_bare_root || words.len() > 1 || first.folded.len() > "username".len())
    } else if follows_bare_root || after(words, "listener.simple").or(after(words, "listener.direct")).is_some() {
        (words, true)
    } else {
        return;
    };
    if route(words, entry.medium).is_some() {
        let root = if below_spring.is_some() { "spring.rabbitmq" } else { "rabbitmq" };
        let (Entry { origin, key, .. }, meant) = (entry, written(words, "."));
        let list = if is_certain { &mut findings.problems } else { &mut findings.warnings };
        list.push(format!("{origin}: {key} is not read. Did you mean {root}.{meant}?"));
    }
}

/// A variable's name in a file, or Spring's root indented under a neighbour. Spring reads neither.
fn in_a_wrong_shape(entry: &Entry) -> Option<String> {
    if let Some(rest) = entry.key.to_lowercase().strip_prefix("spring_rabbitmq_") {
        let words: Vec<_> = rest.split('_').map(Word::new).collect();
        return route(&words, Medium::Environment).map(|_| written(&words, "."));
    }
    let below_spring = after(&entry.words, "spring").filter(|words| after(words, "cloud").is_none())?;
    let words = &below_spring[below_spring.iter().position(|word| word.folded == "rabbitmq")? + 1..];
    route(words, entry.medium).map(|_| written(words, "."))
}

fn near_miss(words: &[Word], separator: &str) -> Option<String> {
    if let Some((_, key)) = SYNONYMS.iter().find(|(synonym, _)| spells(words, synonym)) {
        return Some((*key).into());
    }
    let last = &words.last()?.folded;
    if let Some((_, key)) = LISTENER_SYNONYMS.iter().find(|(synonym, _)| fold(synonym) == *last) {
        let meant = format!("{}.{key}", written(&words[..words.len() - 1], "."));
        if route(&spelling::words(&meant), Medium::Document).is_some() {
            return Some(meant);
        }
    }
    // `exchange2` is a second exchange, not a slip.
    if last.ends_with(|character: char| character.is_ascii_digit()) {
        return None;
    }
    let mut candidates: Vec<_> = FIXED.iter().map(|(name, _)| name.clone()).collect();
    candidates.extend(LISTENER.iter().map(|key| format!("listener.{}", key.name)));
    let is_shared = after(words, "listener.simple").or(after(words, "listener.direct")).is_some();
    let is_near = |group: &Group| !is_shared && nearest(&words[0].folded, [group.name()], 1).is_some();
    for group in Group::ALL.into_iter().filter(is_near) {
        for end in words.len().saturating_sub(4).max(2)..words.len() {
            let name = written(&words[1..end], separator);
            let keys = group.tables().into_iter().flatten();
            candidates.extend(keys.map(|key| format!("{}.{name}.{}", group.name(), key.name)));
        }
    }
    let key = written(words, ".");
    let is_other = |candidate: &String| key.len() < 512 && fold(candidate) != fold(&key);
    let slips = if last.len() < 8 { 1 } else { 2 };
    nearest(&key, candidates.into_iter().filter(is_other), slips)
}

/// One of our keys, made only of our words, at the wrong level.
fn misplaced(words: &[Word]) -> Option<String> {
    let last = words.last()?;
    let has = |name: &str, word: &Word| name.split('.').any(|part| spells(std::slice::from_ref(word), part));
    let in_switch = words.iter().any(|word| matches!(word.folded.as_str(), "retry" | "ssl" | "circuitbreaker"));
    let is_telling = !COMMON_WORDS.contains(&last.folded.as_str()) || (in_switch && last.folded == "enabled");
    if !is_telling || !words.iter().all(|word| FIXED.iter().any(|(name, _)| has(name, word))) {
        return None;
    }
    let ends_alike = |name: &str| spelling::words(name).last().is_some_and(|word| word.folded == last.folded);
    let homes = FIXED.iter().filter(|(name, key)| key.kind != Kind::NoEffect && ends_alike(name)).map(|(name, _)| name);
    let score = |name: &&String| (words.iter().filter(|word| has(name, word)).count(), name.starts_with("listener.s"));
    homes.max_by_key(score).cloned()
}

/// A looser guess, from the last word alone.
fn far_miss(words: &[Word]) -> Option<&'static str> {
    let last = &words.last()?.folded;
    let tables = match Group::ALL.into_iter().find(|group| after(words, group.name()).is_some()) {
        Some(group) => group.tables(),
        None if after(words, "topology").is_some() => vec![EXCHANGE, QUEUE, BINDING],
        None => vec![LISTENER, GENERAL],
    };
    let names: Vec<_> =
        tables.into_iter().flatten().filter(|key| key.kind != Kind::NoEffect).map(|key| key.name).collect();
    similar_key(last, &names)
}

pub(super) fn similar_key(name: &str, keys: &[&'static str]) -> Option<&'static str> {
    let name = fold(name);
    let overlaps = |key: &&str| name.len() > 4 && (fold(key).contains(&name) || name.contains(&fold(key)));
    nearest(&name, keys.iter().copied(), 2).or_else(|| keys.iter().copied().find(overlaps))
}
