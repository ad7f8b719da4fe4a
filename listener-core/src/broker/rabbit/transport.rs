//! Moves frames between the socket, lapin and the channels.

use std::{cell::Cell, convert::Infallible, task::Waker, time::Duration};

use bytes::Buf;
use lapin::protocol::{AMQPClass, connection::AMQPMethod, constants::FRAME_HEARTBEAT, parse_class};
use listener_config::{Address, ConnectionSettings};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, DuplexStream},
    net::TcpStream,
    sync::oneshot,
    time::{Instant, sleep, sleep_until},
};

use super::{
    conduit::Conduit,
    departures::Departures,
    pipe,
    refusal::{self, Refusal},
    routes::Onward,
    tls,
    wire::{
        decode,
        frame::{self, Frame, Malformed},
    },
};
use crate::broker::{BrokerError, BrokerErrorKind};

const START: (u16, u16) = (10, 10);
const OPEN_OK: (u16, u16) = (10, 41);
const CLOSE: (u16, u16) = (10, 50);
const BLOCKED: (u16, u16) = (10, 60);
const UNBLOCKED: (u16, u16) = (10, 61);

/// The least room that a read is given.
const READ_SIZE: usize = 64 << 10;

/// How long a failed write waits for the broker's reason, which may be unread in the socket.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// How a TLS alert begins.
const TLS_ALERT: [u8; 2] = [21, 3];

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket for S {}

/// Tells `connected` when TCP is up, which is before any TLS.
pub(super) async fn dial(
    settings: &ConnectionSettings,
    address: &Address,
    connected: oneshot::Sender<()>,
) -> Result<Box<dyn Socket>, BrokerError> {
    let connector = settings.tls.as_ref().map(|settings| tls::connector(settings, &address.host)).transpose()?;
    let connect = async {
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
        socket.set_nodelay(true)?;
        let _ = connected.send(());
        Ok(match connector {
            Some((connector, name)) => Box::new(connector.connect(name, socket).await?) as Box<dyn Socket>,
            None => Box::new(socket),
        })
    };
    connect.await.map_err(|error| refusal::broken(&error))
}

/// Lives on its connection's thread.
pub(super) struct Transport<'a> {
    conduit: &'a Conduit,
    settings: &'a ConnectionSettings,
    /// Bounded by lapin's requests, which these frames answer.
    to_lapin: Departures,
    last_read: Cell<Instant>,
    logged_in: Cell<bool>,
}

impl<'a> Transport<'a> {
    pub(super) fn new(conduit: &'a Conduit, settings: &'a ConnectionSettings) -> Self {
        Self {
            conduit,
            settings,
            to_lapin: Departures::default(),
            last_read: Instant::now().into(),
            logged_in: false.into(),
        }
    }

    /// Runs until the socket or lapin ends, and says why.
    pub(super) async fn run(&self, socket: Box<dyn Socket>, pipe: &mut DuplexStream) -> BrokerError {
        let (socket_reader, socket_writer) = io::split(socket);
        let (pipe_reader, pipe_writer) = io::split(pipe);
        let write = async {
            let Err(error) = self.conduit.to_broker.drain(socket_writer).await;
            sleep(LAST_WORDS).await;
            refusal::broken(&error)
        };
        let lapin = async {
            tokio::select! {
                _ = self.read_lapin(pipe_reader) => {}
                _ = self.to_lapin.drain(pipe_writer) => {}
            }
            // lapin's last frame may be a `close-ok`, which the writer has yet to send.
            tokio::task::yield_now().await;
        };
        tokio::select! {
            biased;
            error = write => error,
            Err(error) = self.read_broker(socket_reader) => error,
            () = lapin => refusal::closed("the connection was closed"),
        }
    }

