//! What the runtime calls back for. A bundle outlives upgrades, so these command lines must keep working.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::containers::NewContainer;
use yarn_sysfs_executor::Process;

use super::admission::track;
use super::log::Log;
use super::member::Membership;
use super::offer::Offer;
use super::put_off::{self, PutOff};
use super::request::Identity;
use super::sidecar::{self, COMMAND};
use super::spec::Spec;
use super::{follow, inject};
use crate::original_hosts::OriginalHosts;

/// Removing a container must not wait long for a daemon that hangs.
const TIDY_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Subcommand)]
pub enum Hook {
    /// Has the daemon track the container, whose process exists but has not started
    Track {
        request: String,
        /// To mount the container's own directory on `self`, and to make its first process the member
        completion: String,
    },
    /// Tells the daemon of a member's address and health, until it ends
    Follow { membership: String },
    /// Tells the daemon of changes to a container's original /etc/hosts, until it ends
    Hosts { original: String, pid: u32 },
    /// Tries to give a view to a container that did not ask for one, and to have it tracked; never fails
    Offer { offer: String },
    /// Has a container that started while the daemon was away tracked
    TakeUp { offer: String, pid: u32 },
    /// Restarts a container that was put off, once the node takes containers
    Hold { put_off: String, pid: u32 },
    /// Removes a container's own application, which the daemon does only if the container was tracked
    Tidy { app: AppId },
}

/// What the wrapper tells [`Hook::Track`] beside the request.
#[derive(Serialize, Deserialize)]
pub(super) struct Completion {
    pub identity: Identity,
    /// The container's root directory.
    pub root: PathBuf,
    pub membership: Option<Membership>,
    /// Set if its `/etc/hosts` is to have the members.
    pub hosts: Option<OriginalHosts>,
    pub log: Log,
    pub put_off: Option<PutOff>,
}

pub(super) fn add_tracking(
    spec: &mut Spec,
    dirs: &Dirs,
    container: &NewContainer,
    completion: &Completion,
) -> Result<()> {
    let track = hook(
        &[
            "track",
            &serde_json::to_string(container)?,
            &serde_json::to_string(completion)?,
        ],
        dirs,
    )?;
    spec.replace_in(&["hooks", "createRuntime"], is_ours, Some(track))?;
    let own_app = container.app.as_ref().filter(|_| container.temporary_app);
    let tidy = own_app
        .map(|app| hook(&["tidy", app.as_str()], dirs).map(that_never_fails))
        .transpose()?;
    spec.replace_in(&["hooks", "poststop"], is_ours, tidy)
}

pub(super) fn add_offer(spec: &mut Spec, dirs: &Dirs, offer: &Offer) -> Result<()> {
    let offer = hook(&["offer", &serde_json::to_string(offer)?], dirs)?;
    spec.replace_in(&["hooks", "createRuntime"], is_ours, Some(offer))
}

/// Whether the wrapper has edited this bundle.
pub(super) fn are_in(spec: &Spec) -> bool {
    spec.list(&["hooks", "createRuntime"]).iter().any(is_ours)
}

pub(super) fn has_offer(spec: &Spec) -> bool {
    spec.list(&["hooks", "createRuntime"])
        .iter()
        .any(|hook| is_ours(hook) && hook["args"][2] == "offer")
}

pub(super) fn membership_in(spec: &Spec) -> Option<Membership> {
    let track = spec
        .list(&["hooks", "createRuntime"])
        .iter()
        .find(|hook| is_ours(hook))?;
    let completion: Completion = serde_json::from_str(track["args"][4].as_str()?).ok()?;
    completion.membership
}

fn is_ours(hook: &Value) -> bool {
    hook["args"]
        .as_array()
        .is_some_and(|words| words.contains(&COMMAND.into()))
}

