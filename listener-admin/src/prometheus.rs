//! `/metrics`.

use std::sync::{Arc, LazyLock};

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use listener_core::container::Assembly;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle, PrometheusRecorder};

use crate::Admin;

/// In seconds. Buckets can be summed over instances, which the exporter's default of quantiles cannot.
const BUCKETS: &[f64] = &[
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 300.,
];

/// Ours, unless the program had installed a recorder of its own.
static GLOBAL: LazyLock<Option<PrometheusHandle>> = LazyLock::new(|| {
    let recorder = recorder();
    let handle = recorder.handle();
    metrics::set_global_recorder(recorder).ok().map(|()| handle)
});

fn recorder() -> PrometheusRecorder {
    let builder = PrometheusBuilder::new().with_recommended_naming(true);
    builder.set_buckets(BUCKETS).expect("there are buckets").build_recorder()
}

/// Sees to it that the service's metrics reach the handle.
pub(crate) fn record(assembly: &mut Assembly) -> PrometheusHandle {
    GLOBAL.clone().unwrap_or_else(|| {
        let beside = Arc::new(recorder());
        assembly.recorder(beside.clone());
        beside.handle()
    })
}

pub(crate) async fn scrape(State(admin): State<Admin>) -> impl IntoResponse {
    admin.containers.record_metrics();
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], admin.shared.prometheus.render())
}
