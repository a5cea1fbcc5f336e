//! Finding and reading a view, and waiting for something to appear in it.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;

use crate::view_error::repeat_if_aborted;
use crate::wire::{AddressList, NodeInfo};
use crate::{Address, Member, Service, ViewError, Watcher};

/// Where a container has its view.
pub const VIEW_PATH: &str = "/hadoop/yarn/sysfs";
/// Names another place for [`View::find`] to use.
pub const VIEW_VARIABLE: &str = "YARN_SYSFS_VIEW";
/// Where stock Hadoop puts `app.json` for a container outside Docker.
const STOCK_PATH: &str = "yarn/sysfs";

/// One line of `hosts`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host {
    pub ip: IpAddr,
    pub hostname: String,
    /// The component instance, such as `web-0`.
    pub instance: Option<String>,
}

/// One application's directory of files. Each read returns one whole version.
///
/// Methods that wait take a deadline: an [`Instant`], or `None` to wait without end.
#[derive(Clone, Debug)]
pub struct View {
    path: PathBuf,
}

impl View {
    /// Opens `YARN_SYSFS_VIEW` if that is set, else `/hadoop/yarn/sysfs`, else `./yarn/sysfs`.
    pub fn find() -> Result<Self, ViewError> {
        match std::env::var_os(VIEW_VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => Self::open(path),
            None => match Self::open(VIEW_PATH) {
                // A view that is there and fails must not give way to stock Hadoop's copy, which may be old.
                Err(absent @ ViewError::NotFound { .. }) => Self::open(STOCK_PATH).map_err(|_| absent),
                found => found,
            },
        }
    }

    pub fn open(path: impl Into<PathBuf>) -> Result<Self, ViewError> {
        let view = Self { path: path.into() };
        // An empty directory is a mount that went wrong, and would look like a service with no peers.
        if !view.exists()? {
            return Err(ViewError::NotFound { path: view.path });
        }
        Ok(view)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The bytes of a file in the view, or `None` if there is no such file.
    pub fn read(&self, file: impl AsRef<Path>) -> Result<Option<Vec<u8>>, ViewError> {
        let path = self.path.join(file);
        match repeat_if_aborted(|| std::fs::read(&path)) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(source) => Err(ViewError::Io { path, source }),
        }
    }

    /// A JSON file in the view, such as `aux-services.json`.
    pub fn read_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>, ViewError> {
        let parsed = self
            .read(file)?
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose();
        parsed.map_err(|source| ViewError::Parse {
            path: self.path.join(file),
            source,
        })
    }

    /// The service document, once one is published.
    pub fn service(&self) -> Result<Option<Service>, ViewError> {
        self.read_json("service.json")?
            .map_or_else(|| self.read_json("app.json"), |service| Ok(Some(service)))
    }

    pub fn node(&self) -> Result<NodeInfo, ViewError> {
        self.read_json("node.json")?.ok_or_else(|| ViewError::Gone {
            path: self.path.clone(),
        })
    }

    pub fn hosts(&self) -> Result<Vec<Host>, ViewError> {
        let host = |line: &String| {
            let mut words = line.split_whitespace().map(str::to_owned);
            Some(Host {
                ip: words.next()?.parse().ok()?,
                hostname: words.next()?,
                instance: words.next(),
            })
        };
        Ok(self.lines(Path::new("hosts"))?.iter().filter_map(host).collect())
    }

    /// The host names of a component's ready instances, in instance order.
    pub fn ready(&self, component: &str) -> Result<Vec<String>, ViewError> {
        if component.contains('/') || matches!(component, "" | "." | "..") {
            return Ok(Vec::new());
        }
        // A component with no members has no file.
        let bytes = self.read(Path::new("components").join(component))?;
        Ok(split_lines(&bytes.unwrap_or_default()))
    }

    /// Every member, ready or not, by component and then index.
    pub fn members(&self) -> Result<Vec<Member>, ViewError> {
        Ok(self
            .lines(Path::new("members"))?
            .iter()
            .filter_map(|line| Member::from_line(line))
            .collect())
    }

