//! The socket at `admin.address`.

use std::{io, net::SocketAddr, time::Duration};

use axum::{
    Router,
    http::{StatusCode, header::CONNECTION},
    routing::get,
};
use listener_config::AdminSettings;
use listener_core::container::Error;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{access::Access, health, problem::Problem};

/// How long requests under way may delay the end of the service.
const LAST_REQUESTS: Duration = Duration::from_secs(1);

pub(crate) struct Server {
    socket: std::net::TcpListener,
    pub(crate) address: SocketAddr,
}

impl Server {
    pub(crate) async fn bind(address: &str) -> Result<Self, Error> {
        let bound = async {
            let socket = TcpListener::bind(address).await?.into_std()?;
            io::Result::Ok(Self { address: socket.local_addr()?, socket })
        };
        bound.await.map_err(|error| {
            Error::new(format!("cannot listen on {address:?}: {error}. Set rabbitmq.admin.address to a free address."))
        })
    }

    pub(crate) fn announce(&self, settings: &AdminSettings) {
        let what = match Access::new(self.address, settings) {
            Access::Nobody => "health and metrics only (the console and the controls need admin.token)",
            _ => "the console, health and metrics",
        };
        tracing::info!(target: "rabbit_listener", "serving {what} at http://{}/", self.address);
    }

    /// A start can wait long for a broker or a database, and a liveness probe must not end the process for that.
    pub(crate) async fn answer_probes_during<T>(
        &self,
        start: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        // Each connection is closed, so that its next request reaches the real routes.
        let close = [(CONNECTION, "close")];
        let starting = Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the service is starting");
        let router = Router::new().route("/health/live", get((close.clone(), health::UP))).fallback((close, starting));
        let done = CancellationToken::new();
        let _done = done.drop_guard_ref();
        tokio::select! {
            biased;
            started = start => started,
            Err(error) = self.serve(router, done.clone()) => Err(Error::new(format!("admin server: {error}"))),
        }
    }

    pub(crate) async fn serve(&self, router: Router, stop: CancellationToken) -> io::Result<()> {
        let serving = axum::serve(TcpListener::from_std(self.socket.try_clone()?)?, router);
        tokio::select! {
            result = serving.with_graceful_shutdown(stop.clone().cancelled_owned()) => result,
            () = async { stop.cancelled().await; sleep(LAST_REQUESTS).await } => Ok(()),
        }
    }
}
