use std::{fmt, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, header},
    middleware::{from_fn_with_state, map_response},
    response::Response,
    routing::{get, post},
};
use listener_core::container::{Assembly, Containers, Error};
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    access::{self, Access},
    console, dead_letters, health,
    history::{self, History},
    listeners, prometheus,
    server::Server,
};

/// A running service, with what its admin routes need.
#[derive(Clone)]
pub struct Admin {
    pub(crate) containers: Containers,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) prometheus: PrometheusHandle,
    pub(crate) history: History,
    pub(crate) jobs: dead_letters::Jobs,
}

impl Admin {
    /// Starts the service with its metrics on and, if `admin.address` is set, serves the routes there.
    pub async fn start(mut assembly: Assembly, stop: CancellationToken) -> Result<Self, Error> {
        let server = match &assembly.settings().admin().address {
            Some(address) => Some(Arc::new(Server::bind(address).await?)),
            None => None,
        };
        let prometheus = prometheus::record(&mut assembly);
        let shared = Arc::new(Shared { prometheus, history: History::default(), jobs: Default::default() });
        let (for_events, for_upkeep, for_server) = (shared.clone(), shared.clone(), shared.clone());
        assembly.on_event(move |event| for_events.history.note(event));
        assembly.task("admin", async move |containers, stop| {
            Self { containers, shared: for_upkeep }.keep_up(stop).await;
            Ok(())
        });
        let Some(server) = server else { return Ok(Self { containers: assembly.start(stop).await?, shared }) };

        let serving = server.clone();
        assembly.task("admin server", async move |containers, stop| {
            let router = Self { containers, shared: for_server }.router(serving.address);
            Ok(serving.serve(router, stop).await?)
        });
        server.announce(assembly.settings().admin());
        let containers = server.answer_probes_during(assembly.start(stop)).await?;
        Ok(Self { containers, shared })
    }

    /// The service.
    pub fn containers(&self) -> Containers {
        self.containers.clone()
    }

    /// The routes, for a server that listens on `address`, which decides who may use them.
    pub fn router(&self, address: SocketAddr) -> Router {
        let access = Arc::new(Access::new(address, self.containers.settings().admin()));
        let guarded = Router::new()
            .route("/listeners", get(listeners::all))
            .route("/listeners/{id}", get(listeners::one))
            .route("/listeners/{id}/pause", post(listeners::pause))
            .route("/listeners/{id}/resume", post(listeners::resume))
            .route("/listeners/{id}/retune", post(listeners::retune))
            .route("/history", get(history::recent))
            .route("/dead-letters", get(dead_letters::queues))
            .route("/dead-letters/{queue}/list", post(dead_letters::list))
            .route("/dead-letters/{queue}/show", post(dead_letters::show))
            .route("/dead-letters/{queue}/replay", post(dead_letters::replay))
            .route("/dead-letters/{queue}/stop", post(dead_letters::stop))
            .route_layer(from_fn_with_state(access.clone(), access::require_operator));
        Router::new()
            .route("/", get(console::page).with_state(access.clone()))
            .route("/health/live", get(health::live))
            .route("/health/ready", get(health::ready))
            .route("/metrics", get(prometheus::scrape))
            .merge(guarded)
            .route_layer(from_fn_with_state(access, access::refuse_other_sites))
            .route_layer(map_response(keep_private))
            .with_state(self.clone())
    }

    async fn keep_up(self, stop: CancellationToken) {
        let Shared { prometheus, history, jobs } = &*self.shared;
        while stop.run_until_cancelled(sleep(Duration::from_secs(1))).await.is_some() {
            history.sample(&self.containers.status());
            // Durations pile up in the recorder until this or a scrape sorts them into buckets.
            prometheus.run_upkeep();
        }
        jobs.finish().await;
    }
}

async fn keep_private(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admin").field(&self.containers).finish()
    }
}
