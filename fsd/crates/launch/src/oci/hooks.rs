//! What the runtime calls back for. A bundle outlives upgrades, so these command lines must keep working.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::containers::NewContainer;

use super::admission::{Admission, track};
use super::log::Log;
use super::member::Membership;
use super::request::Identity;
use super::spec::Spec;
use super::{follow, inject};

const COMMAND: &str = "oci-hook";
/// The longest that a daemon which hangs can delay a container that did not ask for a view.
const OFFER_TIMEOUT: Duration = Duration::from_secs(10);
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
    /// Tries to give a view to a container that did not ask for one, and to have it tracked; never fails
    Offer { offer: String },
    /// Removes a container's own application, which the daemon does only if the container was tracked
    Tidy { app: AppId },
}

/// What the wrapper tells [`Hook::Offer`].
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    pub identity: Identity,
    pub uid: Option<u32>,
    /// The container's root directory.
    pub root: PathBuf,
    pub read_only_mounts: Vec<String>,
    pub log: Log,
}

/// What the wrapper tells [`Hook::Track`] beside the request.
#[derive(Serialize, Deserialize)]
pub(super) struct Completion {
    pub identity: Identity,
    /// The container's root directory.
    pub root: PathBuf,
    pub membership: Option<Membership>,
    pub log: Log,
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
        .map(|app| hook(&["tidy", app.as_str()], dirs))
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

fn is_ours(hook: &Value) -> bool {
    hook["args"][1] == COMMAND
}

fn hook(arguments: &[&str], dirs: &Dirs) -> Result<Value> {
    // This fails if an upgrade has just replaced the program, which the runtime could then not start.
    let program = std::env::current_exe()
        .and_then(std::fs::canonicalize)
        .context("cannot find this program")?;
    let dir = dirs
        .runtime
        .to_str()
        .context("the daemon's directory is not UTF-8")?;
    let args = [&["yarn-sysfs", COMMAND], arguments, &["--dir", dir]].concat();
    Ok(json!({"path": serde_json::to_value(program)?, "args": args}))
}

impl Hook {
    pub fn run(self, dirs: &Dirs) -> Result<()> {
        match self {
            Self::Track { request, completion } => {
                let pid = container_pid()?;
                track(
                    dirs,
                    &NewContainer {
                        pid,
                        ..serde_json::from_str(&request)?
                    },
                )?;
                complete(serde_json::from_str(&completion)?, pid, dirs)?;
            }
            Self::Follow { membership } => {
                if let Err(error) = follow::follow(serde_json::from_str(&membership)?, dirs) {
                    Log::default()
                        .warn(&error.context("a member's address and health are no longer followed"));
                }
            }
            Self::Offer { offer } => match serde_json::from_str(&offer) {
                Ok(offer) => try_offer(offer, dirs.clone()),
                Err(error) => Log::default().warn(&anyhow!("a container starts without a view: {error}")),
            },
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

fn complete(
    Completion {
        identity,
        root,
        membership,
        log,
    }: Completion,
    pid: u32,
    dirs: &Dirs,
) -> Result<()> {
    if let Err(error) = inject::mount_self(&dirs.view(&identity.app), &identity.id, pid, &root) {
        log.warn(&error.context(format!("container {} has an empty self/", identity.id)));
    }
    let Some(mut membership) = membership else {
        return Ok(());
    };
    membership.hand_over(pid, &dirs.client())?;
    if follow::is_needed(&membership) {
        let mut follower = Command::new(std::env::current_exe()?);
        follower
            .args([COMMAND, "follow", &serde_json::to_string(&membership)?, "--dir"])
            .arg(&dirs.runtime);
        // The runtime waits until the hook's pipes close, and the engine removes the hook's working directory.
        follower
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .current_dir("/")
            .process_group(0);
        follower
            .spawn()
            .context("cannot follow the container's address and health")?;
    }
    Ok(())
}

/// The work is on another thread, so that neither a hang nor a panic reaches the runtime.
fn try_offer(offer: Offer, dirs: Dirs) {
    let (id, log) = (offer.identity.id.clone(), offer.log.clone());
    let (report, outcome) = mpsc::channel();
    let worker = std::thread::Builder::new().spawn(move || report.send(make_offer(&offer, &dirs)));
    let error = match worker.map(|_| outcome.recv_timeout(OFFER_TIMEOUT)) {
        Ok(Ok(Ok(()))) => return,
        Ok(Ok(Err(error))) => error,
        Ok(Err(RecvTimeoutError::Timeout)) => anyhow!("the daemon did not answer in {OFFER_TIMEOUT:?}"),
        Ok(Err(RecvTimeoutError::Disconnected)) => anyhow!("the hook panicked"),
        Err(error) => error.into(),
    };
    log.warn(&error.context(format!("container {id} starts without a view")));
}

fn make_offer(offer: &Offer, dirs: &Dirs) -> Result<()> {
    let Offer {
        identity,
        uid,
        root,
        read_only_mounts,
        log,
    } = offer;
    let pid = container_pid()?;
    let admission = Admission::begin(dirs)?;
    let container = admission.add_app(identity, *uid)?;
    // Each of the two is of use without the other.
    if let Err(error) = track(dirs, &NewContainer { pid, ..container }) {
        log.warn(&error.context(format!("container {} is not tracked", identity.id)));
    }
    let view = admission.view(&identity.app)?;
    inject::mount_view(&view, pid, root, read_only_mounts)?;
    if let Err(error) = inject::mount_self(&view, &identity.id, pid, root) {
        log.warn(&error.context(format!("container {} has an empty self/", identity.id)));
    }
    Ok(())
}
