use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::{Given, Scalar, Values};
use crate::{Identity, Pkcs12File, TlsSettings, TrustStore, error::Findings, keys::GENERAL, source::Expander};

/// Keys that ask for TLS when `ssl.enabled` is unset.
const IMPLYING: [&str; 7] = [
    "ssl.trust-store",
    "ssl.key-store",
    "ssl.certificate",
    "ssl.private-key",
    "ssl.algorithm",
    "ssl.verify-hostname",
    "ssl.validate-server-certificate",
];
/// Our key, then the bundle's type and its key.
const BUNDLE_KEYS: [(&str, &str, &str); 9] = [
    ("ssl.trust-store", "pem", "truststore.certificate"),
    ("ssl.certificate", "pem", "keystore.certificate"),
    ("ssl.private-key", "pem", "keystore.private-key"),
    ("ssl.trust-store", "jks", "truststore.location"),
    ("ssl.trust-store-type", "jks", "truststore.type"),
    ("ssl.trust-store-password", "jks", "truststore.password"),
    ("ssl.key-store", "jks", "keystore.location"),
    ("ssl.key-store-type", "jks", "keystore.type"),
    ("ssl.key-store-password", "jks", "keystore.password"),
];

/// `schemes` has, for each address with a scheme, whether that is `amqps`.
pub(super) fn bind(
    values: &mut Values,
    schemes: &[bool],
    expander: &Expander,
    home: &Path,
    findings: &mut Findings,
) -> Option<TlsSettings> {
    if !decide(values, schemes, findings) {
        return None;
    }
    if let Some(name) = values.maybe::<String>("ssl.bundle") {
        read_bundle(&name, values, expander, findings);
    }
    for check in ["ssl.validate-server-certificate", "ssl.verify-hostname"] {
        if !values.value::<bool>(check) {
            findings
                .warnings
                .push(format!("{} is false, so another server can pose as the broker.", values.get(check).place()));
        }
    }
    let stores = Stores { values, home };
    let trust = stores.store("ssl.trust-store").map_err(|problem| findings.problems.push(problem));
    let identity = stores.identity().map_err(|problem| findings.problems.push(problem));
    Some(TlsSettings {
        trust: trust.unwrap_or_default(),
        identity: identity.unwrap_or_default(),
        validate_server_certificate: values.value("ssl.validate-server-certificate"),
        verify_hostname: values.value("ssl.verify-hostname"),
        only_tls13: values.is("ssl.algorithm", "TLSv1.3"),
    })
}

/// Where one setting asks for TLS and another for plain text, TLS wins.
fn decide(values: &mut Values, schemes: &[bool], findings: &mut Findings) -> bool {
    let enabled = values.maybe::<bool>("ssl.enabled");
    // Turning a check off asks for nothing.
    let asks = |key: &&str| values.given(key).is_some_and(|given| given.value() != Some(&Scalar::Flag(false)));
    let implied = IMPLYING.into_iter().find(asks);
    let cause = if schemes.contains(&true) {
        Some("addresses")
    } else if enabled == Some(true) {
        Some("ssl.enabled")
    } else {
        Some("ssl.bundle").filter(asks).or(implied.filter(|_| enabled.is_none()))
    };
    let Some(cause) = cause else {
        if let Some(unused) = implied {
            findings.warnings.push(format!("{} has no effect here: ssl.enabled is false.", values.get(unused).place()));
        }
        if enabled.is_none() {
            values.derive("ssl.enabled", Some(Scalar::Flag(false)), "ssl.enabled");
        }
        return false;
    };
    let asked = values.get(cause).place();
    if enabled == Some(false) {
        findings.warnings.push(format!("{asked} asks for TLS, which is used although ssl.enabled is false."));
    }
    if schemes.contains(&false) {
        findings.warnings.push(format!("{asked} asks for TLS, which is used for the amqp:// addresses too."));
    }
    if enabled != Some(true) {
        values.derive("ssl.enabled", Some(Scalar::Flag(true)), cause);
    }
    true
}

