//! Derives `members`, `hosts` and `components/` from a document and the members that have joined. Pure.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;

use yarn_sysfs_client::wire::members::{READY, STOPPED, UNREADY};

use crate::budget::FILE_BYTES;
use crate::error::NodeError;
use crate::identities::Identities;
use crate::limits::NodeLimits;
use crate::scan::{Container, Listener, Place, scan};
use crate::table::{Listed, Row, Table};
use crate::warning::Warning;
use crate::word::is_word;

/// Of a document's instance, in YARN's words.
const ENDED_STATES: [&str; 3] = [STOPPED, "FAILED", "SUCCEEDED"];
const MAX_WARNINGS: usize = 20;
/// Each repeats the container's names, so without a cap `hosts` could be many times the document's size.
const MAX_ADDRESSES: usize = 8;
/// A line of `members` can be longer than the shortest JSON that gives it.
const MEMBERS_PER_DOCUMENT_BYTE: usize = 4;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Membership {
    pub hosts: String,
    /// File name to content.
    pub components: BTreeMap<String, String>,
    pub members: String,
    pub identities: Identities,
    pub warnings: Vec<Warning>,
}

impl Membership {
    pub fn of(document: &[u8], table: &Table, limits: &NodeLimits) -> Result<Self, NodeError> {
        let max_file_bytes = usize::try_from(limits.document_size.0).unwrap_or(usize::MAX);
        let builder = scan(document, || {
            Builder::new(table, limits.components, max_file_bytes)
        })?;
        if builder.ready.len() > limits.components {
            return Err(NodeError::limit(
                "the number of components",
                limits.components,
                "components",
            ));
        }
        if builder.hosts.len() > max_file_bytes {
            return Err(limits.exceeded("the document's hosts file", limits.document_size, "document_size"));
        }
        if builder.members.len() > max_file_bytes.saturating_mul(MEMBERS_PER_DOCUMENT_BYTE) {
            let subject = format!("the document's members file, divided by {MEMBERS_PER_DOCUMENT_BYTE},");
            return Err(limits.exceeded(subject, limits.document_size, "document_size"));
        }
        Ok(builder.finish())
    }

    /// A document that was accepted once is not held to today's limits.
    pub fn of_stored(document: Option<&[u8]>, table: &Table) -> Result<Self, NodeError> {
        Ok(scan(document.unwrap_or(b"{}"), || {
            Builder::new(table, usize::MAX, usize::MAX)
        })?
        .finish())
    }

    /// The memory that these files take in the tree. `etc-hosts` repeats `hosts`.
    pub fn cost(&self) -> u64 {
        let files = self
            .components
            .iter()
            .map(|(name, lines)| FILE_BYTES + (3 * name.len() + lines.len()) as u64);
        (2 * self.hosts.len() + self.members.len() + self.identities.bytes()) as u64 + files.sum::<u64>()
    }
}

/// The instances that have an index.
pub fn listed(document: &[u8]) -> Result<Listed, NodeError> {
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
    Ok(scan(document, Collector::default)?.found)
}

/// An instance name, which may be empty, and a host name.
type ReadyInstance<'a> = (Cow<'a, str>, Cow<'a, str>);

/// It stops growing just past any limit.
#[derive(Default)]
struct Builder<'a> {
    max_components: usize,
    max_file_bytes: usize,
    /// By instance name: the joined members that the document has not named so far, and whether each is here.
    joined: BTreeMap<&'a str, (&'a Row, bool)>,
    /// In the document's order.
    hosts: String,
    members: String,
    identities: Identities,
    ready: BTreeMap<String, Vec<ReadyInstance<'a>>>,
    index: usize,
    /// `None` while the containers of a component with no usable name pass by.
    component: Option<String>,
    warnings: Vec<Warning>,
    skipped: usize,
}

/// The words of one member's lines. An empty one is unknown.
struct Line<'r> {
    instance: &'r str,
    hostname: &'r str,
    ip: &'r str,
    state: &'r str,
    ports: &'r BTreeMap<String, u16>,
    container: Option<&'r str>,
}

