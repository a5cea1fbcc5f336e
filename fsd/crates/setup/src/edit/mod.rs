//! Sets keys in a file that an operator owns, and takes them back. All else in the file stays as it is.

mod manifest;
mod text;
mod toml;
pub mod xml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::atomic_file;

use self::text::Encoding;

/// In each, a value is its source text.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    SiteXml,
    /// A key is `NAME` or `TABLE.NAME`.
    Toml,
    /// A key is a service's name, and its value the whole entry.
    Manifest,
}

impl Format {
    fn get(self, text: &str, key: &str) -> Result<Option<String>> {
        match self {
            Self::SiteXml => xml::get(text, key),
            Self::Toml => toml::get(text, key),
            Self::Manifest => manifest::get(text, key),
        }
    }

    /// `None` removes the key.
    fn set(self, text: &str, key: &str, value: Option<&str>) -> Result<String> {
        match self {
            Self::SiteXml => xml::set(text, key, value),
            Self::Toml => toml::set(text, key, value),
            Self::Manifest => manifest::set(text, key, value),
        }
    }

    /// Whether a value is still the one that was set, though a tool may have laid the file out anew.
    fn is_same(self, value: Option<&str>, set: &str) -> bool {
        value.is_some_and(|value| match self {
            Self::SiteXml => value.trim() == set,
            Self::Toml => toml::plain(value) == toml::plain(set),
            Self::Manifest => manifest::plain(value) == manifest::plain(set),
        })
    }
}

/// What has been done to one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub format: Format,
    before: String,
    after: String,
    keys: BTreeMap<String, Change>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Change {
    old: Option<String>,
    new: String,
}

impl Edit {
    /// Takes back each key that still has the value which it was given.
    fn revert(&self, text: &str) -> Result<String> {
        if text == self.after {
            return Ok(self.before.clone());
        }
        let mut text = text.to_owned();
        for (key, Change { old, new }) in &self.keys {
            if self.format.is_same(self.format.get(&text, key)?.as_deref(), new) {
                text = self.format.set(&text, key, old.as_deref())?;
            }
        }
        Ok(text)
    }
}

/// A file, and the changes to it that are not written yet.
pub struct Draft {
    /// With no links.
    pub path: PathBuf,
    /// The keys that `set` has changed.
    pub changed: Vec<String>,
    /// Together with those of earlier runs.
    pub edit: Edit,
    encoding: Encoding,
    on_disk: Vec<u8>,
}

impl Draft {
    pub fn open(path: &Path, format: Format, earlier: &BTreeMap<PathBuf, Edit>) -> Result<Self> {
        let open = || -> Result<Self> {
            let path = path.canonicalize()?;
            ensure!(path.is_file(), "it is not a regular file");
            let on_disk = std::fs::read(&path)?;
            let (text, encoding) = text::decode(&on_disk)?;
            let earlier = earlier.get(&path);
            let edit = Edit {
                format,
                before: earlier.map_or_else(|| Ok(text.clone()), |edit| edit.revert(&text))?,
                after: text,
                keys: earlier.map(|edit| edit.keys.clone()).unwrap_or_default(),
            };
            Ok(Self {
                path,
                changed: Vec::new(),
                edit,
                encoding,
                on_disk,
            })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn text(&self) -> &str {
        &self.edit.after
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.encoding.encode(self.text())
    }

    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let value = self.edit.format.get(self.text(), key);
        value.with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Whether the key has a value that `set` did not give it.
    pub fn is_operators(&self, key: &str) -> Result<bool> {
        let value = self.get(key)?;
        let is_ours = |change: &Change| self.edit.format.is_same(value.as_deref(), &change.new);
        Ok(value.is_some() && !self.edit.keys.get(key).is_some_and(is_ours))
    }

    /// Whether `set` has ever been called for the key.
    pub fn was_set(&self, key: &str) -> bool {
        self.edit.keys.contains_key(key)
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (format, present) = (self.edit.format, self.get(key)?);
        if format.is_same(present.as_deref(), value) {
            return Ok(());
        }
        let old = match self.edit.keys.remove(key) {
            Some(change) if format.is_same(present.as_deref(), &change.new) => change.old,
            _ => present,
        };
        self.edit.after = format
            .set(self.text(), key, Some(value))
            .with_context(|| format!("cannot set {key} in {}", self.path.display()))?;
        let new = value.into();
        self.edit.keys.insert(key.into(), Change { old, new });
        self.changed.push(key.into());
        Ok(())
    }

    /// Takes back the keys of earlier runs. Returns whether that changes the file.
    pub fn revert(&mut self) -> bool {
        self.edit.after.clone_from(&self.edit.before);
        self.bytes() != self.on_disk
    }

    pub fn write(&self) -> Result<()> {
        let write = || -> Result<()> {
            ensure!(
                std::fs::read(&self.path)? == self.on_disk,
                "somebody else has just changed it"
            );
            Ok(atomic_file::rewrite(&self.path, 0o644, &self.bytes())?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