/// Wraps a hook that runs when the container ends. This program may have been uninstalled by then.
fn that_never_fails(hook: Value) -> Value {
    let mut words = vec![
        json!("sh"),
        json!("-c"),
        json!(r#""$0" "$@"; exit 0"#),
        hook["path"].clone(),
    ];
    words.extend(hook["args"].as_array().into_iter().flatten().skip(1).cloned());
    json!({"path": "/bin/sh", "args": words})
}

fn hook(arguments: &[&str], dirs: &Dirs) -> Result<Value> {
    let program = std::env::current_exe().context("cannot find this program")?;
    // An upgrade may have just replaced it. The hook is then the next release's.
    let program = program
        .to_str()
        .context("this program's path is not UTF-8")?
        .trim_end_matches(" (deleted)");
    let dir = dirs
        .runtime
        .to_str()
        .context("the daemon's directory is not UTF-8")?;
    let args = [&["yarn-sysfs", COMMAND], arguments, &["--dir", dir]].concat();
    Ok(json!({"path": program, "args": args}))
}

impl Hook {
    pub fn run(self, dirs: &Dirs) -> Result<()> {
        use serde_json::from_str;
        // Nobody reads the output of these, and the offer must not fail its container.
        let logged = |outcome: Result<()>, loss: &'static str| {
            if let Err(error) = outcome {
                Log::default().warn(&error.context(loss));
            }
        };
        match self {
            Self::Track { request, completion } => {
                let completion: Completion = from_str(&completion)?;
                let container = NewContainer {
                    pid: container_pid()?,
                    ..from_str(&request)?
                };
                let outcome = track(dirs, &container).and_then(|()| completion.apply(container.pid, dirs));
                PutOff::absorb(completion.put_off.as_ref(), outcome, &completion.log)?;
            }
            Self::Follow { membership } => logged(
                follow::follow(from_str(&membership)?, dirs),
                "a member's address and health are no longer followed",
            ),
            Self::Hosts { original, pid } => {
                if let Some(container) = Process::look_up(pid)? {
                    from_str::<OriginalHosts>(&original)?.follow(container, &dirs.client());
                }
            }
            Self::Offer { offer } => {
                let make = || from_str::<Offer>(&offer)?.try_to_make(container_pid()?, dirs);
                logged(make(), "a container starts without a view");
            }
            Self::TakeUp { offer, pid } => {
                logged(
                    from_str::<Offer>(&offer)?.take_up(pid, dirs),
                    "a container stays untracked",
                );
            }
            Self::Hold { put_off, pid } => logged(
                put_off::hold(&from_str(&put_off)?, pid, dirs),
                "a container that was put off is left to its restart policy",
            ),
            // A daemon that is away removes the application when it comes back.
            Self::Tidy { app } => drop(dirs.client().with_timeout(TIDY_TIMEOUT).remove_app(&app)),
        }
        Ok(())
    }
}

/// The pid in the state that the runtime writes to a hook's standard input.
fn container_pid() -> Result<u32> {
    #[derive(Deserialize)]
    struct State {
        pid: u32,
    }
    let state: State = serde_json::from_reader(std::io::stdin().lock()).context("bad container state")?;
    Ok(state.pid)
}

impl Completion {
    fn apply(&self, pid: u32, dirs: &Dirs) -> Result<()> {
        let Self {
            identity, root, log, ..
        } = self;
        if let Err(error) = inject::mount_self(&dirs.view(&identity.app), &identity.id, pid, root) {
            log.warn(&error.context(format!("container {} has an empty self/", identity.id)));
        }
        if let Some(mut hosts) = self.hosts.clone() {
            hosts.send_if_changed(&dirs.client())?;
            inject::mount_hosts(&dirs.view(&identity.app), &identity.id, pid, root)
                .context("cannot mount /etc/hosts")?;
            sidecar::spawn(
                &["hosts", &serde_json::to_string(&hosts)?, &pid.to_string()],
                dirs,
            )
            .context("cannot follow the container's /etc/hosts")?;
        }
        let Some(mut membership) = self.membership.clone() else {
            return Ok(());
        };
        membership.hand_over(pid, &dirs.client())?;
        sidecar::spawn(&["follow", &serde_json::to_string(&membership)?], dirs)
            .context("cannot follow the container's address and health")
    }
}
