use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, process::Command};

use anyhow::{Context, Result};

use crate::{
    BrokerVersion, Port,
    install::BrokerInstall,
    process::{Folder, Server},
    unique_name,
};

/// For nodes and their command-line tools: listen on loopback, start no stray epmd, and never spin while idle.
const FLAGS: &str =
    "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none";

/// What the nodes of one cluster share: an installation, a cookie and a port mapper of their own.
pub(super) struct Erlang {
    pub(super) install: BrokerInstall,
    _epmd: Server,
    epmd_port: Port,
    home: Folder,
}

impl Erlang {
    pub(super) fn start(version: Option<BrokerVersion>) -> Result<Self> {
        let install = BrokerInstall::find(version)?;
        let (home, epmd_port) = (Folder::new()?, Port::reserve()?);
        let mut cookie = File::options().write(true).create_new(true).mode(0o400).open(home.join(".erlang.cookie"))?;
        cookie.write_all(unique_name(&unique_name("cookie")).as_bytes())?;

        let mut command = Server::command(&install.epmd(), "KILL");
        install.isolate(&mut command, &home);
        command.args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()]);
        let mut epmd = Server::start(&mut command, home.join("epmd.log"))?;
        epmd.wait_until(|_| epmd_port.is_open()).context("epmd did not start")?;
        Ok(Self { install, _epmd: epmd, epmd_port, home })
    }

    pub(super) fn join(&self, command: &mut Command) {
        self.install.isolate(command, &self.home);
        command.env("ERL_EPMD_ADDRESS", "127.0.0.1").env("ERL_EPMD_PORT", self.epmd_port.to_string());
        command.env("ERL_AFLAGS", FLAGS).env("ERL_CRASH_DUMP_SECONDS", "0");
        // The tools' default of eleven ports runs out when many tests call them at once.
        command.env("RABBITMQ_CTL_DIST_PORT_MIN", "35700").env("RABBITMQ_CTL_DIST_PORT_MAX", "35900");
    }
}
