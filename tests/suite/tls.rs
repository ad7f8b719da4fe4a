//! TLS, with certificates made here. The cases share one broker, which demands a client certificate.

use std::{fs, path::Path};

use listener_core::broker::{Broker as _, BrokerError, BrokerErrorKind as Kind, Purpose};
use testbed::{Authority, Broker, Identity, Link, STORE_PASSWORD, eventually, eventually_eq};

use crate::{
    connections::{assert_fails, client, draining, round_trip, settings},
    either_broker::{consumer, next, outgoing, queue},
};

struct Secured {
    broker: Broker,
    authority: Authority,
    /// Of the user `billing`.
    identity: Identity,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_a_broker_with_mutual_tls() {
    let authority = Authority::generate().unwrap();
    let options = Broker::options().mutual_tls(&authority).config("default_user = billing");
    let broker = options.config("default_pass = p@ss/w%rd").start().unwrap();
    let secured = Secured { broker, identity: authority.client("billing"), authority };
    secured.messages_flow_and_the_broker_sees_the_settings().await;
    secured.pkcs12_stores_work_as_pem_files_do().await;
    secured.the_broker_must_be_trusted_and_have_the_dialled_name().await;
    secured.the_client_must_be_trusted_and_known().await;
    secured.files_that_openssl_makes_reach_the_handshake().await;
    secured.tls_on_one_side_only_never_connects().await;
    secured.a_service_consumes_and_moves_to_its_second_address_when_the_first_dies().await;
    secured.an_untrusted_broker_fails_the_start().await;
    secured.a_renewed_certificate_needs_no_new_client().await;
}

fn pem(identity: &Identity) -> String {
    format!("ssl.certificate: {:?}, ssl.private-key: {:?}", identity.certificate, identity.key)
}

fn trusting(authority: &Authority) -> String {
    format!("ssl.trust-store: {:?}", authority.certificate())
}

async fn connect(address: &str, keys: &[&str]) -> Result<(), BrokerError> {
    let client = client(address, &keys.join(", "));
    client.channel(Purpose::Consume).await?.inspect_exchange("amq.direct").await
}

const EXTERNAL: &str = "auth-mechanism: external";

impl Secured {
    fn at(&self, host: &str) -> String {
        format!("amqps://{host}:{}", self.broker.tls_port())
    }

    fn mutual(&self) -> String {
        format!("{}, {}", trusting(&self.authority), pem(&self.identity))
    }

    async fn messages_flow_and_the_broker_sees_the_settings(&self) {
        let url = format!("{}/", self.at("billing:p%40ss%2Fw%25rd@localhost"));
        let keys =
            format!("{}, connection-name: ledger, requested-heartbeat: 17, ssl.algorithm: TLSv1.3", self.mutual());
        let client = client(&url, &keys);
        let channel = client.channel(Purpose::Consume).await.unwrap();
        channel.declare_queue(&queue("large", &[])).await.unwrap();
        let body = "0123456789".repeat(300_000);
        client.channel(Purpose::Publish).await.unwrap().publish(outgoing("", "large", &body)).await.unwrap();
        assert!(next(&mut channel.consume(&consumer("large", "c", 1)).await.unwrap()).await.body == body);

        let seen =
            self.broker.ctl(&["list_connections", "ssl_protocol", "timeout", "vhost", "client_properties"]).unwrap();
        assert!(
            ["tlsv1.3\t17\t/\t", "\"ledger\"", "\"ledger.publisher\""].iter().all(|it| seen.contains(it)),
            "{seen}"
        );
        client.close().await;
    }

    async fn pkcs12_stores_work_as_pem_files_do(&self) {
        let (key_store, trust_store) = (&self.identity.store, self.authority.trust_store());
        let stores = |password| {
            format!(
                "ssl.key-store: {key_store:?}, ssl.key-store-password: {password}, \
                 ssl.trust-store: {trust_store:?}, ssl.trust-store-password: {STORE_PASSWORD}"
            )
        };
        connect(&self.at("localhost"), &[EXTERNAL, &self.mutual()]).await.unwrap();
        connect(&self.at("localhost"), &[EXTERNAL, &stores(STORE_PASSWORD)]).await.unwrap();
        let text = assert_fails(connect(&self.at("localhost"), &[&stores("hunter2")]).await, Kind::Tls, "password");
        assert!(!text.contains("hunter2"), "{text}");

        let java = key_store.with_extension("store");
        fs::write(&java, [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2]).unwrap();
        let keys = [&trusting(&self.authority), &*format!("ssl.key-store: {java:?}")];
        assert_fails(connect(&self.at("localhost"), &keys).await, Kind::Tls, "keytool -importkeystore");
    }

