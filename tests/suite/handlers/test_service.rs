//! `rabbit_listener::testing`, as a user's unit tests use it.

use std::time::Duration;

use rabbit_listener::{DeadLetterReason, prelude::*, testing::TestService};

const QUEUE: &str = "work";

async fn start(yaml: &str, listener: Listener) -> TestService {
    let settings = Settings::from_yaml(&format!("rabbitmq.listener.simple: {{ {yaml} }}")).unwrap();
    TestService::start(ContainerFactory::new(settings).without_annotated().listener(listener)).await.unwrap()
}

fn text(body: &str) -> Message {
    Message::text(body).to_queue(QUEUE)
}

#[rabbit_listener(queue = "test_service.annotated")]
async fn doubles_in_a_test(Json(number): Json<u32>) -> Json<u32> {
    Json(2 * number)
}

#[tokio::test(start_paused = true)]
async fn an_annotated_function_answers_on_a_queue_that_nobody_declared() {
    let factory = ContainerFactory::new(Settings::default()).only(["doubles_in_a_test"]);
    let service = TestService::start(factory).await.unwrap();
    let report = service.request(Message::json(&21).unwrap().to_queue("test_service.annotated")).await;
    assert_eq!((report.reply().json::<u32>(), report.succeeded()), (42, 1));
}

#[tokio::test(start_paused = true)]
async fn the_paused_clock_skips_backoff_in_memory_and_on_the_broker() {
    let retry = "concurrency: 2, retry: { max-attempts: 4, initial-interval: 5s, multiplier: 12, max-interval: 1h }";
    let service = start(retry, Listener::new("work", QUEUE, async || Err::<(), _>("down"))).await;
    let report = service.send(text("a")).await;

    let attempts: Vec<_> = report.attempts.iter().map(|it| (it.meta.attempt(), it.at.as_secs())).collect();
    assert_eq!(attempts, [(1, 0), (2, 5), (3, 65), (4, 785)]);
    assert_eq!(report.errors(), ["down"; 4]);
    let [letter] = &report.dead_letters[..] else { panic!("{report:?}") };
    assert_eq!((letter.reason, &*letter.error), (DeadLetterReason::Exhausted, "down"));
    assert_eq!(service.broker().ready("work.dlq").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn each_report_holds_only_what_is_new() {
    let skip_b = async |body: String| (body == "b").then_some(Skipped::Duplicate);
    let service = start("", Listener::new("work", QUEUE, skip_b).declare()).await;
    assert_eq!(service.send_all([text("a"), text("a")]).await.succeeded(), 2);
    let report = service.send(text("b")).await;
    assert_eq!((report.succeeded(), report.skipped()), (0, vec![Skipped::Duplicate]));
}

#[tokio::test(start_paused = true)]
async fn what_a_handler_publishes_to_other_services_is_reported() {
    let forward = async |body: String, publisher: Publisher| {
        publisher.send(Message::text(&body).to("elsewhere", "seen")).await?;
        publisher.send(Message::text(body).to_queue("another.queue")).await
    };
    let report = start("", Listener::new("work", QUEUE, forward)).await.send(text("a")).await;

    let published: Vec<_> = report.published.iter().map(|it| (&*it.exchange, &*it.routing_key, it.text())).collect();
    assert_eq!(published, [("elsewhere", "seen", "a".into()), ("", "another.queue", "a".into())]);
    assert_eq!(report.succeeded(), 1);
}

#[tokio::test(start_paused = true)]
async fn settling_waits_for_a_late_ack_and_for_a_handler_whose_message_is_already_acked() {
    let late = async |ack: Ack| {
        tokio::spawn(async {
            tokio::time::sleep(Duration::from_secs(60)).await;
            ack.ack();
        });
    };
    assert_eq!(start("", Listener::new("work", QUEUE, late)).await.send(text("a")).await.succeeded(), 1);

    let slow = async |meta: Meta| {
        tokio::time::sleep(Duration::from_secs(60)).await;
        if meta.attempt() == 1 { Err("once") } else { Ok(()) }
    };
    let service = start("acknowledge-mode: none", Listener::new("work", QUEUE, slow)).await;
    assert_eq!(service.send(text("a")).await.succeeded(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plain_function_and_a_private_queue_are_waited_for() {
    let service = start("", Listener::without_queue("work", |_: String| ()).bind("news", "#")).await;
    assert_eq!(service.send(Message::text("a").to("news", "today")).await.succeeded(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_binding_that_others_make_can_be_added() {
    let service = start("", Listener::new("work", QUEUE, async || ()).on_key("order.*")).await;
    service.bind(QUEUE, "shop", "#").await;
    let report = service.send_all(["order.paid", "login"].map(|key| Message::text("").to("shop", key))).await;
    assert_eq!((report.succeeded(), report.dead_letters[0].meta.routing_key()), (1, "login"));
}

#[tokio::test(start_paused = true)]
async fn the_messages_of_a_paused_listener_are_not_waited_for() {
    let service = start("", Listener::new("work", QUEUE, async || ())).await;
    service.containers().pause("work").await.unwrap();
    assert_eq!(service.send(text("a")).await.attempts.len(), 0);
    service.containers().resume("work").unwrap();
    assert_eq!(service.settle().await.succeeded(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_an_attempt_too() {
    let service = start("", Listener::new("work", QUEUE, async |body: String| assert_eq!(body, ""))).await;
    assert_eq!(service.send(text("a")).await.errors().len(), 3);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = r#"The queues are ["work", "work.dlq"]"#)]
async fn a_misspelt_queue_fails_the_test_and_names_the_real_ones() {
    start("", Listener::new("work", QUEUE, async || ())).await.send(Message::text("a").to_queue("wrok")).await;
}

#[tokio::test(start_paused = true)]
async fn a_missing_state_fails_the_start_as_it_would_in_production() {
    let listener = Listener::new("work", QUEUE, async |_: State<u8>| ());
    let factory = ContainerFactory::new(Settings::default()).without_annotated().listener(listener);
    assert!(TestService::start(factory).await.unwrap_err().to_string().contains("needs a state of type `u8`"));
}
