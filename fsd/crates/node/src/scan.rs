//! Walks a service document, and hands over the few fields that derived files need.
//!
//! It keeps nothing, so its memory does not grow with the document. A value of an unexpected type
//! is reported, and reads as absent.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use yarn_sysfs_client::text;

use crate::error::NodeError;

#[derive(Debug, Default)]
pub struct Container<'a> {
    pub ip: Option<Cow<'a, str>>,
    pub hostname: Option<Cow<'a, str>>,
    pub state: Option<Cow<'a, str>>,
    pub instance: Option<Cow<'a, str>>,
    pub id: Option<Cow<'a, str>>,
}

/// Hears of each component, and then of its containers. The numbers are places in the document's lists.
pub trait Listener<'a> {
    fn component(&mut self, index: usize, name: Option<Cow<'a, str>>);
    fn container(&mut self, position: usize, container: Container<'a>);
    fn wrong_shape(&mut self, _place: Place, _expected: &str) {}
}

/// Places below a component are in the one that was heard of last.
#[derive(Clone, Copy)]
pub enum Place {
    Components,
    Component(usize),
    Containers,
    Container(usize),
    Field(usize, &'static str),
}

/// `listener` is called again if the walk has to start over.
pub fn scan<'a, L: Listener<'a>>(document: &'a [u8], listener: impl Fn() -> L) -> Result<L, NodeError> {
    let invalid = NodeError::InvalidDocument;
    let text = str::from_utf8(document).map_err(|error| invalid(error.to_string()))?;
    let walk = |mode| {
        let mut listener = listener();
        let mut deserializer = serde_json::Deserializer::from_str(text);
        Walk {
            listener: &mut listener,
            mode,
            level: Level::Service,
        }
        .deserialize(&mut deserializer)?;
        deserializer.end().map(|()| listener)
    };
    walk(ParseMode::Regular).or_else(|_| {
        if text.trim().is_empty() {
            return Err(invalid("the document is empty; it must be a JSON object".into()));
        }
        serde_json::from_str::<IgnoredAny>(text).map_err(|error| {
            let hint = if looks_like_yaml(text) {
                "; this looks like YAML, so convert it to JSON first"
            } else {
                ""
            };
            invalid(format!(
                "invalid JSON: {}{hint}",
                text::explain_json_error(text, &error)
            ))
        })?;
        walk(ParseMode::Tolerant).map_err(|_| invalid("the document must be a JSON object, in braces".into()))
    })
}

fn looks_like_yaml(text: &str) -> bool {
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    first.starts_with("---") || first.split_once(':').is_some_and(|(key, _)| is_key(key))
}

#[derive(Clone, Copy, PartialEq)]
enum ParseMode {
    /// One pass, which fails at a value of the wrong type or a repeated key.
    Regular,
    /// Looks at each value before it enters it, which costs a pass for each level.
    Tolerant,
}

#[derive(Clone, Copy)]
enum Level {
    Service,
    Components,
    Component(usize),
    Containers,
    Container(usize),
}

struct Walk<'l, L> {
    listener: &'l mut L,
    mode: ParseMode,
    level: Level,
}

impl<'a, L: Listener<'a>> Walk<'_, L> {
    fn down(&mut self, level: Level) -> Walk<'_, L> {
        Walk {
            listener: self.listener,
            mode: self.mode,
            level,
        }
    }

    /// Enters a value whose syntax is sound. One of the wrong type is skipped.
    fn enter(&mut self, level: Level, value: &'a RawValue) {
        let (place, opening, expected) = match level {
            Level::Service | Level::Components => (Place::Components, '[', "a list"),
            Level::Component(index) => (Place::Component(index), '{', "an object"),
            Level::Containers => (Place::Containers, '[', "a list"),
            Level::Container(position) => (Place::Container(position), '{', "an object"),
        };
        if value.get().starts_with(opening) {
            let mut walk = self.down(level);
            walk.mode = ParseMode::Tolerant;
            // Its syntax and its type are known to be right.
            let _ = walk.deserialize(&mut serde_json::Deserializer::from_str(value.get()));
        } else if value.get() != "null" {
            self.listener.wrong_shape(place, expected);
        }
    }

    /// Reads the service or a component: an object with a list under `list_key`, and perhaps a name.
    fn parent<M: MapAccess<'a>>(mut self, mut map: M, list_key: &str, list: Level) -> Result<(), M::Error> {
        let (mut name, mut postponed, mut is_entered) = (None, None, false);
        let is_component = matches!(self.level, Level::Component(_));
        while let Some(key) = map.next_key::<&RawValue>()? {
            let key = scalar(key).unwrap_or_default();
            let is_name = is_component && key == "name";
            if is_entered && (is_name || key == list_key) {
                return Err(M::Error::custom("a repeated key"));
            } else if is_name {
                name = scalar(map.next_value()?);
            } else if key != list_key {
                map.next_value::<IgnoredAny>()?;
            } else if self.mode == ParseMode::Regular && (name.is_some() || !is_component) {
                self.begin(name.take());
                map.next_value_seed(self.down(list))?;
                is_entered = true;
            } else {
                postponed = Some(map.next_value()?);
            }
        }
        if !is_entered {
            self.begin(name);
            postponed.into_iter().for_each(|value| self.enter(list, value));
        }
        Ok(())
    }

    fn begin(&mut self, name: Option<Cow<'a, str>>) {
        if let Level::Component(index) = self.level {
            self.listener.component(index, name);
        }
    }
}

