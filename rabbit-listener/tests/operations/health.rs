use rabbit_listener::prelude::*;
use reqwest::Method;
use serde_json::json;
use testbed::{Client, Link, Port, QueueType, amqp_url, eventually_eq};

use crate::served::{Served, answer, request, settings};

#[tokio::test]
async fn readiness_follows_the_queue_and_liveness_does_not() {
    let served = Served::start(&[], |queue| Listener::new("watched", queue, async || ())).await;
    assert_eq!(served.get("/health/ready").await, (200, json!({ "status": "up" })));

    served.broker.delete(&served.queue).await;
    eventually_eq("readiness", 503, async || served.get("/health/ready").await.0).await;
    let reasons = served.get("/health/ready").await.1["reasons"].to_string();
    assert!(reasons.contains("listener watched") && reasons.contains(&served.queue), "{reasons}");
    assert_eq!(served.get("/health/live").await.0, 200);

    served.broker.declare(&served.queue, QueueType::Classic).await;
    eventually_eq("readiness", 200, async || served.get("/health/ready").await.0).await;
    served.containers.shutdown().await.unwrap();
    assert_eq!(served.get("/health/live").await.0, 0);
}

#[tokio::test]
async fn a_lost_broker_is_not_ready_until_it_is_back() {
    let link = Link::to(&amqp_url());
    let served = Served::start(&[("addresses", &link.url())], |queue| Listener::new("cut", queue, async || ())).await;
    link.refuse();
    link.cut();
    eventually_eq("readiness", 503, async || served.get("/health/ready").await.0).await;
    link.accept();
    eventually_eq("readiness", 200, async || served.get("/health/ready").await.0).await;
}

#[tokio::test]
async fn a_standby_is_ready() {
    let active = Served::start(&[], |queue| Listener::new("active", queue, async || ()).exclusive()).await;
    let standby = Served::start(&[], |_| Listener::new("standby", &active.queue, async || ()).exclusive()).await;
    assert_eq!(standby.get("/listeners/standby").await.1["state"], "standby");
    assert_eq!(standby.get("/health/ready").await.0, 200);
}

#[tokio::test]
async fn probes_are_answered_while_the_start_waits_for_the_broker() {
    let (link, port) = (Link::to(&amqp_url()), Port::reserve().unwrap());
    let queue = Client::connect().await.fresh_queue("admin", QueueType::Classic).await;
    link.freeze();
    let factory = ContainerFactory::new(settings(&port).with("addresses", link.url()).unwrap());
    let starting = tokio::spawn(factory.listener(Listener::new("slow", queue, async || ())).start());
    let get = async |path| answer(request(&port, Method::GET, path)).await;

    eventually_eq("liveness", 200, async || get("/health/live").await.0).await;
    assert_eq!(get("/health/ready").await, (503, json!({ "error": "the service is starting" })));
    link.thaw();
    starting.await.unwrap().unwrap();
    eventually_eq("readiness", 200, async || get("/health/ready").await.0).await;
}

#[tokio::test]
async fn an_address_in_use_fails_the_start() {
    let served = Served::start(&[], |queue| Listener::new("first", queue, async || ())).await;
    let second = ContainerFactory::new(settings(&served.port)).listener(Listener::new("second", "q", async || ()));
    let error = second.start().await.unwrap_err().to_string();
    assert!(error.contains(&served.port.to_string()) && error.contains("rabbitmq.admin.address"), "{error}");
}
