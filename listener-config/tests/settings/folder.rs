//! Settings files in a temporary folder, and assertions about them.

use std::fs;

use listener_config::{ListenerRequest, Settings, SettingsError};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Folder(pub(crate) TempDir);

impl Folder {
    /// `$HERE` in a text stands for the folder.
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("$HERE", self.0.path().to_str().unwrap())).unwrap();
    }

    pub(crate) fn read(&self, name: &str, variables: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        Settings::from_file_and_environment(self.0.path().join(name), variables.iter().copied())
    }
}

pub(crate) fn file(name: &str, text: &str) -> Result<Settings, SettingsError> {
    Folder::with(&[(name, text)]).read(name, &[])
}

pub(crate) fn yaml_with(text: &str, variables: &[(&str, &str)]) -> Result<Settings, SettingsError> {
    Folder::with(&[("application.yml", text)]).read("application.yml", variables)
}

pub(crate) fn yaml(text: &str) -> Settings {
    Settings::from_yaml(text).unwrap()
}

pub(crate) fn shown(settings: &Settings, key: &str) -> Value {
    settings.overview().unwrap().json[key].clone()
}

pub(crate) fn request(id: &str, attribute: &[(&str, &str)]) -> ListenerRequest {
    let attribute = attribute.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect();
    ListenerRequest { id: id.into(), attribute, ..Default::default() }
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T, SettingsError>, words: &[&str]) {
    let error = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in: {error}");
}

#[track_caller]
pub(crate) fn assert_warned_once(settings: &Settings, words: &[&str]) {
    let warnings = settings.warnings();
    let matching = warnings.iter().filter(|warning| words.iter().all(|word| warning.contains(word)));
    assert_eq!(matching.count(), 1, "{words:?} in {warnings:#?}");
}
