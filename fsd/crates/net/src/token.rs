//! Bearer tokens: `ys1.CLAIMS.SIGNATURE[.SIGNATURE...]`, in URL-safe base64.
//!
//! The keys themselves never travel. A token is signed with every key that its maker has, and one
//! good signature is enough, so two nodes understand each other while they share any key.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::keys::{Keys, MAX_KEYS};

const VERSION: &str = "ys1";
/// For a token that is made for one request. It is longer than the clock skew that YARN itself puts up with.
pub const REQUEST_LIFE_MS: u64 = 15 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// The whole API.
    Admin,
    /// Only the routes by which daemons follow each other.
    Peer,
    /// Only status, checks and metrics.
    Read,
    /// From a later release. It allows nothing here.
    #[serde(other)]
    Unknown,
}

/// Unknown fields are signed like the rest, and otherwise ignored.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claims {
    pub scope: Scope,
    /// Milliseconds since the epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<u64>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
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
    sign(
        keys,
        &serde_json::to_string(&Claims { scope, expires_at }).expect("claims are plain data"),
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
    if version != VERSION {
        return Err(if version.starts_with("ys") {
            TokenError::UnknownVersion
        } else {
            TokenError::Malformed
        });
    }
    let signed = &token.as_bytes()[..version.len() + 1 + claims.len()];
    let signatures: Vec<_> = parts
        .take(MAX_KEYS)
        .filter_map(|part| BASE64.decode(part).ok())
        .collect();
    if !keys.signers().any(|key| {
        signatures
            .iter()
            .any(|tag| hmac::verify(&key, signed, tag).is_ok())
    }) {
        return Err(TokenError::UnknownKey);
    }
    let claims = BASE64
        .decode(claims)
        .ok()
        .and_then(|json| serde_json::from_slice::<Claims>(&json).ok());
    match claims.ok_or(TokenError::Malformed)? {
        Claims {
            expires_at: Some(end),
            ..
        } if end <= now_ms => Err(TokenError::Expired),
        claims => Ok(claims),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn scope(verifier: &Keys, maker: &Keys) -> Result<Scope, TokenError> {
        verify(verifier, &mint(maker, Scope::Peer, None), 0).map(|claims| claims.scope)
    }

    #[test]
    fn neighbouring_steps_of_a_rotation_understand_each_other() {
        let old = Keys::generate().unwrap();
        let mut both = old.clone();
        both.add_key().unwrap();
        let mut new = both.clone();
        new.keep_newest();
        for (a, b) in [(&old, &both), (&both, &old), (&both, &new), (&new, &both)] {
            assert_eq!(scope(a, b), Ok(Scope::Peer));
        }
        assert_eq!(scope(&new, &old), Err(TokenError::UnknownKey));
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
            let token = mint(&keys, Scope::Peer, Some(end));
            prop_assert_eq!(verify(&keys, &token, 0), Ok(Claims { scope: Scope::Peer, expires_at: Some(end) }));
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
