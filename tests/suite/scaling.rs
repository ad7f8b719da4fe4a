//! Workers, consumers and the window.

use std::time::Duration;

use rabbit_listener::{
    prelude::*,
    status::{Bottleneck, EventKind},
};
use testbed::{
    QueueType::{Classic, Quorum},
    eventually, eventually_eq,
};
use tests::script::{Fault, job};
use tokio::time::{Instant, sleep};

use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(flavor = "multi_thread")]
async fn the_brokers_consumer_count_follows_a_burst_and_nothing_is_handled_twice() {
    for kind in [Classic, Quorum] {
        let rig = Rig::new(kind).await;
        let containers = rig.start("concurrency: 3, max-concurrency: 24, scale-down-delay: 1s").await;
        rig.wait_for_consumers(3).await;
        tokio::join!(rig.publish((0..2400).map(|id| job(id).takes(50))), rig.wait_for_consumers(24));
        rig.record.wait_for_done(2400).await;
        rig.wait_for_consumers(3).await;
        rig.stop_leaving(&containers, 0).await;
        assert_eq!(sorted(rig.record.started()), up_to(2400));
    }
}

#[tokio::test(start_paused = true)]
async fn the_maximum_comes_within_a_second_and_the_minimum_soon_after_the_delay() {
    for (prefetch, millis) in [("auto", 20), ("1", 20), ("250", 20), ("auto", 3000), ("1", 3000)] {
        let model = Model::with((0..if millis > 20 { 100 } else { 3000 }).map(|id| job(id).takes(millis))).await;
        let containers = model.start(&format!("concurrency: 1-20, prefetch: {prefetch}")).await;
        sleep(SECOND).await;
        assert_eq!(model.broker.consumers("work"), 20, "prefetch {prefetch}, {millis} ms");
        eventually_eq("the messages left", 0, async || model.left("work")).await;
        sleep(8 * SECOND).await;
        assert!(model.broker.consumers("work") > 1);
        sleep(4 * SECOND).await;
        assert_eq!((model.broker.consumers("work"), status(&containers).workers), (1, 1));
    }
}

