//! The cluster's certificate authorities, one for each key.
//!
//! Every node derives the same authority from a key, so each can issue its own certificate, and TLS
//! needs no set-up. No certificate expires: it ends with its key, and no clock has a say.

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, Issuer, KeyPair, KeyUsagePurpose, PKCS_ED25519,
};
use ring::digest::{SHA256, digest};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::keys::Keys;

/// Every daemon's certificate has this name. Any holder of a key can issue any name, so a peer checks no other.
pub const COMMON_NAME: &str = "yarn-sysfs";
/// What stands before the 32 bytes of an Ed25519 key in PKCS#8 (RFC 8410).
const PKCS8_HEADER: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

struct Authority {
    params: CertificateParams,
    key: KeyPair,
}

impl Authority {
    fn derive(seed: [u8; 32]) -> Result<Self, rcgen::Error> {
        let key = KeyPair::try_from([PKCS8_HEADER, &seed].concat())?;
        let fingerprint = digest(&SHA256, key.public_key_raw());
        let id: String = fingerprint.as_ref()[..6]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let mut params = named(&format!("{COMMON_NAME} cluster {id}"), Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { params, key })
    }

    fn sign(&self, params: &CertificateParams, key: &KeyPair) -> Result<Certificate, rcgen::Error> {
        params.signed_by(key, &Issuer::from_params(&self.params, &self.key))
    }
}

fn named(common_name: &str, host_names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(host_names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}

/// Oldest first.
fn authorities(keys: &Keys) -> Result<Vec<Authority>, rcgen::Error> {
    keys.derive("certificate authority")
        .map(Authority::derive)
        .collect()
}

/// What a client must trust. The same keys give the same bytes.
pub fn roots(keys: &Keys) -> Result<Vec<Certificate>, rcgen::Error> {
    authorities(keys)?
        .iter()
        .map(|it| it.sign(&it.params, &it.key))
        .collect()
}

/// A new certificate for a daemon, with its chain and its private key.
///
/// The newest authority signs it, and each authority is signed by the one before. So during a
/// rotation it is good for a client that has any of the keys.
pub fn issue(
    keys: &Keys,
    host_names: &[String],
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), rcgen::Error> {
    let names = host_names
        .iter()
        .filter(|name| rustls::pki_types::ServerName::try_from(name.as_str()).is_ok());
    let mut params = named(COMMON_NAME, names.cloned().chain([COMMON_NAME.into()]).collect())?;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate_for(&PKCS_ED25519)?;

    let authorities = authorities(keys)?;
    let mut chain = Vec::new();
    let mut subject = (&params, &key);
    for authority in authorities.iter().rev() {
        chain.push(authority.sign(subject.0, subject.1)?.der().clone());
        subject = (&authority.params, &authority.key);
    }
    Ok((chain, key.into()))
}
