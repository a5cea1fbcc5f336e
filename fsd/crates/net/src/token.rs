//! Bearer tokens: `ys1.CLAIMS.SIGNATURE[.SIGNATURE...]`, in URL-safe base64.
//!
//! The keys themselves never travel. A token is signed with every key that its maker has, and one
//! good signature is enough, so two nodes understand each other while they share any key.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::authority;
use crate::keys::{Keys, MAX_KEYS};
use rustls::pki_types::CertificateDer;

const VERSION: &str = "ys1";
/// Marks a token that its holder has narrowed to reading.
const NARROWED: &str = "ys1r";
/// For a token that is made for one request. It is longer than the clock skew that YARN itself puts up with.
pub const REQUEST_LIFE_MS: u64 = 15 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// The whole API.
    Admin,

    /// Only status, checks and metrics.
    Read,
    /// From another release. It allows nothing here.
    #[serde(other)]
    Unknown,
}

/// Unknown fields are signed like the rest, and otherwise ignored.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    pub scope: Scope,
    /// Milliseconds since the epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<u64>,
    /// The cluster's authorities, so that the token's holder can check a daemon before showing it the token.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    authorities: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the token is malformed; get one from `yarn-sysfs token print`")]
    Malformed,
    #[error("the token's version is not {VERSION}, the one that this release reads")]
    UnknownVersion,
    #[error("the token was not made with a key of this node's token file")]
    UnknownKey,
    #[error("the token has expired, or the two machines' clocks disagree")]
    Expired,
}

pub fn mint(keys: &Keys, scope: Scope, expires_at: Option<u64>) -> String {
    sign_claims(
        keys,
        &Claims {
            scope,
            expires_at,
            authorities: Vec::new(),
        },
    )
}

/// A token that is all that another machine needs.
pub fn mint_with_authorities(keys: &Keys, scope: Scope, expires_at: u64) -> Result<String, rcgen::Error> {
    let authorities = authority::roots(keys)?
        .iter()
        .map(|root| BASE64.encode(root.der()))
        .collect();
    Ok(sign_claims(
        keys,
        &Claims {
            scope,
            expires_at: Some(expires_at),
            authorities,
        },
    ))
}

/// Those that a token names. It is not verified, so it must come from somebody whom the caller trusts.
pub fn authorities(token: &str) -> Vec<CertificateDer<'static>> {
    let named = token
        .split('.')
        .nth(1)
        .and_then(parse_claims)
        .map(|claims| claims.authorities);
    named
        .into_iter()
        .flatten()
        .filter_map(|root| Some(BASE64.decode(root).ok()?.into()))
        .collect()
}

/// The same token, good only for reading. It needs no key, and the wider token cannot be had back from it.
pub fn narrow_to_reading(token: &str) -> String {
    let mut parts = token.split('.');
    let (Some(VERSION), Some(claims)) = (parts.next(), parts.next()) else {
        return token.into();
    };
    if parse_claims(claims).is_some_and(|claims| claims.scope == Scope::Read) {
        return token.into();
    }
    let signatures = parts.filter_map(|part| BASE64.decode(part).ok());
    let narrowed = signatures.map(|signature| BASE64.encode(hmac::sign(&narrowing_key(&signature), b"read")));
    [NARROWED.into(), claims.into()]
        .into_iter()
        .chain(narrowed)
        .collect::<Vec<_>>()
        .join(".")
}

fn narrowing_key(signature: &[u8]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, signature)
}

fn parse_claims(encoded: &str) -> Option<Claims> {
    serde_json::from_slice(&BASE64.decode(encoded).ok()?).ok()
}

fn sign_claims(keys: &Keys, claims: &Claims) -> String {
    sign(
        keys,
        &serde_json::to_string(claims).expect("claims are plain data"),
    )
}

fn sign(keys: &Keys, claims: &str) -> String {
    let signed = format!("{VERSION}.{}", BASE64.encode(claims));
    let signatures = keys
        .signers()
        .map(|key| BASE64.encode(hmac::sign(&key, signed.as_bytes())));
    [signed.clone()]
        .into_iter()
        .chain(signatures)
        .collect::<Vec<_>>()
        .join(".")
}