    async fn the_broker_must_be_trusted_and_have_the_dialled_name(&self) {
        let other = Authority::generate().unwrap();
        let (right, wrong, identity) = (self.at("localhost"), self.at("127.0.0.1"), pem(&self.identity));
        let (any_name, any_issuer) = ("ssl.verify-hostname: false", "ssl.validate-server-certificate: false");
        assert_fails(connect(&right, &[EXTERNAL, &identity]).await, Kind::Tls, "ssl.trust-store");
        assert_fails(connect(&right, &[EXTERNAL, &identity, &trusting(&other)]).await, Kind::Tls, "UnknownIssuer");
        assert_fails(connect(&wrong, &[EXTERNAL, &self.mutual()]).await, Kind::Tls, "Dial a name");

        connect(&wrong, &[EXTERNAL, &self.mutual(), any_name]).await.unwrap();
        assert_fails(
            connect(&right, &[EXTERNAL, &identity, &trusting(&other), any_name]).await,
            Kind::Tls,
            "UnknownIssuer",
        );
        connect(&wrong, &[EXTERNAL, &identity, any_issuer]).await.unwrap();
    }

    async fn the_client_must_be_trusted_and_known(&self) {
        let (other, address, trust) = (Authority::generate().unwrap(), self.at("localhost"), trusting(&self.authority));
        // Under TLS 1.3 the broker's alert comes after the handshake, and races with the end of the socket.
        for _ in 0..20 {
            assert_fails(connect(&address, &[&trust]).await, Kind::Tls, "client certificate");
            let foreign = pem(&other.client("billing"));
            assert_fails(connect(&address, &[EXTERNAL, &trust, &foreign]).await, Kind::Tls, "client certificate");
        }
        let stranger = self.authority.client("stranger");
        assert_fails(connect(&address, &[EXTERNAL, &trust, &pem(&stranger)]).await, Kind::Login, "ACCESS_REFUSED");
        let mixed = Identity { key: stranger.key, ..self.identity.clone() };
        assert_fails(connect(&address, &[&trust, &pem(&mixed)]).await, Kind::Tls, "certificate and its key");
    }

    /// They are from another authority, so one side refuses them, but only after they were read and used.
    async fn files_that_openssl_makes_reach_the_handshake(&self) {
        let (address, folder) = (self.at("localhost"), Path::new(env!("CARGO_MANIFEST_DIR")).join("suite/openssl"));
        let store = format!("ssl.trust-store: {:?}, ssl.trust-store-password: secret1", folder.join("nokeys.p12"));
        assert_fails(connect(&address, &[&store, &pem(&self.identity)]).await, Kind::Tls, "UnknownIssuer");
        let old = pem(&Identity { certificate: folder.join("version-1.pem"), ..self.identity.clone() });
        assert_fails(connect(&address, &[&trusting(&self.authority), &old]).await, Kind::Tls, "fatal alert");
    }

    async fn tls_on_one_side_only_never_connects(&self) {
        let [plain, secure] = [self.broker.port(), self.broker.tls_port()].map(|port| format!("localhost:{port}"));
        assert_fails(connect(&secure, &[]).await, Kind::Tls, "amqps://");
        assert_fails(connect(&format!("amqps://{plain}"), &[&self.mutual()]).await, Kind::Tls, "TLS port");
        assert_fails(connect(&plain, &["ssl.enabled: true", &self.mutual()]).await, Kind::Tls, "TLS port");
    }

    async fn a_service_consumes_and_moves_to_its_second_address_when_the_first_dies(&self) {
        let [first, second] = [(); 2].map(|()| Link::to(&self.broker.tls_url()));
        let addresses = format!("amqps://localhost:{},amqps://localhost:{}", first.port(), second.port());
        let keys = [EXTERNAL, &self.mutual(), "address-shuffle-mode: none", "template.retry.enabled: true"].join(", ");
        let service = draining(settings(&addresses, &keys), "moving").start().await.unwrap();
        service.ready().await.unwrap();
        round_trip(&service, "moving").await;
        assert_eq!((first.connections(), second.attempts()), (2, 0));

        drop(first);
        eventually("the consumer has moved", async || second.connections() > 0).await;
        round_trip(&service, "moving").await;
        eventually_eq("connections to the second address", 2, async || second.connections()).await;
        service.shutdown().await.unwrap();
    }

    async fn an_untrusted_broker_fails_the_start(&self) {
        let settings = settings(&self.at("127.0.0.1"), &self.mutual());
        let error = draining(settings, "unused").start().await.unwrap_err().to_string();
        assert!(error.contains("Dial a name"), "{error}");
    }

    async fn a_renewed_certificate_needs_no_new_client(&self) {
        let mounted = self.authority.client("stranger");
        let client = client(&self.at("localhost"), &[EXTERNAL, &trusting(&self.authority), &pem(&mounted)].join(", "));
        assert_fails(client.channel(Purpose::Consume).await, Kind::Login, "ACCESS_REFUSED");
        fs::copy(&self.identity.certificate, &mounted.certificate).unwrap();
        fs::copy(&self.identity.key, &mounted.key).unwrap();
        client.channel(Purpose::Consume).await.unwrap();
    }
}
