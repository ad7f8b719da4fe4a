use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::de::DeserializeOwned;

use crate::{
    AdminSettings, ConnectionSettings, InForce, LimitSettings, ListenerRequest, ListenerSettings, Overview,
    SettingsError, TemplateSettings, Topology,
    bind::{self, Bound, Resolved},
    error::{Findings, printable, quoted},
    section,
    source::{self, Entry, Environment, Layer, Medium, Properties, Sources, Start},
    spelling::{fold, offer},
};

const NOTHING_FOUND: &str = "no settings were found under `rabbitmq` or `spring.rabbitmq`, so all are built-in. They \
    are read from application.{yml,yaml,toml,properties} in the working folder or its `config`, and from the environment.";

/// Checked settings, from files and the environment. Cheap to clone.
///
/// The default has the built-in values only, and reads nothing.
#[derive(Clone)]
pub struct Settings(Arc<Loaded>);

struct Loaded {
    start: Start,
    environment: Environment,
    /// The last of its layers are those that [`Settings::with`] added.
    sources: Sources,
    properties: Properties,
    bound: Bound,
}

impl Settings {
    /// Reads `application.{yml,yaml,toml,properties}` in `.` and `./config`, their profile files and imports, and
    /// the environment. No file is needed.
    pub fn load() -> Result<Self, SettingsError> {
        Self::read(Start::WorkingFolder, Environment::of_process(), Vec::new())
    }