impl<'a> Listener<'a> for Builder<'a> {
    fn component(&mut self, index: usize, name: Option<Cow<'a, str>>) {
        self.index = index;
        self.component = None;
        match trimmed(name) {
            Some(name) if !is_word(&name) => self.skip(None, "name", &name, NOT_A_WORD),
            None => self.skip(None, "name", "", "is missing"),
            Some(_) if self.ready.len() > self.max_components => {}
            Some(name) => {
                self.ready.entry(name.to_string()).or_default();
                self.component = Some(name.into_owned());
            }
        }
    }

    fn container(&mut self, position: usize, container: Container<'a>) {
        let position = Some(position);
        let [hostname, instance, ips, state, id] = [
            container.hostname,
            container.instance,
            container.ip,
            container.state,
            container.id,
        ]
        .map(|field| trimmed(field).unwrap_or_default());
        let is_ready = state.eq_ignore_ascii_case(READY);
        let has_ended = ENDED_STATES.iter().any(|ended| state.eq_ignore_ascii_case(ended));
        let not_ready = if has_ended { STOPPED } else { UNREADY };
        if hostname.is_empty() {
            // YARN lists a container before it has a host name.
            if is_ready {
                self.skip(position, "hostname", "", "is missing from a READY container");
            }
            if !instance.is_empty() && is_word(&instance) && !self.joined.contains_key(&*instance) {
                let (ports, container) = (&BTreeMap::new(), Some(&*id));
                self.add_member(&Line {
                    instance: &instance,
                    hostname: "",
                    ip: "",
                    state: not_ready,
                    ports,
                    container,
                });
            }
            return;
        }
        if !is_word(&hostname) {
            return self.skip(position, "hostname", &hostname, NOT_A_WORD);
        }
        if !is_word(&instance) {
            return self.skip(position, "component_instance_name", &instance, NOT_A_WORD);
        }
        let joined = self.joined.get(&*instance).copied();
        if let Some((row, _)) = joined {
            if !self.is_same_container(row, &id, &ips) {
                let why = "is the name of another container, which has joined";
                return self.skip(position, "component_instance_name", &instance, why);
            }
            if row.chose_address || row.is_stopped() {
                return;
            }
            self.joined.remove(&*instance);
        }
        let member = joined.and_then(|(row, _)| row.member.as_ref());
        let is_ready = is_ready && member.is_none_or(|member| member.is_ready());
        let ip = self.add_hosts(position, &ips, &hostname, &instance);
        if !state
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        {
            self.skip(position, "state", &state, "is not a state, such as READY");
        }
        let no_ports = BTreeMap::new();
        let joined_in = joined.and_then(|(row, is_here)| row.container.as_deref().filter(|_| is_here));
        self.add_member(&Line {
            instance: &instance,
            hostname: &hostname,
            ip,
            state: if is_ready { READY } else { not_ready },
            ports: member.map_or(&no_ports, |member| &member.ports),
            container: joined_in.or(Some(&*id).filter(|id| id.starts_with("container_"))),
        });
        if is_ready {
            self.add_ready(instance, hostname);
        }
    }

    fn wrong_shape(&mut self, place: Place, expected: &str) {
        let component = format!("components[{}]", self.index);
        let place = match place {
            Place::Components => "components".into(),
            Place::Component(index) => format!("components[{index}]"),
            Place::Containers => format!("{component}.containers"),
            Place::Container(position) => format!("{component}.containers[{position}]"),
            Place::Field(position, field) => format!("{component}.containers[{position}].{field}"),
        };
        self.warn(place, || format!("is not {expected}; it was skipped"));
    }
}

impl<'a> Builder<'a> {
    fn new(table: &'a Table, max_components: usize, max_file_bytes: usize) -> Self {
        let joined = table
            .rows()
            .filter_map(|(id, row)| Some((row.instance()?, (&**row, id.node == *table.here()))));
        Self {
            max_components,
            max_file_bytes,
            joined: joined.collect(),
            ..Self::default()
        }
    }

    /// Whether the document's container is known to be the one that has joined under the same name.
    fn is_same_container(&self, row: &Row, id: &str, ips: &str) -> bool {
        let Some(member) = row
            .member
            .as_ref()
            .filter(|it| Some(&it.component) == self.component.as_ref())
        else {
            return false;
        };
        match &row.container {
            Some(container) if !id.is_empty() => container == id,
            _ => ips.split(',').any(|ip| Some(ip.trim()) == member.ip.as_deref()),
        }
    }

