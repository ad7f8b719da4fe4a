//! Changes settings while listeners run: by hand, and from edited files.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use listener_config::Settings;
use tokio::{task::spawn_blocking, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Error, EventKind, containers::Process};
use crate::message::BoxError;

/// Polling also sees swapped links and network mounts, of which file notifications say nothing.
const POLL: Duration = Duration::from_millis(250);

impl Process {
    pub(super) fn retune(&self, id: &str, changes: Vec<(String, String)>) -> Result<(), Error> {
        let container = self.find(id)?;
        let roster = self.roster.lock();
        let mut request = container.request();
        for (key, value) in changes {
            request.retuned.retain(|(earlier, _)| *earlier != key);
            request.retuned.extend((!value.is_empty()).then_some((key, value)));
        }
        let settings = container.vet(&roster.settings, &request, &self.blueprint)?;
        container.retune(settings, request.retuned);
        Ok(())
    }

    /// Applies all of the newer settings, or nothing.
    fn reload(&self, newer: Settings) -> Result<(), Error> {
        let mut roster = self.roster.lock();
        let mut fixed = roster.settings.changes_needing_restart(&newer);
        fixed.extend((roster.settings.topology() != newer.topology()).then(|| "topology".to_owned()));
        let mut problems: Vec<_> = fixed.iter().map(|key| format!("a change of {key} needs a restart")).collect();
        let mut vetted = Vec::new();
        for container in &roster.containers {
            let request = container.request();
            match container.vet(&newer, &request, &self.blueprint) {
                Ok(settings) => vetted.push((container, settings, request.retuned)),
                Err(error) => problems.extend_from_slice(error.problems()),
            }
        }
        Error::unless_empty(problems)?;

        let ids: Vec<_> = roster.containers.iter().map(|container| &*container.id).collect();
        let warnings = |settings: &Settings| [settings.warnings(), &settings.unknown_listeners(&ids)].concat();
        let known = warnings(&roster.settings);
        for warning in warnings(&newer).iter().filter(|warning| !known.contains(warning)) {
            tracing::warn!(target: "rabbit_listener", "{warning}");
        }
        self.commons.limits.apply(&newer);
        vetted.into_iter().for_each(|(container, settings, retuned)| container.retune(settings, retuned));
        roster.settings = newer;
        Ok(())
    }
}

/// Reloads the settings whenever their files have changed and then stood still for one look.
pub(super) async fn watch(process: Arc<Process>, stop: CancellationToken) -> Result<(), BoxError> {
    // The first reading is always applied, because the files may have changed since they were loaded.
    let (mut applied, mut previous) = (None, None);
    while stop.run_until_cancelled(sleep(POLL)).await.is_some() {
        let settings = process.roster.lock().settings.clone();
        let paths = settings.watched_paths();
        let seen = Some(spawn_blocking(move || fingerprint(&paths)).await?);
        if std::mem::replace(&mut previous, seen) != seen || applied == seen {
            continue;
        }
        let is_edit = std::mem::replace(&mut applied, seen).is_some();
        let newer = spawn_blocking(move || settings.read_again()).await?;
        match newer.map_err(Error::from).and_then(|newer| process.reload(newer)) {
            Ok(()) if is_edit => process.commons.journal.record(None, EventKind::Reloaded),
            Ok(()) => {}
            Err(error) => {
                process.commons.journal.record(None, EventKind::ReloadRefused { reason: error.problems().join("; ") });
            }
        }
    }
    Ok(())
}

fn fingerprint(paths: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for path in paths {
        fs::canonicalize(path).ok().hash(&mut hasher);
        fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok())).hash(&mut hasher);
    }
    hasher.finish()
}
