//! Reaching RabbitMQ: addresses, logins and time limits.

use std::{
    io::{Read, Write},
    net::TcpListener,
    time::Duration,
};

use futures_util::{StreamExt, future::join_all};
use listener_core::broker::{Broker, BrokerError, BrokerErrorKind as Kind, Purpose, RabbitBroker};
use rabbit_listener::prelude::*;
use testbed::{Link, PATIENCE, amqp_url, eventually, eventually_eq, lapin::uri::AMQPUri, unique_name};
use tokio::time::timeout;

use crate::either_broker::{Stage, consumer, next};

/// `keys` are further entries of a YAML flow mapping.
pub(crate) fn settings(addresses: &str, keys: &str) -> Settings {
    Settings::from_yaml(&format!("rabbitmq: {{ addresses: '{addresses}', {keys} }}")).unwrap()
}

pub(crate) fn client(addresses: &str, keys: &str) -> RabbitBroker {
    RabbitBroker::new(settings(addresses, keys).connection().clone())
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, BrokerError>, kind: Kind, words: &str) -> String {
    let Err(error) = result else { panic!("it succeeded, and should have said {words:?}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    error.to_string()
}

/// The shared broker's URL with one part changed.
fn url_with(change: impl FnOnce(&mut AMQPUri)) -> String {
    let mut uri: AMQPUri = amqp_url().parse().unwrap();
    change(&mut uri);
    uri.to_string()
}

/// A service that acknowledges whatever is in `queue`.
pub(crate) fn draining(settings: Settings, queue: &str) -> ContainerFactory {
    ContainerFactory::new(settings).without_annotated().listener(Listener::new("drain", queue, async || ()).declare())
}

/// Publishes a message with the service's own publisher, and waits until the service has handled one more.
pub(crate) async fn round_trip(service: &Containers, queue: &str) {
    let handled = || service.status().listeners[0].counts.succeeded;
    let before = handled();
    service.publisher().send(Message::text("").to_queue(queue)).await.unwrap();
    eventually("the message is handled", async || handled() > before).await;
}

/// Two ways to the shared broker, and the list of both.
fn two_links() -> (Link, Link, String) {
    let (first, second) = (Link::to(&amqp_url()), Link::to(&amqp_url()));
    let addresses = format!("{},{}", first.url(), second.url());
    (first, second, addresses)
}

#[tokio::test]
async fn the_next_address_is_used_when_one_dies_and_every_failure_is_named() {
    let (first, second, addresses) = two_links();
    let client = client(&addresses, "address-shuffle-mode: none");
    let channel = client.channel(Purpose::Consume).await.unwrap();
    assert_eq!((first.connections(), second.attempts()), (1, 0));
    first.refuse();
    first.cut();
    eventually("the channel ends", async || !channel.is_open()).await;
    let channel = client.channel(Purpose::Consume).await.unwrap();
    assert_eq!(second.connections(), 1);

    second.refuse();
    second.cut();
    eventually("the channel ends", async || !channel.is_open()).await;
    let text = assert_fails(client.channel(Purpose::Consume).await, Kind::Unreachable, &first.port().to_string());
    assert!(text.contains(&second.port().to_string()), "{text}");
}

#[tokio::test]
async fn an_address_that_is_silent_in_the_handshake_costs_one_timeout_and_then_comes_last() {
    let (first, second, addresses) = two_links();
    first.freeze();
    let client = client(&addresses, "address-shuffle-mode: none, connection-timeout: 3s");
    client.channel(Purpose::Consume).await.unwrap();
    client.channel(Purpose::Publish).await.unwrap();
    assert_eq!((first.attempts(), second.connections()), (1, 2));

    let alone = self::client(&first.url(), "connection-timeout: 200ms");
    assert_fails(alone.channel(Purpose::Consume).await, Kind::Unreachable, "connection-timeout");
    let alone = self::client(&first.url(), "connection-timeout: 1h, requested-heartbeat: 1");
    assert_fails(
        timeout(PATIENCE, alone.channel(Purpose::Consume)).await.unwrap(),
        Kind::Unreachable,
        "two heartbeats",
    );
}

#[tokio::test]
async fn a_link_that_goes_silent_is_noticed_by_its_heartbeat_and_left() {
    let (stage, (first, second, addresses)) = (Stage::on_rabbitmq(), two_links());
    let client = client(&addresses, "address-shuffle-mode: none, requested-heartbeat: 2");
    let channel = client.channel(Purpose::Consume).await.unwrap();
    let mut deliveries = channel.consume(&consumer(&stage.queue("classic", &[]).await, "c", 1)).await.unwrap();
    first.freeze();
    assert_fails(timeout(PATIENCE, deliveries.next()).await.unwrap().unwrap(), Kind::Closed, "two heartbeats");
    client.channel(Purpose::Consume).await.unwrap();
    assert_eq!((first.attempts(), second.connections()), (1, 1));
}

#[tokio::test]
async fn heartbeats_go_on_while_the_runtime_is_blocked() {
    let (stage, client) = (Stage::on_rabbitmq(), client(&amqp_url(), "requested-heartbeat: 2"));
    let (queue, channel) = (stage.queue("classic", &[]).await, client.channel(Purpose::Consume).await.unwrap());
    let mut deliveries = channel.consume(&consumer(&queue, "c", 1)).await.unwrap();
    std::thread::sleep(Duration::from_secs(8));
    stage.fill(&queue, 1).await;
    assert_eq!(next(&mut deliveries).await.body, "0");
}

#[tokio::test]
async fn requests_and_closing_end_on_a_frozen_link() {
    let link = Link::to(&amqp_url());
    let client = client(&link.url(), "channel-rpc-timeout: 3s");
    let channel = client.channel(Purpose::Consume).await.unwrap();
    client.channel(Purpose::Publish).await.unwrap();
    link.freeze();
    assert_fails(channel.inspect_exchange("amq.direct").await, Kind::TimedOut, "exchange.declare");
    assert!(!channel.is_open());
    timeout(PATIENCE, client.close()).await.unwrap();
    link.thaw();
    eventually_eq("open connections", 0, async || link.connections()).await;
}

#[tokio::test]
async fn callers_share_one_connection_for_each_purpose_and_dropping_the_client_shuts_them() {
    let link = Link::to(&amqp_url());
    let client = client(&link.url(), "");
    let channels =
        join_all([Purpose::Consume, Purpose::Publish].repeat(10).into_iter().map(|it| client.channel(it))).await;
    assert!(channels.iter().all(Result::is_ok));
    assert_eq!(link.attempts(), 2);
    drop(client);
    eventually_eq("open connections", 0, async || link.connections()).await;
}

#[tokio::test]
async fn a_wrong_password_or_virtual_host_is_a_refused_login() {
    let wrong = client(&url_with(|uri| uri.authority.userinfo.password = "hunter2".to_owned()), "");
    let text = assert_fails(wrong.channel(Purpose::Consume).await, Kind::Login, "ACCESS_REFUSED");
    assert!(!format!("{text} {wrong:?}").contains("hunter2"));
    let lost = client(&url_with(|uri| uri.vhost = "nowhere".to_owned()), "");
    assert_fails(lost.channel(Purpose::Consume).await, Kind::Login, "nowhere");
}

#[tokio::test]
async fn a_port_that_speaks_another_protocol_is_named() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = client(&server.local_addr().unwrap().to_string(), "");
    let answering = std::thread::spawn(move || {
        let (mut socket, _) = server.accept().unwrap();
        socket.read_exact(&mut [0; 8]).unwrap();
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    });
    assert_fails(client.channel(Purpose::Consume).await, Kind::Unreachable, "Check the port");
    answering.join().unwrap();
}

#[tokio::test]
async fn a_wrong_password_or_virtual_host_fails_the_start_and_says_so() {
    for (url, words) in [
        (url_with(|uri| uri.authority.userinfo.password = "hunter2".to_owned()), "ACCESS_REFUSED"),
        (url_with(|uri| uri.vhost = "nowhere".to_owned()), "vhost nowhere"),
    ] {
        let error = draining(settings(&url, ""), "unused").start().await.unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_service_starts_while_the_broker_is_down_and_consumes_once_it_is_up() {
    let (link, queue) = (Link::to(&amqp_url()), unique_name("late"));
    link.refuse();
    let service = draining(settings(&link.url(), ""), &queue).start().await.unwrap();
    let names_the_address = |reason: &String| reason.contains(&link.port().to_string());
    eventually("a reason", async || service.status().listeners[0].reason.as_ref().is_some_and(names_the_address)).await;
    assert!(!service.status().listeners[0].state.is_ready());
    link.accept();
    timeout(PATIENCE, service.ready()).await.unwrap().unwrap();
    round_trip(&service, &queue).await;
    service.shutdown().await.unwrap();
}
