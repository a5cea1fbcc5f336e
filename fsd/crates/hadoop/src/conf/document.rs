//! Parses one XML file, together with its document type.

use roxmltree::{Document, Node};

use super::dtd::{self, Dtd};
use super::encoding::{self, line_at, line_feeds};
use super::entities::{self, Expanded};
use super::error::{ConfError, Place};
use super::source::{Fetcher, Source};

/// A file's text, made ready for the XML parser.
pub(super) struct XmlFile {
    source: Source,
    text: String,
    line_starts: Vec<usize>,
    file_lines: Vec<u32>,
    dtd: Dtd,
    pub unreadable_line: Option<u32>,
}

impl XmlFile {
    pub fn new(bytes: &[u8], source: &Source, fetcher: &mut Fetcher) -> Result<Self, ConfError> {
        let invalid = |line, cause| ConfError::Invalid {
            place: Place {
                file: source.name(),
                line,
            },
            cause,
        };
        let encoding::Decoded {
            mut text,
            unreadable_line,
        } = encoding::decode(bytes).map_err(|(line, cause)| invalid(line, cause))?;
        let mut dtd = Dtd::default();
        if let Some(start) = dtd::find(&text) {
            let failed = |cause| {
                invalid(
                    line_at(&text, start),
                    format!("cannot read the document type: {cause}"),
                )
            };
            let rest;
            (dtd, rest) = dtd::read(&text[start..], source, fetcher).map_err(failed)?;
            let line_feeds = line_feeds(&text[start..text.len() - rest.len()]);
            let rest = with_default_namespaces(rest, &dtd);
            text = format!("{}{line_feeds}{rest}", &text[..start]);
        }
        let Expanded { text, file_lines, .. } =
            entities::expand(&text, &dtd).map_err(|(line, cause)| invalid(line, cause))?;
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        Ok(Self {
            source: source.clone(),
            text,
            line_starts,
            file_lines,
            dtd,
            unreadable_line,
        })
    }

    /// Gives the root element to `read`.
    pub fn parse<T>(&self, read: impl FnOnce(Node) -> Result<T, ConfError>) -> Result<T, ConfError> {
        let document = Document::parse(&self.text).map_err(|error| self.explain(error))?;
        read(document.root_element())
    }

    fn explain(&self, error: roxmltree::Error) -> ConfError {
        use roxmltree::Error::{NoRootNode, UnclosedRootNode, UnexpectedEndOfStream, UnknownEntityReference};
        let (line, cause) = match &error {
            NoRootNode => (1, "it holds no <configuration> element".into()),
            UnclosedRootNode | UnexpectedEndOfStream => (
                line_at(&self.text, self.text.trim_end().len()),
                "it ends before </configuration>".into(),
            ),
            UnknownEntityReference(name, at) => match self.dtd.entities.get(name) {
                Some(Err(why)) => (at.row, format!("&{name}; cannot be used: {why}")),
                _ => (at.row, error.to_string()),
            },
            _ => (error.pos().row, error.to_string()),
        };
        ConfError::Invalid {
            place: self.at_parsed_line(line),
            cause: format!("malformed XML: {cause}"),
        }
    }

    pub fn at_line(&self, line: u32) -> Place {
        Place {
            file: self.source.name(),
            line,
        }
    }

    fn at_parsed_line(&self, line: u32) -> Place {
        self.at_line(*self.file_lines.get(line as usize - 1).unwrap_or(&line))
    }

    pub fn place_of(&self, element: Node) -> Place {
        let offset = element.range().start;
        self.at_parsed_line(1 + self.line_starts.partition_point(|start| *start <= offset) as u32)
    }

    /// Hadoop ignores namespaces, and takes the last attribute of a name.
    pub fn attribute<'a>(&'a self, element: Node<'a, '_>, name: &str) -> Option<&'a str> {
        let written = element.attributes().rfind(|attribute| attribute.name() == name);
        let default = || {
            self.dtd
                .defaults
                .get(&(element.tag_name().name().into(), name.into()))
        };
        written
            .map(|attribute| attribute.value())
            .or_else(|| default().map(String::as_str))
    }
}

/// Writes into the root's start tag the prefixes that only the document type declares.
fn with_default_namespaces(body: &str, dtd: &Dtd) -> String {
    let mut body = body.to_owned();
    let root = dtd::after_comments(&body);
    let Some(length) = root.find('>') else { return body };
    let (tag, end) = (
        root[..length].to_owned(),
        body.len() - root.len() + root[..length].trim_end_matches('/').len(),
    );
    let prefixes: std::collections::BTreeSet<_> = dtd.defaults.keys().map(|(_, name)| name).collect();
    for prefix in prefixes
        .into_iter()
        .filter(|name| name.starts_with("xmlns:") && !tag.contains(*name))
    {
        body.insert_str(end, &format!(" {prefix}='ignored'"));
    }
    body
}
