//! Which nodes get a staged version, and when each replaces the version that it runs.
//!
//! A node decides from its own name and the service's, so it needs no coordinator and always decides the same.

use std::time::Duration;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::host_name::is_among;

use super::spec::Spec;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rollout {
    pub stage: Option<Stage>,
    /// The period over which the nodes replace a running version.
    pub spread_ms: u64,
}

/// The version that the named hosts, and a share of all nodes, run in place of the entry's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub spec: Spec,
    pub hosts: Vec<String>,
    pub percent: f64,
}

/// What one node is to run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub spec: Spec,
    /// How long this node leaves another version running, once it has seen this one.
    pub delay: Duration,
    /// The period within which every node's delay ends.
    pub spread: Duration,
}

impl Target {
    pub fn on(host_names: &[String], spec: &Spec, rollout: Option<&Rollout>) -> Self {
        let is_chosen = |stage: &&Stage| {
            stage.hosts.iter().any(|listed| is_among(listed, host_names)) || stage.has_in_share(host_names)
        };
        let stage = rollout
            .and_then(|rollout| rollout.stage.as_ref())
            .filter(is_chosen);
        let spread = Duration::from_millis(rollout.map_or(0, |rollout| rollout.spread_ms));
        Self {
            spec: stage.map_or(spec, |stage| &stage.spec).clone(),
            delay: spread.mul_f64(position(SPREAD, spec, &own_name(host_names))),
            spread,
        }
    }
}

impl Stage {
    /// Each way in which it chooses nodes, in words, and whether that chooses this node.
    pub fn selectors(&self, host_names: &[String]) -> Vec<(String, bool)> {
        let name = &self.spec.name;
        // Beside named hosts, a small share may well choose no node.
        if self.hosts.is_empty() {
            return vec![(
                format!("{name}: staged.percent {}", self.percent),
                self.has_in_share(host_names),
            )];
        }
        let named = |host: &String| {
            (
                format!("{name}: staged.hosts {host:?}"),
                is_among(host, host_names),
            )
        };
        self.hosts.iter().map(named).collect()
    }

    fn has_in_share(&self, host_names: &[String]) -> bool {
        position(STAGE, &self.spec, &own_name(host_names)) * 100.0 < self.percent
    }
}

fn own_name(host_names: &[String]) -> String {
    host_names
        .first()
        .map(|name| name.to_ascii_lowercase())
        .unwrap_or_default()
}

