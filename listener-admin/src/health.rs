//! `/health/live` and `/health/ready`.

use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use listener_core::container::ListenerStatus;
use serde::Serialize;

use crate::Admin;

pub(crate) const UP: Health = Health { status: "up", reasons: Vec::new() };

#[derive(Clone, Serialize)]
pub(crate) struct Health {
    status: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<String>,
}

impl Health {
    fn up_unless(reasons: Vec<String>) -> Self {
        if reasons.is_empty() { UP } else { Self { status: "down", reasons } }
    }
}

impl IntoResponse for Health {
    fn into_response(self) -> Response {
        (if self.reasons.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(self))
            .into_response()
    }
}

/// Trouble with the broker is left out: listeners recover by themselves, and a restart would not help.
pub(crate) async fn live(State(admin): State<Admin>) -> Health {
    let ended = admin.containers.wait().now_or_never();
    Health::up_unless(ended.map(|_| "the service has stopped".to_owned()).into_iter().collect())
}

pub(crate) async fn ready(State(admin): State<Admin>) -> Health {
    let explain = |ListenerStatus { id, state, reason, .. }| match reason {
        Some(reason) => format!("listener {id} is {}: {reason}", state.as_str()),
        None => format!("listener {id} is {}", state.as_str()),
    };
    let listeners = admin.containers.status().listeners;
    Health::up_unless(listeners.into_iter().filter(|it| !it.state.is_ready()).map(explain).collect())
}
