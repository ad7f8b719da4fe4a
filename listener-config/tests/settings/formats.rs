//! Files as people write them.

use listener_config::Settings;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::folder::{Folder, assert_refused, assert_warned_once, file, shown, yaml};

#[test]
fn text_stays_text() {
    for text in ["007", "1e3", "0x1F", "1_000", "1.10", "+5", "no", "True", "12:30", "2024-01-01", "p#q", "a$b{c}"] {
        let in_yaml = yaml(&format!("rabbitmq.password: {text}"));
        let in_properties = file("a.properties", &format!("rabbitmq.password={text}")).unwrap();
        for settings in [in_yaml, in_properties] {
            assert_eq!(settings.connection().password.expose_secret(), text);
        }
    }
    let in_toml = file("a.toml", "rabbitmq.password = 1.10").unwrap();
    assert_eq!(in_toml.connection().password.expose_secret(), "1.10");
}

#[test]
fn values_take_springs_forms() {
    for (key, text, expected) in [
        ("listener.simple.force-stop", "YES", json!(true)),
        ("listener.simple.auto-startup", "off", json!(false)),
        ("listener.simple.acknowledge-mode", "None", json!("none")),
        ("listener.simple.prefetch", "", json!("auto")),
        ("listener.simple.prefetch", "~", json!("auto")),
        ("listener.simple.batch-timeout", "20", json!(20)),
        ("listener.simple.batch-timeout", "2S", json!(2000)),
        ("listener.simple.batch-timeout", "PT1M30S", json!(90_000)),
        ("listener.simple.inbox-retention", "P2D", json!(172_800_000)),
        ("requested-heartbeat", "20", json!(20_000)),
        ("address-shuffle-mode", "IN_ORDER", json!("inorder")),
        ("max-inbound-message-body-size", "2KB", json!(2048)),
        ("max-inbound-message-body-size", "2000", json!(2000)),
    ] {
        assert_eq!(shown(&yaml(&format!("spring.rabbitmq.{key}: {text}")), key), expected, "{key}: {text}");
    }
}

#[test]
fn a_merge_lies_beneath_the_maps_own_keys() {
    let settings = yaml(
        "a: &a {prefetch: 1, concurrency: 2}\nb: &b {prefetch: 9, batch-size: 3}\n\
         rabbitmq.listener.simple: {concurrency: 4, <<: [*a, *b]}",
    );
    let values =
        ["prefetch", "concurrency", "batch-size"].map(|key| shown(&settings, &format!("listener.simple.{key}")));
    assert_eq!(values, [1, 4, 3]);
}

#[test]
fn a_list_has_three_spellings() {
    for (name, text) in [
        ("a.yml", "rabbitmq.addresses: [a, 'b:1']"),
        ("a.yml", "rabbitmq.addresses: a , b:1,"),
        ("a.toml", "rabbitmq.addresses = ['a', 'b:1']"),
        ("a.properties", "rabbitmq.addresses[1]=b:1\nrabbitmq.addresses[0]=old\nrabbitmq.addresses[0]=a"),
    ] {
        assert_eq!(shown(&file(name, text).unwrap(), "addresses"), json!(["a:5672", "b:1"]), "{text}");
    }
}

#[test]
fn line_ends_and_byte_order_marks_do_not_matter() {
    for end in ["\n", "\r\n", "\r"] {
        for (name, text) in [
            ("a.yml", "rabbitmq:\n  host: mq\n"),
            ("a.toml", "[rabbitmq]\nhost = 'mq'\n"),
            ("a.properties", "rabbitmq.host=\\\n  mq\n"),
        ] {
            let settings = file(name, &format!("\u{feff}{}", text.replace('\n', end))).unwrap();
            assert_eq!(shown(&settings, "host"), "mq");
        }
    }
}

#[test]
fn another_encoding_matters_only_in_our_values() {
    let folder = Folder::with(&[]);
    let read = |bytes: &[u8]| {
        std::fs::write(folder.0.path().join("a.properties"), bytes).unwrap();
        folder.read("a.properties", &[])
    };
    assert_eq!(shown(&read(b"# caf\xe9\napp=\xe9\nrabbitmq.host=mq").unwrap(), "host"), "mq");
    assert_refused(read(b"rabbitmq.password=caf\xe9"), &["a.properties:1", "UTF-8"]);
}

#[test]
fn properties_take_javas_escapes() {
    let settings = file("a.properties", r"rabbitmq.password=\u00e9\uD83D\uDE00\\uD83D\\uDE00\:").unwrap();
    assert_eq!(settings.connection().password.expose_secret(), r"é😀\uD83D\uDE00:");
}

#[test]
fn the_rest_of_the_file_is_left_alone() {
    let settings = yaml(
        "info:\n  version: @project.version@ # from Maven\nspring:\n  datasource.password: ${UNSET}\n  \
         kafka.listener.concurrency: 3\n  cloud.stream.binders.b.environment.spring.rabbitmq.host: other\n  \
         rabbitmq.host: mq\nhost: mine\nmanagement.health.rabbitmq.enabled: true",
    );
    assert_eq!(shown(&settings, "host"), "mq");
    assert_eq!(settings.warnings(), [""; 0]);
}

#[test]
fn what_is_kept_but_seldom_meant_is_pointed_out() {
    for (line, word) in [
        ("username=\"app\"", "quotes"),
        ("virtual-host=/ # the default", "comment"),
        ("password=secret ", "white space"),
        ("password={cipher}abcd", "encrypted"),
        ("username=@mq.user@", "template"),
    ] {
        assert_warned_once(&file("a.properties", &format!("rabbitmq.{line}")).unwrap(), &["a.properties:1", word]);
    }
}

#[test]
fn malformed_files_name_the_line_and_the_cause() {
    for (name, text, words) in [
        ("a.yml", "rabbitmq:\n\thost: a\n\tport: 1", ["a.yml:2", "tab"]),
        ("a.yml", "rabbitmq:\n\u{a0}\u{a0}host: a", ["a.yml:2", "no-break"]),
        ("a.yml", "rabbitmq:\n  host: a\n  host: b", ["a.yml:3", "duplicate"]),
        ("a.yml", "rabbitmq:\n  virtual-host: a\n  virtualHost: b", ["a.yml:3", "disagrees"]),
        ("a.yml", "rabbitmq:\n  host: {{ host }}", ["a.yml:2", "template"]),
        ("a.toml", "[rabbitmq]\nhost =\u{a0}'a'", ["a.toml:2", "no-break"]),
        ("a.properties", "rabbitmq:\n  host: a", ["a.properties:1", "headings"]),
        ("a.conf", "", ["a.conf", ".yml"]),
    ] {
        assert_refused(file(name, text), &words);
    }
    assert_refused(Settings::from_file("absent.yml"), &["absent.yml", "no such file"]);
}
