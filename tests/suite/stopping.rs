//! A stop loses nothing and repeats nothing.

use std::time::Duration;

use rabbit_listener::{
    prelude::*,
    status::{EventKind, ListenerState, ListenerStatus},
};
use testbed::{
    QueueType::{self, Classic, Quorum},
    Signal, eventually, eventually_eq,
};
use tests::script::{Fault, job};
use tokio::time::{Instant, sleep};

use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);

async fn four_sigterms_during_a_backlog(kind: QueueType, settings: &str) -> Vec<u32> {
    let rig = Rig::new(kind).await;
    // A pause now and then keeps the backlog from running out before the last signal.
    rig.publish((0..30_000).map(|id| job(id).takes(if id % 100 == 0 { 20 } else { 0 }))).await;
    let mut services = Vec::new();
    for round in 0..5 {
        let (mut service, before) = (rig.spawn(settings), done_by(&services).len());
        let share = if round < 4 { 1500 } else { 30_000 - before };
        eventually("its share", async || service.stdout().len() >= 2 * share).await;
        service.signal(Signal::TERM);
        assert_eq!(service.wait().await.code(), Some(0));
        services.push(service);
        let handled = done_by(&services).len() as u32;
        assert!(round == 4 || handled < 30_000);
        rig.wait_for_ready(30_000 - handled).await;
    }
    ids(&done_by(&services))
}

#[tokio::test(flavor = "multi_thread")]
async fn four_sigterms_during_a_backlog_keep_the_default_listener_in_order_and_repeat_nothing() {
    assert_eq!(four_sigterms_during_a_backlog(Quorum, "").await, up_to(30_000));
}

#[tokio::test(flavor = "multi_thread")]
async fn four_sigterms_during_a_backlog_repeat_nothing_with_many_workers() {
    for kind in [Quorum, Classic] {
        assert_eq!(sorted(four_sigterms_during_a_backlog(kind, "concurrency: 2-4").await), up_to(30_000));
    }
}

#[tokio::test]
async fn a_running_handler_finishes_and_its_ack_lands_before_the_exit() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).takes(3000), job(1)]).await;
    let mut service = rig.spawn("");
    service.wait_for_line("start 0").await;
    service.signal(Signal::TERM);
    assert!(service.wait().await.success());
    assert_eq!(ids(&reports(&service, "done")), [0]);
    rig.wait_for_ready(1).await;
    assert_eq!(rig.client.take_texts(&rig.queue).await, [job(1).json()]);
}

#[tokio::test]
async fn a_second_interrupt_ends_the_process_at_once() {
    let rig = Rig::new(Quorum).await;
    rig.publish([job(0).once(Fault::Hang)]).await;
    let mut service = rig.spawn("shutdown-timeout: 1h");
    service.wait_for_line("start 0").await;
    service.signal(Signal::INT);
    service.wait_for_line("stopping").await;
    service.signal(Signal::INT);
    assert_eq!(service.wait().await.code(), Some(130));
    rig.wait_for_ready(1).await;
}

#[tokio::test]
async fn a_stop_ends_by_its_timeout_when_the_broker_is_frozen_or_down() {
    for is_frozen in [true, false] {
        let rig = Rig::new(Quorum).await;
        rig.publish((0..500).map(|id| job(id).takes(10))).await;
        let mut service = rig.spawn("concurrency: 4, shutdown-timeout: 2s");
        service.wait_for_line("done").await;
        if is_frozen {
            rig.link.freeze();
        } else {
            rig.link.refuse();
            rig.link.cut();
        }
        let began = Instant::now();
        service.signal(Signal::TERM);
        assert!(service.wait().await.success());
        // Far below every other limit that could have ended it.
        assert!(began.elapsed() < 8 * SECOND, "{:?}", began.elapsed());
    }
}

#[tokio::test]
async fn a_signal_during_a_start_that_hangs_ends_the_process() {
    let rig = Rig::new(Quorum).await;
    rig.link.freeze();
    let mut service = rig.spawn("");
    eventually("a connection", async || rig.link.attempts() > 0).await;
    service.signal(Signal::TERM);
    assert!(service.wait().await.success());
    assert!(!service.recent_output().contains("started"));
}

