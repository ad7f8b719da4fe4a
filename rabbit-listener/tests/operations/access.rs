use rabbit_listener::{prelude::*, status::ListenerState, testing::MemoryBroker};
use reqwest::Method;
use testbed::Port;

use crate::served::{Served, answer, request};

const OPEN: [&str; 3] = ["/health/live", "/health/ready", "/metrics"];
const GUARDED: [(Method, &str); 12] = [
    (Method::GET, "/"),
    (Method::GET, "/listeners"),
    (Method::GET, "/listeners/guarded"),
    (Method::GET, "/history"),
    (Method::GET, "/dead-letters"),
    (Method::POST, "/listeners/guarded/pause"),
    (Method::POST, "/listeners/guarded/resume"),
    (Method::POST, "/listeners/guarded/retune"),
    (Method::POST, "/dead-letters/q.dlq/list"),
    (Method::POST, "/dead-letters/q.dlq/show"),
    (Method::POST, "/dead-letters/q.dlq/replay"),
    (Method::POST, "/dead-letters/q.dlq/stop"),
];

/// Mounts the routes under `/admin`. It listens on loopback, and tells them that it listens everywhere.
async fn mounted_in_public(settings: Settings) -> Port {
    let port = Port::reserve().unwrap();
    let factory = ContainerFactory::new(settings).broker(MemoryBroker::new().client());
    let factory = factory.listener(Listener::new("guarded", "q", async || ()).declare());
    let (containers, routes) = factory.start_with_admin_routes(([0, 0, 0, 0], port.number()).into()).await.unwrap();
    containers.ready().await.unwrap();
    let socket = tokio::net::TcpListener::bind(("127.0.0.1", port.number())).await.unwrap();
    tokio::spawn(axum::serve(socket, axum::Router::new().nest("/admin", routes)).into_future());
    for path in OPEN {
        let probe = request(&port, Method::GET, &format!("/admin{path}")).header("host", "pod.example");
        assert_eq!(answer(probe).await.0, 200, "{path}");
    }
    port
}

async fn guarded_statuses(port: &Port, token: Option<&str>) -> Vec<u16> {
    let mut statuses = Vec::new();
    for (method, path) in GUARDED {
        let request = request(port, method, format!("/admin{path}").trim_end_matches('/')).json(&serde_json::json!({}));
        statuses.push(answer(token.into_iter().fold(request, |request, token| request.bearer_auth(token))).await.0);
    }
    statuses
}

#[tokio::test]
async fn on_a_public_address_with_no_token_only_health_and_metrics_are_served() {
    for settings in [Settings::default(), Settings::default().with("admin.token", "").unwrap()] {
        let port = mounted_in_public(settings).await;
        assert_eq!(guarded_statuses(&port, None).await, [403; 12]);
        assert_eq!(guarded_statuses(&port, Some("")).await, [403; 12]);
    }
}

#[tokio::test]
async fn a_token_guards_all_but_health_and_metrics() {
    let port = mounted_in_public(Settings::default().with("admin.token", "open-sesame").unwrap()).await;
    for wrong in [None, Some(""), Some("open"), Some("open-sesame!")] {
        assert_eq!(guarded_statuses(&port, wrong).await, [401; 12], "{wrong:?}");
    }
    assert_eq!(guarded_statuses(&port, Some("open-sesame")).await, [200; 12]);
}

#[tokio::test]
async fn on_loopback_a_foreign_host_or_origin_is_refused() {
    let served = Served::start(&[], |queue| Listener::new("guarded", queue, async || ())).await;
    let pause = async |host: &str, origin: Option<&str>| {
        let request = request(&served.port, Method::POST, "/listeners/guarded/pause").header("host", host);
        answer(origin.into_iter().fold(request, |request, origin| request.header("origin", origin))).await.0
    };
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example:80"] {
        assert_eq!(pause(host, None).await, 403, "{host}");
    }
    for origin in ["http://other.example", "null", "http://localhost:3000"] {
        assert_eq!(pause("localhost:9090", Some(origin)).await, 403, "{origin}");
    }
    assert_eq!(served.containers.status().listeners[0].state, ListenerState::Consuming);
    for host in ["localhost:9090", "127.0.0.1:9090", "[::1]:9090"] {
        assert_eq!(pause(host, Some(&format!("http://{host}"))).await, 200, "{host}");
    }
}
