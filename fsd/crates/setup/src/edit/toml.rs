//! The keys of a TOML file, at its top or in a table there.

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, TableLike, Value};

use super::text::line_end;

pub(super) fn get(text: &str, key: &str) -> Result<Option<String>> {
    let document: DocumentMut = text.parse()?;
    let item = key
        .split('.')
        .try_fold(document.as_item(), |item, name| item.get(name));
    let value = item.and_then(Item::as_value);
    Ok(value.map(|value| value.clone().decorated("", "").to_string()))
}

pub(super) fn set(text: &str, key: &str, value: Option<&str>) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let (table, name): (&mut dyn TableLike, _) = match key.split_once('.') {
        None => (document.as_table_mut(), key),
        Some((table, name)) => {
            let item = document.entry(table).or_insert_with(toml_edit::table);
            let found = item.as_table_like_mut();
            (found.with_context(|| format!("{table} is not a table"))?, name)
        }
    };
    match (value.map(str::parse::<Value>).transpose()?, table.get_mut(name)) {
        (Some(mut new), Some(Item::Value(old))) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (Some(mut new), _) => {
            new.decor_mut().clear();
            table.insert(name, new.into());
        }
        (None, _) => drop(table.remove(name)),
    }
    // The library writes line feeds, except within a value.
    Ok(document
        .to_string()
        .replace("\r\n", "\n")
        .replace('\n', line_end(text)))
}

/// The strings of a value, however they are quoted and laid out.
pub(super) fn plain(value: &str) -> Option<Vec<String>> {
    let string = |value: &Value| Some(value.as_str()?.trim().to_owned());
    match value.parse().ok()? {
        Value::Array(items) => items.iter().map(string).collect(),
        one => Some(vec![string(&one)?]),
    }
}