#[tokio::test(start_paused = true)]
async fn the_buffer_is_worked_through_for_half_the_timeout_unless_ordered_or_forced() {
    for (settings, handled) in
        [("ordering: none", 11), ("ordering: none, force-stop: true", 1), ("ordering: strict", 1)]
    {
        let model = Model::with((0..100).map(|id| job(id).takes(1000))).await;
        let containers = model.start(&format!("prefetch: 50, {settings}")).await;
        sleep(SECOND / 2).await;
        containers.shutdown().await.unwrap();
        assert_eq!(
            (model.record.done().len(), model.broker.ready("work").len()),
            (handled, 100 - handled),
            "{settings}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn slow_listeners_stop_together_and_one_that_hangs_is_left_at_the_timeout() {
    let model = Model::with([job(99).once(Fault::Hang)]).await;
    let mut factory = model.factory("shutdown-timeout: 5s", "").listener(model.record.listener("work").queue("work"));
    for id in 0..20 {
        model.publish(&format!("q{id}"), [job(id).takes(3000)]).await;
        factory = factory.listener(model.record.listener(&format!("l{id}")).queue(format!("q{id}")));
    }
    let containers = factory.start().await.unwrap();
    model.record.wait_for_calls(21).await;
    let began = Instant::now();
    containers.shutdown().await.unwrap();
    assert_eq!((began.elapsed().as_secs(), model.record.done().len(), model.broker.ready("work").len()), (5, 20, 1));
    assert!(model.record.events().contains(&EventKind::Stopped { unfinished: 1 }));
    assert!(containers.ready().await.is_err() && containers.events().next().await.is_none());
}

#[tokio::test]
async fn no_listener_waits_for_another_before_it_stops() {
    let rig = Rig::without_queue().await;
    // No call ends before every listener is stopping.
    let (all_stop, stopping) = tokio::sync::watch::channel(false);
    let (mut factory, mut queues) = (rig.factory("shutdown-timeout: 1h", ""), Vec::new());
    for id in 0..10 {
        let (queue, stopping) = (rig.client.fresh_queue("slow", Classic).await, stopping.clone());
        rig.client.publish(&queue, ["running", "buffered"]).await;
        let handler = move || {
            let mut stopping = stopping.clone();
            async move { stopping.wait_for(|&all| all).await.map(drop) }
        };
        factory = factory.listener(Listener::new(format!("l{id}"), &queue, handler));
        queues.push(queue);
    }
    let containers = factory.start().await.unwrap();
    let all = |holds: fn(&ListenerStatus) -> bool| containers.status().listeners.iter().all(holds);
    eventually("a call in each", async || all(|it| it.busy == 1)).await;
    let (stopped, ()) = tokio::join!(containers.shutdown(), async {
        eventually("each to be stopping", async || all(|it| it.state == ListenerState::Stopping)).await;
        all_stop.send_replace(true);
    });
    stopped.unwrap();
    for queue in &queues {
        eventually_eq("the messages left", 1, async || rig.client.ready(queue).await).await;
    }
}

#[tokio::test]
async fn a_handler_may_pause_or_stop_its_own_listener() {
    let rig = Rig::new(Quorum).await;
    rig.publish(["pause", "stop", "never"]).await;
    let handler = async |order: String, containers: Containers| match order.as_str() {
        "pause" => containers.pause("work").await,
        _ => containers.shutdown().await,
    };
    let containers = rig.start_with("shutdown-timeout: 1h", Listener::new("work", &rig.queue, handler)).await;
    eventually_eq("the state", ListenerState::Paused, async || status(&containers).state).await;
    rig.wait_for_ready(2).await;
    containers.resume("work").unwrap();
    containers.wait().await.unwrap();
    rig.wait_for_ready(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_stops_the_service_with_its_error() {
    let model = Model::with([]).await;
    let factory = model.factory("", "").listener(model.record.listener("work").queue("work"));
    let containers = factory.task("janitor", async |_, _| Err("out of soap".into())).start().await.unwrap();
    assert_eq!(containers.wait().await.unwrap_err().to_string(), "janitor: out of soap");
    assert_eq!(model.broker.consumers("work"), 0);
}