    /// Ends when nothing has arrived for two heartbeats. Until then it keeps lapin, which does not see the frames
    /// of messages, from taking a busy connection for a silent one.
    pub(super) async fn silence(&self, heartbeat: Duration) {
        loop {
            let deadline = self.last_read.get() + 2 * heartbeat;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline.min(Instant::now() + heartbeat / 2)).await;
            self.to_lapin.push(|out| frame::put(out, FRAME_HEARTBEAT, 0, |_| ()));
        }
    }

    async fn read_lapin(&self, mut pipe: impl AsyncRead + Unpin) -> Option<Infallible> {
        let mut protocol_header = [0; 8];
        pipe.read_exact(&mut protocol_header).await.ok()?;
        self.conduit.to_broker.push(|out| out.extend(protocol_header));
        let mut buffer = Vec::new();
        loop {
            pipe.read_buf(&mut buffer).await.ok().filter(|&read| read > 0)?;
            let mut rest = buffer.as_slice();
            while let Some(frame) = frame::take(&mut rest).ok()? {
                self.conduit.to_broker.push(|out| out.extend_from_slice(frame.bytes));
            }
            buffer.drain(..buffer.len() - rest.len());
        }
    }

    async fn read_broker(&self, mut socket: impl AsyncRead + Unpin) -> Result<Infallible, BrokerError> {
        let mut buffer = Vec::new();
        let mut readers = Vec::new();
        loop {
            buffer.reserve(READ_SIZE);
            if socket.read_buf(&mut buffer).await.map_err(|error| refusal::broken(&error))? == 0 {
                return Err(refusal::closed("the broker ended the connection without a reason"));
            }
            self.last_read.set(Instant::now());
            let taken = self.take_frames(&buffer, &mut readers);
            readers.drain(..).for_each(Waker::wake);
            buffer.drain(..taken.map_err(|Malformed| not_amqp(&buffer))?);
        }
    }

    /// Returns how many bytes the whole frames in `input` took.
    fn take_frames(&self, input: &[u8], readers: &mut Vec<Waker>) -> Result<usize, Malformed> {
        let mut rest = input;
        while let Some(frame) = frame::take(&mut rest)? {
            let onward = match frame {
                Frame { kind: FRAME_HEARTBEAT, .. } => Onward::Nobody,
                Frame { channel: 0, .. } => self.connection_method(frame.payload)?,
                _ => self.conduit.routes.lock().take(&frame, readers)?,
            };
            match onward {
                Onward::Nobody => {}
                Onward::Lapin => self.to_lapin.push(|out| out.extend_from_slice(frame.bytes)),
                Onward::LapinWithoutWords => self.to_lapin.push(|out| refusal::put_without_words(out, &frame)),
            }
        }
        Ok(input.len() - rest.len())
    }

    fn connection_method(&self, payload: &[u8]) -> Result<Onward, Malformed> {
        let mut arguments = payload;
        let method = (arguments.try_get_u16()?, arguments.try_get_u16()?);
        match method {
            START => {
                if let Some(refusal) = self.missing_mechanism(payload) {
                    self.conduit.end(refusal);
                    return Ok(Onward::Nobody);
                }
            }
            OPEN_OK => self.logged_in.set(true),
            CLOSE if self.logged_in.get() => self.conduit.end(Refusal::read(arguments)?.of("connection")),
            CLOSE => self.conduit.end(Refusal::read(arguments)?.of_login()),
            BLOCKED | UNBLOCKED => {
                let reason = (method == BLOCKED).then(|| decode::short(&mut arguments)).transpose()?;
                *self.conduit.blocked.lock() = reason.map(|reason| String::from_utf8_lossy(reason).into_owned());
                // Told of an alarm, lapin would hold back its frames while ours go out, and lose their order.
                return Ok(Onward::Nobody);
            }
            _ => {}
        }
        Ok(Onward::Lapin)
    }

    /// Asked for a mechanism that it lacks, the broker hangs up without a word, as if it were down.
    fn missing_mechanism(&self, start: &[u8]) -> Option<BrokerError> {
        let Ok((_, AMQPClass::Connection(AMQPMethod::Start(start)))) = parse_class(start) else { return None };
        let (wanted, offered) = (pipe::mechanism(self.settings.login).name(), start.mechanisms.to_string());
        (!offered.split_whitespace().any(|mechanism| mechanism == wanted)).then(|| {
            let text = format!(
                "the broker offers the logins {offered:?}, and not {wanted}. Add it to the broker's auth_mechanisms"
            );
            BrokerError::new(BrokerErrorKind::Login, text)
        })
    }
}

fn not_amqp(received: &[u8]) -> BrokerError {
    if received.starts_with(&TLS_ALERT) {
        BrokerError::new(BrokerErrorKind::Tls, "the port expects TLS. Use an amqps:// address, or set ssl.enabled")
    } else {
        refusal::closed("the peer sent something other than AMQP 0-9-1. Check the port")
    }
}
