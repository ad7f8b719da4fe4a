use super::{COUNT, Key, Kind::*, LARGE_COUNT, PORT, key, no_effect};

const STORE_TYPE: super::Kind = Choice(&["pem", "pkcs12", "jks"]);
const CONFIRMED: &str = "every publish is confirmed";
const NO_CACHE: &str = "each listener has one channel, and publishing has its own connection";
const NO_POLLING: &str = "messages are received by listeners, not by polling";
const NO_STREAMS: &str = "the stream protocol is not supported";
const JAVA_ONLY: &str = "it names a Java security provider's algorithm";
pub(super) const OBSERVED: &str = "metrics and traces do not depend on a setting";

/// The keys directly under the root.
#[rustfmt::skip]
pub(crate) static GENERAL: &[Key] = &[
    key("addresses", Addresses, "", "Brokers to try, each `[amqp[s]://][user[:password]@]host[:port][/vhost]`. The first one's user, password and virtual host beat the separate keys."),
    key("url", Alias("addresses"), "", ""),
    key("host", Text, "localhost", "The broker, when `addresses` is unset."),
    key("port", PORT, "", "Its port, when `addresses` is unset. Unset: 5672, or 5671 with TLS."),
    key("username", Text, "guest", "The user to log in as."),
    key("password", Secret, "guest", "That user's password."),
    key("auth-mechanism", Choice(&["plain", "external"]), "plain", "`external` logs in with the client certificate."),
    key("virtual-host", Name, "/", "The virtual host."),
    key("address-shuffle-mode", Choice(&["none", "random", "inorder"]), "none", "The order in which addresses are tried."),
    key("requested-heartbeat", Seconds, "", "The heartbeat; 0 asks for none. Unset: the broker's."),
    key("requested-channel-max", Whole(0, 65535), "2047", "The most channels on a connection; 0 takes the broker's limit."),
    key("connection-timeout", Duration, "10s", "The limit on connecting to one address; 0 waits for ever."),
    key("channel-rpc-timeout", Duration, "30s", "The limit on one request to the broker; 0 waits for ever."),
    key("connection-name", Text, "", "The name that the broker shows. Unset: the program's name."),
    key("max-inbound-message-body-size", Size, "64MB", "The default of every listener's `max-body-size`."),
    key("reload", Flag, "false", "Apply edits of the settings files while running."),
    key("listener.type", Choice(&["simple", "direct", "stream"]), "simple", "`direct` takes the listeners' defaults from `listener.direct` instead of `listener.simple`."),

    key("ssl.enabled", Flag, "", "Use TLS. Unset: on with an `amqps://` address, a bundle, a store, a certificate, an algorithm, or a check that is set to `true`."),
    key("ssl.bundle", Text, "", "The name of a bundle under `spring.ssl.bundle.pem` or `spring.ssl.bundle.jks`, which replaces the stores below."),
    key("ssl.trust-store", Text, "", "A PEM or PKCS#12 file of the only authorities to trust. Unset: the system's."),
    key("ssl.trust-store-type", STORE_TYPE, "", "Unset: by the file's extension, else PKCS#12 if it has a password, else PEM."),
    key("ssl.trust-store-password", Secret, "", "Opens a PKCS#12 trust store."),
    key("ssl.key-store", Text, "", "A PKCS#12 or PEM file with the client's certificate and key."),
    key("ssl.key-store-type", STORE_TYPE, "", "Unset: by the file's extension, else PKCS#12 if it has a password, else PEM."),
    key("ssl.key-store-password", Secret, "", "Opens a PKCS#12 key store."),
    key("ssl.certificate", Text, "", "The client's PEM certificate chain, instead of `key-store`."),
    key("ssl.private-key", Text, "", "The unencrypted PEM key of `certificate`."),
    key("ssl.algorithm", Choice(&["TLS", "TLSv1.2", "TLSv1.3"]), "TLS", "`TLSv1.3` refuses TLS 1.2; the others allow both."),
    key("ssl.validate-server-certificate", Flag, "true", "Require a certificate from a trusted authority."),
    key("ssl.verify-hostname", Flag, "true", "Require a certificate that names the host."),

    key("template.exchange", Name, "", "The exchange of a published message that names none."),
    key("template.routing-key", Name, "", "The routing key of a published message that names none."),
    key("template.mandatory", Flag, "true", "An unroutable message is an error."),
    key("template.reply-timeout", Period, "5s", "How long a request waits for its reply."),
    key("template.confirm-timeout", Period, "30s", "How long a publish waits for room, a connection and its confirm."),
    key("template.retry.enabled", Flag, "false", "Send again after a lost connection."),
    key("template.retry.max-attempts", LARGE_COUNT, "3", "Sends in all, the first included."),
    key("template.retry.max-retries", Retries("template.retry.max-attempts"), "", ""),
    key("template.retry.initial-interval", Duration, "1s", "The first wait."),
    key("template.retry.multiplier", Multiplier, "1", "The growth from one wait to the next."),
    key("template.retry.max-interval", Duration, "10s", "The longest wait."),

    key("admin.address", Text, "", "`host:port` for health, metrics and the console. Unset: no HTTP server."),
    key("admin.token", Secret, "", "The bearer token that guards all but health and metrics."),

    no_effect("publisher-confirm-type", CONFIRMED),
    no_effect("publisher-confirms", CONFIRMED),
    no_effect("publisher-returns", "`template.mandatory` alone decides whether an unroutable message is an error"),
    no_effect("dynamic", "what `topology`, `declare` and `bind` name is always declared"),
    no_effect("cache.channel.size", NO_CACHE),
    no_effect("cache.channel.checkout-timeout", NO_CACHE),
    no_effect("cache.connection.mode", NO_CACHE),
    no_effect("cache.connection.size", NO_CACHE),
    no_effect("ssl.key-store-algorithm", JAVA_ONLY),
    no_effect("ssl.trust-store-algorithm", JAVA_ONLY),
    no_effect("template.receive-timeout", NO_POLLING),
    no_effect("template.default-receive-queue", NO_POLLING),
    no_effect("template.queue", NO_POLLING),
    no_effect("template.observation-enabled", OBSERVED),
    no_effect("template.allowed-list-patterns", "Java objects are never deserialised"),
    no_effect("listener.stream.native-listener", NO_STREAMS),
    no_effect("listener.stream.observation-enabled", NO_STREAMS),
    no_effect("listener.stream.auto-startup", NO_STREAMS),
    no_effect("stream.host", NO_STREAMS),
    no_effect("stream.port", NO_STREAMS),
    no_effect("stream.virtual-host", NO_STREAMS),
    no_effect("stream.username", NO_STREAMS),
    no_effect("stream.password", NO_STREAMS),
    no_effect("stream.name", NO_STREAMS),
    no_effect("stream.ssl.enabled", NO_STREAMS),
    no_effect("stream.ssl.bundle", NO_STREAMS),
];

/// The keys of `limits.<name>`.
pub(crate) static LIMIT: &[Key] = &[
    key("max-concurrency", COUNT, "", "The most calls at once, across the listeners that name this limit."),
    key("rate-limit", Rate, "", "The most calls in a period, across those listeners."),
];
