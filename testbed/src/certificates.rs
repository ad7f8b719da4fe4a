//! Certificates made for one test.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

use crate::{process::Folder, unique_name};

/// What opens the PKCS #12 files.
pub const STORE_PASSWORD: &str = "store-secret";

/// A certificate authority whose files last as long as it does.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    certificate: PathBuf,
    folder: Folder,
}

/// A certificate and its key.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate's PEM file.
    pub certificate: PathBuf,
    /// The private key's PEM file.
    pub key: PathBuf,
    /// Both in one PKCS #12 file.
    pub store: PathBuf,
}

impl Authority {
    /// Makes a new authority.
    pub fn generate() -> Result<Self> {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, unique_name("authority"));
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?;
        let folder = Folder::new()?;
        let certificate = folder.join("authority.pem");
        fs::write(&certificate, issuer.pem())?;
        write_store(
            &certificate.with_extension("p12"),
            KeyStoreEntry::Certificate(Certificate::from_der(issuer.der())?),
        )?;
        Ok(Self { issuer, certificate, folder })
    }

    /// The PEM file of its own certificate, for clients to trust.
    pub fn certificate(&self) -> &Path {
        &self.certificate
    }

    /// The same as a PKCS #12 file.
    pub fn trust_store(&self) -> PathBuf {
        self.certificate.with_extension("p12")
    }

    /// Issues a server certificate for `localhost` alone, so `127.0.0.1` is a wrong name for the same server.
    pub fn server(&self) -> Identity {
        self.issue("localhost", &["localhost"], ExtendedKeyUsagePurpose::ServerAuth)
            .expect("a server certificate can be issued")
    }

    /// Issues a client certificate whose common name is `user`.
    pub fn client(&self, user: &str) -> Identity {
        self.issue(user, &[], ExtendedKeyUsagePurpose::ClientAuth).expect("a client certificate can be issued")
    }

    fn issue(&self, common_name: &str, hosts: &[&str], purpose: ExtendedKeyUsagePurpose) -> Result<Identity> {
        let mut parameters = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        parameters.distinguished_name.push(DnType::CommonName, common_name);
        parameters.extended_key_usages = vec![purpose];
        let key = KeyPair::generate()?;
        let stem = self.folder.join(unique_name("identity"));
        let file = |extension| stem.with_extension(extension);
        let identity = Identity { certificate: file("pem"), key: file("key"), store: file("p12") };
        let certificate = parameters.signed_by(&key, &self.issuer)?;
        fs::write(&identity.certificate, certificate.pem())?;
        fs::write(&identity.key, key.serialize_pem())?;
        let (key, chain) = (PrivateKey::from_der(key.serialized_der())?, [Certificate::from_der(certificate.der())?]);
        write_store(&identity.store, KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new(vec![1], key, chain)))?;
        Ok(identity)
    }
}

fn write_store(path: &Path, entry: KeyStoreEntry) -> Result<()> {
    let mut store = KeyStore::new();
    store.add_entry("only", entry);
    // The usual number of rounds takes seconds in a debug build.
    Ok(fs::write(path, store.writer(STORE_PASSWORD).encryption_iterations(2).mac_iterations(2).write()?)?)
}