    /// Returns the first address.
    fn add_hosts<'i>(
        &mut self,
        position: Option<usize>,
        ips: &'i str,
        hostname: &str,
        instance: &str,
    ) -> &'i str {
        let mut first = None;
        let mut ips = ips.split(',').map(str::trim);
        for ip in ips.by_ref().take(MAX_ADDRESSES).filter(|ip| !ip.is_empty()) {
            if ip.parse::<IpAddr>().is_err() {
                self.skip(position, "ip", ip, "is not an IP address");
            } else if self.hosts.len() <= self.max_file_bytes {
                push_line(&mut self.hosts, &[ip, hostname, instance]);
                first.get_or_insert(ip);
            }
        }
        if let Some(ip) = ips.next() {
            self.skip(
                position,
                "ip",
                ip,
                "and what follows are past a container's 8 addresses",
            );
        }
        first.unwrap_or_default()
    }

    fn add_member(&mut self, row: &Line<'_>) {
        let has_room = self.members.len() <= self.max_file_bytes.saturating_mul(MEMBERS_PER_DOCUMENT_BYTE);
        let Some(component) = self.component.as_deref().filter(|_| has_room) else {
            return;
        };
        let index = index_of(row.instance)
            .map(|index| index.to_string())
            .unwrap_or_default();
        let ports: Vec<_> = row
            .ports
            .iter()
            .map(|(name, port)| format!("{name}={port}"))
            .collect();
        let ports = ports.join(",");
        let words = [
            component,
            &index,
            row.instance,
            row.hostname,
            row.ip,
            row.state,
            &ports,
        ]
        .map(|word| if word.is_empty() { "-" } else { word });
        push_line(&mut self.members, &words);
        if let Some(container) = row.container.filter(|id| !id.is_empty() && is_word(id)) {
            self.identities
                .add(container, [words[0], words[1], words[2], words[4]]);
        }
    }

    fn add_ready(&mut self, instance: Cow<'a, str>, hostname: Cow<'a, str>) {
        if let Some(ready) = self.component.as_ref().and_then(|name| self.ready.get_mut(name)) {
            ready.push((instance, hostname));
        }
    }

    fn add_joined(&mut self) {
        for (instance, (row, is_here)) in std::mem::take(&mut self.joined) {
            let Some(member) = &row.member else { continue };
            let container = row.container.as_deref().filter(|_| is_here && !row.is_stopped());
            let is_ready = member.is_ready();
            let [hostname, ip] =
                [&member.hostname, &member.ip].map(|word| word.as_deref().unwrap_or_default());
            if self.component.as_ref() != Some(&member.component) {
                self.ready.entry(member.component.clone()).or_default();
                self.component = Some(member.component.clone());
            }
            if !ip.is_empty() {
                push_line(&mut self.hosts, &[ip, hostname, instance]);
            }
            self.add_member(&Line {
                instance,
                hostname,
                ip,
                state: &member.state,
                ports: &member.ports,
                container,
            });
            if is_ready {
                self.add_ready(instance.into(), hostname.into());
            }
        }
    }

    /// `position` is the container's, if the field is a container's.
    fn skip(&mut self, position: Option<usize>, field: &str, value: &str, why: &str) {
        let container = position
            .map(|position| format!("containers[{position}]."))
            .unwrap_or_default();
        let place = format!("components[{}].{container}{field}", self.index);
        let value = || value.chars().take(80).collect::<String>();
        self.warn(place, || format!("{:?} {why}; the entry was skipped", value()));
    }

    fn warn(&mut self, place: String, detail: impl FnOnce() -> String) {
        self.skipped += 1;
        if self.skipped <= MAX_WARNINGS {
            self.warnings.push(Warning {
                place,
                detail: detail(),
            });
        }
    }

    fn finish(mut self) -> Membership {
        self.add_joined();
        self.identities.shrink_to_fit();
        let Self {
            hosts,
            members,
            identities,
            ready,
            mut warnings,
            skipped,
            ..
        } = self;
        let mut lines: Vec<_> = hosts.split_inclusive('\n').collect();
        lines.sort_unstable();
        lines.dedup();
        let component = |(name, mut members): (String, Vec<ReadyInstance<'_>>)| {
            members.sort_unstable_by(|a, b| {
                natural_order(&a.0, &b.0)
                    .then_with(|| natural_order(&a.1, &b.1))
                    .then_with(|| a.cmp(b))
            });
            let mut file = String::new();
            members
                .iter()
                .for_each(|(_, hostname)| push_line(&mut file, &[hostname]));
            (name, file)
        };
        if skipped > MAX_WARNINGS {
            let place = format!("{} more entries", skipped - MAX_WARNINGS);
            warnings.push(Warning {
                place,
                detail: "were skipped".into(),
            });
        }
        let components = ready.into_iter().map(component).collect();
        Membership {
            hosts: lines.concat(),
            components,
            members: by_component_and_index(&members),
            identities,
            warnings,
        }
    }
}

fn by_component_and_index(members: &str) -> String {
    let key = |line| {
        let (component, rest) = str::split_once(line, ' ').unwrap_or_default();
        let index = rest.split(' ').next().and_then(|index| index.parse::<u64>().ok());
        (component, index.unwrap_or(u64::MAX), line)
    };
    let mut lines: Vec<_> = members.split_inclusive('\n').map(key).collect();
    lines.sort_unstable();
    lines.dedup();
    lines.into_iter().map(|(_, _, line)| line).collect()
}

/// The number at the end of an instance's name.
fn index_of(instance: &str) -> Option<u32> {
    instance.rsplit_once('-')?.1.parse().ok()
}

const NOT_A_WORD: &str = "is not one word of at most 255 bytes, free of '/', '..' and '#'";

fn trimmed(text: Option<Cow<'_, str>>) -> Option<Cow<'_, str>> {
    const BLANKS: [char; 2] = [' ', '\t'];
    let text = match text? {
        Cow::Borrowed(text) => Cow::Borrowed(text.trim_matches(BLANKS)),
        Cow::Owned(text) => Cow::Owned(text.trim_matches(BLANKS).to_owned()),
    };
    (!text.is_empty()).then_some(text)
}

fn push_line(file: &mut String, words: &[&str]) {
    for (index, word) in words.iter().filter(|word| !word.is_empty()).enumerate() {
        if index > 0 {
            file.push(' ');
        }
        file.push_str(word);
    }
    file.push('\n');
}

/// Orders a number at the end by its value, so that `web-2` comes before `web-10`.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn key(name: &str) -> (&str, usize, &str) {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = name[stem.len()..].trim_start_matches('0');
        (stem, number.len(), number)
    }
    key(a).cmp(&key(b))
}