/// Replaces the stores in `values` with the bundle's.
fn read_bundle(name: &str, values: &mut Values, expander: &Expander, findings: &mut Findings) {
    let find = |kind: &str, key: &str| expander.properties.get(&format!("spring.ssl.bundle.{kind}.{name}.{key}"));
    let mut bundle = Values::default();
    for (ours, kind, theirs) in BUNDLE_KEYS {
        if let Some(unused) = values.given(ours) {
            findings.warnings.push(format!("{} has no effect here: ssl.bundle is set.", unused.place()));
        }
        values.derive(ours, None, "ssl.bundle");
        let (Some(entry), Some(key)) = (find(kind, theirs), GENERAL.iter().find(|key| key.name == ours)) else {
            continue;
        };
        bundle.read((GENERAL, key), &entry, false, expander, findings);
        if (ours, kind) == ("ssl.trust-store", "pem") {
            bundle.set("ssl.trust-store-type", Given::new(Some(Scalar::Text("pem".into())), &entry.origin, &entry.key));
        }
    }
    if bundle.iter().next().is_none() {
        let place = values.get("ssl.bundle").place();
        findings.problems.push(format!("{place} is `{name}`, which has no stores. Define spring.ssl.bundle.pem.{name} or spring.ssl.bundle.jks.{name}."));
    }
    if let Some(entry) = find("pem", "keystore.private-key-password").filter(|entry| !entry.text.is_empty()) {
        findings.problems.push(format!(
            "{}: {} is set, but an encrypted PEM key cannot be read. Decrypt it with `openssl pkey`, or use PKCS#12.",
            entry.origin, entry.key
        ));
    }
    for kind in ["pem", "jks"] {
        if let Some(entry) = find(kind, "options.enabled-protocols")
            && expander.entry(&entry).is_ok_and(|protocols| protocols.trim() == "TLSv1.3")
        {
            bundle.set("ssl.algorithm", Given::new(Some(Scalar::Text("TLSv1.3".into())), &entry.origin, &entry.key));
        }
        for entry in ["options.ciphers", "key.alias", "key.password"].into_iter().filter_map(|key| find(kind, key)) {
            findings.warnings.push(format!(
                "{}: {} has no effect here: only a bundle's stores and protocols are read.",
                entry.origin, entry.key
            ));
        }
    }
    bundle.settle(findings);
    values.overlay(bundle);
}

struct Stores<'a> {
    values: &'a Values,
    home: &'a Path,
}

impl Stores<'_> {
    fn identity(&self) -> Result<Option<Identity>, String> {
        let place = |key| self.values.get(key).place();
        match (self.store("ssl.key-store")?, self.path("ssl.certificate")?, self.path("ssl.private-key")?) {
            (None, None, None) => Ok(None),
            (Some(TrustStore::Pkcs12(file)), None, None) => Ok(Some(Identity::Pkcs12(file))),
            (Some(TrustStore::Pem(certificate)), None, key) | (None, Some(certificate), key) => {
                Ok(Some(Identity::Pem { private_key: key.unwrap_or_else(|| certificate.clone()), certificate }))
            }
            (None, None, Some(_)) => {
                Err(format!("{} has no certificate. Set ssl.certificate.", place("ssl.private-key")))
            }
            _ => Err(format!(
                "{} is set as well as ssl.certificate or ssl.private-key. Keep one identity.",
                place("ssl.key-store")
            )),
        }
    }

    fn store(&self, key: &str) -> Result<Option<TrustStore>, String> {
        let Some(path) = self.path(key)? else { return Ok(None) };
        let password = self.values.maybe::<SecretString>(&format!("{key}-password"));
        let stated = self.values.maybe::<String>(&format!("{key}-type"));
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        // Java opens a PKCS#12 file that is said to be JKS, so files say that and work.
        let is_pem = match (stated.as_deref(), extension.as_str()) {
            (Some("pem"), _) | (None, "pem" | "crt" | "cer") => true,
            (Some("pkcs12"), _) | (_, "p12" | "pfx" | "pkcs12") => false,
            (Some(_), _) | (None, "jks") => {
                let (place, from, to) = (self.values.get(key).place(), path.display(), path.with_extension("p12"));
                let command = format!(
                    "keytool -importkeystore -srckeystore {from} -destkeystore {} -deststoretype PKCS12",
                    to.display()
                );
                return Err(format!(
                    "{place} is a JKS store, which only Java reads. Convert it with `{command}`, and name the new file."
                ));
            }
            (None, _) => password.is_none(),
        };
        let password = password.unwrap_or_default();
        Ok(Some(if is_pem { TrustStore::Pem(path) } else { TrustStore::Pkcs12(Pkcs12File { path, password }) }))
    }

    fn path(&self, key: &str) -> Result<Option<PathBuf>, String> {
        let Some(text) = self.values.maybe::<String>(key) else { return Ok(None) };
        if text.contains("-----BEGIN") || text.starts_with("base64:") {
            return Err(format!(
                "{} holds the content of a file. Save that, and give its path.",
                self.values.get(key).place()
            ));
        }
        Ok(Some(match text.strip_prefix("classpath:") {
            Some(resource) => self.home.join(resource.trim_start_matches('/')),
            None => text.strip_prefix("file://").or(text.strip_prefix("file:")).unwrap_or(&text).into(),
        }))
    }
}
