//! Who may use the routes.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use listener_config::AdminSettings;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::problem::Problem;

/// Who may use all but health and metrics.
pub(crate) enum Access {
    Bearer(SecretString),
    ThisMachine,
    Nobody,
}

impl Access {
    pub(crate) fn new(address: SocketAddr, settings: &AdminSettings) -> Self {
        match settings.token.as_ref().filter(|token| !token.expose_secret().is_empty()) {
            Some(token) => Self::Bearer(token.clone()),
            None if address.ip().to_canonical().is_loopback() => Self::ThisMachine,
            None => Self::Nobody,
        }
    }

    pub(crate) fn admit(&self, headers: &HeaderMap) -> Result<(), Problem> {
        match self {
            Self::ThisMachine => Ok(()),
            Self::Bearer(token) if bearer(headers).as_bytes().ct_eq(token.expose_secret().as_bytes()).into() => Ok(()),
            Self::Bearer(_) => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "send the value of rabbitmq.admin.token in the header `Authorization: Bearer <token>`",
            )),
            Self::Nobody => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "only health and metrics are served, because this is no loopback address. Set rabbitmq.admin.token",
            )),
        }
    }
}

pub(crate) async fn require_operator(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    access.admit(request.headers())?;
    Ok(next.run(request).await)
}

/// Any page in the operator's browser can send requests to loopback, under its own origin or a rebound name.
pub(crate) async fn refuse_other_sites(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if matches!(*access, Access::ThisMachine) && !is_local(&request) {
        let text = "without rabbitmq.admin.token, Host must be localhost or a loopback address, and Origin the same";
        return Err(Problem::new(StatusCode::FORBIDDEN, text));
    }
    Ok(next.run(request).await)
}

fn is_local(request: &Request) -> bool {
    let in_header = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    // HTTP/2 has no Host header.
    let Some(host) = in_header.or_else(|| request.uri().authority().cloned()) else { return false };
    let is_loopback = |name: &str| name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let is_same = |origin: &HeaderValue| {
        origin.to_str().ok().and_then(|origin| origin.split_once("://")).is_some_and(|(_, origin)| host == origin)
    };
    (host.host().eq_ignore_ascii_case("localhost") || is_loopback(host.host()))
        && request.headers().get_all(header::ORIGIN).iter().all(is_same)
}

fn bearer(headers: &HeaderMap) -> &str {
    let credentials =
        headers.get(header::AUTHORIZATION).and_then(|it| str::from_utf8(it.as_bytes()).ok()?.split_once(' '));
    credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim_start())
}
