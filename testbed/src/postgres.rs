//! A private PostgreSQL server.

use std::{os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};

use crate::{
    Port,
    install::PostgresInstall,
    process::{Folder, Server},
    run, unique_name,
};

/// PostgreSQL refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;

/// A private PostgreSQL server on loopback, stopped and deleted when dropped.
pub struct Postgres {
    _server: Server,
    port: Port,
    password: String,
    _folder: Folder,
}

impl Postgres {
    /// Installs PostgreSQL if need be, and blocks until the server accepts connections.
    pub fn start() -> Result<Self> {
        let install = PostgresInstall::find()?;
        let (folder, port, password) = (Folder::new()?, Port::reserve()?, unique_name("secret"));
        let as_root = rustix::process::geteuid().is_root();
        if as_root {
            std::os::unix::fs::chown(&*folder, Some(NOBODY), Some(NOBODY))?;
        }
        let prepare = |mut command: Command| {
            command.current_dir(&*folder).envs(install.environment()).env("LC_ALL", "C").args(["-D", "data"]);
            if as_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };

        std::fs::write(folder.join("password"), &password)?;
        let options = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "-N"];
        run(prepare(Command::new(install.program("initdb"))).args(options))
            .context("could not create PostgreSQL's data folder (for root, `nobody` must be able to read the cache)")?;

        // SIGQUIT is PostgreSQL's immediate shutdown, which still frees its shared memory.
        let mut command = prepare(Server::command(&install.program("postgres"), "QUIT"));
        command.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", "", "-c", "max_connections=300"]);
        let mut server = Server::start(&mut command, folder.join("log"))?;
        server.wait_until(|log| log.contains("ready to accept connections")).context("PostgreSQL did not start")?;
        Ok(Self { _server: server, port, password, _folder: folder })
    }

    /// The URL of its `postgres` database, as the superuser.
    pub fn url(&self) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }
}
