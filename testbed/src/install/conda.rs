use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};

use super::cache::cached;
use crate::run;

/// An environment that holds one package of conda-forge.
pub(super) fn install(package: &str, version: &str) -> Result<PathBuf> {
    cached(&format!("conda-{package}-{version}"), |folder| {
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find(|program| run(Command::new(program).arg("--version")).is_ok())
            .context("none of micromamba, mamba and conda is on the PATH")?;
        eprintln!("Installing {package} {version} from conda-forge into {}", folder.display());
        run(Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(folder)
            .arg(format!("{package}={version}")))?;
        Ok(())
    })
}
