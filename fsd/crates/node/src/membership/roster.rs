//! What a document says of each instance, so that a member's change need not read the document again.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;

use super::builder::{index_of, trimmed};
use super::sorted::{ByText, Sorted};
use crate::error::NodeError;
use crate::scan::{Container, Listener, scan};
use crate::table::Listed;
use crate::word::is_word;

/// A container's component, counted from 1 or else 0, and its ip, host name, state and id.
type Fields<'a> = (usize, [Option<Cow<'a, str>>; 4]);

/// It is text, so that no document makes it much larger than itself.
pub struct Roster {
    components: Vec<String>,
    component_names: BTreeSet<String>,
    /// A line has an instance's name, its place in the document, and [`Fields`] as JSON.
    containers: Sorted<ByText>,
}

#[derive(Default)]
struct Reader {
    components: Vec<String>,
    is_in_usable_component: bool,
    lines: String,
    count: u32,
}

impl<'a> Listener<'a> for Reader {
    fn component(&mut self, _: usize, name: Option<Cow<'a, str>>) {
        let name = trimmed(name).filter(|name| is_word(name));
        self.is_in_usable_component = name.is_some();
        self.components.extend(name.map(Cow::into_owned));
    }

    fn container(&mut self, _: usize, container: Container<'a>) {
        let instance = trimmed(container.instance).filter(|name| is_word(name));
        let Some(instance) = instance else { return };
        let component = self.components.len() * usize::from(self.is_in_usable_component);
        let fields: Fields<'_> = (
            component,
            [container.ip, container.hostname, container.state, container.id],
        );
        let json = serde_json::to_string(&fields).expect("it is a number and text");
        writeln!(self.lines, "{instance} {:08x} {json}", self.count).ok();
        self.count += 1;
    }
}

impl Roster {
    pub fn of(document: Option<&[u8]>) -> Result<Self, NodeError> {
        let Reader {
            components, lines, ..
        } = scan(document.unwrap_or(b"{}"), Reader::default)?;
        Ok(Self {
            component_names: components.iter().cloned().collect(),
            components,
            containers: Sorted::new(&lines),
        })
    }

    pub fn has_component(&self, name: &str) -> bool {
        self.component_names.contains(name)
    }

    pub fn bytes(&self) -> usize {
        let names = self
            .components
            .iter()
            .map(|name| size_of::<String>() + name.len());
        self.containers.as_str().len() + names.sum::<usize>()
    }

    /// Tells `listener` of the containers that have this instance's name, as a scan of the document would.
    pub fn replay<'a>(&'a self, instance: &'a str, listener: &mut impl Listener<'a>) {
        for line in self.containers.find(instance) {
            let json = line.split_once(' ').unwrap_or_default().1;
            let (component, [ip, hostname, state, id]): Fields<'_> =
                serde_json::from_str(json).expect("it was written from the same type");
            let name = component
                .checked_sub(1)
                .map(|at| self.components[at].as_str().into());
            listener.component(0, name);
            let instance = Some(instance.into());
            listener.container(
                0,
                Container {
                    ip,
                    hostname,
                    state,
                    instance,
                    id,
                },
            );
        }
    }
}

/// The instances that have an index.
pub fn listed(document: Option<&[u8]>) -> Result<Listed, NodeError> {
    #[derive(Default)]
    struct Collector {
        component: String,
        found: Listed,
    }
    impl<'a> Listener<'a> for Collector {
        fn component(&mut self, _: usize, name: Option<Cow<'a, str>>) {
            self.component = trimmed(name).unwrap_or_default().into();
        }

        fn container(&mut self, _: usize, container: Container<'a>) {
            if let Some(index) = trimmed(container.instance).as_deref().and_then(index_of) {
                let instances = self.found.0.entry(self.component.clone()).or_default();
                instances.insert(index, container.id.map(Into::into));
            }
        }
    }
    Ok(scan(document.unwrap_or(b"{}"), Collector::default)?.found)
}
