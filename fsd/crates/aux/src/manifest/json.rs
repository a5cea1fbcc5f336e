//! Reads Hadoop's manifest format, and the fields that this daemon adds to it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use yarn_sysfs_client::text;

use super::entry::{Entry, Text};
use super::model::{Manifest, ManifestError, Refusal};
use super::rollout::Rollout;
use super::spec::{CLASS_NAME, Spec};
use crate::hadoop_status;

/// Fields that Hadoop's manifests have, and that change nothing here.
const WITHOUT_EFFECT: [&str; 3] = ["description", "launch_time", "dest_file"];
/// Each goes into the status file of every view.
const MAX_IGNORED: usize = 10;

pub(crate) fn parse(bytes: &[u8], max_services: usize) -> Result<Manifest, ManifestError> {
    let text = text::decode(bytes).map_err(|error| ManifestError::Encoding(error.to_string()))?;
    if text.trim().is_empty() {
        return Err(ManifestError::Empty);
    }
    let whole: &RawValue = serde_json::from_str(&text)
        .map_err(|e| ManifestError::Syntax(text::explain_json_error(&text, &e)))?;
    let list = *fields_of(whole).get("services").ok_or(ManifestError::NoList)?;
    let Ok(entries) = serde_json::from_str::<Vec<&RawValue>>(list.get()) else {
        let listed = hadoop_status::parse(text.as_bytes()).unwrap_or_default();
        let listed: Vec<String> = listed.iter().map(ToString::to_string).collect();
        return Err(if listed.is_empty() {
            ManifestError::NoList
        } else {
            ManifestError::StatusReply(listed.join(", "))
        });
    };
    if entries.len() > max_services {
        return Err(ManifestError::TooMany {
            count: entries.len(),
            limit: max_services,
        });
    }
    let mut ignored = Vec::new();
    let mut rollouts = BTreeMap::new();
    let placed = entries.into_iter().enumerate().map(|(index, entry)| {
        // A raw value is a slice of `text`.
        let offset = entry.get().as_ptr().addr() - text.as_ptr().addr();
        let line = 1 + text[..offset].matches('\n').count();
        let place = format!("services[{index}] (line {line})");
        let entry = read_entry(entry, |field| {
            ignored.push(format!("{place}: {field:?} is not a known field"))
        });
        let spec = entry.map(|(spec, rollout)| {
            rollouts.extend(rollout.map(|rollout| (spec.name.clone(), rollout)));
            spec
        });
        (place, spec)
    });
    let manifest = Manifest::from_entries(placed.collect());
    ignored.truncate(MAX_IGNORED);
    Ok(Manifest {
        ignored,
        rollouts,
        ..manifest
    })
}

fn fields_of(object: &RawValue) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(object.get()).unwrap_or_default()
}

fn read_entry(raw: &RawValue, mut on_unknown: impl FnMut(&str)) -> Result<(Spec, Option<Rollout>), Refusal> {
    let mut json = serde_json::Deserializer::from_str(raw.get());
    let mut note = |path: serde_ignored::Path<'_>| match path {
        serde_ignored::Path::Map { key, .. } if !WITHOUT_EFFECT.contains(&key.as_str()) => on_unknown(&key),
        _ => {}
    };
    let entry = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut json, &mut note));
    let entry = entry.map_err(describe);
    entry.and_then(Entry::validate).map_err(|error| {
        let field = |object, key: &str| fields_of(object).get(key).copied();
        let text = |raw: &RawValue| Some(serde_json::from_str::<Text>(raw.get()).ok()?.trimmed());
        let class = ["configuration", "properties", CLASS_NAME]
            .into_iter()
            .try_fold(raw, field);
        Refusal {
            name: field(raw, "name").and_then(text).filter(|name| !name.is_empty()),
            version: field(raw, "version").and_then(text),
            class: class.and_then(text),
            error,
            ..Refusal::default()
        }
    })
}

/// Drops the position, which counts from the entry, and the value found, which may be a secret.
fn describe(error: serde_path_to_error::Error<serde_json::Error>) -> String {
    let message = error.inner().to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(cause, _)| cause);
    let cause = message
        .rfind(", expected ")
        .map_or(message, |at| &message[at + 2..]);
    let cause = cause
        .replace("a sequence", "a list")
        .replace("a map", "an object");
    match error.path().to_string().as_str() {
        "." => cause,
        path => format!("{path}: {cause}"),
    }
}
