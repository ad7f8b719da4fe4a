//! The processes under test.

use std::{env, path::Path, process::Command};

use anyhow::{Result, ensure};
use testbed::{Link, Service, Signal};

use crate::numbering::Queue;

/// A process, and its own link to each node.
pub(crate) struct Consumer {
    pub(crate) links: [Link; 3],
    pub(crate) service: Service,
    command: Command,
}

/// The consumer program, which is built beside this one.
pub(crate) fn command(name: usize, journal: &Path, addresses: &str, database_url: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?.with_file_name("chaos-consumer"));
    command.arg(name.to_string()).arg(journal).env("RABBITMQ_ADDRESSES", addresses).env("DATABASE_URL", database_url);
    Ok(command)
}

impl Consumer {
    pub(crate) fn start(name: usize, journal: &Path, nodes: &[String; 3], database_url: &str) -> Result<Self> {
        let links = nodes.each_ref().map(|url| Link::to(url));
        let mut command = command(name, journal, &links.each_ref().map(Link::url).join(","), database_url)?;
        command.args(Queue::ALL.map(Queue::name));
        Ok(Self { links, service: Service::spawn(&mut command), command })
    }

    /// Kills the process if it runs, and starts another.
    pub(crate) async fn replace(&mut self) {
        if self.service.is_running() {
            self.service.signal(Signal::KILL);
            self.service.wait().await;
        }
        self.service = Service::spawn(&mut self.command);
    }

    pub(crate) async fn stop(&mut self) -> Result<()> {
        self.service.signal(Signal::TERM);
        let status = self.service.wait().await;
        ensure!(status.success(), "a consumer ended with {status} on SIGTERM\n{}", self.service.recent_output());
        Ok(())
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        ensure!(self.service.is_running(), "a consumer exited by itself\n{}", self.service.recent_output());
        Ok(())
    }
}