    /// The instance name of the calling container, if it is a member.
    pub fn own_instance(&self) -> Result<Option<String>, ViewError> {
        match std::env::var("YARN_SYSFS_INSTANCE") {
            Ok(instance) if !instance.is_empty() => Ok(Some(instance)),
            _ => Ok(self.lines(Path::new("self/instance"))?.pop()),
        }
    }

    /// Since when this node has been out of touch with the application's other nodes. `None` if the view is current.
    pub fn stale_since(&self) -> Result<Option<SystemTime>, ViewError> {
        #[derive(Default, serde::Deserialize)]
        struct SyncFile {
            since: Option<u64>,
        }
        let file: SyncFile = self.or_empty(self.read_json("sync.json")?)?;
        Ok(file.since.map(|ms| UNIX_EPOCH + Duration::from_millis(ms)))
    }

    pub fn addresses(&self) -> Result<Vec<Address>, ViewError> {
        let list: AddressList = self.or_empty(self.read_json("addresses.json")?)?;
        Ok(list.addresses)
    }

    /// The address called `name` as it is now.
    pub fn address(&self, name: &str) -> Result<Option<Address>, ViewError> {
        Ok(self
            .addresses()?
            .into_iter()
            .find(|address| address.name.as_str() == name))
    }

    /// Starts watching. Read after this call, and no change is missed.
    pub fn watch(&self) -> Result<Watcher, ViewError> {
        Watcher::new(&self.path)
    }

    /// Calls `check` now and after each change, until it returns something.
    pub fn wait_for<T>(
        &self,
        deadline: impl Into<Option<Instant>>,
        mut check: impl FnMut(&Self) -> Result<Option<T>, ViewError>,
    ) -> Result<T, ViewError> {
        let deadline = deadline.into();
        // Closing an inotify instance takes milliseconds, so try without one first.
        if let Some(found) = check(self)? {
            return Ok(found);
        }
        let mut watcher = self.watch()?;
        loop {
            if let Some(found) = check(self)? {
                return Ok(found);
            }
            watcher.wait(deadline)?;
        }
    }

    /// Waits until `component` has at least `count` ready instances, and returns their host names.
    pub fn wait_ready(
        &self,
        component: &str,
        count: usize,
        deadline: impl Into<Option<Instant>>,
    ) -> Result<Vec<String>, ViewError> {
        self.wait_for(deadline, |view| view.at_least_ready(component, count))
    }

    /// Waits until there is an address called `name`.
    pub fn get_address(
        &self,
        name: &str,
        deadline: impl Into<Option<Instant>>,
    ) -> Result<Address, ViewError> {
        self.wait_for(deadline, |view| view.address(name))
    }

    /// Waits until the address that `failed` has been replaced. A new attempt counts, even on the same port.
    pub fn next_address(
        &self,
        failed: &Address,
        deadline: impl Into<Option<Instant>>,
    ) -> Result<Address, ViewError> {
        self.wait_for(deadline, |view| view.replacement_of(failed))
    }

    pub(crate) fn at_least_ready(
        &self,
        component: &str,
        count: usize,
    ) -> Result<Option<Vec<String>>, ViewError> {
        Ok(Some(self.ready(component)?).filter(|ready| ready.len() >= count))
    }

    pub(crate) fn replacement_of(&self, failed: &Address) -> Result<Option<Address>, ViewError> {
        let differs =
            |now: &Address| now.attempt_id != failed.attempt_id || now.endpoint() != failed.endpoint();
        Ok(self.address(failed.name.as_str())?.filter(differs))
    }

    /// An absent file reads as an empty one, unless the whole view has gone.
    fn or_empty<T: Default>(&self, content: Option<T>) -> Result<T, ViewError> {
        if content.is_none() && !self.exists()? {
            return Err(ViewError::Gone {
                path: self.path.clone(),
            });
        }
        Ok(content.unwrap_or_default())
    }

    fn exists(&self) -> Result<bool, ViewError> {
        Ok(self.read("node.json")?.is_some() || self.read("app.json")?.is_some())
    }

    fn lines(&self, file: &Path) -> Result<Vec<String>, ViewError> {
        Ok(split_lines(&self.or_empty(self.read(file)?)?))
    }
}

fn split_lines(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes)
        .lines()
        .map(str::to_owned)
        .collect()
}
