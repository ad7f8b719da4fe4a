//! Running cargo in this checkout.

use std::{env, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

/// The top folder of the checkout.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// The cargo that started this task, in the top folder.
pub(crate) fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again, and rebuild all above them.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.current_dir(root());
    command
}

/// Runs `command` on this terminal, and fails with `failure` if it does.
pub(crate) fn succeed(command: &mut Command, failure: &str) -> Result<()> {
    let status = command.status().with_context(|| format!("could not run {}", command.get_program().display()))?;
    ensure!(status.success(), "{failure} ({status})");
    Ok(())
}
