//! One connection, on a thread of its own, so that heartbeats go on while the application's runtime is blocked.

use std::{future::pending, sync::Arc, thread, time::Duration};

use listener_config::{Address, ConnectionSettings};
use tokio::{
    io::{self, DuplexStream},
    runtime::{self, Handle},
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    addresses::Addresses,
    conduit::Conduit,
    pipe, refusal,
    transport::{self, Transport},
    wire::encode,
};
use crate::broker::{BrokerError, BrokerErrorKind, Purpose};

/// How long lapin gets to answer the broker's `close`, and then to end its thread.
const WIND_DOWN: Duration = Duration::from_millis(250);

const PIPE_SIZE: usize = 16 << 10;

/// What a client's connections have in common.
#[derive(Clone)]
pub(super) struct Dialler {
    pub(super) settings: Arc<ConnectionSettings>,
    pub(super) addresses: Arc<Addresses>,
    /// Shuts every socket.
    pub(super) shut: CancellationToken,
    /// Counts the threads that have not ended.
    pub(super) threads: TaskTracker,
}

pub(super) struct Connection {
    pub(super) lapin: lapin::Connection,
    pub(super) conduit: Arc<Conduit>,
    pub(super) address: Address,
    /// Its tasks end with the connection.
    pub(super) runtime: Handle,
    pub(super) frame_max: usize,
}

impl Dialler {
    /// Tries each address once. An answer that waiting will not change counts for more than no answer.
    pub(super) async fn connect(&self, purpose: Purpose) -> Result<Connection, BrokerError> {
        encode::short("the virtual host", &self.settings.virtual_host)
            .map_err(|error| BrokerError::new(BrokerErrorKind::Login, error.to_string()))?;
        let mut kind = BrokerErrorKind::Unreachable;
        let mut failures = Vec::new();
        for address in self.addresses.next_order() {
            match self.connect_to(&address, purpose).await {
                Ok(connection) => {
                    for failure in failures {
                        tracing::warn!("connected to {address}, after a failure at {failure}");
                    }
                    return Ok(connection);
                }
                Err(error) if self.shut.is_cancelled() => return Err(refusal::closed(error)),
                Err(error) => {
                    if matches!(error.kind(), BrokerErrorKind::Login | BrokerErrorKind::Tls) {
                        kind = error.kind();
                    }
                    failures.push(format!("{address}: {error}"));
                }
            }
        }
        let mut text = format!("cannot connect to {}", failures.join("; nor to "));
        if kind == BrokerErrorKind::Login {
            let (user, host) = (&self.settings.username, &self.settings.virtual_host);
            text += &format!(" Check username ({user:?}), password and virtual-host ({host:?}).");
        }
        Err(BrokerError::new(kind, text))
    }

    async fn connect_to(&self, address: &Address, purpose: Purpose) -> Result<Connection, BrokerError> {
        let conduit = Conduit::new(self.shut.child_token());
        let abandoned = conduit.shut.clone().drop_guard();
        let (opened, connection) = oneshot::channel();
        let life = Life { dialler: self.clone(), address: address.clone(), purpose, conduit: conduit.clone() };
        let running = self.threads.token();
        let no_thread = |error| refusal::closed(format_args!("cannot start a thread for the connection: {error}"));
        let run = move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.block_on(life.run(opened));
                    // A name lookup cannot be interrupted, and is not waited for.
                    runtime.shutdown_background();
                }
                Err(error) => life.conduit.end(no_thread(error)),
            }
            drop(running);
        };
        thread::Builder::new().name("rabbit-link".to_owned()).spawn(run).map_err(no_thread)?;
        let outcome = tokio::select! {
            biased;
            cause = conduit.ended.wait() => Err(cause.clone()),
            Ok(connection) = connection => Ok(connection),
        };
        abandoned.disarm();
        outcome
    }
}

/// A connection from its first packet to its last.
struct Life {
    dialler: Dialler,
    address: Address,
    purpose: Purpose,
    conduit: Arc<Conduit>,
}

