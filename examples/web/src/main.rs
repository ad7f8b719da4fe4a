//! Listeners beside an axum server, with shared state and one shutdown: `cargo run -p web`.
//!
//! ```sh
//! curl -X POST localhost:3000/votes/tea     # published, and counted by the listener
//! curl localhost:3000/votes
//! ```

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Router,
    extract::{self, Path},
    http::StatusCode,
    routing::{get, post},
};
use rabbit_listener::{BoxError, prelude::*};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Mutex,
};

const VOTES: &str = "example.votes";

#[derive(Clone, Default)]
struct Tally(Arc<Mutex<BTreeMap<String, u64>>>);

#[rabbit_listener(queue = VOTES, declare)]
async fn count(choice: String, State(tally): State<Tally>) {
    *tally.0.lock().await.entry(choice).or_default() += 1;
}

fn routes(tally: Tally, publisher: Publisher) -> Router {
    Router::new()
        .route("/votes", get(results).with_state(tally))
        .route("/votes/{choice}", post(vote).with_state(publisher))
}

async fn results(tally: extract::State<Tally>) -> axum::Json<BTreeMap<String, u64>> {
    axum::Json(tally.0.0.lock().await.clone())
}

/// Accepted only once the broker has confirmed it.
async fn vote(Path(choice): Path<String>, publisher: extract::State<Publisher>) -> StatusCode {
    match publisher.send(Message::text(choice).to_queue(VOTES)).await {
        Ok(()) => StatusCode::ACCEPTED,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (settings, tally) = (Settings::load()?, Tally::default());
    let socket = TcpListener::bind(settings.expand("${HTTP_ADDRESS:127.0.0.1:3000}")?).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let containers = ContainerFactory::new(settings).state(tally.clone()).start().await?;
    println!("serving http://{}/votes", socket.local_addr()?);

    let listeners = containers.clone();
    let stop = async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
            _ = listeners.wait() => {}
        }
    };
    // The server ends first, because its last requests still need the publisher.
    axum::serve(socket, routes(tally, containers.publisher())).with_graceful_shutdown(stop).await?;
    Ok(containers.shutdown().await?)
}

#[cfg(test)]
mod tests {
    use axum::{
        body::{Body, to_bytes},
        http::Request,
    };
    use rabbit_listener::testing::TestService;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_posted_vote_is_counted_by_the_listener() -> Result<(), BoxError> {
        let tally = Tally::default();
        let service = TestService::start(ContainerFactory::new(Settings::default()).state(tally.clone())).await?;
        let web = routes(tally, service.containers().publisher());

        let posted = web.clone().oneshot(Request::post("/votes/tea").body(Body::empty())?).await?;
        assert_eq!(posted.status(), StatusCode::ACCEPTED);
        service.settle().await;

        let results = web.oneshot(Request::get("/votes").body(Body::empty())?).await?;
        assert_eq!(to_bytes(results.into_body(), 100).await?, r#"{"tea":1}"#);
        Ok(())
    }
}