#[tokio::test]
async fn a_numeric_prefetch_is_obeyed() {
    for (settings, window) in
        [("concurrency: 3, prefetch: 5", 15), ("prefetch: 7", 7), ("concurrency: 2-40, prefetch: 2", 80)]
    {
        let rig = Rig::new(Quorum).await;
        rig.publish((0..200).map(|id| job(id).once(Fault::Hang))).await;
        let containers = rig.start(&format!("{settings}, shutdown-timeout: 100ms")).await;
        rig.wait_for_ready(200 - window).await;
        eventually_eq("the messages held", window as usize, async || status(&containers).unacked).await;
        sleep(SECOND / 2).await;
        assert_eq!(rig.client.ready(&rig.queue).await, 200 - window, "{settings}");
        rig.stop_leaving(&containers, 200).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_message_strands_nothing_behind_it() {
    let model = Model::with((0..100).map(|id| job(id).takes(if id == 0 { 60_000 } else { 10 }))).await;
    model.start("concurrency: 2, prefetch: 250").await;
    sleep(2 * SECOND).await;
    assert_eq!((model.record.done().len(), model.left("work")), (99, 1));
}

#[tokio::test(start_paused = true)]
async fn auto_prefetch_leaves_a_slow_instance_only_what_it_is_about_to_handle() {
    let model = Model::with((0..1000).map(|id| job(id).takes(2000))).await;
    model.start("concurrency: 4").await;
    sleep(20 * SECOND).await;
    assert!((4..=12).contains(&model.broker.unacked("work")), "{}", model.broker.unacked("work"));
}

#[tokio::test(flavor = "multi_thread")]
async fn auto_prefetch_stays_inside_its_byte_budget_when_sizes_jump() {
    const LARGE: usize = 100_000;
    let rig = Rig::new(Classic).await;
    rig.publish((0..5000).map(job)).await;
    rig.publish((5000..5300).map(|id| job(id).takes(20).json() + &" ".repeat(LARGE))).await;
    let containers = rig.start("concurrency: 4, max-buffered-bytes: 2MB").await;
    let mut most = 0;
    eventually("all to be handled", async || {
        most = most.max(status(&containers).buffered_bytes);
        status(&containers).counts.succeeded == 5300
    })
    .await;
    assert!(most < (2 << 20) + 5 * LARGE as u64, "{most} bytes");
    rig.stop_leaving(&containers, 0).await;
    assert_eq!(sorted(rig.record.started()), up_to(5300));
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_takes_minutes_keeps_no_message_until_the_consumer_timeout() {
    for settings in ["", "concurrency: 2"] {
        let model = Model::with((0..30).map(|id| job(id).takes(9 * 60_000))).await;
        let containers = model.start(settings).await;
        sleep(3600 * SECOND).await;
        let workers = usize::from(status(&containers).workers);
        assert!(model.broker.unacked("work") <= 2 * workers, "{settings}: {}", model.broker.unacked("work"));
        assert!(status(&containers).buffer_time.p99 < 1260 * SECOND);
        assert_eq!(distinct(model.record.started()).len(), model.record.started().len());
        let shrunk = model.record.events().iter().filter(|it| matches!(it, EventKind::WindowShrunk { .. })).count();
        assert_eq!(shrunk, usize::from(workers == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn one_stall_of_a_fast_handler_does_not_shrink_an_ordered_window() {
    let model = Model::with((0..500).map(|id| job(id).takes(if id == 50 { 10 * 60_000 } else { 100 }))).await;
    model.start("").await;
    sleep(900 * SECOND).await;
    assert_eq!(model.record.done(), up_to(500));
    assert!(!model.record.events().iter().any(|it| matches!(it, EventKind::WindowShrunk { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_spaces_calls_and_retries_spend_it() {
    let model = Model::with((0..100).map(|id| job(id).fails(1))).await;
    let began = Instant::now();
    model.start(&format!("concurrency: 8, rate-limit: 20/s, {QUICK_RETRY}")).await;
    model.record.wait_for_done(100).await;
    let calls = model.record.calls();
    assert!(calls.windows(21).all(|calls| calls[20].started - calls[0].started >= SECOND * 99 / 100));
    assert!(calls.len() == 200 && began.elapsed() < 11 * SECOND);
}

async fn two_listeners(model: &Model, simple: &str, limit: &str) -> Containers {
    let factory = model.factory(&format!("limit: shared, {simple}"), &format!("limits.shared: {{ {limit} }}"));
    let [work, other] = ["work", "other"].map(|id| model.record.listener(id).queue(id));
    factory.listener(work).listener(other).start().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_shared_limit_caps_calls_serves_both_listeners_and_leaves_the_backlog_on_the_broker() {
    let model = Model::with((0..2000).map(|id| job(id).takes(100))).await;
    model.publish("other", (2000..4000).map(|id| job(id).takes(100))).await;
    let containers = two_listeners(&model, "concurrency: 5-50", "max-concurrency: 3").await;
    sleep(10 * SECOND).await;
    let (done, calls) = (model.record.done(), model.record.calls());
    assert!((290..=300).contains(&done.len()), "{}", done.len());
    assert!(calls.windows(4).all(|calls| calls[3].started - calls[0].started >= SECOND / 10));
    assert!((100..200).contains(&done.iter().filter(|&&id| id < 2000).count()));
    assert!(model.broker.unacked("work") <= 30, "{}", model.broker.unacked("work"));
    assert_eq!(status(&containers).bottleneck, Bottleneck::Limit);
    assert!(matches!(&model.record.events()[0], EventKind::Started { settings } if settings.contains("per process")));
}

#[tokio::test(start_paused = true)]
async fn a_request_to_back_off_holds_the_whole_limit() {
    let model = Model::with([job(0).once(Fault::BackOff(8 * SECOND))]).await;
    model.publish("other", []).await;
    two_listeners(&model, "concurrency: 2", "rate-limit: 100/s").await;
    sleep(SECOND).await;
    model.publish("other", [job(1)]).await;
    model.record.wait_for_done(2).await;
    assert_eq!((model.record.calls_of(1)[0].started - model.record.calls()[0].started).as_secs(), 8);
}

#[tokio::test(start_paused = true)]
async fn the_status_names_what_holds_a_listener_back_and_the_workers_that_a_rate_needs() {
    let cases = [
        ("concurrency: 2", 0, Bottleneck::NoMessages),
        ("concurrency: 2", 500, Bottleneck::Workers),
        ("concurrency: 8, ordering: strict", 2000, Bottleneck::Order),
        ("concurrency: 8, rate-limit: 5/s", 500, Bottleneck::Limit),
    ];
    for (settings, messages, bottleneck) in cases {
        let model = Model::with((0..messages).map(|id| job(id).takes(100))).await;
        let containers = model.start(settings).await;
        sleep(5 * SECOND).await;
        let status = status(&containers);
        assert_eq!(status.bottleneck, bottleneck, "{settings}");
        assert_eq!(status.workers_for(95.0), (messages > 0).then_some(10));
    }
}

#[tokio::test]
async fn the_status_names_the_window_when_workers_wait_for_a_far_broker() {
    let rig = Rig::new(Classic).await;
    rig.publish((0..5000).map(job)).await;
    rig.link.delay(Duration::from_millis(20));
    let containers = rig.start("concurrency: 2, prefetch: 2").await;
    eventually_eq("the bottleneck", Bottleneck::Window, async || status(&containers).bottleneck).await;
    containers.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn idle_events_come_at_their_interval_and_only_without_messages() {
    let model = Model::with((0..50).map(|id| job(id).takes(100))).await;
    model.start("idle-event-interval: 2s, prefetch: 1").await;
    let idle = || model.record.events().iter().filter(|event| matches!(event, EventKind::Idle { .. })).count();
    model.record.wait_for_done(50).await;
    assert_eq!(idle(), 0);
    sleep(7 * SECOND).await;
    assert_eq!(idle(), 3);
}