impl Life {
    async fn run(&self, opened: oneshot::Sender<Connection>) {
        let (mut pipe, lapins_end) = io::duplex(PIPE_SIZE);
        let ended = async {
            self.conduit.ended.wait().await;
            sleep(WIND_DOWN).await;
        };
        tokio::select! {
            biased;
            () = self.conduit.shut.cancelled() => self.conduit.end(refusal::closed("the connection was closed")),
            cause = self.serve(&mut pipe, lapins_end, opened) => self.conduit.end(cause),
            () = ended => {}
        }
        // The socket is shut. At the end of its input lapin releases what it holds, which takes this runtime.
        let _ = timeout(WIND_DOWN, async {
            let _ = io::AsyncWriteExt::shutdown(&mut pipe).await;
            let _ = io::copy(&mut pipe, &mut io::sink()).await;
            tokio::task::yield_now().await;
        })
        .await;
    }

    async fn serve(
        &self,
        pipe: &mut DuplexStream,
        lapins_end: DuplexStream,
        opened: oneshot::Sender<Connection>,
    ) -> BrokerError {
        let settings = &self.dialler.settings;
        let (connected, has_connected) = oneshot::channel();
        let mut too_late = std::pin::pin!(self.give_up(has_connected));
        let socket = tokio::select! {
            socket = transport::dial(settings, &self.address, connected) => socket,
            error = &mut too_late => Err(error),
        };
        let socket = match socket {
            Ok(socket) => socket,
            Err(error) => return error,
        };
        let transport = Transport::new(&self.conduit, settings);
        let session = async {
            let name = match self.purpose {
                Purpose::Consume => settings.name.clone(),
                Purpose::Publish => format!("{}.publisher", settings.name),
            };
            let heartbeat = tokio::select! {
                lapin = pipe::log_in(settings, &name, lapins_end) => match lapin {
                    Ok(lapin) => self.hand_over(lapin, opened),
                    Err(error) => return refusal::closed(error),
                },
                error = too_late => return error,
            };
            if heartbeat.is_zero() {
                return pending().await;
            }
            transport.silence(heartbeat).await;
            self.silent(format!("{} sent nothing for two heartbeats of {heartbeat:?}", self.address))
        };
        tokio::select! {
            biased;
            cause = transport.run(socket, pipe) => cause,
            cause = session => cause,
        }
    }

    /// Ends when the login is overdue. A short heartbeat holds from the TCP connection on, but not for a name lookup.
    async fn give_up(&self, has_connected: oneshot::Receiver<()>) -> BrokerError {
        let settings = &self.dialler.settings;
        let limit = settings.connection_timeout.unwrap_or(Duration::MAX);
        let two_heartbeats = async {
            let heartbeat = settings.heartbeat.filter(|heartbeat| !heartbeat.is_zero())?;
            has_connected.await.ok()?;
            sleep(2 * heartbeat).await;
            Some(heartbeat)
        };
        self.silent(tokio::select! {
            () = sleep(limit) => format!("no answer within the connection-timeout of {limit:?}"),
            Some(heartbeat) = two_heartbeats => format!("the handshake took more than two heartbeats of {heartbeat:?}"),
        })
    }

    /// Returns the heartbeat that was agreed.
    fn hand_over(&self, lapin: lapin::Connection, opened: oneshot::Sender<Connection>) -> Duration {
        self.dialler.addresses.answered(&self.address);
        let heartbeat = Duration::from_secs(lapin.configuration().heartbeat().into());
        let frame_max = lapin.configuration().frame_max() as usize;
        let (conduit, address) = (self.conduit.clone(), self.address.clone());
        let _ = opened.send(Connection { lapin, conduit, address, runtime: Handle::current(), frame_max });
        heartbeat
    }

    fn silent(&self, text: String) -> BrokerError {
        self.dialler.addresses.went_silent(&self.address);
        refusal::closed(text)
    }
}

impl Drop for Life {
    /// Nobody waits for ever on a thread that has panicked.
    fn drop(&mut self) {
        self.conduit.end(refusal::closed("the connection's thread ended"));
    }
}
