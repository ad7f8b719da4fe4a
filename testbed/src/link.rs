//! A network link that fails on demand.

use std::{
    io,
    net::Ipv4Addr,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::Instant,
};
use url::Url;

/// With [`CHUNKS_IN_FLIGHT`], up to 256 MB may be on its way, so a delay does not limit throughput.
const CHUNK: usize = 64 * 1024;
const CHUNKS_IN_FLIGHT: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Faults {
    refusing: bool,
    /// Connections are numbered from 1, as they arrive. Those from this number on are frozen.
    frozen_from: Option<usize>,
    delay: Duration,
    cuts: u64,
}

#[derive(Default)]
struct Counts {
    attempts: usize,
    open: usize,
}

/// A loopback TCP proxy in front of a server. It has a thread of its own, so it works while the test's is blocked.
pub struct Link {
    url: Url,
    faults: watch::Sender<Faults>,
    counts: Arc<Mutex<Counts>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Link {
    /// Starts a link to the host and port of `url`, such as [`amqp_url`](crate::amqp_url) or a database's.
    pub fn to(url: &str) -> Self {
        let mut url = Url::parse(url).expect("the link's target is a URL");
        let (host, port) = url.host_str().zip(url.port()).expect("the link's target names its host and port");
        let target = format!("{host}:{port}");
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port is free");
        let port = listener.local_addr().expect("a listener has an address").port();
        url.set_host(Some("127.0.0.1")).expect("the URL has a host");
        url.set_port(Some(port)).expect("the URL has a port");

        let faults = watch::Sender::new(Faults::default());
        let counts = Arc::default();
        let serving = serve(listener, target, faults.subscribe(), Arc::clone(&counts));
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("the link gets a runtime").block_on(async {
                tokio::select! {
                    result = serving => result.expect("the link accepts connections"),
                    _ = stopped => {}
                }
            });
        });
        Self { url, faults, counts, running: Some((stop, thread)) }
    }

    /// The target's URL, leading through this link.
    pub fn url(&self) -> String {
        self.url.to_string()
    }

    /// The link's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.url.port().expect("the URL has a port")
    }

    /// Closes every open connection, losing what is on its way. New ones are accepted as before.
    pub fn cut(&self) {
        self.faults.send_modify(|faults| faults.cuts += 1);
    }

    /// Closes new connections as they arrive, until [`accept`](Self::accept). Open ones carry on.
    pub fn refuse(&self) {
        self.faults.send_modify(|faults| faults.refusing = true);
    }

    /// Ends [`refuse`](Self::refuse).
    pub fn accept(&self) {
        self.faults.send_modify(|faults| faults.refusing = false);
    }

    /// Passes nothing, not even a close, on open and new connections until [`thaw`](Self::thaw).
    pub fn freeze(&self) {
        self.faults.send_modify(|faults| faults.frozen_from = Some(1));
    }

    /// The same for all but the link's first connection.
    pub fn freeze_all_but_first(&self) {
        self.faults.send_modify(|faults| faults.frozen_from = Some(2));
    }

    /// Ends [`freeze`](Self::freeze), and delivers what was held.
    pub fn thaw(&self) {
        self.faults.send_modify(|faults| faults.frozen_from = None);
    }

    /// Delays each direction by `one_way`, so a round trip takes twice that.
    pub fn delay(&self, one_way: Duration) {
        self.faults.send_modify(|faults| faults.delay = one_way);
    }

    /// How many connections have arrived, refused ones included.
    pub fn attempts(&self) -> usize {
        self.counts.lock().attempts
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.counts.lock().open
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn serve(
    listener: std::net::TcpListener,
    target: String,
    faults: watch::Receiver<Faults>,
    counts: Arc<Mutex<Counts>>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (client, _) = accepted?;
                counts.lock().attempts += 1;
                let now = *faults.borrow();
                if !now.refusing {
                    let weather = Weather { faults: faults.clone(), number: counts.lock().attempts };
                    connections.spawn(carry(client, target.clone(), weather, now.cuts));
                }
            }
            Some(_) = connections.join_next() => {}
        }
        counts.lock().open = connections.len();
    }
}

/// The faults, as one connection meets them.
struct Weather {
    faults: watch::Receiver<Faults>,
    number: usize,
}

impl Weather {
    async fn thawed(&self) {
        let _ = self.faults.clone().wait_for(|faults| faults.frozen_from.is_none_or(|first| self.number < first)).await;
    }
}

/// Carries one connection until either side closes it or it is cut.
async fn carry(mut client: TcpStream, target: String, weather: Weather, cuts: u64) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut watching = weather.faults.clone();
    tokio::select! {
        biased;
        _ = watching.wait_for(|faults| faults.cuts != cuts) => {}
        _ = async { tokio::join!(pass(from_client, to_server, &weather), pass(from_server, to_client, &weather)) } => {}
    }
    Ok(())
}

/// Passes one direction. Reading runs ahead of writing, so chunks wait out the delay side by side.
async fn pass(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, weather: &Weather) {
    let (sender, mut in_flight) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let reading = async move {
        let mut buffer = vec![0; CHUNK];
        loop {
            weather.thawed().await;
            let Ok(length @ 1..) = from.read(&mut buffer).await else { break };
            let due = Instant::now() + weather.faults.borrow().delay;
            if sender.send((due, buffer[..length].to_vec())).await.is_err() {
                break;
            }
        }
    };
    let writing = async move {
        while let Some((due, chunk)) = in_flight.recv().await {
            // Even a timer that is due waits for the next tick.
            if due > Instant::now() {
                tokio::time::sleep_until(due).await;
            }
            weather.thawed().await;
            if to.write_all(&chunk).await.is_err() {
                return;
            }
        }
        weather.thawed().await;
        let _ = to.shutdown().await;
    };
    tokio::join!(reading, writing);
}
