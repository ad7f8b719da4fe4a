use std::sync::Arc;

use anyhow::Result;

use super::{Broker, Cluster, erlang::Erlang};
use crate::BrokerVersion;

/// How to start a [`Broker`] or a [`Cluster`].
#[derive(Clone, Default)]
pub struct BrokerOptions {
    version: Option<BrokerVersion>,
    pub(super) config: Vec<String>,
    pub(super) plugins: Vec<String>,
    pub(super) tls: bool,
}

impl BrokerOptions {
    /// Chooses the release. Without one it is that of `cargo xtask test --broker`, else the default.
    pub fn version(mut self, version: impl Into<Option<BrokerVersion>>) -> Self {
        self.version = version.into();
        self
    }

    /// Adds a line to `rabbitmq.conf`.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.config.push(line.into());
        self
    }

    /// Enables a plugin. `rabbitmq_management` gets a loopback port; any other that listens needs
    /// [`config`](Self::config) lines to keep it on loopback.
    pub fn plugin(mut self, name: impl Into<String>) -> Self {
        self.plugins.push(name.into());
        self
    }

    /// Adds a TLS listener, at [`Broker::tls_url`], with `authority`'s certificate for `localhost`.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, authority: &crate::Authority) -> Self {
        self.tls = true;
        let server = authority.server();
        self.config(format!("ssl_options.cacertfile = {}", authority.certificate().display()))
            .config(format!("ssl_options.certfile = {}", server.certificate.display()))
            .config(format!("ssl_options.keyfile = {}", server.key.display()))
    }

    /// [`tls`](Self::tls) that demands a client certificate of `authority`. It also offers the `EXTERNAL` mechanism,
    /// under which the certificate's common name is the user.
    #[cfg(feature = "tls")]
    pub fn mutual_tls(self, authority: &crate::Authority) -> Self {
        self.tls(authority)
            .plugin("rabbitmq_auth_mechanism_ssl")
            .config("ssl_options.verify = verify_peer")
            .config("ssl_options.fail_if_no_peer_cert = true")
            .config("ssl_cert_login_from = common_name")
            .config("auth_mechanisms.1 = PLAIN")
            .config("auth_mechanisms.2 = EXTERNAL")
    }

    /// Installs RabbitMQ if need be, and blocks until the node accepts connections.
    pub fn start(&self) -> Result<Broker> {
        Broker::start_in(Arc::new(Erlang::start(self.version)?), self)
    }

    /// Starts three nodes, and blocks until they form a cluster.
    pub fn start_cluster(&self) -> Result<Cluster> {
        Cluster::start_in(&Arc::new(Erlang::start(self.version)?), self)
    }
}
