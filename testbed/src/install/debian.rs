use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::cache::cached;
use crate::run;

/// A tree that holds a Debian package and those of its dependencies that the system lacks.
///
/// They are unpacked and never installed, which needs no root and starts no system service.
pub(super) fn unpack(package: &str, also: &[&str]) -> Result<PathBuf> {
    cached(&format!("debian-{package}"), |folder| {
        // Package lists of its own, because the system's may be missing or stale, and only root can renew those.
        let (lists, downloads) = (tempfile::tempdir()?, tempfile::tempdir()?);
        fs::create_dir(lists.path().join("partial"))?;
        let apt_get = |action: &str| {
            let mut command = Command::new("apt-get");
            for setting in ["Dir::State::Lists", "Dir::Cache"] {
                command.arg("--option").arg(format!("{setting}={}", lists.path().display()));
            }
            command.arg(action).current_dir(&downloads);
            command
        };
        run(&mut apt_get("update"))?;
        let plan = run(apt_get("install").args(["--simulate", "--no-install-recommends", package]))?;
        let missing = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        eprintln!("Unpacking Debian's {package} into {}", folder.display());
        run(apt_get("download").arg(package).args(also).args(missing))?;
        fs::create_dir_all(folder)?;
        for archive in fs::read_dir(&downloads)? {
            run(Command::new("dpkg-deb").arg("--extract").arg(archive?.path()).arg(folder))?;
        }
        Ok(())
    })
}

/// The `LD_LIBRARY_PATH` for programs in an unpacked tree.
pub(crate) fn libraries(tree: &Path) -> OsString {
    tree.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH)).into()
}

/// Debian keeps a server in a folder named for its version: the last such folder that holds `program`.
pub(super) fn versioned_folder(parent: &Path, program: &str) -> Result<PathBuf> {
    let folders = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
    let found = folders.filter(|folder| folder.join(program).exists()).max();
    found.with_context(|| format!("no folder in {} holds {program}", parent.display()))
}
