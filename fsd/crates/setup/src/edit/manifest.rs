//! The entries of a manifest, by where they stand in its text.

use std::ops::Range;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use yarn_sysfs_client::text::explain_json_error;

use super::text::{indent_at, line_end, splice};

#[derive(Deserialize)]
struct Manifest<'a> {
    #[serde(borrow)]
    services: &'a RawValue,
}

/// Where the list is, and each of its entries.
fn parse(text: &str) -> Result<(Range<usize>, Vec<Range<usize>>)> {
    let range = |part: &RawValue| {
        let start = part.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + part.get().len()
    };
    let Manifest { services } =
        serde_json::from_str(text).map_err(|error| anyhow!(explain_json_error(text, &error)))?;
    let entries: Vec<&RawValue> =
        serde_json::from_str(services.get()).map_err(|_| anyhow!("\"services\" is not a list"))?;
    Ok((range(services), entries.into_iter().map(range).collect()))
}

fn position(text: &str, entries: &[Range<usize>], name: &str) -> Option<usize> {
    let has_name = |entry: Value| entry["name"].as_str().map(str::trim) == Some(name);
    entries
        .iter()
        .position(|entry| plain(&text[entry.clone()]).is_some_and(has_name))
}

pub(super) fn get(text: &str, name: &str) -> Result<Option<String>> {
    let (_, entries) = parse(text)?;
    Ok(position(text, &entries, name).map(|index| text[entries[index].clone()].into()))
}

pub(super) fn set(text: &str, name: &str, entry: Option<&str>) -> Result<String> {
    let (list, entries) = parse(text)?;
    Ok(match (position(text, &entries, name), entry, entries.last()) {
        (Some(index), Some(entry), _) => splice(text, entries[index].clone(), entry),
        (Some(0), None, _) => {
            let end = entries.get(1).map_or(entries[0].end, |next| next.start);
            splice(text, entries[0].start..end, "")
        }
        (Some(index), None, _) => splice(text, entries[index - 1].end..entries[index].end, ""),
        (None, Some(entry), Some(last)) => {
            let space =
                indent_at(text, last.start).map_or(" ".into(), |indent| [line_end(text), indent].concat());
            splice(text, last.end..last.end, &format!(",{space}{entry}"))
        }
        (None, Some(entry), None) => splice(text, list.start + 1..list.start + 1, entry),
        (None, None, _) => text.into(),
    })
}

pub(super) fn plain(entry: &str) -> Option<Value> {
    serde_json::from_str(entry).ok()
}
