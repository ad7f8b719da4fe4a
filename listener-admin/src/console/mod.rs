//! The console: one page with its style and script inside, so that it works under any path and needs nothing else.

use std::sync::{Arc, LazyLock};

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header::CONTENT_SECURITY_POLICY},
    response::{Html, IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::digest::{SHA256, digest};

use crate::access::Access;

const STYLE: &str = concat!(include_str!("theme.css"), include_str!("layout.css"));

/// One module, in which each file may use what those before it define.
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("format.js"),
    include_str!("api.js"),
    include_str!("chart.js"),
    include_str!("overview.js"),
    include_str!("settings.js"),
    include_str!("listener.js"),
    include_str!("letter.js"),
    include_str!("dead_letters.js"),
    include_str!("app.js"),
);

static PAGE: LazyLock<String> =
    LazyLock::new(|| include_str!("page.html").replace("/* style */", STYLE).replace("/* script */", SCRIPT));

/// Trusted types make the browser refuse any string as markup, so message text cannot become any.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    // A browser hashes the text after it has normalised line ends, which a Windows checkout changes.
    let hash = |text: &str| BASE64_STANDARD.encode(digest(&SHA256, text.replace("\r\n", "\n").as_bytes()));
    format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
        hash(SCRIPT),
        hash(STYLE)
    )
});

pub(crate) async fn page(State(access): State<Arc<Access>>, headers: HeaderMap) -> Response {
    let page = ([(CONTENT_SECURITY_POLICY, POLICY.as_str())], Html(PAGE.as_str()));
    match access.admit(&headers) {
        Ok(()) => page.into_response(),
        // A browser cannot navigate with a token. The page holds no data, and asks for it.
        Err(problem) if problem.status == StatusCode::UNAUTHORIZED => problem.with_body(page),
        Err(problem) => problem.into_response(),
    }
}
