//! Reads a document type: the entities and the attribute defaults that it declares.
//!
//! The XML parser knows only entities that are declared in the file itself. Hadoop's also follows an
//! external subset, parameter entities and conditional sections. No established Rust parser does, so
//! those are resolved here.

use std::collections::BTreeMap;

use super::dtd_syntax::{
    reference, replace_character_references, skip_comment, split_unquoted, unquote, words,
};
use super::encoding;
use super::source::{Fetcher, Source};

const MAX_DEPTH: usize = 32;
const MAX_EXPANDED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Dtd {
    /// The replacement text of each entity, or why it cannot be had. That matters only if it is used.
    pub entities: BTreeMap<String, Result<String, String>>,
    /// By element and attribute, without their prefixes. Namespace declarations keep theirs.
    pub defaults: BTreeMap<(String, String), String>,
}

enum Parameter {
    Text(String, Source),
    External(Source),
}

struct Reader<'a> {
    dtd: Dtd,
    parameters: BTreeMap<String, Parameter>,
    fetcher: &'a mut Fetcher,
    expanded_bytes: usize,
}

type Outcome<T> = Result<T, String>;

/// Where `<!DOCTYPE` starts, if the document has one.
pub(super) fn find(text: &str) -> Option<usize> {
    let rest = after_comments(text);
    rest.starts_with("<!DOCTYPE").then_some(text.len() - rest.len())
}

pub(super) fn after_comments(text: &str) -> &str {
    let mut rest = text.trim_start();
    while let Some(after) = skip_comment(rest) {
        rest = after.trim_start();
    }
    rest
}

/// Reads the document type at the start of `text`, and returns what follows it.
pub(super) fn read<'t>(text: &'t str, base: &Source, fetcher: &mut Fetcher) -> Outcome<(Dtd, &'t str)> {
    let mut reader = Reader {
        dtd: Dtd::default(),
        parameters: BTreeMap::new(),
        fetcher,
        expanded_bytes: 0,
    };
    let (head, mut rest) = split_unquoted(text, &['[', '>'])?;
    if let Some(subset) = rest.strip_prefix('[') {
        rest = reader
            .declarations(subset, base, 0)?
            .strip_prefix(']')
            .ok_or("it lacks its `]`")?
            .trim_start();
    }
    // The first declaration of a name counts, and the file's own come first.
    if let Some(source) = external_source(words(head).get(2..).unwrap_or_default(), base)? {
        let subset = reader.fetch(&source)?;
        reader.whole(&subset, &source, 0)?;
    }
    Ok((reader.dtd, rest.strip_prefix('>').ok_or("it lacks its `>`")?))
}

