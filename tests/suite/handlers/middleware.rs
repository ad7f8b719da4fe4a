//! Layers, hooks, events and users' own arguments.

use std::time::Duration;

use rabbit_listener::{
    extend::{Call, CallService, FromCall, Layer, Outcome, Service, around},
    prelude::*,
    status::EventKind,
};
use tokio::time::sleep;
use tower::{limit::GlobalConcurrencyLimitLayer, timeout::TimeoutLayer};

use super::{Desk, Noted, Notes, cause, json};

fn noting(name: &'static str) -> impl Layer<CallService, Service = CallService> + Send + Sync {
    around(move |call, inner| {
        call.state::<Notes<String>>().unwrap().push(format!("{name} around {}", call.meta().listener_id()));
        inner.call(call)
    })
}

#[tokio::test]
async fn a_layer_wraps_every_listener_or_one_and_later_layers_are_outermost() {
    let (desk, other) = (Desk::new().await, Desk::new().await);
    let factory = desk.factory("").listener(desk.listener(async || ()).layer(noting("own")));
    let factory = factory.listener(Listener::new("other", &other.rig.queue, async || ()));
    let containers = factory.layer(noting("all")).layer_for("work", noting("named")).start().await.unwrap();

    desk.send([json(1)]).await;
    desk.notes.at_least(3).await;
    other.send([json(1)]).await;
    let expected = ["named around work", "all around work", "own around work", "all around other"];
    assert_eq!(desk.notes.at_least(4).await, expected);
    containers.shutdown().await.unwrap();
}

#[tokio::test]
async fn towers_own_layers_work_and_a_failure_keeps_its_class_through_them() {
    let desk = Desk::new().await;
    desk.send(["slow", "bad"].map(Message::text)).await;
    let handler = async |body: String| {
        if body == "slow" {
            std::future::pending::<()>().await;
        }
        Err::<(), _>(Failure::permanent("never"))
    };
    let factory = desk.factory("").listener(desk.listener(handler)).layer(TimeoutLayer::new(Duration::from_millis(50)));
    desk.finish(&factory.start().await.unwrap(), 2).await;

    let causes: Vec<_> = desk.rig.dead_letters(2).await.iter().map(cause).collect();
    assert_eq!(causes, ["exhausted: request timed out", "permanent: never"]);
}

#[tokio::test]
async fn a_layer_that_is_not_ready_holds_calls_back() {
    let desk = Desk::new().await;
    desk.send((0..8).map(json)).await;
    let handler = async |notes: Noted| {
        notes.push("in".into());
        sleep(Duration::from_millis(5)).await;
        notes.push("out".into());
    };
    let factory = desk.factory("concurrency: 4").listener(desk.listener(handler));
    desk.finish(&factory.layer(GlobalConcurrencyLimitLayer::new(1)).start().await.unwrap(), 8).await;
    assert_eq!(desk.notes.all(), ["in", "out"].repeat(8));
}

struct Tenant(String);

impl FromCall for Tenant {
    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        call.take().ok_or_else(|| Failure::permanent("no tenant"))
    }
}

#[tokio::test]
async fn a_layer_can_skip_a_message_or_attach_a_value_for_an_extractor() {
    let desk = Desk::new().await;
    desk.send([json(1).header("tenant", "acme"), json(2).header("tenant", "closed"), json(3)]).await;
    let tenants = around(|mut call, inner| {
        match call.meta().header::<String>("tenant") {
            Some(name) if name == "closed" => {
                return Box::pin(async { Ok(Outcome::Skipped(Skipped::Outdated).into()) });
            }
            Some(name) => call.insert(Tenant(name)),
            None => {}
        }
        inner.call(call)
    });
    let listener = desk.listener(async |Tenant(name): Tenant, notes: Noted| notes.push(name)).layer(tenants);
    desk.finish(&desk.factory("").listener(listener).start().await.unwrap(), 3).await;

    assert_eq!(desk.notes.all(), ["acme"]);
    assert_eq!(cause(&desk.rig.dead_letters(1).await[0]), "permanent: no tenant");
}

#[tokio::test]
async fn one_hook_reclassifies_each_failure_and_another_sees_each_dead_letter() {
    let desk = Desk::new().await;
    desk.send(["x", "0"].map(Message::text)).await;
    let handler = async |body: String| Err::<(), Failure>(format!("{} is down", body.parse::<u8>()?).into());
    let (failures, letters) = (desk.notes.clone(), desk.notes.clone());
    let factory = desk.factory("retry.max-attempts: 2").listener(desk.listener(handler));
    let factory = factory.on_failure(move |meta, failure| {
        failures.push(format!("attempt {}", meta.attempt()));
        if failure.find::<std::num::ParseIntError>().is_some() { failure.into_permanent() } else { failure }
    });
    let factory =
        factory.on_dead_letter(move |letter| letters.push(format!("{} {:?}", letter.reason, letter.meta.raw_body())));
    desk.finish(&factory.start().await.unwrap(), 2).await;

    assert_eq!(desk.notes.all(), ["attempt 1", "permanent b\"x\"", "attempt 1", "attempt 2", "exhausted b\"0\""]);
}

#[tokio::test]
async fn events_tell_of_start_idleness_scaling_failure_recovery_and_stop() {
    let desk = Desk::new().await;
    let handler = async |body: String| {
        sleep(Duration::from_millis(20)).await;
        if body == "bad" { Err(Failure::permanent("never")) } else { Ok(()) }
    };
    let containers = desk.start("max-concurrency: 4, idle-event-interval: 100ms", handler).await;
    assert!(matches!(desk.rig.record.events()[0], EventKind::Started { .. }));
    let mut events = containers.events();
    let mut expect = async |name: &str| {
        let found = async {
            while let Some(event) = events.next().await {
                assert_eq!(event.listener.as_deref(), Some("work"));
                if serde_json::to_value(event).unwrap()["event"] == name {
                    return;
                }
            }
            panic!("the events ended before {name}");
        };
        tokio::time::timeout(testbed::PATIENCE, found).await.expect(name);
    };

    expect("idle").await;
    desk.send([Message::text("bad")]).await;
    expect("failed").await;
    expect("dead-lettered").await;
    desk.send((0..100).map(json)).await;
    expect("scaled").await;
    desk.rig.link.cut();
    expect("unavailable").await;
    expect("recovered").await;
    containers.shutdown().await.unwrap();
    expect("stopped").await;
}
