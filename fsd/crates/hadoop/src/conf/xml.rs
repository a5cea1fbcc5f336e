//! Lists the properties of a site file and of all that it includes, in reading order.
//!
//! Hadoop reads a stream of tags with a few flags, and checks no structure: any element may hold a
//! property, and a `<name>` anywhere inside one names it. [`Reading`] keeps the same state, so
//! that odd files mean here what they mean there.

use std::path::{Path, PathBuf};

use roxmltree::Node;

use super::document::XmlFile;
use super::error::{ConfError, Place};
use super::source::{FetchError, Fetcher, Source};

const MAX_INCLUDE_DEPTH: usize = 64;
/// Hadoop finds these in its jars.
const IN_JARS: [&str; 4] = [
    "core-default.xml",
    "hdfs-default.xml",
    "mapred-default.xml",
    "yarn-default.xml",
];

pub(super) struct Property {
    pub name: String,
    /// An empty element sets nothing, though it can still be final.
    pub value: Option<String>,
    pub is_final: bool,
    pub place: Place,
}

#[derive(Default)]
pub(super) struct Loaded {
    pub properties: Vec<Property>,
    /// What Hadoop lets pass, though the operator may not have meant it.
    pub warnings: Vec<ConfError>,
    /// Set if the root is not `<configuration>` and holds no property.
    pub wrong_root: Option<ConfError>,
}

pub(super) fn load(bytes: &[u8], path: &Path, fetcher: &mut Fetcher) -> Result<Loaded, ConfError> {
    let dir = path.parent().unwrap_or(Path::new("")).into();
    let mut loader = Loader {
        loaded: Loaded::default(),
        dir,
        open: Vec::new(),
        fetcher,
    };
    loader.load(bytes, &Source::File(path.into()))?;
    Ok(loader.loaded)
}

/// As Java trims: no-break spaces stay.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

struct Loader<'a> {
    loaded: Loaded,
    /// Hadoop looks for every relative include beside the outermost file, and not the including one.
    dir: PathBuf,
    /// The files being read, outermost first.
    open: Vec<Source>,
    fetcher: &'a mut Fetcher,
}

/// The state of one file's reading.
#[derive(Default)]
struct Reading {
    /// All text since the last field began.
    text: String,
    name: Option<String>,
    value: Option<String>,
    is_final: bool,
    /// Why the latest include failed, until its element ends.
    failed_include: Option<ConfError>,
    has_entered_fallback: bool,
}

impl Loader<'_> {
    fn load(&mut self, bytes: &[u8], source: &Source) -> Result<(), ConfError> {
        let file = XmlFile::new(bytes, source, self.fetcher)?;
        if let Some(line) = file.unreadable_line {
            self.warn(
                file.at_line(line),
                "some characters cannot be decoded; save the file as UTF-8".into(),
            );
        }
        self.open.push(source.identity());
        file.parse(|root| {
            self.walk(&file, root)?;
            let found = root.tag_name().name();
            if self.open.len() == 1 && found != "configuration" && self.loaded.properties.is_empty() {
                let cause = format!("expected <configuration>, found <{found}>");
                self.loaded.wrong_root = Some(ConfError::Invalid {
                    place: file.place_of(root),
                    cause,
                });
            }
            Ok(())
        })?;
        self.open.pop();
        Ok(())
    }

    fn walk(&mut self, file: &XmlFile, root: Node) -> Result<(), ConfError> {
        let mut reading = Reading::default();
        let mut open = Vec::new();
        for node in root.descendants() {
            while let Some(element) = open.pop_if(|element| node.parent() != Some(*element)) {
                self.end(file, element, &mut reading)?;
            }
            if node.is_element() {
                self.start(file, node, &mut reading)?;
                open.push(node);
            } else if node.is_text() {
                reading.text.extend(node.text());
            }
        }
        open.into_iter()
            .rev()
            .try_for_each(|element| self.end(file, element, &mut reading))
    }

    fn start(&mut self, file: &XmlFile, element: Node, reading: &mut Reading) -> Result<(), ConfError> {
        let attribute = |name| file.attribute(element, name);
        match element.tag_name().name() {
            "property" => {
                reading.name = attribute("name").map(Into::into);
                reading.value = attribute("value").map(Into::into);
                reading.is_final = attribute("final") == Some("true");
            }
            "name" | "value" | "final" | "source" | "tag" => reading.text.clear(),
            "fallback" => reading.has_entered_fallback = true,
            "include" => {
                let Some(href) = attribute("href") else {
                    return Ok(());
                };
                if let Some(failure) = self.include(href, file.place_of(element))? {
                    reading.failed_include = Some(failure);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, file: &XmlFile, element: Node, reading: &mut Reading) -> Result<(), ConfError> {
        let text = &reading.text;
        match element.tag_name().name() {
            "name" if !text.is_empty() => reading.name = Some(trim(text).into()),
            "value" if !text.is_empty() => reading.value = Some(text.clone()),
            "final" => reading.is_final = text == "true",
            "include" => {
                let had_fallback = std::mem::take(&mut reading.has_entered_fallback);
                if let Some(failure) = reading.failed_include.take().filter(|_| !had_fallback) {
                    return Err(failure);
                }
            }
            "property" => {
                let is_unused_fallback = reading.has_entered_fallback && reading.failed_include.is_none();
                if let Some(name) = reading.name.clone().filter(|_| !is_unused_fallback) {
                    let (value, is_final) = (reading.value.clone(), reading.is_final);
                    self.loaded.properties.push(Property {
                        name,
                        value,
                        is_final,
                        place: file.place_of(element),
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// `Some` is a failure that a fallback may make up for.
    fn include(&mut self, href: &str, place: Place) -> Result<Option<ConfError>, ConfError> {
        let source = Source::of_include(href, &self.dir);
        let shown = if let Source::File(_) = source {
            href.into()
        } else {
            source.to_string()
        };
        let failure = |why: &str| ConfError::Invalid {
            place: place.clone(),
            cause: format!("cannot include {shown:?}: {why}"),
        };
        if self.open.contains(&source.identity()) {
            return Err(failure("it includes itself"));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(failure(&format!(
                "includes may nest only {MAX_INCLUDE_DEPTH} deep"
            )));
        }
        match self.fetcher.fetch(&source) {
            Ok(bytes) => self.load(&bytes, &source).map(|()| None),
            Err(FetchError::Absent(..)) if IN_JARS.contains(&href) => {
                self.warn(place, format!("{href} is in Hadoop's jars, and is left out"));
                Ok(None)
            }
            Err(error @ FetchError::Absent(..)) => Ok(Some(failure(&error.to_string()))),
            Err(error @ FetchError::Unavailable(_)) => {
                // The NodeManager may have had better luck, and so other values.
                self.loaded
                    .warnings
                    .push(failure(&format!("{error}; its fallback is used")));
                Ok(Some(failure(&error.to_string())))
            }
            Err(error @ FetchError::Unusable(..)) => Err(failure(&error.to_string())),
        }
    }

    fn warn(&mut self, place: Place, cause: String) {
        self.loaded.warnings.push(ConfError::Invalid { place, cause });
    }
}
