use std::{fmt, path::PathBuf, time::Duration};

use secrecy::SecretString;

/// How to reach the broker and log in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnectionSettings {
    /// Never empty.
    pub addresses: Vec<Address>,
    /// The order in which the addresses are tried.
    pub shuffle: AddressShuffle,
    /// How the client proves who it is.
    pub login: Login,
    /// The user, for [`Login::Plain`].
    pub username: String,
    /// The password, for [`Login::Plain`].
    pub password: SecretString,
    /// Never empty.
    pub virtual_host: String,
    /// Whole seconds. `None` takes the broker's; zero asks for none.
    pub heartbeat: Option<Duration>,
    /// The limit on dialling, TLS and the AMQP handshake together, per address. `None` waits for ever.
    pub connection_timeout: Option<Duration>,
    /// The limit on one request to the broker. `None` waits for ever.
    pub rpc_timeout: Option<Duration>,
    /// Zero takes the broker's limit.
    pub channel_max: u16,
    /// The name that the broker shows for the connection.
    pub name: String,
    /// `None` is plain text.
    pub tls: Option<TlsSettings>,
}

/// One node of the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The AMQP port.
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The order in which addresses are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressShuffle {
    /// As written.
    None,
    /// In a new random order for each connection.
    Random,
    /// Each connection starts one address further along.
    InOrder,
}

/// The SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    /// User name and password.
    Plain,
    /// The client certificate.
    External,
}

/// TLS. The files are read at each connection, so that renewed certificates are picked up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TlsSettings {
    /// The only certificates to trust. `None` trusts the system's roots.
    pub trust: Option<TrustStore>,
    /// The client certificate.
    pub identity: Option<Identity>,
    /// Whether the broker's certificate must come from a trusted authority.
    pub validate_server_certificate: bool,
    /// Whether the broker's certificate must name the host that was dialled.
    pub verify_hostname: bool,
    /// Whether TLS 1.2 is refused.
    pub only_tls13: bool,
}

/// Trusted certificates.
#[derive(Clone, Debug)]
pub enum TrustStore {
    /// A file of PEM certificates.
    Pem(PathBuf),
    /// A PKCS#12 file.
    Pkcs12(Pkcs12File),
}

/// A client certificate with its key.
#[derive(Clone, Debug)]
pub enum Identity {
    /// PEM files, which may be the same file.
    Pem {
        /// The certificate chain, leaf first.
        certificate: PathBuf,
        /// The unencrypted private key.
        private_key: PathBuf,
    },
    /// A PKCS#12 file.
    Pkcs12(Pkcs12File),
}

/// A PKCS#12 file and what opens it.
#[derive(Clone, Debug)]
pub struct Pkcs12File {
    /// Where it is.
    pub path: PathBuf,
    /// Empty when none was given.
    pub password: SecretString,
}
