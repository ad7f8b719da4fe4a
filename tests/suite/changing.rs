//! Changes while a service runs.

use std::{fs, os::unix::fs::symlink, path::Path};

use rabbit_listener::{
    prelude::*,
    status::{EventKind, ListenerState},
};
use testbed::{QueueType::Quorum, eventually_eq};
use tests::script::{Fault, job};

use crate::rig::*;

async fn start_from(rig: &Rig, file: &Path) -> Containers {
    rig.record.factory(Settings::from_file(file).unwrap()).listener(rig.listener()).start().await.unwrap()
}

async fn refusal(rig: &Rig, words: &str) {
    rig.record.wait_for_event(|it| matches!(it, EventKind::ReloadRefused { reason } if reason.contains(words))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_takes_a_listener_from_2_to_9_consumers_after_a_broken_one_and_each_message_is_handled_once() {
    let (rig, folder) = (Rig::new(Quorum).await, tempfile::tempdir().unwrap());
    let file = folder.path().join("application.yml");
    let write = |simple| fs::write(&file, yaml(&rig.link.url(), simple, "reload: true")).unwrap();
    rig.publish((0..3000).map(|id| job(id).takes(10))).await;
    write("concurrency: 2, prefetch: 10");
    let containers = start_from(&rig, &file).await;
    rig.wait_for_consumers(2).await;

    write("concurrency: [");
    refusal(&rig, "application.yml").await;
    write("concurrency: 9, ordering: strict");
    refusal(&rig, "ordering").await;
    fs::write(&file, yaml("amqp://127.0.0.1:1", "concurrency: 9", "reload: true")).unwrap();
    refusal(&rig, "addresses needs a restart").await;
    assert_eq!(rig.client.consumers(&rig.queue).await, 2);

    write("concurrency: 9, prefetch: 4");
    eventually_eq("the window", 36, async || status(&containers).window).await;
    rig.wait_for_consumers(9).await;
    rig.record.wait_for_done(3000).await;
    rig.stop_leaving(&containers, 0).await;
    assert_eq!(sorted(rig.record.started()), up_to(3000));
}

#[tokio::test]
async fn a_swapped_config_map_link_is_an_edit() {
    let (rig, folder) = (Rig::new(Quorum).await, tempfile::tempdir().unwrap());
    let at = |name: &str| folder.path().join(name);
    let mount = |version: &str, simple| {
        fs::create_dir(at(version)).unwrap();
        fs::write(at(version).join("application.yml"), yaml(&rig.link.url(), simple, "reload: true")).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    mount("..1", "concurrency: 2");
    symlink("..data/application.yml", at("application.yml")).unwrap();
    let containers = start_from(&rig, &at("application.yml")).await;
    for (version, simple, consumers) in [("..2", "concurrency: 5", 5), ("..3", "concurrency: 3", 3)] {
        mount(version, simple);
        rig.wait_for_consumers(consumers).await;
    }
    rig.stop_leaving(&containers, 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_retune_that_is_wrong_or_needs_a_restart_changes_nothing() {
    let model = Model::with([]).await;
    let containers = model.start("prefetch: 10").await;
    let cases = [
        ("concurrency", "4", "ordering"),
        ("prefetch", "20", "ordered window, from 10 to 20"),
        ("queues", "other", "its queues"),
        ("dead-letter.queue", "other", "dead letters"),
        ("prefech", "1", "prefetch"),
        ("concurrency", "0", "concurrency"),
    ];
    for (key, value, words) in cases {
        let error = containers.retune("work", [("handler-timeout", "1s"), (key, value)]).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let timeout = || containers.settings_in_force("work").unwrap().into_iter().find(|it| it.key == "handler-timeout");
    assert_eq!(timeout().unwrap().value, "unset");
    containers.retune("work", [("handler-timeout", "1s")]).unwrap();
    assert_eq!(timeout().unwrap().value, "1s");
    containers.retune("work", [("handler-timeout", "")]).unwrap();
    assert_eq!(timeout().unwrap().value, "unset");
    assert!(containers.resume("wrok").unwrap_err().to_string().contains("The listeners are: work"));
}

#[tokio::test(flavor = "multi_thread")]
async fn listeners_are_started_paused_added_and_removed_by_id_and_nothing_is_handled_twice() {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..2000).map(|id| job(id).takes(5))).await;
    let containers = rig.start_with("concurrency: 3", rig.listener().set("auto-startup", false)).await;
    containers.ready().await.unwrap();
    assert_eq!((status(&containers).state, rig.client.consumers(&rig.queue).await), (ListenerState::Paused, 0));

    containers.resume("work").unwrap();
    rig.record.wait_for_done(100).await;
    containers.pause("work").await.unwrap();
    rig.wait_for_consumers(0).await;
    rig.wait_for_ready(2000 - rig.record.done().len() as u32).await;

    let added = || rig.record.listener("added").queue(&rig.queue).concurrency(4);
    containers.add(added()).await.unwrap();
    assert!(containers.add(added()).await.unwrap_err().to_string().contains("is running"));
    assert!(containers.add(rig.record.listener("lost").queue(rig.dlq() + ".missing")).await.is_err());
    rig.record.wait_for_done(600).await;
    containers.remove("added").await.unwrap();
    assert_eq!(containers.status().listeners.len(), 1);
    rig.wait_for_consumers(0).await;

    containers.add(added()).await.unwrap();
    rig.record.wait_for_done(2000).await;
    rig.stop_leaving(&containers, 0).await;
    assert_eq!(sorted(rig.record.started()), up_to(2000));
}

#[tokio::test(start_paused = true)]
async fn a_resume_does_not_wait_for_a_call_that_outlasts_the_pause() {
    for settings in ["concurrency: 4", "concurrency: 4, order-by: 'json:/key'"] {
        let model = Model::with([job(0).key(1).always(Fault::Hang)]).await;
        let containers = model.start(settings).await;
        model.record.wait_for_calls(1).await;
        containers.pause("work").await.unwrap();
        model.publish("work", (1..50).map(job)).await;
        containers.resume("work").unwrap();
        model.record.wait_for_done(49).await;
        assert_eq!(sorted(model.record.started()), up_to(50));
    }
}

#[tokio::test]
async fn thirty_pauses_dead_letter_nothing_of_an_ordered_window() {
    let rig = Rig::new(Quorum).await;
    rig.publish((0..200).map(|id| job(id).takes(if id < 90 { 100 } else { 0 }))).await;
    let containers = rig.start("").await;
    for _ in 0..30 {
        rig.record.wait_for_calls(rig.record.started().len() + 1).await;
        containers.pause("work").await.unwrap();
        assert_eq!(status(&containers).state, ListenerState::Paused);
        containers.resume("work").unwrap();
    }
    rig.record.wait_for_done(200).await;
    rig.stop_leaving(&containers, 0).await;
    assert_eq!(rig.record.started(), up_to(200));
}

#[tokio::test]
async fn a_removed_listener_gives_its_messages_back_although_a_handler_has_kept_an_ack() {
    let (rig, (keep, mut kept)) = (Rig::new(Quorum).await, tokio::sync::mpsc::unbounded_channel());
    rig.publish((0..5).map(job)).await;
    let keeper = Listener::new("work", &rig.queue, move |ack: Ack| drop(keep.send(ack)));
    let containers = rig.start_with("shutdown-timeout: 300ms", keeper).await;
    let _ack = kept.recv().await;
    containers.remove("work").await.unwrap();
    rig.wait_for_ready(5).await;
    rig.stop_leaving(&containers, 5).await;
}
