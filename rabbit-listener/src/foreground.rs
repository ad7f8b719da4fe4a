//! A service whose only job is its listeners: signals, and a log if it has none.

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    process,
};

use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::{ContainerFactory, Error};

/// What a shell reports for a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

pub(crate) async fn run(factory: ContainerFactory) -> Result<(), Error> {
    log_unless_somebody_does();
    crate::panics::report_sparingly();
    let mut signals = Signals::new().map_err(|error| Error::new(format!("cannot listen for signals: {error}")))?;
    let stop = CancellationToken::new();
    let service = async {
        let containers = factory.start_unless(stop.clone()).await?;
        let result = containers.wait().await;
        // The runtime would wait for such a handler, however long it takes.
        if containers.left_handlers_running() {
            tracing::warn!(target: "rabbit_listener", "a handler still blocks its thread, so the process ends here");
            process::exit(result.is_err().into());
        }
        result
    };
    // Whoever drops this future must not leave listeners behind that nobody can stop.
    let _stop_on_drop = stop.drop_guard_ref();
    tokio::select! {
        result = service => result,
        never = obey(&mut signals, &stop) => match never {},
    }
}

async fn obey(signals: &mut Signals, stop: &CancellationToken) -> Infallible {
    signals.next().await;
    tracing::info!(target: "rabbit_listener", "stopping; interrupt again to end at once");
    stop.cancel();
    while signals.next().await != Signal::Interrupt {}
    process::exit(INTERRUPTED)
}

fn log_unless_somebody_does() {
    // A span for every call is worth its cost only to those who ask for it.
    const DEFAULT: &str = "info,rabbit_listener::call=off,lapin=off";
    if !tracing::dispatcher::has_been_set() {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(DEFAULT));
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        let _ = log.with_ansi(io::stderr().is_terminal()).try_init();
    }
}

#[derive(PartialEq)]
enum Signal {
    Interrupt,
    #[cfg(unix)]
    Terminate,
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) -> Signal {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::Interrupt,
            _ = terminate.recv() => Signal::Terminate,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> Signal {
        self.0.recv().await;
        Signal::Interrupt
    }
}
