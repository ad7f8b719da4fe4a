//! Profiles, imports, placeholders and the environment.

use listener_config::Settings;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::folder::{Folder, assert_refused, assert_warned_once, file, shown, yaml, yaml_with};

#[test]
fn the_environment_beats_later_profiles_which_beat_earlier_ones_and_the_base() {
    let folder = Folder::with(&[
        (
            "app.yml",
            "spring.profiles.active: a, b\nrabbitmq: {host: base, username: base, virtual-host: base, port: 1}",
        ),
        ("app-a.toml", "[rabbitmq]\nhost = 'a'\nusername = 'a'\nvirtual-host = 'a'"),
        ("app-b.properties", "spring.rabbitmq.host=b\nspring.rabbitmq.username=b"),
        ("app-c.yml", "rabbitmq.port: 2"),
    ]);
    let settings = folder.read("app.yml", &[("RABBITMQ_HOST", "variable")]).unwrap();
    let values = ["host", "username", "virtual-host", "port"].map(|key| shown(&settings, key));
    assert_eq!(values, [json!("variable"), json!("b"), json!("a"), json!(1)]);
}

#[test]
fn a_document_applies_under_its_profile_in_either_spelling() {
    for gate in ["spring.config.activate.on-profile", "spring.profiles"] {
        for (expression, active, applies) in [
            ("prod", "prod", true),
            ("prod", "production", false),
            ("default", "", true),
            ("[dev, prod]", "prod", true),
            ("dev,prod", "prod", true),
            ("'!prod'", "prod", false),
            ("prod & (eu | us)", "us,prod", true),
        ] {
            let text = format!("rabbitmq.port: 1\n---\n{gate}: {expression}\nrabbitmq.port: 2");
            let settings = yaml_with(&text, &[("SPRING_PROFILES_ACTIVE", active)]).unwrap();
            assert_eq!(shown(&settings, "port") == 2, applies, "{gate}: {expression} under {active}");
        }
    }
    let text = "rabbitmq.port=1\n#---\nspring.config.activate.on-profile=prod\nrabbitmq.port=2";
    assert_eq!(shown(&file("a.properties", text).unwrap(), "port"), 1);
}

#[test]
fn groups_and_a_profiles_own_includes_activate_more() {
    let folder = Folder::with(&[
        ("app.yml", "spring.profiles: {active: prod, group.prod: [cloud]}"),
        ("app-cloud.yml", "spring.profiles.include: mq\nrabbitmq.username: cloud"),
        ("app-mq.yml", "rabbitmq.host: mq"),
    ]);
    let settings = folder.read("app.yml", &[]).unwrap();
    assert_eq!([shown(&settings, "username"), shown(&settings, "host")], ["cloud", "mq"]);
}

#[test]
fn a_profile_that_could_match_nothing_is_refused() {
    assert_refused(file("a.properties", "spring.profiles.active=@profile@"), &["a.properties:1", "@profile@"]);
    assert_refused(yaml_with("", &[("SPRING_PROFILES_ACTIVE", "prod eu")]), &["commas"]);
    assert_refused(Settings::from_yaml("spring.config.activate.on-profile: a & b | c"), &["profile expression"]);
}

#[test]
fn an_import_beats_the_file_that_names_it() {
    let folder = Folder::with(&[
        (
            "app.yml",
            "spring.config.import: [more.toml, 'optional:absent.yml', 'configtree:$HERE/secrets/']\n\
             rabbitmq: {host: base, username: '${user}'}",
        ),
        ("more.toml", "rabbitmq.host = 'more'\nspring.config.import = 'app.yml'"),
        ("secrets/spring/rabbitmq.password", "${kept}\n"),
        ("secrets/user", "app\n"),
        ("secrets/..data/rabbitmq.host", "hidden"),
    ]);
    let settings = folder.read("app.yml", &[]).unwrap();
    assert_eq!([shown(&settings, "host"), shown(&settings, "username")], ["more", "app"]);
    assert_eq!(settings.connection().password.expose_secret(), "${kept}");
    assert!(settings.watched_paths().contains(&folder.0.path().join("absent.yml")));
}

#[test]
fn an_import_that_cannot_be_read_is_never_passed_over_in_silence() {
    assert_refused(file("a.yml", "spring.config.import: absent.yml"), &["a.yml:1", "absent.yml", "optional:"]);
    assert_refused(file("a.yml", "spring.config.import: vault://x"), &["vault:"]);
    assert_warned_once(&yaml("spring.config.import: optional:configserver:http://x"), &["configserver:"]);
}

