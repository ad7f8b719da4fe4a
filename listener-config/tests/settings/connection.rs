//! Addresses and TLS.

use listener_config::{Identity, Settings, TrustStore};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::folder::{Folder, assert_refused, assert_warned_once, shown, yaml, yaml_with};

#[test]
fn the_first_address_beats_the_separate_keys() {
    let settings = yaml("rabbitmq: {username: other, addresses: 'amqp://app:p%40ss@[::1]:1/shop?heartbeat=5, b'}");
    let connection = settings.connection();
    assert_eq!(shown(&settings, "addresses"), json!(["[::1]:1", "b:5672"]));
    assert_eq!([&connection.username, connection.password.expose_secret()], ["app", "p@ss"]);
    assert_eq!((&*connection.virtual_host, connection.heartbeat.unwrap().as_secs()), ("shop", 5));
    assert_warned_once(&settings, &["rabbitmq.username has no effect"]);
}

#[test]
fn a_trailing_slash_is_the_default_virtual_host() {
    for (uri, virtual_host) in [("amqp://a/", "/"), ("amqp://a/%2f", "/"), ("amqp://a", "own"), ("a:1/b", "b")] {
        let settings = yaml(&format!("rabbitmq: {{virtual-host: own, url: '{uri}'}}"));
        assert_eq!(settings.connection().virtual_host, virtual_host, "{uri}");
    }
}

#[test]
fn malformed_addresses_are_refused() {
    for address in ["a:0", "a:65536", "a b", "::1", "http://a", "amqp://", "amqp://a?verify=none", "a;b"] {
        assert_refused(Settings::from_yaml(&format!("rabbitmq.addresses: '{address}'")), &[":1: rabbitmq.addresses"]);
    }
    assert_refused(Settings::from_yaml("rabbitmq.host: a,b"), &["use addresses"]);
}

#[test]
fn asking_for_tls_in_any_way_never_yields_plain_text() {
    for keys in [
        "ssl.enabled: true",
        "url: 'amqps://a'",
        "url: 'amqps://a', ssl.enabled: false",
        "url: 'amqp://a', ssl.enabled: true",
        "addresses: 'amqp://a, amqps://b'",
        "ssl.trust-store: ca.pem",
        "ssl.key-store: me.p12",
        "ssl.algorithm: TLSv1.3",
    ] {
        let settings = yaml(&format!("spring.rabbitmq: {{{keys}}}"));
        let tls = settings.connection().tls.as_ref().expect(keys);
        assert!(tls.validate_server_certificate && tls.verify_hostname, "{keys}");
        assert_eq!(settings.connection().addresses[0].port, 5671, "{keys}");
    }
    for keys in ["ssl: true", "tls.enabled: true", "use-ssl: true", "ssl.enable: true", "ssl.bundle: absent"] {
        assert_refused(Settings::from_yaml(&format!("spring.rabbitmq: {{{keys}}}")), &["ssl"]);
    }
    assert_refused(yaml_with("", &[("RABBITMQ_TLS", "true")]), &["ask for TLS"]);
    let emptied = yaml_with("rabbitmq.ssl.enabled: true", &[("RABBITMQ_SSL_ENABLED", "")]).unwrap();
    assert!(emptied.connection().tls.is_some());
}

#[test]
fn a_bundle_supplies_the_stores() {
    let folder = Folder::with(&[(
        "a.yml",
        "spring:
          rabbitmq.ssl.bundle: mq
          ssl.bundle.pem.mq:
            truststore.certificate: classpath:ca.crt
            keystore: {certificate: 'file:/me.crt', private-key: /me.key}",
    )]);
    let tls = folder.read("a.yml", &[]).unwrap().connection().tls.clone().unwrap();
    assert!(matches!(tls.trust, Some(TrustStore::Pem(path)) if path == folder.0.path().join("ca.crt")));
    let Some(Identity::Pem { certificate, private_key }) = tls.identity else { panic!("no PEM identity") };
    assert_eq!([certificate.to_str().unwrap(), private_key.to_str().unwrap()], ["/me.crt", "/me.key"]);
}

#[test]
fn a_jks_store_gets_the_command_that_converts_it() {
    let command = "keytool -importkeystore -srckeystore trust.jks -destkeystore trust.p12 -deststoretype PKCS12";
    assert_refused(Settings::from_yaml("rabbitmq.ssl.trust-store: trust.jks"), &[command]);
}

#[test]
fn an_external_login_needs_a_client_certificate() {
    assert_refused(Settings::from_yaml("rabbitmq: {auth-mechanism: EXTERNAL, ssl.enabled: true}"), &["ssl.key-store"]);
}
