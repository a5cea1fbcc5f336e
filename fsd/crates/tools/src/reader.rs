//! Finds the view and the application that a command is about.

use std::ffi::OsStr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::{AppId, ContainerId, VIEW_PATH, View, ViewError};

#[derive(clap::Args)]
pub struct Source {
    /// Read this application's view on the host [default: the view of this container]
    #[arg(long)]
    app: Option<AppId>,
}

impl Source {
    /// Waits until `deadline` for the application to be added.
    pub fn view(&self, dirs: &Dirs, deadline: Option<Instant>) -> Result<View> {
        let Some(app) = &self.app else {
            return Ok(View::find()?);
        };
        // A container cannot see the host's tree, but may still name its own application.
        if variable("YARN_SYSFS_APP").is_some_and(|own| own == app.as_str())
            && let Ok(view) = View::find()
        {
            return Ok(view);
        }
        loop {
            match View::open(dirs.view(app)) {
                Err(ViewError::NotFound { .. }) => {
                    let mount = dirs.mount();
                    ensure!(
                        enclosing_app(dirs).is_none(),
                        "a container sees only its own application, and not {app}"
                    );
                    ensure!(
                        mount.join("apps").is_dir(),
                        "no daemon has its tree at {}",
                        mount.display()
                    );
                    ensure!(
                        deadline.is_none_or(|deadline| Instant::now() < deadline),
                        "there is no application {app} on this node"
                    );
                    std::thread::sleep(Duration::from_millis(50));
                }
                opened => return Ok(opened?),
            }
        }
    }
}

/// The application of the container that this process is in, if that hides the rest of the daemon's tree.
pub fn enclosing_app(dirs: &Dirs) -> Option<AppId> {
    let is_inside =
        !dirs.mount().join("node.json").exists() && Path::new(VIEW_PATH).join("node.json").exists();
    variable("YARN_SYSFS_APP").filter(|_| is_inside)?.parse().ok()
}

/// `given`, or else the application of this container.
pub fn own_app(given: Option<AppId>) -> Result<AppId> {
    let named = || variable("YARN_SYSFS_APP")?.parse().ok();
    let of_yarn = || {
        Some(
            variable("CONTAINER_ID")?
                .parse::<ContainerId>()
                .ok()?
                .application()
                .into(),
        )
    };
    given
        .or_else(named)
        .or_else(of_yarn)
        .context("this is not a container of an application; name one")
}

/// Reads a command's positional words: an application, which a container may leave out, and `N` others.
pub fn split_app<'a, T: AsRef<OsStr>, const N: usize>(
    words: &'a [T],
    usage: &str,
) -> Result<(AppId, &'a [T; N])> {
    match words.split_last_chunk() {
        Some(([], rest)) => {
            let app = own_app(None).map_err(|_| anyhow!("outside a container, write `{usage}`"))?;
            Ok((app, rest))
        }
        Some(([app], rest)) => Ok((app.as_ref().to_string_lossy().parse()?, rest)),
        _ => bail!("write `{usage}`"),
    }
}

pub(crate) fn own_container() -> Option<String> {
    variable("YARN_SYSFS_CONTAINER")
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// The end of a message about a name that does not exist.
pub(crate) fn those_that_exist(what: &str, mut names: Vec<String>) -> String {
    const MOST: usize = 20;
    names.sort_unstable();
    names.dedup();
    let more = if names.len() > MOST { ", ..." } else { "" };
    names.truncate(MOST);
    if names.is_empty() {
        format!("there are no {what}")
    } else {
        format!("the {what} are {}{more}", names.join(", "))
    }
}
