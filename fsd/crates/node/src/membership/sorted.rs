//! A file whose lines are in order, so that a few of them can be found or replaced without reading the rest.

use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;
use memchr::{memchr, memrchr};

pub trait Order: 'static {
    /// Whether a line that is given twice stands twice.
    const KEEPS_REPEATS: bool = false;
    /// It differs for any two different lines.
    type Key<'a>: Ord;

    fn key(line: &str) -> Self::Key<'_>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ByText;

impl Order for ByText {
    type Key<'a> = &'a str;

    fn key(line: &str) -> &str {
        line
    }
}

/// Cheap to clone. Every line ends in a newline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sorted<O>(Arc<String>, PhantomData<fn() -> O>);

impl<O> AsRef<[u8]> for Sorted<O> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl<O: Order> Sorted<O> {
    pub fn new(text: &str) -> Self {
        let mut lines: Vec<_> = text
            .split_inclusive('\n')
            .map(|line| (O::key(line), line))
            .collect();
        lines.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if !O::KEEPS_REPEATS {
            lines.dedup_by_key(|(_, line)| *line);
        }
        let mut sorted = String::with_capacity(text.len());
        sorted.extend(lines.into_iter().map(|(_, line)| line));
        Self(sorted.into(), PhantomData)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// It shares the text.
    pub fn to_bytes(&self) -> Bytes {
        Bytes::from_owner(Self(self.0.clone(), PhantomData))
    }

    /// Takes the lines of `old` out, and puts those of `new` in. Returns whether that is a change.
    pub fn replace(&mut self, old: &Self, new: &Self) -> bool {
        if old.0 == new.0 {
            return false;
        }
        let removed = old.0.split_inclusive('\n').map(|line| (line, false));
        let added = new.0.split_inclusive('\n').map(|line| (line, true));
        let mut edits: Vec<_> = removed.chain(added).collect();
        edits.sort_by_cached_key(|(line, _)| O::key(line));

        let mut text = String::with_capacity(self.0.len() + new.0.len());
        let mut rest = self.as_str();
        for (line, is_added) in edits {
            let (earlier, later) = rest.split_at(place_of::<O>(rest, line));
            text.push_str(earlier);
            rest = later;
            if is_added {
                text.push_str(line);
            } else {
                rest = rest.strip_prefix(line).unwrap_or(rest);
            }
        }
        text.push_str(rest);
        self.0 = text.into();
        true
    }
}

impl Sorted<ByText> {
    /// The rest of each line whose first word is `word`.
    pub fn find<'a>(&'a self, word: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let start = format!("{word} ");
        let from = place_of::<ByText>(&self.0, &start);
        self.0[from..]
            .lines()
            .map_while(move |line| line.strip_prefix(&start))
    }
}

/// Where the first line of `text` starts that does not come before `line`.
fn place_of<'a, O: Order>(text: &'a str, line: &'a str) -> usize {
    let (bytes, key) = (text.as_bytes(), O::key(line));
    let (mut low, mut high) = (0, text.len());
    while low < high {
        let middle = low.midpoint(high);
        let start = memrchr(b'\n', &bytes[low..middle]).map_or(low, |at| low + at + 1);
        let end = memchr(b'\n', &bytes[start..]).map_or(text.len(), |at| start + at + 1);
        if O::key(&text[start..end]) < key {
            low = end;
        } else {
            high = start;
        }
    }
    low
}
