//! What one listener gets.

use std::time::Duration;

use listener_config::{AcknowledgeMode, ListenerRequest, OrderBy, Ordering, Prefetch, Settings};

use crate::folder::{assert_refused, assert_warned_once, request, yaml};

#[test]
fn each_layer_beats_those_before_it() {
    let settings = yaml(
        "rabbitmq:
          listener.simple: {priority: 1, batch-size: 1, partitions: 1, concurrency: 1, max-concurrency: 1}
          factories.fast: {batch-size: 2, partitions: 2, concurrency: 2, max-concurrency: 2}
          listeners.chargeCard: {concurrency: 4, max-concurrency: 4}",
    );
    let attribute = [("factory", "fast"), ("partitions", "${N:3}"), ("concurrency", "3-3")];
    let request =
        ListenerRequest { retuned: vec![("max-concurrency".into(), "5".into())], ..request("charge_card", &attribute) };
    let own = settings.listener(&request).unwrap();
    assert_eq!((own.prefetch, own.priority), (Prefetch::Auto, Some(1)));
    let counts = [own.batch_size, own.partitions.unwrap(), own.concurrency, own.max_concurrency];
    assert_eq!(counts.map(u16::from), [2, 3, 4, 5]);

    let in_force = settings.in_force(&request);
    let origin = |key| &in_force.iter().find(|setting| setting.key == key).unwrap().origin;
    assert_eq!(["prefetch", "batch-size"].map(origin), ["built-in", "YAML text:3"]);
}

#[test]
fn an_operator_can_replace_the_queues_and_the_factory() {
    let settings =
        yaml("names: a, b\nrabbitmq: {factories.slow.batch-size: 7, listeners.moved: {queues: [c], factory: slow}}");
    let with_queues = |id, attribute| ListenerRequest { queues: vec!["${names}".into()], ..request(id, attribute) };
    assert_eq!(settings.listener(&with_queues("kept", &[])).unwrap().queues, ["a", "b"]);
    let moved = settings.listener(&with_queues("moved", &[("factory", "gone")])).unwrap();
    assert_eq!((moved.queues, moved.batch_size.get()), (vec!["c".into()], 7));
}

#[test]
fn the_first_matching_row_decides_the_attempts() {
    for (keys, attempts) in [
        ("", Some(3)),
        ("default-requeue-rejected: true", None),
        ("default-requeue-rejected: true, retry.enabled: false", None),
        ("default-requeue-rejected: true, retry.enabled: true", Some(3)),
        ("retry.enabled: false, retry.max-attempts: 5", Some(1)),
        ("default-requeue-rejected: false", Some(1)),
        ("default-requeue-rejected: false, retry.multiplier: 3", Some(3)),
        ("retry.max-retries: 0", Some(1)),
        ("retry.max-retries: 4, retry.max-attempts: 5", Some(5)),
    ] {
        let own = yaml(&format!("rabbitmq.listener.simple: {{{keys}}}")).listener(&request("a", &[])).unwrap();
        assert_eq!(own.retry.max_attempts.map(u32::from), attempts, "{keys}");
    }
    let both = Settings::from_yaml("rabbitmq.listener.simple.retry: {max-retries: 3, max-attempts: 3}");
    assert_refused(both, &["max-retries", "max-attempts"]);
}

#[test]
fn a_default_interval_gives_way_to_a_written_one() {
    let own = yaml("rabbitmq.listener.simple.retry.initial-interval: 30s").listener(&request("a", &[])).unwrap();
    assert_eq!(own.retry.max_interval, Duration::from_secs(30));
    let both = Settings::from_yaml("rabbitmq.listener.simple.retry: {initial-interval: 30s, max-interval: 5s}");
    assert_refused(both, &["30s", "5s"]);
}

#[test]
fn the_handler_decides_whether_it_is_manual() {
    let settings = yaml("rabbitmq: {listener.simple.acknowledge-mode: manual, listeners.own.acknowledge-mode: auto}");
    let mode = |id, takes_ack| {
        settings.listener(&ListenerRequest { takes_ack, ..request(id, &[]) }).map(|own| own.acknowledge_mode)
    };
    assert_eq!(mode("a", false).unwrap(), AcknowledgeMode::Auto);
    assert_eq!(mode("a", true).unwrap(), AcknowledgeMode::Manual);
    assert_refused(mode("own", true), &["listeners.own.acknowledge-mode", "`Ack`"]);
}

#[test]
fn the_strongest_answer_about_order_replaces_the_others() {
    let settings = yaml(
        "rabbitmq:
          listener.simple.order-by: routing-key
          listeners: {strict.ordering: strict, free.ordering: none, keyed.order-by: 'header:id'}",
    );
    let order = |id, has_order_closure| {
        let own = settings.listener(&ListenerRequest { has_order_closure, ..request(id, &[]) }).unwrap();
        (own.ordering, own.order_by)
    };
    assert_eq!(order("other", false), (None, Some(OrderBy::RoutingKey)));
    assert_eq!(order("other", true), (None, None));
    for has_closure in [false, true] {
        assert_eq!(order("strict", has_closure), (Some(Ordering::Strict), None));
        assert_eq!(order("free", has_closure), (Some(Ordering::None), None));
        assert_eq!(order("keyed", has_closure), (None, Some(OrderBy::Header("id".into()))));
    }
    assert_refused(Settings::from_yaml("rabbitmq.listener.simple: {ordering: none, order-by: queue}"), &["Remove one"]);
}

#[test]
fn an_attribute_can_settle_a_contradiction_between_layers() {
    let settings = yaml("rabbitmq: {listener.simple.concurrency: 5, listeners.a.max-concurrency: 2}");
    assert_refused(settings.listener(&request("a", &[])), &["listeners.a.max-concurrency is 2", "(5, from"]);
    assert_eq!(settings.listener(&request("a", &[("concurrency", "1")])).unwrap().max_concurrency.get(), 2);
}

#[test]
fn names_that_match_nothing_get_a_suggestion() {
    let settings = yaml("rabbitmq: {factories.payment.prefetch: 1, listeners.chrage.prefetch: 1}");
    assert_refused(settings.listener(&request("a", &[("factory", "paymnet")])), &["Did you mean `payment`"]);
    assert_refused(settings.listener(&request("a", &[("prefech", "1")])), &["Did you mean `prefetch`"]);
    assert!(settings.unknown_listeners(&["charge"])[0].contains("Did you mean `charge`"));
    assert_refused(Settings::from_yaml("rabbitmq.listeners.a.limit: database"), &["not defined under `limits`"]);
}

#[test]
fn a_key_that_another_disarms_is_reported() {
    for (keys, unused) in [
        ("listener.simple.retry.enabled: false, listeners.a.retry.max-attempts: 5", "listeners.a.retry.max-attempts"),
        ("listeners.a: {dead-letter.mode: reject, retry.delay-queues: true}", "delay-queues"),
        ("listeners.a.circuit-breaker.failure-threshold: 3", "failure-threshold"),
        ("template.retry.max-attempts: 5", "template.retry.max-attempts"),
        ("listener.direct.prefetch: 1", "listener.direct.prefetch"),
        ("listener: {type: direct, simple.prefetch: 1}", "listener.simple.prefetch"),
    ] {
        assert_warned_once(&yaml(&format!("rabbitmq: {{{keys}}}")), &[unused, "no effect"]);
    }
}
