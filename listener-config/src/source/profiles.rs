use std::collections::HashSet;

use super::{Entry, Environment, Expander, Layer, MAX_DEPTH};
use crate::{error::printable, spelling::after};

/// Each profile costs a look for its files.
const MAX_PROFILES: usize = 256;

/// The active profiles, weakest first.
pub(super) fn active(layers: &[Layer], expander: &Expander) -> Result<Vec<String>, String> {
    let mut named = [included(layers, expander)?, named_by("spring.profiles.active", expander)?].concat();
    if named.is_empty() {
        named = named_by("spring.profiles.default", expander)?;
    }
    if named.is_empty() {
        named.push("default".into());
    }
    with_groups(named, expander)
}

/// These profiles, then any others that the layers include.
pub(super) fn with_included(profiles: &[String], layers: &[Layer], expander: &Expander) -> Result<Vec<String>, String> {
    with_groups([profiles, &included(layers, expander)?].concat(), expander)
}

/// Unlike other lists, those of all layers add up.
fn included(layers: &[Layer], expander: &Expander) -> Result<Vec<String>, String> {
    let entries = layers.iter().flat_map(|layer| entries_of(layer, "spring.profiles.include"));
    Ok(entries.map(|entry| names(entry, expander)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn named_by(key: &str, expander: &Expander) -> Result<Vec<String>, String> {
    expander.properties.get(key).map_or(Ok(Vec::new()), |entry| names(&entry, expander))
}

/// A name that can match no file would leave the base settings in force, unnoticed.
fn names(entry: &Entry, expander: &Expander) -> Result<Vec<String>, String> {
    let names = expander.items(entry)?;
    let is_valid = |name: &&String| {
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_.+@".contains(c))
    };
    match names.iter().find(|name| !is_valid(name)).map(|name| printable(name)) {
        Some(name) => Err(format!(
            "{}: {} has `{name:.60}`, which is not a profile's name. Write names with commas between them, or set \
             SPRING_PROFILES_ACTIVE.",
            entry.origin, entry.key
        )),
        None => Ok(names),
    }
}

fn with_groups(mut named: Vec<String>, expander: &Expander) -> Result<Vec<String>, String> {
    let (mut profiles, mut seen) = (Vec::new(), HashSet::new());
    named.reverse();
    while let Some(profile) = named.pop() {
        if seen.insert(profile.clone()) {
            named.extend(named_by(&format!("spring.profiles.group.{profile}"), expander)?.into_iter().rev());
            profiles.push(profile);
        }
        if profiles.len() > MAX_PROFILES {
            return Err(format!("spring.profiles: more than {MAX_PROFILES} profiles are active. Name fewer."));
        }
    }
    Ok(profiles)
}

/// The entries that give this key a value or list items.
pub(super) fn entries_of<'a>(layer: &'a Layer, key: &'a str) -> impl Iterator<Item = &'a Entry> {
    layer.iter().map(AsRef::<Entry>::as_ref).filter(move |entry| match after(&entry.words, key) {
        Some([]) => !entry.text.is_empty(),
        Some([item]) => item.index().is_some(),
        _ => false,
    })
}

/// Whether a document applies. While the profiles are not yet known, one that depends on them does not.
pub(super) fn applies(
    document: &Layer,
    profiles: Option<&[String]>,
    environment: &Environment,
) -> Result<bool, String> {
    let platform = if environment.get("KUBERNETES_SERVICE_HOST").is_some() { "kubernetes" } else { "none" };
    let mut platforms = entries_of(document, "spring.config.activate.on-cloud-platform");
    if platforms.any(|wanted| !wanted.text.trim().eq_ignore_ascii_case(platform)) {
        return Ok(false);
    }
    let gates = entries_of(document, "spring.config.activate.on-profile");
    let gates: Vec<_> = gates.chain(entries_of(document, "spring.profiles")).collect();
    let Some(profiles) = profiles else { return Ok(gates.is_empty()) };
    let mut any = gates.is_empty();
    for Entry { origin, key, text, .. } in gates {
        for expression in text.split(',').filter(|expression| !expression.trim().is_empty()) {
            any |= evaluate(expression, profiles).ok_or_else(|| {
                format!("{origin}: {key} is not a profile expression. Write one such as `prod & (eu | !test)`.")
            })?;
        }
    }
    Ok(any)
}

fn evaluate(expression: &str, profiles: &[String]) -> Option<bool> {
    let mut reader = Reader { rest: expression, profiles };
    reader.chain(0).filter(|_| reader.rest.trim().is_empty())
}

struct Reader<'a> {
    rest: &'a str,
    profiles: &'a [String],
}

impl Reader<'_> {
    fn take(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    /// As in Spring, `&` and `|` do not mix without parentheses.
    fn chain(&mut self, depth: usize) -> Option<bool> {
        let mut value = self.operand(depth)?;
        let sign = if self.rest.trim_start().starts_with('&') { '&' } else { '|' };
        while self.take(sign) {
            let next = self.operand(depth)?;
            value = if sign == '&' { value && next } else { value || next };
        }
        Some(value)
    }

    fn operand(&mut self, depth: usize) -> Option<bool> {
        if depth > MAX_DEPTH {
            return None;
        }
        if self.take('!') {
            return self.operand(depth + 1).map(|value| !value);
        }
        if self.take('(') {
            return self.chain(depth + 1).filter(|_| self.take(')'));
        }
        let (name, rest) = self.rest.split_at(self.rest.find(['!', '&', '|', '(', ')']).unwrap_or(self.rest.len()));
        self.rest = rest;
        let name = name.trim();
        (!name.is_empty() && !name.contains([' ', '$'])).then(|| self.profiles.iter().any(|profile| profile == name))
    }
}