impl Reader<'_> {
    fn whole(&mut self, text: &str, base: &Source, depth: usize) -> Outcome<()> {
        let rest = self.declarations(text, base, depth + 1)?;
        if rest.is_empty() {
            Ok(())
        } else {
            Err(format!("{base} has a stray `]`"))
        }
    }

    /// Reads up to a `]` or the end, and returns the rest.
    fn declarations<'t>(&mut self, mut text: &'t str, base: &Source, depth: usize) -> Outcome<&'t str> {
        self.spend(text.len(), depth)?;
        loop {
            text = text.trim_start();
            text = if text.is_empty() || text.starts_with(']') {
                return Ok(text);
            } else if let Some(rest) = skip_comment(text) {
                rest
            } else if let Some((name, rest)) = reference('%', text) {
                let (included, source) = self.parameter(name)?;
                self.whole(&included, &source, depth)?;
                rest
            } else if let Some(section) = text.strip_prefix("<![") {
                self.conditional_section(section, base, depth)?
            } else if let Some(declaration) = text.strip_prefix("<!") {
                let (declaration, rest) = split_unquoted(declaration, &['>'])?;
                self.declare(declaration, base, depth)?;
                &rest[1..]
            } else {
                return Err(format!("expected a declaration, found {text:.20?}"));
            };
        }
    }

    fn conditional_section<'t>(&mut self, text: &'t str, base: &Source, depth: usize) -> Outcome<&'t str> {
        let unclosed = "a conditional section is not closed";
        let (keyword, mut rest) = text.split_once('[').ok_or(unclosed)?;
        if self.expand(keyword, depth)?.trim() == "INCLUDE" {
            return Ok(self
                .declarations(rest, base, depth + 1)?
                .strip_prefix("]]>")
                .ok_or(unclosed)?);
        }
        let mut open = 1;
        while open > 0 {
            let ignored;
            (ignored, rest) = rest.split_once("]]>").ok_or(unclosed)?;
            open = open + ignored.matches("<![").count() - 1;
        }
        Ok(rest)
    }

    fn declare(&mut self, declaration: &str, base: &Source, depth: usize) -> Outcome<()> {
        let mut expanded = String::new();
        for word in words(declaration) {
            expanded += &if unquote(word).is_some() {
                word.into()
            } else {
                self.expand(word, depth)?
            };
            expanded.push(' ');
        }
        match words(&expanded)[..] {
            ["ENTITY", "%", name, ref definition @ ..] if !self.parameters.contains_key(name) => {
                let parameter = match external_source(definition, base)? {
                    Some(source) => Parameter::External(source),
                    None => Parameter::Text(self.literal(definition, depth)?, base.clone()),
                };
                self.parameters.insert(name.into(), parameter);
            }
            ["ENTITY", name, ref definition @ ..] if name != "%" && !self.dtd.entities.contains_key(name) => {
                let text = match external_source(definition, base)? {
                    Some(_) if definition.contains(&"NDATA") => Err("it is not text".into()),
                    Some(source) => self.fetch(&source),
                    None => Ok(self.literal(definition, depth)?),
                };
                self.dtd.entities.insert(name.into(), text);
            }
            ["ATTLIST", element, ref attributes @ ..] => self.declare_defaults(element, attributes),
            _ => {}
        }
        Ok(())
    }

    /// Each attribute is a name, a type, and a last word that is its default or says that it has none.
    fn declare_defaults(&mut self, element: &str, attributes: &[&str]) {
        let local = |name: &str| name.rsplit(':').next().unwrap_or(name).to_owned();
        let is_last = |word: &&str| unquote(word).is_some() || ["#REQUIRED", "#IMPLIED"].contains(word);
        for attribute in attributes.split_inclusive(is_last) {
            if let [name, .., last] = attribute
                && let Some(default) = unquote(last)
            {
                let name = if name.starts_with("xmlns:") {
                    (*name).into()
                } else {
                    local(name)
                };
                self.dtd
                    .defaults
                    .entry((local(element), name))
                    .or_insert_with(|| default.into());
            }
        }
    }

    /// An entity's value, in which parameter entities and character references are replaced at once.
    fn literal(&mut self, definition: &[&str], depth: usize) -> Outcome<String> {
        let value = definition
            .first()
            .and_then(|word| unquote(word))
            .ok_or("an entity has no value")?;
        Ok(replace_character_references(&self.expand(value, depth)?))
    }

    fn expand(&mut self, mut text: &str, depth: usize) -> Outcome<String> {
        self.spend(text.len(), depth)?;
        let mut expanded = String::new();
        while let Some(at) = text.find('%') {
            expanded += &text[..at];
            text = match reference('%', &text[at..]) {
                Some((name, rest)) => {
                    let (value, _) = self.parameter(name)?;
                    expanded += &self.expand(&value, depth + 1)?;
                    rest
                }
                None => {
                    expanded.push('%');
                    &text[at + 1..]
                }
            };
        }
        Ok(expanded + text)
    }

    fn parameter(&mut self, name: &str) -> Outcome<(String, Source)> {
        match self.parameters.get(name) {
            Some(Parameter::Text(text, source)) => Ok((text.clone(), source.clone())),
            Some(Parameter::External(source)) => {
                let source = source.clone();
                Ok((self.fetch(&source)?, source))
            }
            None => Err(format!("%{name}; is not declared")),
        }
    }

    fn fetch(&mut self, source: &Source) -> Outcome<String> {
        let bytes = self.fetcher.fetch(source).map_err(|error| error.to_string())?;
        Ok(encoding::decode(&bytes)
            .map_err(|(line, cause)| format!("{source}:{line}: {cause}"))?
            .text)
    }

    fn spend(&mut self, bytes: usize, depth: usize) -> Outcome<()> {
        self.expanded_bytes += bytes + 1;
        check_expansion(self.expanded_bytes, depth)
    }
}

pub(super) fn check_expansion(bytes: usize, depth: usize) -> Outcome<()> {
    if depth > MAX_DEPTH || bytes > MAX_EXPANDED_BYTES {
        return Err("its entities refer to themselves, or expand too far".into());
    }
    Ok(())
}

fn external_source(definition: &[&str], base: &Source) -> Outcome<Option<Source>> {
    let (["SYSTEM", identifier, ..] | ["PUBLIC", _, identifier, ..]) = definition else {
        return Ok(None);
    };
    let identifier = unquote(identifier).ok_or("a system identifier must be in quotes")?;
    base.join(identifier)
        .map(Some)
        .map_err(|why| format!("{identifier:?} is no URL: {why}"))
}