/// What a position is for, and how far it moves from one node's number to the next.
///
/// Steps of an irrational size fill the circle evenly. They differ, so that staged nodes are spread evenly too.
struct Purpose(&'static str, f64);

const STAGE: Purpose = Purpose("stage", std::f64::consts::SQRT_2 - 1.0);
const SPREAD: Purpose = Purpose("spread", std::f64::consts::GOLDEN_RATIO - 1.0);

/// From 0 up to 1. Nodes of different releases must agree on it, so the formula never changes.
///
/// A hash alone would put some nodes close together by chance. So hosts that differ only in a number take steps.
fn position(Purpose(purpose, step): Purpose, spec: &Spec, host: &str) -> f64 {
    let (pattern, number) = split_number(host).unwrap_or((host.into(), 0));
    let hash = digest(&SHA256, format!("{purpose}/{}/{pattern}", spec.name).as_bytes());
    let first = hash.as_ref().first_chunk().expect("a digest has 32 bytes");
    (f64::from(u32::from_be_bytes(*first)) / 2_f64.powi(32) + f64::from(number) * step).fract()
}

/// The last number of an address or of a name's first label, and the name with `#` in its place.
fn split_number(host: &str) -> Option<(String, u32)> {
    let is_address = host.parse::<std::net::Ipv4Addr>().is_ok();
    let own_part = if is_address { host } else { host.split('.').next()? };
    let end = own_part.rfind(|c: char| c.is_ascii_digit())? + 1;
    let start = own_part[..end]
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .len();
    Some((
        format!("{}#{}", &host[..start], &host[end..]),
        host[start..end].parse().ok()?,
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::manifest::{Manifest, parse};

    fn manifest(fields: &str) -> Manifest {
        let entry =
            r#""name": "a", "version": 1, "launch_command": "x", "configuration": {"env": {"A": 1, "B": 1}}"#;
        parse(
            format!(r#"{{"services": [{{{entry}, {fields}}}]}}"#).as_bytes(),
            1,
        )
        .unwrap()
    }

    fn target(host: &str, manifest: &Manifest) -> Target {
        Target::on(
            &[host.into()],
            &manifest.services[0],
            manifest.rollouts.values().next(),
        )
    }

    fn is_staged(target: &Target) -> bool {
        target.spec.version.as_deref() != Some("1")
    }

    fn hosts() -> impl Iterator<Item = String> {
        (0..1000).map(|number| format!("node{number}.example"))
    }

    #[test]
    fn named_hosts_get_the_staged_fields_over_the_entrys() {
        let staged = manifest(
            r#""staged": {"version": 2, "hosts": [" N1 ", "n2.example"], "configuration": {"env": {"B": 2}}}"#,
        );
        for host in ["n1", "n1.example", "n2", "N2.example"] {
            let spec = target(host, &staged).spec;
            assert_eq!(
                (spec.version.as_deref(), spec.launch_command.as_deref()),
                (Some("2"), Some("x"))
            );
            assert_eq!(spec.env.into_values().collect::<Vec<_>>(), ["1", "2"]);
        }
        for host in ["n10", "n2.other", "example"] {
            assert_eq!(target(host, &staged).spec, staged.services[0], "{host}");
        }
    }

    #[test]
    fn a_higher_percentage_only_adds_nodes() {
        let mut before = BTreeSet::new();
        for (percent, expected) in [
            ("1", 5..=15),
            ("\"10 %\"", 70..=130),
            ("50", 450..=550),
            ("100", 1000..=1000),
        ] {
            let staged = manifest(&format!(
                r#""staged": {{"version": {}, "percent": {percent}}}"#,
                before.len() + 2
            ));
            let chosen: BTreeSet<_> = hosts().filter(|host| is_staged(&target(host, &staged))).collect();
            assert!(
                expected.contains(&chosen.len()) && chosen.is_superset(&before),
                "{percent}"
            );
            before = chosen;
        }
    }

    #[test]
    fn a_spread_is_even_also_among_the_staged_nodes() {
        let spread = manifest(r#""spread": "10m", "staged": {"version": 2, "percent": 50}"#);
        let mut per_minute = [0; 10];
        for target in hosts().map(|host| target(&host, &spread)).filter(is_staged) {
            per_minute[target.delay.as_secs() as usize / 60] += 1;
        }
        assert!(
            per_minute.iter().all(|count| (25..=75).contains(count)),
            "{per_minute:?}"
        );
    }

    #[test]
    fn numbered_hosts_never_crowd_a_moment_of_a_spread() {
        let spread = manifest(r#""spread": 40"#);
        for name in [
            |n| format!("worker{n:03}.dc1.example"),
            |n| format!("10.0.3.{n}"),
            |n| format!("n{n}-gpu"),
        ] {
            let mut delays: Vec<_> = (1..=200)
                .map(|number| target(&name(number), &spread).delay)
                .collect();
            delays.sort();
            // A second's share is 5.
            assert!(
                delays
                    .windows(8)
                    .all(|crowd| crowd[7] - crowd[0] > Duration::from_secs(1)),
                "{}",
                name(1)
            );
        }
    }

    #[test]
    fn a_nodes_position_is_the_same_in_every_release() {
        let spec = &manifest(r#""spread": 0"#).services[0];
        assert_eq!(
            (position(STAGE, spec, "node1") * 2_f64.powi(32)) as u32,
            0x0331_bee0
        );
    }

    #[test]
    fn a_bad_rollout_refuses_its_entry_and_names_the_field() {
        let rows = [
            (r#""spread": "soon""#, "spread: \"soon\""),
            (r#""staged": {"percent": 5}"#, "staged: missing field `version`"),
            (r#""staged": {"version": 2}"#, "staged: give hosts or percent"),
            (
                r#""staged": {"version": 2, "hosts": []}"#,
                "staged: give hosts or percent",
            ),
            (
                r#""staged": {"version": 2, "hosts": [" "], "percent": "0%"}"#,
                "staged: give hosts or percent",
            ),
            (
                r#""staged": {"version": 1, "percent": 5}"#,
                "staged: its version is the entry's own",
            ),
            (
                r#""staged": {"version": 2, "percent": 101}"#,
                "staged: percent is \"101\"",
            ),
            (
                r#""staged": {"version": 2, "percent": "NaN"}"#,
                "staged: percent is \"NaN\"",
            ),
            (
                r#""staged": {"version": 2, "hosts": "n1"}"#,
                "staged.hosts: expected a list",
            ),
            (
                r#""staged": {"version": 2, "percent": 5, "limits": {"memry": 1}}"#,
                "staged: limits",
            ),
        ];
        for (fields, expected) in rows {
            let faults = manifest(fields).faults().expect(fields);
            assert!(faults.contains(expected), "{faults}");
        }
    }
}