#[test]
fn placeholders_nest_and_see_keys_and_variables() {
    let text = "app: {region: eu, hosts.eu: [a, b]}\nrabbitmq:\n  addresses: ${app.hosts.${app.region}}\n  \
                username: ${A:${B:x}}-${app.team}\n  virtual-host: ${NONE:}\n  connection-name: \\${kept}";
    let settings = yaml_with(text, &[("B", "b"), ("APP_TEAM", "pay")]).unwrap();
    assert_eq!(shown(&settings, "addresses"), json!(["a:5672", "b:5672"]));
    assert_eq!(
        ["username", "virtual-host", "connection-name"].map(|key| shown(&settings, key)),
        ["b-pay", "/", "${kept}"]
    );
    assert_eq!(settings.expand("orders.${app.region}").unwrap(), "orders.eu");
}

#[test]
fn a_fault_does_not_matter_once_it_is_overridden() {
    let settings = yaml_with("rabbitmq.port: ${UNSET}", &[("SPRING_RABBITMQ_PORT", "1")]).unwrap();
    assert_eq!(shown(&settings, "port"), 1);
}

#[test]
fn variables_have_two_spellings_under_two_roots() {
    for root in ["RABBITMQ", "SPRING_RABBITMQ"] {
        for key in ["MAX_CONCURRENCY", "MAXCONCURRENCY"] {
            let name = format!("{root}_LISTENERS_CHARGE_CARD_{key}");
            let settings = yaml_with("rabbitmq.listeners.charge-card.max-concurrency: 2", &[(&name, "7")]).unwrap();
            assert_eq!(shown(&settings, "listeners.charge-card.max-concurrency"), 7, "{name}");
        }
    }
    let variables = [("RABBITMQ_ADDRESSES_10_", "c"), ("RABBITMQ_ADDRESSES_2_", "b")];
    let settings = yaml_with("rabbitmq.addresses: [x, y, z]", &variables).unwrap();
    assert_eq!(shown(&settings, "addresses"), json!(["b:5672", "c:5672"]));
}

#[test]
fn variables_of_kubernetes_and_the_brokers_image_do_no_harm() {
    let variables = [
        ("RABBITMQ_PORT", "tcp://10.0.0.1:5672"),
        ("RABBITMQ_PORT_5672_TCP_PORT", "5672"),
        ("RABBITMQ_SERVICE_HOST", "10.0.0.1"),
        ("RABBITMQ_SERVICE_PORT_AMQP", "5672"),
        ("RABBITMQ_NODENAME", "rabbit@box"),
        ("RABBITMQ_DEFAULT_USER", "admin"),
        ("RABBITMQ_SSL_CERTFILE", "/cert.pem"),
        ("RABBITMQ_HOME", "/opt/rabbitmq"),
        ("RABBITMQ_LOGS", "-"),
    ];
    let settings = yaml_with("rabbitmq.port: ${RABBITMQ_PORT:1}", &variables).unwrap();
    assert_eq!(shown(&settings, "addresses"), json!(["localhost:1"]));
    assert_eq!(settings.warnings(), [""; 0]);
}

#[test]
fn a_misspelt_variable_is_reported_unless_a_placeholder_reads_it() {
    let user = [("SPRING_RABBITMQ_USER", "app")];
    assert_refused(yaml_with("", &user), &["SPRING_RABBITMQ_USERNAME"]);
    assert_eq!(shown(&yaml_with("rabbitmq.username: ${SPRING_RABBITMQ_USER}", &user).unwrap(), "username"), "app");
    assert_warned_once(&yaml_with("", &[("RABBITMQ_VHOST", "shop")]).unwrap(), &["RABBITMQ_VIRTUAL_HOST"]);
}

#[test]
fn an_empty_variable_unsets_a_key_and_says_so() {
    let settings = yaml_with("rabbitmq.host: mq", &[("RABBITMQ_HOST", "")]).unwrap();
    assert_eq!(shown(&settings, "host"), "localhost");
    assert_warned_once(&settings, &["RABBITMQ_HOST is empty", "application.yml:1"]);
}

#[test]
fn reading_again_sees_edits_and_keeps_what_code_set() {
    let folder = Folder::with(&[("a.yml", "rabbitmq: {host: a, listener.simple.prefetch: 1}")]);
    let old = folder.read("a.yml", &[("RABBITMQ_USERNAME", "variable")]).unwrap().with("username", "code").unwrap();
    folder.write("a.yml", "rabbitmq: {host: b, listener.simple.prefetch: 2}");
    let new = old.read_again().unwrap();
    assert_eq!(shown(&new, "listener.simple.prefetch"), 2);
    assert_eq!(new.connection().username, "code");
    assert_eq!(old.changes_needing_restart(&new), ["addresses"]);
}
