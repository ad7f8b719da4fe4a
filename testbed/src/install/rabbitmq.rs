use std::{
    env,
    ffi::OsString,
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
    str::FromStr,
};

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::{conda, debian};

/// A release of RabbitMQ that the testbed can install.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerVersion {
    /// From conda-forge; the default.
    V4_2_5,
    /// From conda-forge.
    V3_13_7,
    /// From Debian 12.
    V3_10_8,
}

impl BrokerVersion {
    /// The variable that chooses the release for brokers that name none.
    pub const VARIABLE: &str = "TESTBED_BROKER";

    fn as_str(self) -> &'static str {
        match self {
            Self::V4_2_5 => "4.2.5",
            Self::V3_13_7 => "3.13.7",
            Self::V3_10_8 => "3.10.8",
        }
    }
}

impl fmt::Display for BrokerVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for BrokerVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = [Self::V4_2_5, Self::V3_13_7, Self::V3_10_8];
        let found = known.into_iter().find(|version| version.as_str() == text);
        found.with_context(|| format!("RabbitMQ {text:?} is not one of {}", known.map(Self::as_str).join(", ")))
    }
}

/// An installed RabbitMQ, and the Erlang that runs it.
#[derive(Clone)]
pub(crate) struct BrokerInstall {
    pub(crate) version: String,
    home: PathBuf,
    erlang: PathBuf,
    libraries: Option<OsString>,
}

impl BrokerInstall {
    /// A release that was asked for is installed or fails. The default one gives way to whichever Debian has.
    pub(crate) fn find(version: Option<BrokerVersion>) -> Result<Self> {
        let from_environment = env::var(BrokerVersion::VARIABLE).ok().map(|text| text.parse()).transpose()?;
        match version.or(from_environment) {
            Some(wanted @ BrokerVersion::V3_10_8) => {
                let install = Self::debian().context("RabbitMQ 3.10.8 comes from Debian 12, through apt-get")?;
                ensure!(
                    install.version == wanted.as_str(),
                    "apt-get offers RabbitMQ {}, not {wanted}",
                    install.version
                );
                Ok(install)
            }
            Some(wanted) => Self::conda(wanted).with_context(|| format!("RabbitMQ {wanted} comes from conda-forge")),
            None => Self::conda(BrokerVersion::V4_2_5).or_else(|conda| {
                Self::debian().map_err(|debian| {
                    anyhow!(
                        "RabbitMQ could not be installed. Install micromamba, or set AMQP_URL to \
                         a broker of your own.\nconda-forge: {conda:#}\nDebian: {debian:#}"
                    )
                })
            }),
        }
    }

    fn conda(version: BrokerVersion) -> Result<Self> {
        let prefix = conda::install("rabbitmq-server", version.as_str())?;
        let (home, erlang) = (prefix.join("lib/rabbitmq"), prefix.join("lib/erlang"));
        Ok(Self { version: version.to_string(), home, erlang, libraries: None })
    }

    fn debian() -> Result<Self> {
        // All of Erlang must be in one tree, even the parts that the system has.
        let parts = "base asn1 crypto eldap inets mnesia os-mon parsetools public-key runtime-tools ssl syntax-tools \
                     tools xmerl";
        let parts: Vec<_> = parts.split(' ').map(|part| format!("erlang-{part}")).collect();
        let tree = debian::unpack("rabbitmq-server", &parts.iter().map(String::as_str).collect::<Vec<_>>())?;
        let home = debian::versioned_folder(&tree.join("usr/lib/rabbitmq/lib"), "sbin/rabbitmq-server")?;
        let version = home.to_string_lossy().rsplit('-').next().unwrap_or_default().to_owned();
        let erlang = tree.join("usr/lib/erlang");
        relocate(&erlang.join("bin/erl"))?;
        Ok(Self { version, home, erlang, libraries: Some(debian::libraries(&tree)) })
    }

    pub(crate) fn script(&self, name: &str) -> PathBuf {
        self.home.join("sbin").join(name)
    }

    pub(crate) fn epmd(&self) -> PathBuf {
        self.erlang.join("bin/epmd")
    }

    /// Replaces the environment, so that no setting meant for the user's own RabbitMQ reaches this one.
    pub(crate) fn isolate(&self, command: &mut Command, home: &Path) {
        let mut path = self.erlang.join("bin").into_os_string();
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_default());
        command.env_clear().current_dir(home).env("HOME", home).env("PATH", path).env("LANG", "C.UTF-8");
        command.env("ERL_ROOTDIR", &self.erlang).envs(self.libraries.iter().map(|path| ("LD_LIBRARY_PATH", path)));
    }
}

/// Debian's start script ignores `ERL_ROOTDIR`.
fn relocate(script: &Path) -> Result<()> {
    let (text, fixed_root) = (fs::read_to_string(script)?, "ROOTDIR=/usr/lib/erlang");
    if text.contains(fixed_root) {
        fs::write(script, text.replace(fixed_root, r#"ROOTDIR="$ERL_ROOTDIR""#))?;
    }
    Ok(())
}
