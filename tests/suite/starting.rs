//! What a start checks, and what it says.

use rabbit_listener::{prelude::*, status::ListenerState};
use testbed::{QueueType::Quorum, Signal, eventually_eq};
use tests::script::{Job, job};

use crate::rig::*;

#[derive(Clone)]
struct Bank;

#[rabbit_listener(queue = "${payments.queue:work}", factory = "payment", concurrency = "2-4")]
async fn starting_charge(Json(job): Json<Job>, meta: Meta, State(record): State<Record>) -> Result<(), Failure> {
    record.run(job, meta).await
}

#[rabbit_listener(id = "starting-refund", queues = ["refunds", "more.refunds"], prefetch = 3)]
fn refund(_: Bytes, _: State<Bank>) {}

async fn problems(factory: ContainerFactory) -> Vec<String> {
    factory.start().await.unwrap_err().problems().to_vec()
}

fn assert_each_said(problems: &[String], expected: &[&[&str]]) {
    for words in expected {
        let says = |problem: &String| words.iter().all(|word| problem.contains(word));
        assert!(problems.iter().any(says), "{words:?} is not in {problems:#?}");
    }
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
}

#[tokio::test]
async fn an_annotated_function_takes_its_settings_in_the_stated_precedence() {
    let rig = Rig::new(Quorum).await;
    let more = "factories.payment: { concurrency: 9, prefetch: 5, retry.max-attempts: 7 }\n  \
                listeners.starting_charge: { max-concurrency: 6 }";
    let file =
        format!("payments.queue: {}\n{}", rig.queue, yaml(&rig.link.url(), "prefetch: 1, handler-timeout: 9s", more));
    let factory = ContainerFactory::new(Settings::from_yaml(&file).unwrap()).state(rig.record.clone());
    let containers = factory.only(["starting_charge"]).start().await.unwrap();
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    assert!(rig.record.calls()[0].meta.consumer_tag().contains("starting_charge"));

    let in_force = containers.settings_in_force("starting_charge").unwrap();
    let value = |key| in_force.iter().find(|setting| setting.key == key).unwrap().value.clone();
    assert_eq!(["concurrency", "max-concurrency", "prefetch", "handler-timeout"].map(value), ["2", "6", "5", "9s"]);
    rig.wait_for_consumers(2).await;
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn all_problems_are_reported_together_before_any_connection() {
    let model = Model::default();
    let more = "listeners: { starting_charge: { max-concurrency: 1 }, acking: { acknowledge-mode: auto } }\n  \
                factories.payment.prefetch: 1";
    let factory = ContainerFactory::new(Settings::from_yaml(&yaml("localhost", "", more)).unwrap())
        .broker(model.broker.client())
        .listener(model.record.listener("twice").queue("a"))
        .listener(model.record.listener("twice").queue("b"))
        .listener(model.record.listener("nowhere"))
        .listener(model.record.listener("unknown").queue("a").factory("paymnet"))
        .listener(model.record.listener("quorum").queue("a").declare().exclusive())
        .listener(Listener::new("acking", "a", async |ack: Ack| ack.ack()))
        .only(["starting_charge", "starting-refund", "twice", "nowhere", "unknown", "quorum", "acking", "typo"]);
    let expected: &[&[&str]] = &[
        &["starting_charge", "max-concurrency"],
        &["starting_charge", "Record", ".state("],
        &["starting-refund", "Bank", ".state("],
        &["twice", "two handlers have this id"],
        &["nowhere", "no queue"],
        &["paymnet", "payment"],
        &["quorum", "exclusive"],
        &["acking", "`Ack`"],
        &["only", "typo"],
    ];
    assert_each_said(&problems(factory).await, expected);
    assert_eq!(model.broker.connection_attempts(), 0);
}

#[tokio::test]
async fn a_start_with_no_listeners_says_how_a_library_is_linked() {
    assert_each_said(&problems(Model::default().factory("", "")).await, &[&["no listeners", "as _;"]]);
}

#[tokio::test]
async fn missing_queues_fail_the_start_and_are_named_unless_that_is_turned_off() {
    let rig = Rig::without_queue().await;
    let listener = || rig.listener().queue(format!("{}.too", rig.queue));
    let said = problems(rig.factory("", "").listener(listener())).await;
    assert_each_said(&said, &[&[&format!("{:?}", rig.queue), ".too", "missing-queues-fatal"]]);
    assert!(!rig.client.exists(&rig.dlq()).await);

    let containers = rig.start_with("missing-queues-fatal: false", listener()).await;
    assert!(!containers.status().is_ready() && status(&containers).reason.unwrap().contains(&rig.queue));
    rig.client.declare(&rig.queue, Quorum).await;
    containers.ready().await.unwrap();
    rig.publish([job(0)]).await;
    rig.record.wait_for_done(1).await;
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn a_broker_that_is_down_does_not_fail_the_start() {
    let rig = Rig::new(Quorum).await;
    rig.link.refuse();
    let containers = rig.start("").await;
    eventually_eq("the state", ListenerState::Unavailable, async || status(&containers).state).await;
    rig.link.accept();
    containers.ready().await.unwrap();
    assert!(rig.client.exists(&rig.dlq()).await);
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test]
async fn one_log_line_says_what_is_in_force() {
    let rig = Rig::new(Quorum).await;
    let mut service = rig.spawn("concurrency: 2-5, prefetch: 7, retry.max-attempts: 4");
    let line = service.wait_for_line("listener work: started").await;
    for part in [&rig.queue, "concurrency 2-5", "prefetch 7", "ordering none", "4 attempts", &rig.dlq()] {
        assert!(line.contains(part), "{part} is not in {line}");
    }
    service.signal(Signal::TERM);
    assert!(service.wait().await.success());
}

#[tokio::test]
async fn a_wrong_setting_ends_the_process_with_the_file_the_key_and_the_remedy() {
    let rig = Rig::without_queue().await;
    let mut service = rig.spawn("prefech: 7");
    assert_eq!(service.wait().await.code(), Some(1));
    let line = service.wait_for_line("prefech").await;
    assert!(line.contains(".yml") && line.contains("prefetch"), "{line}");
}
