use std::{collections::BTreeMap, sync::Arc};

use super::{Entry, Layer, Medium, entry::in_list_order};
use crate::spelling::Word;

/// A snapshot of the environment variables.
#[derive(Clone, Default)]
pub(crate) struct Environment(BTreeMap<String, String>);

impl Environment {
    pub(crate) fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        // Kubernetes sets `RABBITMQ_PORT=tcp://…` for a service named rabbitmq. Nobody means that as a port.
        let is_link = |name: &str, value: &str| name.ends_with("_PORT") && value.starts_with("tcp://");
        Self(variables.into_iter().filter(|(name, value)| !is_link(name, value)).collect())
    }

    pub(crate) fn of_process() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Self::new(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    /// The variable of this name, or of either spelling of this key.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let upper = key.to_uppercase().replace('.', "_");
        [key, &upper.replace('-', ""), &upper.replace('-', "_")].iter().find_map(|name| self.0.get(*name)).map(|v| &**v)
    }

    /// `SPRING_…` is the stronger layer, since other software sets `RABBITMQ_…` too.
    pub(super) fn layers(&self) -> [Layer; 2] {
        let entries = self.0.iter().map(|(name, value)| Entry {
            words: name.to_lowercase().split(['_', '.']).filter(|word| !word.is_empty()).map(Word::new).collect(),
            ..Entry::new(name, value, &format!("environment variable {name}"), Medium::Environment)
        });
        let (spring, others) = entries.map(Arc::new).partition(|entry| entry.key.starts_with("SPRING_"));
        [others, spring].map(in_list_order)
    }
}
