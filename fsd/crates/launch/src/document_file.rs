//! A document that a command was given as a file.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::output::warn;
use yarn_sysfs_client::wire::Published;
use yarn_sysfs_client::{AppId, Client, ClientError};

/// The daemon sets the real limit. This one stops a mistaken `/dev/zero` from filling memory.
const MAX_INPUT_BYTES: u64 = 512 << 20;

/// Returns what to call the file, and its bytes. `-` is standard input.
pub fn read_document(file: &Path) -> Result<(String, Vec<u8>)> {
    let is_stdin = file == Path::new("-");
    let name = if is_stdin {
        "standard input".into()
    } else {
        file.display().to_string()
    };
    let read = |source: &mut dyn Read| {
        let mut document = Vec::new();
        source
            .take(MAX_INPUT_BYTES + 1)
            .read_to_end(&mut document)
            .map(|_| document)
    };
    let document = if is_stdin {
        read(&mut std::io::stdin())
    } else {
        std::fs::File::open(file).and_then(|mut file| read(&mut file))
    };
    let document = document.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        document.len() as u64 <= MAX_INPUT_BYTES,
        "{name} is far past any limits.document_size"
    );
    Ok((name, document))
}

/// Publishes `file`, and shows the warnings.
pub fn publish_file(client: &Client, app: &AppId, file: &Path, user: Option<&str>) -> Result<Published> {
    let (name, document) = read_document(file)?;
    let published = client
        .publish(app, &document, user)
        .map_err(|error| match error {
            ClientError::Api { .. } => anyhow::Error::new(error).context(format!("cannot publish {name}")),
            error => error.into(),
        })?;
    for warning in &published.warnings {
        warn(format!("{name}: {warning}"));
    }
    Ok(published)
}
