//! Certificates and keys in the files that an operator names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use yarn_sysfs_client::text;

const MAX_FILE_BYTES: u64 = 16 << 20;

pub(crate) fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)? as u64
        > MAX_FILE_BYTES
    {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    let text = text::decode(&bytes).map_err(|error| not_pem(format!("; {error}")))?;
    Ok(text.into_owned())
}

/// At least one.
pub(crate) fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(path)?.as_bytes()).collect();
    match found {
        Ok(found) if found.is_empty() => Err(not_pem("")),
        Ok(found) => Ok(found),
        Err(_) => Err(io::Error::other("it is not valid PEM")),
    }
}

fn not_pem(detail: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "it holds no PEM certificate (export a Java trust store with keytool -rfc){detail}"
    ))
}
