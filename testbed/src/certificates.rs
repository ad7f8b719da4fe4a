//! Certificates made for one test.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

use crate::{process::Folder, unique_name};

/// A certificate authority whose PEM files last as long as it does.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    certificate: PathBuf,
    folder: Folder,
}

/// A certificate and its PKCS #8 key, as PEM files.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate's file.
    pub certificate: PathBuf,
    /// The private key's file.
    pub key: PathBuf,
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
        Ok(Self { issuer, certificate, folder })
    }

    /// The PEM file of its own certificate, for clients to trust.
    pub fn certificate(&self) -> &Path {
        &self.certificate
    }

    /// Issues a server certificate for `localhost` and `127.0.0.1`.
    pub fn server(&self) -> Identity {
        self.issue("localhost", &["localhost", "127.0.0.1"], ExtendedKeyUsagePurpose::ServerAuth)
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
        let identity = Identity { certificate: stem.with_extension("pem"), key: stem.with_extension("key") };
        fs::write(&identity.certificate, parameters.signed_by(&key, &self.issuer)?.pem())?;
        fs::write(&identity.key, key.serialize_pem())?;
        Ok(identity)
    }
}
