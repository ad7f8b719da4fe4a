//! Runs lapin on one end of a pipe instead of a socket.

use std::{
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use async_rs::{
    Runtime, Tokio,
    traits::{Executor, Reactor, RuntimeKit},
    util::Task,
};
use futures_util::{AsyncRead, AsyncWrite, Stream};
use lapin::{
    AsyncTcpStream, Connection, ConnectionProperties,
    uri::{AMQPAuthority, AMQPQueryString, AMQPUri, AMQPUserInfo, SASLMechanism},
};
use listener_config::{ConnectionSettings, Login};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::io::DuplexStream;
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

/// Logs in through `pipe`. lapin's tasks run on the current runtime, and its thread drops `pipe` as it ends.
pub(super) async fn log_in(settings: &ConnectionSettings, name: &str, pipe: DuplexStream) -> lapin::Result<Connection> {
    let userinfo =
        AMQPUserInfo { username: settings.username.clone(), password: settings.password.expose_secret().to_owned() };
    let query = AMQPQueryString {
        channel_max: Some(settings.channel_max),
        heartbeat: settings.heartbeat.map(|interval| interval.as_secs().try_into().unwrap_or(u16::MAX)),
        auth_mechanism: Some(mechanism(settings.login)),
        ..Default::default()
    };
    let authority = AMQPAuthority { userinfo, ..Default::default() };
    let uri = AMQPUri { authority, vhost: settings.virtual_host.clone(), query, ..Default::default() };
    let properties = ConnectionProperties::default()
        .with_connection_name(name.into())
        .with_client_property("product".into(), "rabbit-listener".into())
        .with_client_property("version".into(), env!("CARGO_PKG_VERSION").into());
    let pipe = Mutex::new(Some(pipe));
    let connect = async move |_, _| Ok(AsyncTcpStream::Plain(pipe.lock().take().ok_or_else(only_a_pipe)?.compat()));
    Connection::connector(uri, Runtime::new(PipeKit(Tokio::current())), connect, properties).await
}

pub(super) fn mechanism(login: Login) -> SASLMechanism {
    match login {
        Login::Plain => SASLMechanism::Plain,
        Login::External => SASLMechanism::External,
    }
}

fn only_a_pipe() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "the transport dials, and lapin does not")
}

/// Tokio, but for the type of its streams.
#[derive(Clone, Debug)]
struct PipeKit(Tokio);

impl RuntimeKit for PipeKit {}

impl Executor for PipeKit {
    type Task<T: Send + 'static> = <Tokio as Executor>::Task<T>;

    fn block_on<T, F: Future<Output = T>>(&self, future: F) -> T {
        self.0.block_on(future)
    }

    fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(&self, future: F) -> Task<Self::Task<T>> {
        self.0.spawn(future)
    }

    fn spawn_blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(&self, call: F) -> Task<Self::Task<T>> {
        self.0.spawn_blocking(call)
    }
}

impl Reactor for PipeKit {
    type TcpStream = Compat<DuplexStream>;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H>(&self, _: H) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Self::TcpStream, _>(only_a_pipe())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(&self, _: SocketAddr) -> impl Future<Output = io::Result<Self::TcpStream>> + Send + 'static {
        std::future::ready(Err(only_a_pipe()))
    }
}
