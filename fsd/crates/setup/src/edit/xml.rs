//! The properties of a site file, by where they stand in its text.
//!
//! Only a child of the root with a `<name>` and a `<value>` is changed in place. A key that is written in any
//! other way, or in an included file, is overridden by a new property at the end.

use std::ops::Range;

use anyhow::{Result, bail};
use quick_xml::Reader;
use quick_xml::events::Event;

use super::text::{indent_at, line_end, splice};

#[derive(Default)]
struct Property {
    element: Range<usize>,
    name: String,
    value: Option<Element>,
    is_final: bool,
}

#[derive(Clone)]
struct Element {
    whole: Range<usize>,
    /// `None` for `<tag/>`.
    content: Option<Range<usize>>,
}

struct Document {
    root: Element,
    properties: Vec<Property>,
}

impl Document {
    fn parse(text: &str) -> Result<Self> {
        let mut reader = Reader::from_str(text);
        let (mut open, mut properties, mut property) = (Vec::new(), Vec::new(), Property::default());
        loop {
            let start = reader.buffer_position() as usize;
            let event = reader.read_event()?;
            let end = reader.buffer_position() as usize;
            let (name, whole, content) = match &event {
                Event::Start(_) => {
                    open.push(start..end);
                    continue;
                }
                Event::Empty(tag) => (tag.local_name(), start..end, None),
                Event::End(tag) => match open.pop() {
                    Some(opening) => (tag.local_name(), opening.start..end, Some(opening.end..start)),
                    None => continue,
                },
                Event::Eof => bail!("it ends before </configuration>"),
                _ => continue,
            };
            let written = &text[content.clone().unwrap_or_default()];
            let element = Element { whole, content };
            match (open.len(), name.as_ref()) {
                (0, _) => {
                    return Ok(Self {
                        root: element,
                        properties,
                    });
                }
                (1, "property") => properties.push(Property {
                    element: element.whole,
                    ..std::mem::take(&mut property)
                }),
                (1, _) => property = Property::default(),
                (2, "name") => property.name = written.trim().into(),
                (2, "value") => property.value = Some(element),
                (2, "final") => property.is_final = written == "true",
                _ => {}
            }
        }
    }

    /// The one that counts: the first that is final, or else the last.
    fn find(&self, key: &str) -> Option<(&Property, &Element)> {
        let named = self.properties.iter().filter(|property| property.name == key);
        let mut named = named.filter_map(|property| Some((property, property.value.as_ref()?)));
        named
            .clone()
            .find(|(property, _)| property.is_final)
            .or(named.next_back())
    }
}

pub(super) fn get(text: &str, key: &str) -> Result<Option<String>> {
    let document = Document::parse(text)?;
    let found = document.find(key);
    Ok(found.map(|(_, value)| text[value.content.clone().unwrap_or_default()].into()))
}

pub(super) fn set(text: &str, key: &str, value: Option<&str>) -> Result<String> {
    let document = Document::parse(text)?;
    Ok(match (document.find(key), value) {
        (Some((_, element)), Some(value)) => fill(text, element, value),
        (Some((property, _)), None) => splice(text, with_its_lines(text, property.element.clone()), ""),
        (None, Some(value)) => append(text, &document, key, value),
        (None, None) => text.into(),
    })
}

fn fill(text: &str, element: &Element, content: &str) -> String {
    if let Some(range) = element.content.clone() {
        return splice(text, range, content);
    }
    let Range { start, end } = element.whole;
    let name = text[start + 1..]
        .split(|c: char| c == '/' || c.is_whitespace())
        .next();
    splice(
        text,
        end - 2..end,
        &format!(">{content}</{}>", name.unwrap_or_default()),
    )
}

/// Lays the new property out as the last one is.
fn append(text: &str, document: &Document, key: &str, value: &str) -> String {
    let on_one_line = property(key, value, "", "");
    let Some(Range { end, .. }) = document.root.content else {
        return fill(text, &document.root, &on_one_line);
    };
    let Some(before_end) = indent_at(text, end) else {
        return splice(text, end..end, &on_one_line);
    };
    let newline = line_end(text);
    let last = document.properties.last();
    let outer = last
        .and_then(|last| indent_at(text, last.element.start))
        .unwrap_or("  ");
    let inner = match last.and_then(|last| last.value.as_ref()) {
        Some(value) => indent_at(text, value.whole.start),
        None => Some("    "),
    };
    let element = inner.map_or(on_one_line, |inner| {
        property(
            key,
            value,
            &format!("{newline}{inner}"),
            &format!("{newline}{outer}"),
        )
    });
    let at = end - before_end.len();
    splice(text, at..at, &format!("{outer}{element}{newline}"))
}

/// Widens the range to whole lines, if nothing else stands on them.
fn with_its_lines(text: &str, Range { start, end }: Range<usize>) -> Range<usize> {
    let next_line = ["\r\n", "\n", "\r"]
        .into_iter()
        .find_map(|newline| text[end..].trim_start_matches([' ', '\t']).strip_prefix(newline));
    match indent_at(text, start).zip(next_line) {
        Some((indent, rest)) => start - indent.len()..text.len() - rest.len(),
        None => start..end,
    }
}

/// `inner` goes before each child, and `outer` before the end tag.
pub fn property(key: &str, value: &str, inner: &str, outer: &str) -> String {
    format!("<property>{inner}<name>{key}</name>{inner}<value>{value}</value>{outer}</property>")
}

/// To ASCII, which suits a file in any encoding.
pub fn escape(value: &str) -> String {
    let ascii = |character: char| match character.is_ascii() {
        true => character.to_string(),
        false => format!("&#{};", u32::from(character)),
    };
    quick_xml::escape::escape(value).chars().map(ascii).collect()
}
