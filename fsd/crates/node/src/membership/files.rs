//! The files that list members, and the order of their lines.

use std::collections::BTreeMap;

use super::sorted::{ByText, Order, Sorted};
use crate::budget::FILE_BYTES;
use crate::warning::Warning;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    pub(crate) hosts: Sorted<ByText>,
    pub(crate) members: Sorted<ByIndex>,
    /// By component: the instance and the host name of each ready member. The instance may be empty.
    pub(super) ready: BTreeMap<String, Sorted<ByInstance>>,
    pub(crate) identities: Identities,
    pub warnings: Vec<Warning>,
}

/// Which of the files differ from those in the view.
#[derive(Debug, Default)]
pub struct ChangedFiles {
    pub hosts: bool,
    pub members: bool,
    pub components: Vec<String>,
}

impl Membership {
    pub fn hosts(&self) -> &str {
        self.hosts.as_str()
    }

    pub fn members(&self) -> &str {
        self.members.as_str()
    }

    /// The name and the content of each file in `components/`.
    pub fn components(&self) -> impl Iterator<Item = (&str, String)> {
        self.ready
            .iter()
            .map(|(name, ready)| (name.as_str(), host_names(ready)))
    }

    pub(crate) fn component(&self, name: &str) -> Option<String> {
        self.ready.get(name).map(host_names)
    }

    /// The memory that these files take in the tree, at most. `etc-hosts` repeats `hosts`.
    pub fn cost(&self) -> u64 {
        let components = self
            .ready
            .iter()
            .map(|(name, lines)| FILE_BYTES + (3 * name.len() + lines.as_str().len()) as u64);
        let others = 2 * self.hosts().len() + self.members().len() + self.identities.0.as_str().len();
        others as u64 + components.sum::<u64>()
    }

    /// Takes the lines of `old` out, and puts those of `new` in. `exists` says which components stay.
    pub(super) fn replace(&mut self, old: &Self, new: &Self, exists: impl Fn(&str) -> bool) -> ChangedFiles {
        self.identities.0.replace(&old.identities.0, &new.identities.0);
        let mut changed = ChangedFiles {
            hosts: self.hosts.replace(&old.hosts, &new.hosts),
            members: self.members.replace(&old.members, &new.members),
            components: Vec::new(),
        };
        let no_lines = Sorted::default();
        let only_in_new = new.ready.keys().filter(|name| !old.ready.contains_key(*name));
        for name in old.ready.keys().chain(only_in_new) {
            let [old, new] = [old, new].map(|side| side.ready.get(name).unwrap_or(&no_lines));
            let is_changed = if exists(name) {
                let is_new = !self.ready.contains_key(name);
                self.ready.entry(name.clone()).or_default().replace(old, new) || is_new
            } else {
                self.ready.remove(name).is_some()
            };
            changed.components.extend(is_changed.then(|| name.clone()));
        }
        changed
    }
}

fn host_names(ready: &Sorted<ByInstance>) -> String {
    let text = ready.as_str();
    let mut file = String::with_capacity(text.len());
    // Each line has one space.
    let mut breaks = memchr::memchr2_iter(b' ', b'\n', text.as_bytes());
    while let (Some(space), Some(end)) = (breaks.next(), breaks.next()) {
        file.push_str(&text[space + 1..=end]);
    }
    file
}

/// Which member each container is.
///
/// A line has a container's id, a rank, and then its component, index, instance and ip.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identities(pub(super) Sorted<ByText>);

impl Identities {
    /// The four words of the container's lowest rank.
    pub fn get(&self, container: &str) -> Option<&str> {
        Some(self.0.find(container).next()?.split_once(' ')?.1)
    }
}

/// For `members`: by component, and then by index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ByIndex;

impl Order for ByIndex {
    type Key<'a> = (&'a str, u64, &'a str);

    fn key(line: &str) -> Self::Key<'_> {
        let (component, rest) = line.split_once(' ').unwrap_or_default();
        let index = rest.split(' ').next().and_then(|index| index.parse().ok());
        (component, index.unwrap_or(u64::MAX), line)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ByInstance;

type NaturalKey<'a> = (&'a str, usize, &'a str);

impl Order for ByInstance {
    const KEEPS_REPEATS: bool = true;
    type Key<'a> = (NaturalKey<'a>, NaturalKey<'a>, &'a str);

    fn key(line: &str) -> Self::Key<'_> {
        let (instance, hostname) = line.trim_end().split_once(' ').unwrap_or_default();
        (natural_key(instance), natural_key(hostname), line)
    }
}

/// Orders a number at the end by its value, so that `web-2` comes before `web-10`.
fn natural_key(name: &str) -> NaturalKey<'_> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = name[stem.len()..].trim_start_matches('0');
    (stem, number.len(), number)
}
