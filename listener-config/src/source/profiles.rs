use std::collections::HashSet;

use super::{Entry, Environment, Expander, Layer, MAX_DEPTH};
use crate::spelling::after;

/// Each profile costs a look for its files.
const MAX_PROFILES: usize = 256;

/// The active profiles, weakest first.
pub(super) fn active(expander: &Expander) -> Result<Vec<String>, String> {
    let list = |key: &str| expander.properties.get(key).map_or(Ok(Vec::new()), |entry| expander.items(&entry));
    let mut named = [list("spring.profiles.include")?, list("spring.profiles.active")?].concat();
    if named.is_empty() {
        named = list("spring.profiles.default")?;
    }
    if named.is_empty() {
        named.push("default".into());
    }
    let (mut profiles, mut seen) = (Vec::new(), HashSet::new());
    named.reverse();
    while let Some(profile) = named.pop() {
        if seen.insert(profile.clone()) {
            named.extend(list(&format!("spring.profiles.group.{profile}"))?.into_iter().rev());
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
    layer.iter().filter(move |entry| match after(&entry.words, key) {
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
        for expression in text.split(',') {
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
        (!name.is_empty()).then(|| self.profiles.iter().any(|profile| profile == name))
    }
}
