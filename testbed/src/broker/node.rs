use std::{fs, process::Command, sync::Arc};

use anyhow::{Context, Result};

use super::{BrokerOptions, erlang::Erlang};
use crate::{
    Port,
    process::{Folder, Server},
    run,
};

/// A private RabbitMQ node on loopback, stopped and deleted when dropped.
///
/// Its methods block for seconds. A test whose tasks must run meanwhile needs the multi-threaded runtime.
pub struct Broker {
    server: Option<Server>,
    amqp: Port,
    distribution: Port,
    tls: Option<Port>,
    management: Option<Port>,
    folder: Folder,
    erlang: Arc<Erlang>,
}

impl Broker {
    /// Starts a node with default settings.
    pub fn start() -> Result<Self> {
        Self::options().start()
    }

    /// The options for any other node.
    pub fn options() -> BrokerOptions {
        BrokerOptions::default()
    }

    pub(super) fn start_in(erlang: Arc<Erlang>, options: &BrokerOptions) -> Result<Self> {
        let managed = options.plugins.iter().any(|plugin| plugin == "rabbitmq_management");
        let mut node = Self {
            server: None,
            amqp: Port::reserve()?,
            distribution: Port::reserve()?,
            tls: options.tls.then(Port::reserve).transpose()?,
            management: managed.then(Port::reserve).transpose()?,
            folder: Folder::new()?,
            erlang,
        };
        node.write_settings(options)?;
        node.restart()?;
        Ok(node)
    }

    /// `amqp://guest:guest@127.0.0.1:<port>/%2f`.
    pub fn url(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}/%2f", self.amqp)
    }

    /// The AMQP port.
    pub fn port(&self) -> u16 {
        self.amqp.number()
    }

    /// `amqps://guest:guest@localhost:<port>/%2f`. Panics if the node has no TLS listener.
    pub fn tls_url(&self) -> String {
        format!("amqps://guest:guest@localhost:{}/%2f", self.tls_port())
    }

    /// The TLS port. Panics if the node has no TLS listener.
    pub fn tls_port(&self) -> u16 {
        self.tls.as_ref().expect("the node was started with TLS").number()
    }

    /// `http://127.0.0.1:<port>`. Panics if the node lacks the plugin `rabbitmq_management`.
    pub fn management_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.management.as_ref().expect("the node has rabbitmq_management"))
    }

    /// The Erlang node name.
    pub fn name(&self) -> String {
        format!("rabbit-{}@localhost", self.amqp)
    }

    /// The release of RabbitMQ, such as `4.2.5`.
    pub fn version(&self) -> &str {
        &self.erlang.install.version
    }

    /// What the node has logged since it last started; nothing while it is down.
    pub fn log(&self) -> String {
        self.server.as_ref().map(Server::log).unwrap_or_default()
    }

    /// Runs `rabbitmqctl` on this node and returns what it prints.
    pub fn ctl(&self, arguments: &[&str]) -> Result<String> {
        self.tool("rabbitmqctl", arguments)
    }

    /// Runs another of RabbitMQ's tools, such as `rabbitmq-queues`, on this node.
    pub fn tool(&self, name: &str, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(self.erlang.install.script(name));
        self.point_at_node(&mut command);
        run(command.arg("--quiet").args(arguments))
    }

    /// Kills the node as `kill -9` does, keeping its data and ports.
    ///
    /// A lone node that is killed just after a quorum queue was declared brings that queue back empty, because the
    /// queue's name had not reached the disk. Give such a queue a few seconds first.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Shuts the node down in good order, keeping its data and ports.
    pub fn stop(&mut self) -> Result<()> {
        self.ctl(&["stop"])?;
        self.server.take().map_or(Ok(()), Server::wait_for_exit)
    }

    /// Kills the node if it runs, starts it with the same data and ports, and blocks until it accepts connections.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let mut command = Server::command(&self.erlang.install.script("rabbitmq-server"), "KILL");
        self.point_at_node(&mut command);
        // With input allowed the script becomes the node instead of forking it, so the signal reaches the node.
        command.env("RABBITMQ_ALLOW_INPUT", "true").arg("-noinput");
        let server = self.server.insert(Server::start(&mut command, self.folder.join("output"))?);
        server.wait_until(|log| log.contains("Server startup complete")).context("RabbitMQ did not start")?;
        // Newer releases open their listeners after that line.
        let ports = [Some(&self.amqp), self.tls.as_ref()];
        server.wait_until(|_| ports.iter().flatten().all(|port| port.is_open())).context("RabbitMQ does not listen")
    }

    fn write_settings(&self, options: &BrokerOptions) -> Result<()> {
        let mut lines = vec![format!("listeners.tcp.1 = 127.0.0.1:{}", self.amqp)];
        lines.extend(self.tls.iter().map(|port| format!("listeners.ssl.1 = 127.0.0.1:{port}")));
        if let Some(port) = &self.management {
            lines.extend(["management.tcp.ip = 127.0.0.1".to_owned(), format!("management.tcp.port = {port}")]);
        }
        lines.extend_from_slice(&options.config);
        fs::write(self.folder.join("rabbitmq.conf"), lines.join("\n") + "\n")?;
        fs::write(self.folder.join("enabled_plugins"), format!("[{}].\n", options.plugins.join(",")))?;
        Ok(())
    }

    fn point_at_node(&self, command: &mut Command) {
        self.erlang.join(command);
        command.env("RABBITMQ_NODENAME", self.name()).env("RABBITMQ_DIST_PORT", self.distribution.to_string());
        command.env("RABBITMQ_LOGS", "-");
        for (variable, name) in [
            ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_CONFIG_FILES", "conf.d"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "logs"),
        ] {
            command.env(variable, self.folder.join(name));
        }
    }
}
