use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Runs `command` to its end and returns its standard output. The error holds all that it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("could not run {program}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}):\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}
