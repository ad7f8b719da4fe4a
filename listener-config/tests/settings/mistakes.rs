//! Keys and values that are not ours, or not right.

use listener_config::Settings;

use crate::folder::{assert_refused, assert_warned_once, yaml};

/// Every key that Spring Boot 1 to 4 has under `spring.rabbitmq`, with a value that is not our default.
fn spring_keys() -> Vec<String> {
    let retry = "enabled=true max-attempts=7 max-retries=7 initial-interval=7 multiplier=7 max-interval=7s";
    let listener = "auto-startup=false acknowledge-mode=none prefetch=7 default-requeue-rejected=true \
        idle-event-interval=7 de-batching-enabled=false force-stop=true missing-queues-fatal=false \
        observation-enabled=true retry.stateless=false";
    let groups = [
        (
            "",
            "host=a port=7 username=a password=a virtual-host=a addresses=a address-shuffle-mode=random \
             requested-heartbeat=7 requested-channel-max=7 connection-timeout=7 channel-rpc-timeout=7 \
             max-inbound-message-body-size=7 publisher-confirm-type=simple publisher-confirms=true \
             publisher-returns=true dynamic=false",
        ),
        (
            "ssl.",
            "enabled=true key-store=a key-store-password=a key-store-type=PKCS12 key-store-algorithm=a trust-store=a \
             trust-store-password=a trust-store-type=JKS trust-store-algorithm=a algorithm=TLSv1.2 \
             validate-server-certificate=false verify-hostname=false",
        ),
        ("cache.", "channel.size=7 channel.checkout-timeout=7 connection.mode=connection connection.size=7"),
        ("listener.", "type=direct concurrency=7 stream.native-listener=true stream.observation-enabled=true"),
        ("listener.", listener),
        ("listener.simple.", "concurrency=7 max-concurrency=7 batch-size=7 transaction-size=7"),
        ("listener.simple.", "consumer-batch-enabled=true"),
        ("listener.simple.", listener),
        ("listener.simple.retry.", retry),
        ("listener.direct.", "consumers-per-queue=7"),
        ("listener.direct.", listener),
        ("listener.direct.retry.", retry),
        (
            "template.",
            "mandatory=false receive-timeout=7 reply-timeout=7 exchange=a routing-key=a default-receive-queue=a \
             queue=a observation-enabled=true allowed-list-patterns=a",
        ),
        ("template.retry.", retry),
        ("stream.", "host=a port=7 virtual-host=a username=a password=a name=a ssl.enabled=true ssl.bundle=a"),
    ];
    let lines = groups.iter().flat_map(|(prefix, keys)| keys.split(' ').map(move |key| format!("{prefix}{key}")));
    lines.map(|line| format!("spring.rabbitmq.{}", line.replace('=', ": "))).collect()
}

#[test]
fn every_spring_key_is_in_force_or_reported_with_a_reason() {
    for line in spring_keys() {
        let selection = if line.contains(".direct.") { "spring.rabbitmq.listener.type: direct" } else { "" };
        let settings = yaml(&format!("{line}\n{selection}"));
        if !settings.overview().unwrap().settings.iter().any(|setting| setting.origin == "YAML text:1") {
            assert_warned_once(&settings, &[line.split(':').next().unwrap(), "has no effect here: "]);
        }
    }
}

#[test]
fn an_applications_own_key_is_a_warning_only_under_springs_root() {
    for key in ["order-queue", "exchange", "routing-key", "management.port", "template.exchange.orders", "enabled"] {
        assert_warned_once(&yaml(&format!("spring.rabbitmq.{key}: a")), &[key, "not a setting"]);
        assert_refused(Settings::from_yaml(&format!("rabbitmq.{key}: a")), &["YAML text:1"]);
    }
}

#[test]
fn a_near_miss_or_a_misplaced_key_is_an_error_with_the_right_key() {
    for (written, meant) in [
        ("spring.rabbitmq.listener.simple.concurency", "listener.simple.concurrency"),
        ("spring.rabbitmq.listner.simple.prefetch", "listener.simple.prefetch"),
        ("spring.rabbitmq.listener.simple.min-concurrency", "listener.simple.concurrency"),
        ("spring.rabbitmq.listener.simple.max-attempts", "listener.simple.retry.max-attempts"),
        ("spring.rabbitmq.listener.simple.retry.prefetch", "listener.simple.prefetch"),
        ("spring.rabbitmq.prefetch", "listener.simple.prefetch"),
        ("spring.rabbitmq.vhost", "virtual-host"),
        ("spring.rabbitmq.listeners.a.prefech", "listeners.a.prefetch"),
        ("spring.rabbitMq2.host", "host"),
        ("spring.virtual-host", "virtual-host"),
        ("spring.rabbitmq:\nspring.host", "host"),
    ] {
        assert_refused(Settings::from_yaml(&format!("{written}: 1")), &[&format!("mean spring.rabbitmq.{meant}?")]);
    }
    assert_refused(Settings::from_yaml("rabbitmq.listeners.a.retry.prefetch: 1"), &["not a setting"]);
    assert_warned_once(&yaml("spring.datasource.rabbitmq.host: a"), &["spring.rabbitmq.host"]);
    assert_warned_once(&yaml("SPRING_RABBITMQ_HOST: a"), &["spring.rabbitmq.host"]);
}

#[test]
fn wrong_values_are_reported_together_each_with_its_line() {
    let lines = [
        "port: 65536",
        "requested-heartbeat: 500ms",
        "connection-timeout: 1.5s",
        "channel-rpc-timeout: 1m30s",
        "reload: maybe",
        "listener.simple.prefetch: 010",
        "listener.simple.concurrency: 0",
        "listener.simple.batch-size: 1,000",
        "listener.simple.retry.multiplier: NaN",
        "listener.simple.rate-limit: 100",
        "listener.simple.max-buffered-bytes: 64M",
        "listener.simple.order-by: json:id",
        "listener.simple.acknowledge-mode: client",
        "admin.address: 9090",
    ];
    let error = Settings::from_yaml(&lines.map(|line| format!("rabbitmq.{line}\n")).concat()).unwrap_err();
    assert_eq!(error.problems().len(), lines.len(), "{error}");
    for (at, (key, value)) in lines.iter().filter_map(|line| line.split_once(": ")).enumerate() {
        let start = format!("YAML text:{}: rabbitmq.{key} is `{value}`. ", at + 1);
        assert!(error.problems().iter().any(|problem| problem.starts_with(&start)), "{start} in {error}");
    }
}

#[test]
fn a_message_carries_no_control_characters() {
    assert_refused(Settings::from_yaml(r#"rabbitmq.port: "1\e[2J\n2""#), &[r"1\u{1b}[2J\n2"]);
}