    /// Reads this file, its profile files and imports, and the environment.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, SettingsError> {
        Self::read(Start::File(path.as_ref().into()), Environment::of_process(), Vec::new())
    }

    /// As [`Settings::from_file`], with these variables in place of the process's environment.
    pub fn from_file_and_environment(
        path: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, SettingsError> {
        let environment = Environment::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        Self::read(Start::File(path.as_ref().into()), environment, Vec::new())
    }

    /// Reads this text, and not the environment.
    pub fn from_yaml(text: &str) -> Result<Self, SettingsError> {
        Self::read(Start::Yaml(text.into()), Environment::default(), Vec::new())
    }

    /// Sets a key, given without the root, over the files and the environment. The value is taken as it is, without
    /// placeholders. Each call checks the whole, so raise a maximum before its minimum.
    pub fn with(self, key: &str, value: impl ToString) -> Result<Self, SettingsError> {
        let Loaded { start, environment, sources, .. } = &*self.0;
        let mut sources = sources.clone();
        sources.layers.push(vec![
            Entry::new(&format!("rabbitmq.{key}"), &value.to_string(), "Settings::with", Medium::Code).into(),
        ]);
        Self::bind(start.clone(), environment.clone(), sources)
    }

    /// Reads the same files afresh. The environment and what [`Settings::with`] set stay as they were.
    pub fn read_again(&self) -> Result<Self, SettingsError> {
        let from_code = self.0.sources.layers.iter().flatten().filter(|entry| entry.medium == Medium::Code);
        Self::read(self.0.start.clone(), self.0.environment.clone(), from_code.cloned().collect())
    }

    fn read(start: Start, environment: Environment, from_code: Layer) -> Result<Self, SettingsError> {
        let mut sources = source::read(&start, &environment).map_err(SettingsError::new)?;
        sources.layers.extend(from_code.into_iter().map(|entry| vec![entry]));
        Self::bind(start, environment, sources)
    }

    fn bind(start: Start, environment: Environment, sources: Sources) -> Result<Self, SettingsError> {
        let properties = Properties::new(&sources.layers, &environment);
        let mut bound = bind::bind(&sources, &properties)?;
        let mut entries = sources.layers.iter().flatten();
        if matches!(start, Start::WorkingFolder) && !entries.any(|entry| bind::below_root(entry).is_some()) {
            bound.warnings.push(NOTHING_FOUND.into());
        }
        Ok(Self(Arc::new(Loaded { start, environment, sources, properties, bound })))
    }

    /// Reads the application's own keys under `key`, through the same layers, spellings and placeholders.
    /// A `Duration` field takes `5s` and the like.
    pub fn section<T: DeserializeOwned>(&self, key: &str) -> Result<T, SettingsError> {
        section::read(key, &self.0.sources.layers, &self.0.properties.expander())
    }

    /// How to reach the broker.
    pub fn connection(&self) -> &ConnectionSettings {
        &self.0.bound.connection
    }

    /// What to declare.
    pub fn topology(&self) -> &Topology {
        &self.0.bound.topology
    }

    /// Defaults for publishing.
    pub fn template(&self) -> &TemplateSettings {
        &self.0.bound.template
    }

    /// The shared limits, by the name that [`ListenerSettings::limit`] holds.
    pub fn limits(&self) -> &BTreeMap<String, LimitSettings> {
        &self.0.bound.limits
    }

    /// The admin server.
    pub fn admin(&self) -> &AdminSettings {
        &self.0.bound.admin
    }

    /// Whether edits of the files are applied while running.
    pub fn reload(&self) -> bool {
        self.0.bound.tree.general.value("reload")
    }

    /// Keys that have no effect, and the like, to be logged once.
    pub fn warnings(&self) -> &[String] {
        &self.0.bound.warnings
    }

    /// Replaces each `${name:default}` from the settings or the environment.
    pub fn expand(&self, text: &str) -> Result<String, SettingsError> {
        self.0.properties.expander().text(text).map_err(|fault| SettingsError::new(format!("{} {fault}", quoted(text))))
    }

    /// One listener's settings. From weakest to strongest: built-in, `listener.simple`, the factory, the attribute,
    /// `listeners.<id>`, and what was retuned.
    pub fn listener(&self, request: &ListenerRequest) -> Result<ListenerSettings, SettingsError> {
        let mut findings = Findings::default();
        let resolved = self.resolve(request, &mut findings);
        findings.finish().map(|_| resolved.settings())
    }

    /// Every per-listener key, with its value and origin. What [`Settings::listener`] would refuse is passed over.
    pub fn in_force(&self, request: &ListenerRequest) -> Vec<InForce> {
        let Resolved(values) = self.resolve(request, &mut Findings::default());
        values.iter().map(|(key, given)| InForce::new(key, given)).collect()
    }

    fn resolve(&self, request: &ListenerRequest, findings: &mut Findings) -> Resolved {
        bind::resolve(&self.0.bound.tree, request, &self.0.properties.expander(), findings)
    }

    /// Every setting in force. A factory or a listener shows only what sets it apart from `listener.simple`.
    ///
    /// Attributes in the code are not known here, so a contradiction that only an attribute would settle is an error.
    pub fn overview(&self) -> Result<Overview, SettingsError> {
        let mut warnings = self.warnings().to_vec();
        let mut in_files = self.0.sources.layers.iter().flatten().filter(|entry| entry.medium != Medium::Environment);
        if !in_files.any(|entry| bind::below_root(entry).is_some()) {
            warnings.push("no file has a key under `rabbitmq` or `spring.rabbitmq` for the active profiles.".into());
        }
        Overview::of(&self.0.bound.tree, warnings)
    }

    /// One message for each entry of `listeners` that matches none of these ids.
    pub fn unknown_listeners(&self, ids: &[&str]) -> Vec<String> {
        let known: Vec<_> = ids.iter().map(|id| fold(id)).collect();
        let unknown = self.0.bound.tree.listeners().filter(|entry| !known.contains(&fold(&entry.name)));
        let message =
            |origin, name: &str| format!("{origin}: listeners.{name} matches no listener. {}", offer(name, ids));
        unknown.map(|entry| printable(&message(&entry.origin, &entry.name))).collect()
    }

    /// The files and folders that were read, and those that would be if they appeared.
    pub fn watched_paths(&self) -> Vec<PathBuf> {
        self.0.sources.watched.iter().cloned().collect()
    }

    /// The keys that differ in `newer` and are read only at start: connection, TLS, admin, template and `reload`.
    pub fn changes_needing_restart(&self, newer: &Self) -> Vec<String> {
        // The first two show in `addresses`, and the others in each listener's settings.
        const ELSEWHERE: [&str; 4] = ["host", "port", "listener.type", "max-inbound-message-body-size"];
        let pairs = self.0.bound.tree.general.iter().zip(newer.0.bound.tree.general.iter());
        let changed = pairs.filter(|((key, old), (_, new))| !ELSEWHERE.contains(key) && old.value() != new.value());
        changed.map(|((key, _), _)| key.into()).collect()
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_yaml("").expect("the built-in values are valid")
    }
}

// The sources hold passwords as plain text, the application's own among them.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("connection", self.connection()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_that_finds_no_settings_says_where_it_looked() {
        let load = |name: &str| {
            let environment = Environment::new([(name.to_owned(), "mq".to_owned())]);
            Settings::read(Start::WorkingFolder, environment, Vec::new()).unwrap()
        };
        assert_eq!(load("HOSTNAME").warnings(), [NOTHING_FOUND]);
        assert!(load("RABBITMQ_HOST").warnings().is_empty());
    }
}