impl<'a, L: Listener<'a>> DeserializeSeed<'a> for Walk<'_, L> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.level {
            Level::Components | Level::Containers => deserializer.deserialize_seq(self),
            _ => deserializer.deserialize_map(self),
        }
    }
}

impl<'a, L: Listener<'a>> Visitor<'a> for Walk<'_, L> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("part of a service document")
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> Result<(), S::Error> {
        let item = if matches!(self.level, Level::Components) {
            Level::Component
        } else {
            Level::Container
        };
        for index in 0.. {
            let next = match self.mode {
                ParseMode::Regular => items.next_element_seed(self.down(item(index)))?,
                ParseMode::Tolerant => items
                    .next_element::<&RawValue>()?
                    .map(|value| self.enter(item(index), value)),
            };
            if next.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let position = match self.level {
            Level::Container(position) => position,
            Level::Service => return self.parent(map, "components", Level::Components),
            _ => return self.parent(map, "containers", Level::Containers),
        };
        let mut container = Container::default();
        let is_regular = self.mode == ParseMode::Regular;
        let next_key = |map: &mut M| match is_regular {
            true => Ok(map.next_key::<Text>()?.map(|key| key.0)),
            false => Ok(map.next_key()?.map(|key| scalar(key).unwrap_or_default())),
        };
        while let Some(key) = next_key(&mut map)? {
            let (name, field) = match key.as_ref() {
                "ip" => ("ip", &mut container.ip),
                "hostname" => ("hostname", &mut container.hostname),
                "state" => ("state", &mut container.state),
                "component_instance_name" => ("component_instance_name", &mut container.instance),
                "id" => ("id", &mut container.id),
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            if is_regular {
                *field = map.next_value::<Option<Text>>()?.map(|text| text.0);
                continue;
            }
            let value: &RawValue = map.next_value()?;
            *field = scalar(value);
            if field.is_none() && value.get() != "null" {
                self.listener.wrong_shape(Place::Field(position, name), "text");
            }
        }
        self.listener.container(position, container);
        Ok(())
    }
}

/// A string, which is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A string or a number, as text.
fn scalar(raw: &RawValue) -> Option<Cow<'_, str>> {
    let json = raw.get();
    match json.as_bytes().first()? {
        b'"' if !json.contains('\\') => Some(Cow::Borrowed(&json[1..json.len() - 1])),
        b'"' => serde_json::from_str(json).ok().map(Cow::Owned),
        b'-' | b'0'..=b'9' => Some(Cow::Borrowed(json)),
        _ => None,
    }
}
