use std::{
    collections::BTreeMap,
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

use secrecy::SecretString;

use super::scalar::{self, Scalar};
use crate::{
    Rate,
    error::Findings,
    keys::{COUNT, Key, Kind},
    source::{Entry, Expander, Medium},
};

const BUILT_IN: &str = "built-in";
/// An empty variable must not turn TLS off.
const NEVER_EMPTIED: &str = "ssl.enabled";

/// A value and where it came from.
#[derive(Clone)]
pub(crate) struct Given {
    /// A fault is kept until the layers are merged, because it does not matter once it is overridden.
    value: Result<Option<Scalar>, String>,
    pub(crate) origin: String,
    /// The key as a message names it.
    pub(crate) label: String,
}

impl Given {
    pub(crate) fn new(value: Option<Scalar>, origin: &str, label: &str) -> Self {
        Self { value: Ok(value), origin: origin.into(), label: label.into() }
    }

    pub(super) fn read(kind: Kind, text: &str, origin: &str, label: &str) -> Self {
        Self { value: scalar::parse(kind, text), ..Self::new(None, origin, label) }
    }

    pub(crate) fn value(&self) -> Option<&Scalar> {
        self.value.as_ref().ok()?.as_ref()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.value == Ok(None)
    }

    /// The start of a message about it.
    pub(crate) fn place(&self) -> String {
        format!("{}: {}", self.origin, self.label)
    }

    pub(super) fn shown(&self) -> String {
        self.value().map_or("unset".into(), Scalar::to_string)
    }
}

/// The keys of one scope, by canonical name.
#[derive(Clone, Default)]
pub(crate) struct Values(BTreeMap<&'static str, Given>);

impl Values {
    /// Reads an entry as `key` of `table`, beside the other entries of its layer.
    pub(super) fn read(
        &mut self,
        (table, key): (&'static [Key], &'static Key),
        entry: &Entry,
        is_item: bool,
        expander: &Expander,
        findings: &mut Findings,
    ) {
        let label = if entry.medium == Medium::Environment { key.name } else { &entry.key };
        let place = format!("{}: {label}", entry.origin);
        let (name, kind) = match key.kind {
            Kind::NoEffect => return findings.warnings.push(format!("{place} has no effect here: {}.", key.about)),
            Kind::Alias(name) => (name, table.iter().find(|key| key.name == name).map_or(key.kind, |key| key.kind)),
            Kind::Retries(name) => (name, key.kind),
            kind => (key.name, kind),
        };
        let text = expander.entry(entry);
        let read = |kind, text: &str| Given::read(kind, text, &entry.origin, label);
        let range = text.as_ref().ok().and_then(|text| text.split_once('-')).filter(|(least, most)| {
            kind == Kind::Concurrency && [least, most].iter().all(|end| end.trim().parse::<u64>().is_ok())
        });
        let given = match (&text, range) {
            (_, Some((least, most))) => {
                self.put("max-concurrency", read(COUNT, most), entry.medium, findings);
                read(COUNT, least)
            }
            (Ok(text), _) => read(kind, text),
            (Err(fault), _) => Given { value: Err(fault.clone()), ..read(kind, "") },
        };
        findings.warnings.extend(doubt(&given, entry).map(|doubt| format!("{place} {doubt}")));
        match self.0.get_mut(name).filter(|_| is_item) {
            Some(list) => match (&mut list.value, given.value) {
                (Ok(Some(Scalar::List(items))), Ok(Some(Scalar::List(more)))) => items.extend(more),
                (Err(_), _) | (_, Ok(None)) => {}
                (held, value) => *held = value,
            },
            None => self.put(name, given, entry.medium, findings),
        }
    }

    fn put(&mut self, name: &'static str, given: Given, medium: Medium, findings: &mut Findings) {
        match self.0.get(name) {
            Some(first) if medium == Medium::Properties && first.label == given.label => {
                findings.warnings.push(format!("{} is set again, and replaces {}.", given.place(), first.origin));
            }
            Some(_) if given.is_empty() => return,
            Some(first) if !first.is_empty() && first.value != given.value => {
                let counting = if name.ends_with("max-attempts") { " (max-attempts is max-retries + 1)" } else { "" };
                let (place, Given { label, origin, .. }) = (given.place(), first);
                findings
                    .problems
                    .push(format!("{place} disagrees with {label} at {origin}{counting}. Keep one of them."));
            }
            _ => {}
        }
        self.0.insert(name, given);
    }

    pub(super) fn overlay(&mut self, stronger: Self) {
        self.0.extend(stronger.0.into_iter().filter(|(name, given)| *name != NEVER_EMPTIED || !given.is_empty()));
    }

    /// A deployment that passes on a variable which nobody set makes it empty.
    pub(super) fn check_emptied(&self, variables: &Self, findings: &mut Findings) {
        for (name, empty) in variables.iter().filter(|(name, given)| *name != NEVER_EMPTIED && given.is_empty()) {
            if let Some(lost) = self.given(name) {
                findings.warnings.push(format!("{} is empty, which unsets {}.", empty.origin, lost.place()));
            }
        }
    }

    /// Reports the faults, and leaves only keys that have a value.
    pub(super) fn settle(&mut self, findings: &mut Findings) {
        for given in self.0.values() {
            if let Err(fault) = &given.value {
                findings.problems.push(format!("{} {fault}", given.place()));
            }
        }
        self.0.retain(|_, given| given.value().is_some());
    }

    pub(super) fn add_defaults(&mut self, keys: impl IntoIterator<Item = &'static Key>) {
        for key in keys.into_iter().filter(|key| key.holds_value()) {
            self.0.entry(key.name).or_insert_with(|| Given::read(key.kind, key.default, BUILT_IN, key.name));
        }
    }

    pub(super) fn set(&mut self, name: &'static str, given: Given) {
        self.0.insert(name, given);
    }

    /// Records a value that follows from another key.
    pub(super) fn derive(&mut self, name: &'static str, value: Option<Scalar>, from: &str) {
        let cause = self.get(from);
        let origin = if self.given(from).is_some() { format!("{} ({from})", cause.origin) } else { BUILT_IN.into() };
        self.set(name, Given::new(value, &origin, name));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static str, &Given)> {
        self.0.iter().map(|(name, given)| (*name, given))
    }

    /// A key that somebody gave a value.
    pub(crate) fn given(&self, name: &str) -> Option<&Given> {
        self.0.get(name).filter(|given| given.origin != BUILT_IN && given.value().is_some())
    }

    /// A key of the table whose defaults were added.
    pub(super) fn get(&self, name: &str) -> &Given {
        &self.0[name]
    }

    pub(super) fn maybe<T: FromScalar>(&self, name: &str) -> Option<T> {
        T::from_scalar(self.0.get(name)?.value()?)
    }

    /// A key that has a default.
    pub(crate) fn value<T: FromScalar>(&self, name: &str) -> T {
        self.maybe(name).unwrap_or_else(|| panic!("the table of keys gives {name} no default of this type"))
    }

    pub(super) fn is(&self, name: &str, choice: &str) -> bool {
        self.maybe::<String>(name).is_some_and(|text| text == choice)
    }

    /// A duration for which zero means none.
    pub(super) fn time_limit(&self, name: &str) -> Option<Duration> {
        self.maybe(name).filter(|time: &Duration| !time.is_zero())
    }

    /// Warns of keys that tune something which is off, unless somebody turned it off on purpose.
    pub(super) fn check_switch(&self, group: &str, findings: &mut Findings) {
        let switch = format!("{group}.enabled");
        let tuning = self.iter().filter(|(name, _)| name.starts_with(group)).filter_map(|(name, _)| self.given(name));
        for given in tuning.filter(|_| self.given(&switch).is_none()) {
            findings.warnings.push(format!("{} has no effect here: {switch} is not set to true.", given.place()));
        }
    }

    /// The message for a maximum below its minimum, with both origins.
    pub(super) fn inverted(&self, least: &str, most: &str) -> String {
        let (low, high) = (self.get(least), self.get(most));
        let (place, value, minimum, origin) = (high.place(), high.shown(), low.shown(), &low.origin);
        format!("{place} is {value}, below {least} ({minimum}, from {origin}). Raise {most} or lower {least}.")
    }
}

/// What is taken as written, as Spring would take it, but is seldom meant so.
fn doubt(given: &Given, entry: &Entry) -> Option<&'static str> {
    let text = match given.value()? {
        Scalar::Secret(text) if text.trim() != text => {
            return Some("starts or ends with white space, which is kept as part of it.");
        }
        Scalar::Text(text) | Scalar::Secret(text) => text,
        Scalar::List(items) => items.last()?,
        _ => return None,
    };
    let is_between = |open, close| text.strip_prefix(open).is_some_and(|rest: &str| rest.ends_with(close));
    let is_properties = entry.medium == Medium::Properties;
    if is_between('“', '”')
        || is_between('‘', '’')
        || (is_properties && (is_between('"', '"') || is_between('\'', '\'')))
    {
        Some("is in quotes, which are kept as part of it.")
    } else if is_properties && text.contains(" #") {
        Some("has a `#`, which is kept as part of it: a comment needs a line of its own.")
    } else if is_between('@', '@') || (text.starts_with("{{") && text.ends_with("}}")) {
        Some("looks like a template's blank that was not filled in, and is taken as written.")
    } else if text.starts_with("{cipher}") || (text.starts_with("ENC(") && text.ends_with(')')) {
        Some("looks encrypted, but is taken as written. Pass it decrypted, in a variable or a mounted file.")
    } else {
        None
    }
}

pub(crate) trait FromScalar: Sized {
    fn from_scalar(scalar: &Scalar) -> Option<Self>;
}

macro_rules! from_scalar {
    ($($type:ty: $pattern:pat => $value:expr;)*) => {$(
        impl FromScalar for $type {
            fn from_scalar(scalar: &Scalar) -> Option<Self> {
                if let $pattern = scalar { $value } else { None }
            }
        }
    )*};
}

from_scalar! {
    String: Scalar::Text(text) => Some(text.clone());
    SecretString: Scalar::Secret(text) => Some(text.as_str().into());
    Vec<String>: Scalar::List(items) => Some(items.clone());
    bool: Scalar::Flag(flag) => Some(*flag);
    f64: Scalar::Number(number) => Some(*number);
    Duration: Scalar::Duration(time) => Some(*time);
    Rate: Scalar::Rate(rate) => Some(*rate);
    crate::OrderBy: Scalar::OrderBy(key) => Some(key.clone());
    u64: Scalar::Size(bytes) => (*bytes).try_into().ok();
    u16: Scalar::Whole(number) => (*number).try_into().ok();
    i32: Scalar::Whole(number) => (*number).try_into().ok();
    NonZeroU16: Scalar::Whole(number) => Self::new((*number).try_into().ok()?);
    NonZeroU32: Scalar::Whole(number) => Self::new((*number).try_into().ok()?);
}
