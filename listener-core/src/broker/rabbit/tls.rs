//! Turns TLS settings and their files into a rustls client.

use std::{fmt::Display, fs, path::Path, sync::Arc};

use listener_config::{Identity, Pkcs12File, TlsSettings, TrustStore};
use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use secrecy::ExposeSecret;
use tokio_rustls::{
    TlsConnector,
    rustls::{
        self, CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, SignatureScheme,
        client::{
            danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
            verify_server_cert_signed_by_trust_anchor, verify_server_name,
        },
        crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
        pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName, UnixTime, pem::PemObject},
        server::ParsedCertificate,
        sign::{CertifiedKey, SingleCertAndKey},
    },
};

use crate::broker::{BrokerError, BrokerErrorKind};

type Certificates = Vec<CertificateDer<'static>>;

/// How a Java key store begins: JKS and JCEKS.
const JAVA_STORES: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];

pub(super) fn connector(
    settings: &TlsSettings,
    host: &str,
) -> Result<(TlsConnector, ServerName<'static>), BrokerError> {
    let name = ServerName::try_from(host.to_owned())
        .map_err(|_| failure(format_args!("{host:?} is no name that a certificate can have")))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds everywhere")]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier {
        roots: settings.validate_server_certificate.then(|| roots(settings.trust.as_ref())).transpose()?,
        verify_hostname: settings.verify_hostname,
        algorithms: provider.signature_verification_algorithms,
    };
    let versions = if settings.only_tls13 { &[&rustls::version::TLS13] } else { rustls::DEFAULT_VERSIONS };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(versions)
        .map_err(failure)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match settings.identity.as_ref().map(identity).transpose()? {
        Some((chain, key)) => builder
            .with_client_cert_resolver(Arc::new(certified(chain, key, &provider).map_err(|error| {
                failure(format_args!("the client certificate and its key cannot be used: {error}"))
            })?)),
        None => builder.with_no_client_auth(),
    };
    Ok((Arc::new(config).into(), name))
}

/// A certificate that rustls cannot parse is left for the broker to judge. It accepts those of X.509 version 1, which
/// `openssl x509 -req` makes.
fn certified(
    chain: Certificates,
    key: PrivateKeyDer<'static>,
    provider: &CryptoProvider,
) -> Result<SingleCertAndKey, rustls::Error> {
    let certified = CertifiedKey::new(chain, provider.key_provider.load_private_key(key)?);
    match certified.keys_match() {
        Ok(())
        | Err(rustls::Error::InvalidCertificate(_) | rustls::Error::InconsistentKeys(InconsistentKeys::Unknown)) => {
            Ok(certified.into())
        }
        Err(error) => Err(error),
    }
}

/// Adds the remedy to a failed handshake.
pub(super) fn explain(error: &rustls::Error) -> BrokerError {
    let remedy = match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            ". Put the authority that signed the broker's certificate into ssl.trust-store"
        }
        rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => ". Dial a name that the broker's certificate has",
        rustls::Error::AlertReceived(_) => ". Check that the broker accepts the client certificate and the TLS version",
        rustls::Error::InvalidMessage(_) => ". Check that the port is the broker's TLS port",
        _ => "",
    };
    failure(format_args!("TLS failed: {error}{remedy}"))
}

fn roots(trust: Option<&TrustStore>) -> Result<RootCertStore, BrokerError> {
    let (certificates, source) = match trust {
        None => (rustls_native_certs::load_native_certs().certs, Path::new("the system's store")),
        Some(TrustStore::Pem(path)) => (pem_certificates(path)?, path.as_path()),
        Some(TrustStore::Pkcs12(file)) => {
            // Any other policy skips certificates without Java's mark of trust, which openssl does not set.
            let store = pkcs12(file, Pkcs12ImportPolicy::Raw)?;
            let certificates = store.entries().filter_map(|(_, entry)| match entry {
                KeyStoreEntry::Certificate(certificate) => Some(certificate),
                _ => None,
            });
            (certificates.map(der).collect(), file.path.as_path())
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err(unusable(source, "it holds no certificate to trust. Set ssl.trust-store to a file that does"));
    }
    Ok(roots)
}

fn identity(identity: &Identity) -> Result<(Certificates, PrivateKeyDer<'static>), BrokerError> {
    match identity {
        Identity::Pem { certificate, private_key } => {
            // The parser's own error may quote a line of the key.
            let key = PrivateKeyDer::from_pem_slice(&read(private_key)?)
                .map_err(|_| unusable(private_key, "it holds no unencrypted private key in PEM form"))?;
            Ok((pem_certificates(certificate)?, key))
        }
        Identity::Pkcs12(file) => {
            let store = pkcs12(file, Pkcs12ImportPolicy::Relaxed)?;
            let (_, chain) = store
                .private_key_chain()
                .ok_or_else(|| unusable(&file.path, "it holds no private key with a certificate"))?;
            let key = PrivatePkcs8KeyDer::from(chain.key().as_der().to_vec());
            Ok((chain.certs().iter().map(der).collect(), key.into()))
        }
    }
}

fn pem_certificates(path: &Path) -> Result<Certificates, BrokerError> {
    let certificates = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Certificates, _>>();
    certificates.ok().filter(|all| !all.is_empty()).ok_or_else(|| unusable(path, "it holds no certificate in PEM form"))
}

fn pkcs12(file: &Pkcs12File, policy: Pkcs12ImportPolicy) -> Result<KeyStore, BrokerError> {
    KeyStore::from_pkcs12(&read(&file.path)?, file.password.expose_secret(), policy)
        .map_err(|error| unusable(&file.path, format_args!("{error}. Check its password, and that it is PKCS#12")))
}

fn der(certificate: &p12_keystore::Certificate) -> CertificateDer<'static> {
    certificate.as_der().to_vec().into()
}

fn read(path: &Path) -> Result<Vec<u8>, BrokerError> {
    let content = fs::read(path).map_err(|error| unusable(path, error))?;
    if JAVA_STORES.iter().any(|magic| content.starts_with(magic)) {
        let convert = format!(
            "keytool -importkeystore -srckeystore {path:?} -destkeystore {:?} -deststoretype PKCS12",
            path.with_extension("converted.p12")
        );
        return Err(unusable(path, format_args!("it is a Java key store. Convert it: {convert}")));
    }
    Ok(content)
}

fn unusable(path: &Path, why: impl Display) -> BrokerError {
    failure(format_args!("cannot use {}: {why}", path.display()))
}

fn failure(text: impl Display) -> BrokerError {
    BrokerError::new(BrokerErrorKind::Tls, text.to_string())
}

/// rustls's own checks, of which the settings can waive two. The peer must always own the certificate it shows.
#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate, for any name.
    roots: Option<RootCertStore>,
    verify_hostname: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.verify_hostname {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
