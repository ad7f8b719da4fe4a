use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

/// Where servers are installed: `TESTBED_CACHE`, or `rabbit-listener-testbed` in the user's cache folder.
///
/// For root that is `/var/cache`, because PostgreSQL then runs as `nobody`, who cannot enter root's home.
pub fn cache_folder() -> Result<PathBuf> {
    let folder = match env::var_os("TESTBED_CACHE") {
        Some(chosen) => std::path::absolute(chosen)?,
        None => user_cache().context("there is no home folder; set TESTBED_CACHE")?.join("rabbit-listener-testbed"),
    };
    ensure!(
        !folder.to_string_lossy().contains(char::is_whitespace),
        "RabbitMQ's scripts cannot run from {folder:?}. Set TESTBED_CACHE to a folder with no space in its path."
    );
    Ok(folder)
}

fn user_cache() -> Option<PathBuf> {
    if rustix::process::geteuid().is_root() {
        return Some("/var/cache".into());
    }
    env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")))
}

/// The cache's folder `name`, which `install` fills unless an earlier call has completed it.
pub(super) fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = cache_folder()?;
    let folder = cache.join(name);
    let complete = folder.join(".complete");
    if complete.exists() {
        return Ok(folder);
    }
    let lock = fs::create_dir_all(&cache)
        .and_then(|()| File::create(cache.join(format!("{name}.lock"))))
        .with_context(|| format!("cannot write to {}; set TESTBED_CACHE to another folder", cache.display()))?;
    lock.lock()?;
    if !complete.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder)?;
        File::create(complete)?;
    }
    Ok(folder)
}
