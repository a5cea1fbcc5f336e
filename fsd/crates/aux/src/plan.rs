//! Decides what a manifest asks of each service; its controller carries that out. No I/O happens here.

use std::collections::BTreeMap;

use crate::manifest::{Manifest, ServiceName, Target};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Goal {
    Run(Box<Target>),
    /// Drain it, then remove it.
    Leave,
    /// Its entry was refused. Whatever runs under the name goes on.
    Refused(String),
    /// What is wanted is not known, for the reason given. Whatever runs goes on.
    Hold(String),
}

/// A goal for every name in `manifest` or `present`. `partition` is `None` until the node's is known.
pub(crate) fn plan<'a>(
    manifest: &Manifest,
    host_names: &[String],
    partition: Option<&str>,
    present: impl IntoIterator<Item = &'a ServiceName>,
) -> BTreeMap<ServiceName, Goal> {
    let mut goals: BTreeMap<_, _> = present
        .into_iter()
        .map(|name| (name.clone(), when_unlisted(manifest, name)))
        .collect();
    for refusal in &manifest.refused {
        if let Some(Ok(name)) = refusal.name.clone().map(ServiceName::try_from) {
            goals.insert(name, Goal::Refused(refusal.error.clone()));
        }
    }
    for spec in &manifest.services {
        let run = || Goal::Run(Target::on(host_names, spec, manifest.rollouts.get(&spec.name)).into());
        let goal = match partition {
            _ if spec.partitions.is_empty() => run(),
            Some(ours) if spec.partitions.iter().any(|listed| listed == ours) => run(),
            Some(_) if goals.contains_key(&spec.name) => Goal::Leave,
            Some(_) => continue,
            None => Goal::Hold("the node's partition is not known yet".into()),
        };
        goals.insert(spec.name.clone(), goal);
    }
    goals
}

/// A typo in a name must not remove the service that was meant.
fn when_unlisted(manifest: &Manifest, name: &ServiceName) -> Goal {
    let no_names = manifest.services.is_empty()
        && manifest
            .refused
            .iter()
            .all(|r| r.name.clone().is_none_or(|n| ServiceName::try_from(n).is_err()));
    let meant = |written: &Option<String>| written.as_deref().is_none_or(|written| name.resembles(written));
    match manifest
        .refused
        .iter()
        .find(|refusal| no_names || meant(&refusal.name))
    {
        Some(refusal) => Goal::Hold(format!(
            "kept, since this entry may be meant for it: {}",
            refusal.error
        )),
        None => Goal::Leave,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::parse;

    fn goals(entries: &str, partition: Option<&str>) -> String {
        let manifest = parse(format!(r#"{{"services":[{entries}]}}"#).as_bytes(), 9).unwrap();
        let present = ["a_b", "c"].map(|name| ServiceName::try_from(name.to_owned()).unwrap());
        let words = plan(&manifest, &[], partition, &present)
            .into_iter()
            .map(|(name, goal)| match goal {
                Goal::Run(_) => format!("{name}:run"),
                Goal::Leave => format!("{name}:leave"),
                Goal::Refused(_) => format!("{name}:refused"),
                Goal::Hold(_) => format!("{name}:hold"),
            });
        words.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_a_clear_removal_removes() {
        let new = r#"{"name":"new","launch_command":"x"}"#;
        let rows = [
            ("empty list", String::new(), "a_b:leave c:leave"),
            ("replaced", new.into(), "a_b:leave c:leave new:run"),
            (
                "bad entry",
                format!(r#"{{"name":"c"}},{new}"#),
                "a_b:leave c:refused new:run",
            ),
            (
                "slip in a name",
                format!(r#"{{"name":"a.b"}},{new}"#),
                "a_b:hold c:leave new:run",
            ),
            (
                "entry with no name",
                format!(r#"{{"nmae":"c"}},{new}"#),
                "a_b:hold c:hold new:run",
            ),
            (
                "no usable name at all",
                r#"{"name":"x-y"}"#.into(),
                "a_b:hold c:hold",
            ),
            (
                "duplicate",
                format!("{new},{new}"),
                "a_b:leave c:leave new:refused",
            ),
        ];
        for (case, entries, expected) in rows {
            assert_eq!(goals(&entries, Some("")), expected, "{case}");
        }
    }

    #[test]
    fn partitions_choose_the_nodes() {
        let entries = r#"{"name":"c","launch_command":"x","partitions":["gpu"]},
                         {"name":"d","launch_command":"x","partitions":["gpu",""]}"#;
        assert_eq!(goals(entries, Some("gpu")), "a_b:leave c:run d:run");
        assert_eq!(goals(entries, Some("")), "a_b:leave c:leave d:run");
        assert_eq!(goals(entries, Some("ssd")), "a_b:leave c:leave");
        assert_eq!(goals(entries, None), "a_b:leave c:hold d:hold");
    }
}
