use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};

use super::debian;
use crate::run;

/// Prometheus's checker of rules and metrics: the one on the PATH, else Debian's. conda-forge's package lacks it.
pub fn promtool() -> Result<Command> {
    if is_on_path("promtool") {
        return Ok(Command::new("promtool"));
    }
    let tree = debian::unpack("prometheus", &[]).with_context(|| remedy("promtool"))?;
    Ok(Command::new(tree.join("usr/bin/promtool")))
}

/// A tree with Debian's Chromium and its driver, unless `chromedriver` is on the PATH.
pub(crate) fn chromium_tree() -> Result<Option<PathBuf>> {
    if is_on_path("chromedriver") {
        return Ok(None);
    }
    debian::unpack("chromium-driver", &["chromium", "chromium-common"])
        .map(Some)
        .with_context(|| remedy("chromedriver"))
}

fn is_on_path(program: &str) -> bool {
    run(Command::new(program).arg("--version")).is_ok()
}

fn remedy(program: &str) -> String {
    format!("{program} could not be installed from Debian's packages. Put it on the PATH")
}
