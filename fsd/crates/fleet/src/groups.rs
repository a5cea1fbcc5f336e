//! Puts together the nodes that say the same.

use std::collections::BTreeMap;

use serde::Serialize;

/// Shorter numbers are versions and HTTP statuses, which tell causes apart. Longer ones are ids and times.
const SHORTEST_MASKED_NUMBER: usize = 4;

#[derive(Debug, PartialEq, Serialize)]
pub struct Group {
    pub value: String,
    pub hosts: Vec<String>,
    /// The host whose message is in `value`. It is set if the other hosts' messages differ in a name or a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_on: Option<String>,
}

/// By exact value, the largest group first.
pub fn by_value<'a>(said: impl IntoIterator<Item = (&'a str, String)>) -> Vec<Group> {
    let mut hosts = BTreeMap::<String, Vec<String>>::new();
    for (host, value) in said {
        let hosts = hosts.entry(value).or_default();
        if hosts.last().is_none_or(|last| last != host) {
            hosts.push(host.into());
        }
    }
    let mut groups: Vec<_> = hosts
        .into_iter()
        .map(|(value, hosts)| Group {
            value,
            hosts,
            as_on: None,
        })
        .collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.hosts.len()));
    groups
}

/// Messages that differ only in the node's own name and in long numbers have one cause.
/// A group has its first node's message, so that a URL or an id in it is a real one.
pub fn by_cause<'a>(said: impl IntoIterator<Item = (&'a str, String)>) -> Vec<Group> {
    let mut groups = BTreeMap::<String, Group>::new();
    for (host, message) in said {
        let group = groups.entry(cause_of(host, &message)).or_insert_with(|| Group {
            value: message.clone(),
            hosts: vec![host.into()],
            as_on: None,
        });
        if group.hosts.last().is_some_and(|last| last != host) {
            group.hosts.push(host.into());
            if group.value != message {
                group.as_on = group.hosts.first().cloned();
            }
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.hosts.len()));
    groups
}

/// Equal for messages that have one cause.
pub(crate) fn cause_of(host: &str, message: &str) -> String {
    without_long_numbers(&without_name(message, host))
}

/// Only whole names: `node1` is not in `node10`.
fn without_name(message: &str, host: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let words = message.split_inclusive(|c| !is_in_name(c));
    let replaced = words.map(|word| match word.strip_prefix(host) {
        Some(rest) if !rest.starts_with(is_in_name) => format!("{{host}}{rest}"),
        _ => word.into(),
    });
    replaced.collect()
}

fn without_long_numbers(message: &str) -> String {
    let characters: Vec<char> = message.chars().collect();
    let runs = characters.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let is_long_number = |run: &[char]| run[0].is_ascii_digit() && run.len() >= SHORTEST_MASKED_NUMBER;
    runs.flat_map(|run| if is_long_number(run) { &['*'] } else { run })
        .collect()
}

/// Orders `3.10.0` after `3.9.2`.
pub(crate) fn version_key(version: &str) -> Vec<u64> {
    version
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|number| number.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_cause_is_one_group_whatever_the_node_and_the_ids() {
        let said = [
            ("n1", "http://n1:8042 answered 500"),
            ("n10", "http://n10:8042 answered 500"),
            ("n1", "cannot copy application_1700_0001 from n10"),
            ("n2", "cannot copy application_1700_0002 from n10"),
            ("n2", "cannot copy application_1700_0003 from n10"),
            ("n2", "http://n2:8042 answered 404"),
        ];
        let groups = by_cause(said.map(|(host, message)| (host, message.to_owned())));
        let groups: Vec<_> = groups
            .iter()
            .map(|group| (&*group.value, group.hosts.join(" ")))
            .collect();
        let expected = [
            ("cannot copy application_1700_0001 from n10", "n1 n2"),
            ("http://n1:8042 answered 500", "n1 n10"),
            ("http://n2:8042 answered 404", "n2"),
        ];
        assert_eq!(groups, expected.map(|(value, hosts)| (value, hosts.to_owned())));
    }
}
