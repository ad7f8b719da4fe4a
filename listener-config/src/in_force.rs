//! What is in force, for people.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    SettingsError,
    bind::{Given, Resolved, Scalar, Tree, Values},
    error::{Findings, printable},
};

/// One setting in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InForce {
    /// The canonical key.
    pub key: String,
    /// As it could be written in a file; `unset`, or `unlimited` for attempts. A secret is hidden.
    pub value: String,
    /// A file and line, a variable, the code, or `built-in`.
    pub origin: String,
}

/// Every setting in force, as far as the files and the environment decide it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overview {
    /// With keys that omit the root.
    pub settings: Vec<InForce>,
    /// The same keys with typed values: durations in milliseconds, sizes in bytes, and `null` for unset.
    pub json: Map<String, Value>,
    /// Those of [`Settings::warnings`](crate::Settings::warnings), and doubts that only the code could settle.
    pub warnings: Vec<String>,
}

impl Overview {
    pub(crate) fn of(tree: &Tree, warnings: Vec<String>) -> Result<Self, SettingsError> {
        let (mut overview, mut findings) = (Self { warnings, ..Self::default() }, Findings::default());
        for listener in tree.listeners().filter(|listener| matches!(listener.name.as_str(), "simple" | "direct")) {
            let (origin, name) = (printable(&listener.origin), &listener.name);
            overview.warnings.push(format!(
                "{origin}: listeners.{name} is for a listener whose id is `{name}`. Did you mean listener.{name}?"
            ));
        }
        overview.add_all("", &tree.general);
        let Resolved(shared) = Resolved::from_layers(tree, Vec::new(), &mut findings);
        for (key, given) in shared.iter().filter(|(key, _)| !matches!(*key, "queues" | "factory")) {
            overview.add(format!("listener.simple.{key}"), given);
        }
        let factories = tree.factories().map(|factory| ("factories", factory));
        for (group, named) in factories.chain(tree.listeners().map(|listener| ("listeners", listener))) {
            let Resolved(own) = Resolved::from_layers(tree, vec![named.values.clone()], &mut findings);
            for ((key, given), (_, inherited)) in own.iter().zip(shared.iter()) {
                if named.values.given(key).is_some()
                    || (given.value(), &given.origin) != (inherited.value(), &inherited.origin)
                {
                    overview.add(format!("{group}.{}.{key}", named.name), given);
                }
            }
        }
        tree.limits().for_each(|limit| overview.add_all(&format!("limits.{}.", limit.name), &limit.values));
        for (list, items) in [("exchanges", &tree.exchanges), ("queues", &tree.queues)] {
            for (at, item) in items.iter().flatten() {
                let prefix = format!("topology.{list}[{at}].");
                let bindings = item.bindings.iter().map(|(at, binding)| (format!("{prefix}bindings[{at}]."), binding));
                for (prefix, item) in std::iter::once((prefix.clone(), item)).chain(bindings) {
                    overview.add_all(&prefix, &item.values);
                    item.arguments
                        .iter()
                        .for_each(|(name, given)| overview.add(format!("{prefix}arguments.{name}"), given));
                }
            }
        }
        findings.finish().map(|_| overview)
    }

    fn add_all(&mut self, prefix: &str, values: &Values) {
        values.iter().for_each(|(key, given)| self.add(format!("{prefix}{key}"), given));
    }

    fn add(&mut self, key: String, given: &Given) {
        self.settings.push(InForce::new(&key, given));
        self.json.insert(key, given.value().map_or(Value::Null, json));
    }
}

impl InForce {
    pub(crate) fn new(key: &str, given: &Given) -> Self {
        let unset = if key.ends_with("retry.max-attempts") { "unlimited" } else { "unset" };
        let value = given.value().map_or(unset.into(), |value| printable(&value.to_string()));
        Self { key: printable(key), value, origin: printable(&given.origin) }
    }
}

fn json(scalar: &Scalar) -> Value {
    match scalar {
        Scalar::Flag(flag) => (*flag).into(),
        Scalar::Whole(number) | Scalar::Size(number) => (*number).into(),
        Scalar::Number(number) => (*number).into(),
        Scalar::Duration(time) => match u64::try_from(time.as_millis()) {
            Ok(millis) if time.subsec_nanos() % 1_000_000 == 0 => millis.into(),
            _ => (time.as_secs_f64() * 1000.0).into(),
        },
        Scalar::List(items) => items.as_slice().into(),
        text => text.to_string().into(),
    }
}