pub fn verify(keys: &Keys, token: &str, now_ms: u64) -> Result<Claims, TokenError> {
    let mut parts = token.split('.');
    let (Some(version), Some(claims)) = (parts.next(), parts.next()) else {
        return Err(TokenError::Malformed);
    };
    let is_narrowed = version == NARROWED;
    if version != VERSION && !is_narrowed {
        return Err(if version.starts_with("ys") {
            TokenError::UnknownVersion
        } else {
            TokenError::Malformed
        });
    }
    let signed = format!("{VERSION}.{claims}");
    let signatures: Vec<_> = parts
        .take(MAX_KEYS)
        .filter_map(|part| BASE64.decode(part).ok())
        .collect();
    let has_signed = |key: hmac::Key| {
        let (key, message) = match is_narrowed {
            true => (
                narrowing_key(hmac::sign(&key, signed.as_bytes()).as_ref()),
                "read",
            ),
            false => (key, signed.as_str()),
        };
        signatures
            .iter()
            .any(|tag| hmac::verify(&key, message.as_bytes(), tag).is_ok())
    };
    if !keys.signers().any(has_signed) {
        return Err(TokenError::UnknownKey);
    }
    match parse_claims(claims).ok_or(TokenError::Malformed)? {
        Claims {
            expires_at: Some(end),
            ..
        } if end <= now_ms => Err(TokenError::Expired),
        claims if is_narrowed && claims.scope == Scope::Admin => Ok(Claims {
            scope: Scope::Read,
            ..claims
        }),
        claims => Ok(claims),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn scope(verifier: &Keys, maker: &Keys) -> Result<Scope, TokenError> {
        verify(verifier, &mint(maker, Scope::Read, None), 0).map(|claims| claims.scope)
    }

    #[test]
    fn neighbouring_steps_of_a_rotation_understand_each_other() {
        let old = Keys::generate().unwrap();
        let mut both = old.clone();
        both.add_key().unwrap();
        let mut new = both.clone();
        new.keep_newest();
        for (a, b) in [(&old, &both), (&both, &old), (&both, &new), (&new, &both)] {
            assert_eq!(scope(a, b), Ok(Scope::Read));
        }
        assert_eq!(scope(&new, &old), Err(TokenError::UnknownKey));
    }

    #[test]
    fn a_narrowed_token_only_reads_and_cannot_be_widened() {
        let keys = Keys::generate().unwrap();
        let narrowed = narrow_to_reading(&mint_with_authorities(&keys, Scope::Admin, 10).unwrap());
        assert_eq!(verify(&keys, &narrowed, 0).unwrap().scope, Scope::Read);
        assert_eq!(verify(&keys, &narrowed, 10), Err(TokenError::Expired));
        let widened = narrowed.replacen(NARROWED, VERSION, 1);
        assert_eq!(verify(&keys, &widened, 0), Err(TokenError::UnknownKey));
        assert_eq!(
            authorities(&narrowed),
            [authority::roots(&keys).unwrap()[0].der().clone()]
        );
    }

    #[test]
    fn tolerates_later_releases_without_trusting_them() {
        let keys = Keys::generate().unwrap();
        let check = |claims| verify(&keys, &sign(&keys, claims), 10).map(|claims| claims.scope);
        assert_eq!(check(r#"{"scope":"admin","issuer":{"a":1}}"#), Ok(Scope::Admin));
        assert_eq!(check(r#"{"scope":"auditor"}"#), Ok(Scope::Unknown));
        assert_eq!(
            check(r#"{"scope":"admin","expires_at":10}"#),
            Err(TokenError::Expired)
        );
        assert_eq!(verify(&keys, "ys2.e30.x", 0), Err(TokenError::UnknownVersion));
    }

    /// Made with Python's hmac module. Tokens that users have saved must stay valid.
    #[test]
    fn the_format_is_fixed() {
        let file = format!(
            r#"{{"version":1,"keys":[{{"id":1,"secret":"{}"}}]}}"#,
            "k".repeat(32)
        );
        let keys = Keys::parse(file.as_bytes()).unwrap();
        assert_eq!(
            mint(&keys, Scope::Admin, None),
            "ys1.eyJzY29wZSI6ImFkbWluIn0.78bSql5idH0T6SeEqiL4fp5Xlh6LFo3_heZ6-u2jnaE"
        );
    }

    proptest! {
        #[test]
        fn round_trips_and_notices_any_change(end in 1u64.., at: prop::sample::Index, other: char) {
            let keys = Keys::generate().unwrap();
            let token = mint(&keys, Scope::Read, Some(end));
            prop_assert_eq!(verify(&keys, &token, 0), Ok(Claims { scope: Scope::Read, expires_at: Some(end), authorities: Vec::new() }));
            let (at, mut changed) = (at.index(token.len()), token.clone());
            changed.replace_range(at..=at, &other.to_string());
            prop_assert_eq!(verify(&keys, &changed, 0).is_ok(), changed == token);
        }

        #[test]
        fn a_damaged_key_file_never_shows_its_secret(at: prop::sample::Index, other: u8) {
            let secret = "s3cr3t".repeat(6);
            let mut file = format!(r#"{{"version":1,"keys":[{{"id":1,"secret":"{secret}"}}]}}"#).into_bytes();
            *at.get_mut(&mut file) = other;
            prop_assert!(!Keys::parse(&file).err().unwrap_or_default().contains("s3cr3t"));
        }
    }
}
