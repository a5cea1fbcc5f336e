//! Checks that the local Docker engine has the runtime wrapper, and can see the tree.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use serde::Deserialize;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_executor::mount_table;
use yarn_sysfs_launch::oci::docker::RUNTIME_NAME;
use yarn_sysfs_launch::oci::{Runtime, engine};

use super::Topic;

const DOCKER: Topic = Topic("docker");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Info {
    server_version: String,
    default_runtime: String,
    runtimes: BTreeMap<String, Runtime>,
}

pub(super) async fn check(dirs: &Dirs, daemon_runs: bool) -> Check {
    let host = std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
    let Some(socket) = host
        .as_deref()
        .map_or(Some(engine::DEFAULT_SOCKET), |host| host.strip_prefix("unix://"))
    else {
        return DOCKER.skipped("DOCKER_HOST is not a local socket");
    };
    if !Path::new(socket).exists() {
        return DOCKER.skipped(format!("there is no engine at {socket}"));
    }
    let info = match engine::get::<Info>(socket.as_ref(), "/info").await {
        Ok(info) => info,
        Err(error) => {
            return DOCKER.warning(
                format!("{socket}: {error:#}"),
                "start the engine, and run `sudo yarn-sysfs doctor`",
            );
        }
    };
    let flags = set_up_flags(&info, dirs);
    let set_up = format!("run `sudo yarn-sysfs docker-setup{flags} && sudo systemctl reload docker`");
    let is_blind = |pid| {
        mount_table::holding_for(pid, &dirs.mount()).is_ok_and(|mount| !mount.is_some_and(|it| it.is_tree()))
    };
    if daemon_runs && engine_pid(socket).is_some_and(is_blind) {
        let fix = "share the mount that holds it (`sudo mount --make-rshared /`), then restart the daemon and the engine";
        return DOCKER.failed(
            format!(
                "{} does not propagate to the engine's mount namespace",
                dirs.mount().display()
            ),
            fix,
        );
    }
    let Some(runtime) = info.runtimes.get(RUNTIME_NAME) else {
        return DOCKER.warning(format!("the engine has no runtime named {RUNTIME_NAME}"), set_up);
    };
    match fault_in(&runtime.resolved(), dirs) {
        Some(fault) => DOCKER.failed(format!("the runtime {RUNTIME_NAME} {fault}"), set_up),
        None => DOCKER.ok(format!(
            "engine {} has the runtime {RUNTIME_NAME}, which runs {}",
            info.server_version,
            runtime.inner().path.display()
        )),
    }
}

/// `docker-setup` writes the entry afresh, so the flags that are there and work must be given again.
fn set_up_flags(info: &Info, dirs: &Dirs) -> String {
    const EVERY: &str = "--every-yarn-container";
    let present = info.runtimes.get(RUNTIME_NAME).map(Runtime::resolved);
    let present = present.as_ref();
    let inner = present.and_then(|it| it.flag("--runtime"));
    // As the default runtime, the wrapper keeps its inner runtime unless it is given another.
    let inner = if info.default_runtime == RUNTIME_NAME {
        inner
            .filter(|program| !is_installed(program))
            .map(|_| Path::new("runc"))
    } else {
        inner.filter(|program| is_installed(program))
    };
    let flags = [
        (!dirs.is_default()).then(|| format!(" --dir {}", dirs.runtime.display())),
        inner.map(|program| format!(" --runtime {}", program.display())),
        present
            .and_then(|it| it.flag("--engine-socket"))
            .map(|path| format!(" --engine-socket {}", path.display())),
        present
            .filter(|it| it.arguments().iter().any(|word| word == EVERY))
            .map(|_| format!(" {EVERY}")),
    ];
    flags.into_iter().flatten().collect()
}

fn fault_in(runtime: &Runtime, dirs: &Dirs) -> Option<String> {
    let programs = [&runtime.path, &runtime.inner().path];
    let its_dirs = Dirs::new(runtime.flag("--dir"));
    if let Some(missing) = programs.into_iter().find(|program| !is_installed(program)) {
        Some(format!("needs {}, which is not installed", missing.display()))
    } else if !runtime.is_wrapper() {
        Some("does not run `yarn-sysfs oci-runtime`".into())
    } else {
        (its_dirs.runtime != dirs.runtime)
            .then(|| format!("uses the daemon in {}", its_dirs.runtime.display()))
    }
}

fn is_installed(program: &Path) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // An engine's PATH has the system directories, even where a user's has not.
    let mut dirs = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/usr/local/sbin".into()]);
    dirs.any(|dir| dir.join(program).is_file())
}

/// `None` if the engine's process cannot be looked into.
fn engine_pid(socket: &str) -> Option<u32> {
    let pid = match getsockopt(&UnixStream::connect(socket).ok()?, PeerCredentials)
        .ok()?
        .pid()
    {
        // systemd opened the socket for it.
        1 => std::fs::read_to_string("/run/docker.pid")
            .ok()?
            .trim()
            .parse()
            .ok()?,
        pid => pid.try_into().ok()?,
    };
    std::fs::read_link(format!("/proc/{pid}/root"))
        .is_ok()
        .then_some(pid)
}
