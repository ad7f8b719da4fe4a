//! The console in headless Chromium, against a real broker. Run them with `cargo xtask browser`.

mod console;
mod looks;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use rabbit_listener::prelude::*;
use testbed::{Client, Port, QueueType, amqp_url, eventually_eq, lapin::BasicProperties, table};

use crate::console::Console;

fn settings(port: &Port) -> Settings {
    let settings = Settings::default().with("addresses", amqp_url()).unwrap();
    settings.with("admin.address", format!("127.0.0.1:{port}")).unwrap()
}

async fn start(settings: Settings, listener: Listener) -> Containers {
    ContainerFactory::new(settings).listener(listener).start().await.unwrap()
}

async fn stage() -> (Client, String, Port) {
    let broker = Client::connect().await;
    let queue = broker.fresh_queue("console", QueueType::Quorum).await;
    (broker, queue, Port::reserve().unwrap())
}

#[tokio::test]
async fn an_operator_finds_why_a_message_failed_replays_it_and_sees_it_succeed() {
    const ERROR: &str = r#"<b id="markup">the bank</b> is closed"#;
    const BODY: &str = r#"<img id="markup" src="data:,"><script>document.title = "ran"</script>"#;
    const HEADER: &str = r#"<i id="markup">acme</i>"#;
    let ((broker, queue, port), is_open) = (stage().await, Arc::new(AtomicBool::new(false)));
    let bank = is_open.clone();
    let charge = move || if bank.load(Relaxed) { Ok(()) } else { Err(Failure::permanent(ERROR)) };
    let containers = start(settings(&port), Listener::new("charge", &queue, charge)).await;
    let headers = table([("tenant", testbed::lapin::types::AMQPValue::LongString(HEADER.into()))]);
    broker.publish(&queue, [(BODY, BasicProperties::default().with_headers(headers))]).await;
    broker.publish(&queue, ["second", "third"]).await;
    eventually_eq("dead letters", 3, async || broker.ready(&format!("{queue}.dlq")).await).await;

    let console = Console::open(&port, "/").await;
    console.sees("was dead-lettered as permanent").await;
    console.press("See why").await;
    console.sees("Permanent 3 letters").await;
    console.sees(ERROR).await;
    console.press("Show letters").await;
    console.press(ERROR).await;
    console.sees(BODY).await;
    console.sees(HEADER).await;
    assert_eq!(console.read("document.querySelectorAll('#markup, #app script').length").await, 0);
    console.screenshot("markup-as-text").await;

    is_open.store(true, Relaxed);
    console.press("Replay this letter").await;
    console.sees("Permanent 2 letters").await;
    console.press("Replay these").await;
    console.sees("Replay 2 letters?").await;
    console.press("Replay").await;
    console.sees("No dead letters").await;
    console.screenshot("no-dead-letters").await;
    console.press("charge").await;
    console.sees("Succeeded 3").await;
    assert_eq!(containers.status().listeners[0].counts.succeeded, 3);
}

#[tokio::test]
async fn an_operator_signs_in_pauses_retunes_and_is_told_of_trouble() {
    let (broker, queue, port) = stage().await;
    let settings = settings(&port).with("admin.token", "open-sesame").unwrap();
    let listener = || Listener::new("audit/log", &queue, async || ()).concurrency(2);
    let containers = start(settings.clone(), listener()).await;

    let console = Console::open(&port, "/").await;
    console.enter("token", "a guess").await;
    console.sees("That token was refused.").await;
    console.screenshot("sign-in").await;
    console.enter("token", "open-sesame").await;
    console.press("audit/log").await;
    console.press("Pause").await;
    eventually_eq("consumers", 0, async || broker.consumers(&queue).await).await;
    console.press("Resume").await;
    console.press("Retune").await;
    console.enter("concurrency", "many").await;
    console.sees("`many`").await;
    console.screenshot("retune-refused").await;
    console.enter("concurrency", "5").await;
    eventually_eq("consumers", 5, async || broker.consumers(&queue).await).await;
    console.sees("concurrency 5").await;

    broker.delete(&queue).await;
    console.sees("Not ready:").await;
    containers.shutdown().await.unwrap();
    console.sees("Disconnected.").await;
    console.screenshot("disconnected").await;
    let _restarted = start(settings, listener().declare()).await;
    console.sees("Nothing holds it back.").await;
}

#[tokio::test]
async fn a_mounted_console_asks_before_it_looks_into_a_queue_with_an_unknown_delivery_limit() {
    let (broker, queue, port) = stage().await;
    let letters = format!("{queue}.dlq");
    broker.declare(&letters, QueueType::Quorum).await;
    broker.publish(&letters, ["left by somebody else"]).await;
    let socket = tokio::net::TcpListener::bind(("127.0.0.1", port.number())).await.unwrap();
    let factory = ContainerFactory::new(Settings::default().with("addresses", amqp_url()).unwrap());
    let factory = factory.listener(Listener::new("careful", &queue, async || ()));
    let (_containers, routes) = factory.start_with_admin_routes(socket.local_addr().unwrap()).await.unwrap();
    tokio::spawn(axum::serve(socket, axum::Router::new().nest("/admin", routes)).into_future());

    let console = Console::open(&port, "/admin#/dead-letters").await;
    console.sees("Looking could delete letters").await;
    console.press("Look anyway").await;
    console.sees("Unknown 1 letter").await;
}
