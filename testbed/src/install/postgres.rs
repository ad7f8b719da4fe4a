use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, anyhow};

use super::{conda, debian};
use crate::run;

/// The programs of an installed PostgreSQL.
pub(crate) struct PostgresInstall {
    bin: PathBuf,
    libraries: Option<OsString>,
}

impl PostgresInstall {
    /// The system's Debian package if it is there, else conda-forge's, else Debian's unpacked.
    pub(crate) fn find() -> Result<Self> {
        Self::in_debian_tree(Path::new("/")).or_else(|_| Self::conda()).or_else(|conda| {
            Self::debian().map_err(|debian| {
                anyhow!(
                    "PostgreSQL could not be installed. Install micromamba, or set \
                     DATABASE_URL to a server of your own.\nconda-forge: {conda:#}\nDebian: {debian:#}"
                )
            })
        })
    }

    fn conda() -> Result<Self> {
        Ok(Self { bin: conda::install("postgresql", "17")?.join("bin"), libraries: None })
    }

    fn debian() -> Result<Self> {
        let depends = run(Command::new("apt-cache").args(["depends", "postgresql"]))?;
        let major = depends.lines().find_map(|line| line.trim().strip_prefix("Depends: postgresql-"));
        let major = major.context("apt-cache knows no postgresql package")?;
        Self::in_debian_tree(&debian::unpack(&format!("postgresql-{major}"), &[&format!("postgresql-client-{major}")])?)
    }

    fn in_debian_tree(tree: &Path) -> Result<Self> {
        let home = debian::versioned_folder(&tree.join("usr/lib/postgresql"), "bin/initdb")?;
        Ok(Self { bin: home.join("bin"), libraries: Some(debian::libraries(tree)) })
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.bin.join(name)
    }

    pub(crate) fn environment(&self) -> impl Iterator<Item = (&str, &OsString)> {
        self.libraries.iter().map(|path| ("LD_LIBRARY_PATH", path))
    }
}
