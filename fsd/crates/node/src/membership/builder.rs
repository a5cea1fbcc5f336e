//! Makes the lines of each container in a document, and of each member that has joined.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;

use yarn_sysfs_client::wire::members::{READY, STOPPED, UNREADY};

use super::files::{Identities, Membership};
use super::sorted::Sorted;
use crate::error::NodeError;
use crate::limits::NodeLimits;
use crate::scan::{Container, Listener, Place, scan};
use crate::table::{Row, RowId, Table};
use crate::warning::Warning;
use crate::word::is_word;

/// Of a document's instance, in YARN's words.
const ENDED_STATES: [&str; 3] = [STOPPED, "FAILED", "SUCCEEDED"];
const MAX_WARNINGS: usize = 20;
/// Each repeats the container's names, so without a cap `hosts` could be many times the document's size.
const MAX_ADDRESSES: usize = 8;
/// A line of `members` can be longer than the shortest JSON that gives it.
const MEMBERS_PER_DOCUMENT_BYTE: usize = 4;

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
}

/// It stops growing just past any limit.
#[derive(Default)]
pub(super) struct Builder<'a> {
    max_components: usize,
    max_file_bytes: usize,
    /// By instance name: the joined members that the document has not named so far, and whether each is here.
    joined: BTreeMap<&'a str, (&'a Row, bool)>,
    /// In the document's order.
    hosts: String,
    members: String,
    identities: String,
    /// In `self/`, what the document says of a container takes precedence over what it joined with.
    is_past_document: bool,
    ready: BTreeMap<String, String>,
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
            self.add_ready(&instance, &hostname);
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
        Self {
            max_components,
            max_file_bytes,
            ..Self::of_rows(table, table.rows().map(|(id, row)| (id, &**row)))
        }
    }

    /// With no limits, and only these of the table's rows.
    pub fn of_rows(table: &Table, rows: impl Iterator<Item = (&'a RowId, &'a Row)>) -> Self {
        let joined = rows.filter_map(|(id, row)| Some((row.instance()?, (row, id.node == *table.here()))));
        Self {
            max_components: usize::MAX,
            max_file_bytes: usize::MAX,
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
            let rank = if self.is_past_document { "1" } else { "0" };
            let identity = [container, rank, words[0], words[1], words[2], words[4]];
            push_line(&mut self.identities, &identity);
        }
    }

    fn add_ready(&mut self, instance: &str, hostname: &str) {
        if let Some(ready) = self.component.as_ref().and_then(|name| self.ready.get_mut(name)) {
            ready.extend([instance, " ", hostname, "\n"]);
        }
    }

    fn add_joined(&mut self) {
        self.is_past_document = true;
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
                self.add_ready(instance, hostname);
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

    pub fn finish(mut self) -> Membership {
        self.add_joined();
        if self.skipped > MAX_WARNINGS {
            self.warnings.push(Warning {
                place: format!("{} more entries", self.skipped - MAX_WARNINGS),
                detail: "were skipped".into(),
            });
        }
        let ready = self.ready.into_iter();
        Membership {
            hosts: Sorted::new(&self.hosts),
            members: Sorted::new(&self.members),
            ready: ready.map(|(name, lines)| (name, Sorted::new(&lines))).collect(),
            identities: Identities(Sorted::new(&self.identities)),
            warnings: self.warnings,
        }
    }
}

/// The number at the end of an instance's name.
pub(super) fn index_of(instance: &str) -> Option<u32> {
    instance.rsplit_once('-')?.1.parse().ok()
}

const NOT_A_WORD: &str = "is not one word of at most 255 bytes, free of '/', '..' and '#'";

pub(super) fn trimmed(text: Option<Cow<'_, str>>) -> Option<Cow<'_, str>> {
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
