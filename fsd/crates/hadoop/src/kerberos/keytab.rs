//! Lists the principals of a keytab, so that a fault can be named before the KDC is asked.

use std::path::Path;

use bytes::Buf;

use super::error::KerberosError;
use crate::file;

const MAGIC: [u8; 2] = [5, 2];

/// Each principal once, as `name/host@REALM`.
pub(super) fn principals(path: &Path) -> Result<Vec<String>, KerberosError> {
    let bytes = file::read(path).map_err(|error| KerberosError::KeytabUnreadable {
        path: path.into(),
        kind: error.kind(),
        cause: error.to_string(),
    })?;
    principals_in(&bytes).ok_or_else(|| KerberosError::NotAKeytab { path: path.into() })
}

pub fn principals_in(bytes: &[u8]) -> Option<Vec<String>> {
    let mut rest = bytes.strip_prefix(&MAGIC)?;
    let mut principals = Vec::new();
    // Each entry follows its size. A negative size marks a deleted entry, and 0 the end.
    while let Ok(size) = rest.try_get_i32()
        && size != 0
    {
        let entry = rest.split_off(..size.unsigned_abs() as usize)?;
        if size > 0 {
            principals.push(principal(entry)?);
        }
    }
    principals.sort();
    principals.dedup();
    Some(principals)
}

fn principal(mut entry: &[u8]) -> Option<String> {
    let count = entry.try_get_u16().ok()?;
    let mut text = || {
        let length = entry.try_get_u16().ok()?;
        Some(String::from_utf8_lossy(entry.split_off(..usize::from(length))?).into_owned())
    };
    let realm = text()?;
    let components: Vec<_> = (0..count).map(|_| text()).collect::<Option<_>>()?;
    Some(format!("{}@{realm}", components.join("/")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ENTRY: &[u8] = b"\0\0\0\x11\0\x02\0\x01R\0\x04yarn\0\x01hkey";
    const DELETED: &[u8] = b"\xff\xff\xff\xfe\0\0";

    #[test]
    fn lists_each_live_principal_once() {
        assert_eq!(
            principals_in(&[&MAGIC, ENTRY, DELETED, ENTRY].concat()).unwrap(),
            ["yarn/h@R"]
        );
        assert_eq!(principals_in(&MAGIC), Some(vec![]));
        assert_eq!(principals_in(&[&MAGIC, &ENTRY[..12]].concat()), None);
        assert_eq!(principals_in(b"BQIAAAA= in base64"), None);
    }

    proptest! {
        #[test]
        fn a_damaged_keytab_never_panics(at: prop::sample::Index, other: u8) {
            let mut bytes = [&MAGIC, ENTRY, DELETED, ENTRY].concat();
            *at.get_mut(&mut bytes) = other;
            prop_assert!(principals_in(&bytes).is_none_or(|principals| principals.len() <= 3));
        }
    }
}
