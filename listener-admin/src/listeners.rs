//! `/listeners`: what each is doing, and pause, resume and retune.

use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
    http::StatusCode,
};
use listener_config::InForce;
use listener_core::container::{Error, ListenerStatus};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Admin, problem::Problem};

#[derive(Serialize)]
pub(crate) struct Overview {
    service: String,
    ready: bool,
    listeners: Vec<Described>,
}

#[derive(Serialize)]
pub(crate) struct Described {
    #[serde(flatten)]
    status: ListenerStatus,
    ready: bool,
    advice: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<Vec<InForce>>,
}

impl From<ListenerStatus> for Described {
    fn from(status: ListenerStatus) -> Self {
        Self { ready: status.state.is_ready(), advice: status.bottleneck.advice(), status, settings: None }
    }
}

type Answer = Result<Json<Described>, Problem>;

pub(crate) async fn all(State(admin): State<Admin>) -> Json<Overview> {
    let (status, service) = (admin.containers.status(), admin.containers.settings().connection().name.clone());
    Json(Overview {
        service,
        ready: status.is_ready(),
        listeners: status.listeners.into_iter().map(Into::into).collect(),
    })
}

pub(crate) async fn one(State(admin): State<Admin>, Path(id): Path<String>) -> Answer {
    describe(&admin, &id)
}

pub(crate) async fn pause(State(admin): State<Admin>, Path(id): Path<String>) -> Answer {
    admin.containers.pause(&id).await.map_err(not_found)?;
    describe(&admin, &id)
}

pub(crate) async fn resume(State(admin): State<Admin>, Path(id): Path<String>) -> Answer {
    admin.containers.resume(&id).map_err(not_found)?;
    describe(&admin, &id)
}

pub(crate) async fn retune(
    State(admin): State<Admin>,
    Path(id): Path<String>,
    body: Result<Json<Map<String, Value>>, JsonRejection>,
) -> Answer {
    admin.containers.settings_in_force(&id).map_err(not_found)?;
    let changes: Vec<_> = body?.0.into_iter().map(as_setting).collect::<Result<_, _>>()?;
    admin.containers.retune(&id, changes).map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))?;
    describe(&admin, &id)
}

fn as_setting((key, value): (String, Value)) -> Result<(String, String), Problem> {
    match value {
        Value::Null => Ok((key, String::new())),
        Value::String(text) => Ok((key, text)),
        Value::Bool(_) | Value::Number(_) => Ok((key, value.to_string())),
        Value::Array(_) | Value::Object(_) => {
            let text = format!(r#"{key:?} needs a single value. Write keys with dots: {{"retry.max-attempts": 5}}"#);
            Err(Problem::new(StatusCode::BAD_REQUEST, text))
        }
    }
}

fn describe(admin: &Admin, id: &str) -> Answer {
    let settings = Some(admin.containers.settings_in_force(id).map_err(not_found)?);
    let status = admin.containers.status().listener(id).cloned();
    let status = status.ok_or_else(|| not_found(Error::new(format!("the listener {id:?} was removed"))))?;
    Ok(Json(Described { settings, ..status.into() }))
}

fn not_found(error: Error) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, error)
}
