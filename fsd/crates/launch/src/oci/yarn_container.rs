//! Finds out whether YARN started a container, and under which id.
//!
//! A job chooses its environment, its image and some of its mounts. It chooses neither its cgroup nor its name.

use std::path::Path;

use yarn_sysfs_client::ContainerId;

use super::docker_record::DockerRecord;
use super::spec::Spec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum YarnContainer {
    /// The launcher says so.
    Launched(ContainerId),
    /// Only the working directory says so.
    ByWorkDir(ContainerId),
}

pub(super) fn launched(spec: &Spec, runtime_id: &str, record: Option<&DockerRecord>) -> Option<ContainerId> {
    // YARN always passes `--name`.
    let by_name = || record?.name.trim_start_matches('/').parse().ok();
    in_cgroup_path(spec)
        .or_else(|| runtime_id.parse().ok())
        .or_else(by_name)
}

/// YARN passes a cgroup parent only when one of its cgroup handlers is on. Before Hadoop 3.5 those need cgroup v1.
fn in_cgroup_path(spec: &Spec) -> Option<ContainerId> {
    // systemd's driver writes PARENT.slice:docker:ID. The outermost id counts: a job could name what is below its own.
    spec.cgroups_path()
        .split(['/', ':'])
        .find_map(|name| name.trim_end_matches(".slice").parse().ok())
}

/// In script mode, YARN starts a container in `LOCAL/usercache/USER/appcache/APPLICATION/CONTAINER`.
pub(super) fn in_work_dir(spec: &Spec) -> Option<ContainerId> {
    let dir = Path::new(spec.working_dir());
    let id: ContainerId = dir.file_name()?.to_str()?.parse().ok()?;
    dir.parent()?
        .ends_with(format!("appcache/{}", id.application()))
        .then_some(id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::YarnContainer::{ByWorkDir, Launched};
    use super::*;

    const MINE: &str = "container_e02_17_0007_01_000002";
    const OTHER: &str = "container_17_0008_01_000001";

    #[test]
    fn the_launchers_word_comes_before_the_working_directory() {
        let docker = tempfile::tempdir().unwrap();
        for (id, name) in [("named", MINE), ("plain", "web")] {
            let dir = docker.path().join("containers").join(id);
            std::fs::create_dir_all(&dir).unwrap();
            std::fs::write(
                dir.join("config.v2.json"),
                json!({"Name": format!("/{name}")}).to_string(),
            )
            .unwrap();
        }
        let (mine, other) = (MINE.parse().unwrap(), OTHER.parse().unwrap());
        let work_dir = format!("/l/usercache/amy/appcache/application_17_0008/{OTHER}");
        for (id, cgroup, cwd, expected) in [
            (
                "abc",
                format!("/hadoop-yarn/{MINE}/{OTHER}"),
                &*work_dir,
                Some(Launched(mine)),
            ),
            (
                "abc",
                format!("{MINE}.slice:docker:abc"),
                "/",
                Some(Launched(mine)),
            ),
            (
                "named",
                "system.slice:docker:named".into(),
                &work_dir,
                Some(Launched(mine)),
            ),
            (MINE, String::new(), "/", Some(Launched(mine))),
            (
                "abc",
                "system.slice:docker:abc".into(),
                &work_dir,
                Some(ByWorkDir(other)),
            ),
            ("plain", "/docker/plain".into(), &format!("/srv/{OTHER}"), None),
        ] {
            let root = json!({"path": docker.path().join("overlay2/layer/merged")});
            let spec =
                Spec::of(json!({"root": root, "linux": {"cgroupsPath": cgroup}, "process": {"cwd": cwd}}));
            let record = DockerRecord::find(&spec, id).unwrap();
            let found = launched(&spec, id, record.as_ref()).map(Launched);
            assert_eq!(
                found.or(in_work_dir(&spec).map(ByWorkDir)),
                expected,
                "{id} in {cgroup}"
            );
        }
    }
}
