use std::{
    ops::Deref,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Waits for its input to close, gives the servers a moment to end, and removes the folder.
const SWEEP: &str = r#"read _; [ -d "$1" ] && sleep 1 && rm -rf "$1""#;

/// A temporary folder that is removed even if this process is killed.
pub(crate) struct Folder {
    folder: TempDir,
    sweeper: Child,
}

impl Folder {
    pub(crate) fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("testbed-").context("could not create a temporary folder")?;
        let sweeper = Command::new("sh")
            .args(["-c", SWEEP, "sh"])
            .arg(folder.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { folder, sweeper })
    }
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.folder.path());
        let _ = self.sweeper.wait();
    }
}
