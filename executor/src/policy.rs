//! What root allows the setuid executor to do, read from one fixed, root-owned file.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Gid, Group, Uid, User, getgid, getgroups};
use rustix::fs::{CWD, OFlags};
use serde::{Deserialize, Deserializer, de};
use yarn_sysfs_client::text;

use crate::credentials::Credentials;
use crate::error::{POLICY_FILE, SetupError, Untrusted};
use crate::paths;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Callers must be in this group.
    pub group: String,
    #[serde(deserialize_with = "number_in_quotes_or_not")]
    pub min_uid: u32,
    /// Never launched as, whatever the other keys say.
    pub banned_users: Vec<String>,
    /// Exempt from `min_uid`.
    pub allowed_system_users: Vec<String>,
    /// Where FUSE may be mounted, and where views and hidden directories may be.
    pub roots: Vec<PathBuf>,
    pub cgroup_roots: Vec<PathBuf>,
    /// Where traffic may be shaped.
    pub interfaces: Vec<String>,
    /// The v1 controllers that may be mounted, each at `/sys/fs/cgroup/NAME`.
    pub mount_controllers: Vec<String>,
    /// Whether the first process of any container, even root's, may be sent TERM and KILL.
    pub stop_other_runtimes: bool,
    pub log_file: PathBuf,
    /// The one setuid program that keeps its privileges in a view.
    pub launcher: Option<PathBuf>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            group: "yarn-sysfs".into(),
            min_uid: 1000,
            banned_users: ["yarn", "mapred", "hdfs", "bin"].map(String::from).into(),
            allowed_system_users: Vec::new(),
            roots: Vec::new(),
            cgroup_roots: Vec::new(),
            interfaces: Vec::new(),
            mount_controllers: Vec::new(),
            stop_other_runtimes: false,
            log_file: "/var/log/yarn-sysfs-executor.log".into(),
            launcher: None,
        }
    }
}

impl Policy {
    pub fn load() -> Result<Self, SetupError> {
        let path = Path::new(POLICY_FILE);
        paths::check_roots_own(path).map_err(|fault| match fault {
            Untrusted::Unreadable(..) => SetupError::ReadPolicy(fault),
            _ => SetupError::TrustPolicy(fault),
        })?;
        let mut bytes = Vec::new();
        paths::open_at(CWD, path, OFlags::RDONLY | OFlags::NONBLOCK)
            .and_then(|file| File::from(file).read_to_end(&mut bytes))
            .map_err(|error| SetupError::ReadPolicy(Untrusted::Unreadable(path.into(), error)))?;
        Self::parse(&bytes).map_err(SetupError::ParsePolicy)
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = text::decode(bytes).map_err(|error| error.to_string())?;
        let mut file: Self = toml::from_str(&text).map_err(|error| error.to_string())?;

        // A stray space must not turn a banned user into one that does not exist.
        let users = file.banned_users.iter_mut().chain(&mut file.allowed_system_users);
        let others = file
            .interfaces
            .iter_mut()
            .chain(&mut file.mount_controllers)
            .chain([&mut file.group]);
        for name in users.chain(others) {
            *name = name.trim().into();
        }
        let roots = file.roots.iter_mut().chain(&mut file.cgroup_roots);
        for path in roots.chain([&mut file.log_file]).chain(&mut file.launcher) {
            *path = path.to_string_lossy().trim().into();
            if !paths::is_plain(path) {
                return Err(format!("{path:?} must be an absolute path without \"..\""));
            }
        }
        Ok(file)
    }

    /// Checks that the caller is root or in the group.
    pub fn admit(&self, caller: Uid) -> Result<(), SetupError> {
        let groups = getgroups().map_err(SetupError::ListGroups)?;
        let groups = groups.into_iter().chain([getgid()]).map(Gid::as_raw).collect();
        self.admit_credentials(&Credentials {
            uid: caller.as_raw(),
            groups,
        })
    }

    pub(crate) fn admit_credentials(
        &self,
        Credentials { uid, groups }: &Credentials,
    ) -> Result<(), SetupError> {
        let name = &self.group;
        let group = Group::from_name(name)
            .map_err(|errno| SetupError::LookUpGroup(name.clone(), errno))?
            .ok_or_else(|| SetupError::NoGroup(name.clone()))?;
        if *uid == 0 || groups.contains(&group.gid.as_raw()) {
            return Ok(());
        }
        Err(SetupError::NotInGroup(*uid, name.clone()))
    }

    /// Checks that `caller` may launch, move or signal processes of `uid`.
    pub(crate) fn permit_user(&self, caller: Uid, uid: Uid) -> Result<(), String> {
        if caller.is_root() || uid == caller {
            return Ok(());
        }
        if uid.is_root() {
            Err("only root may act as root".into())
        } else if is_listed(uid, &self.banned_users)? {
            Err(format!("uid {uid} is in banned_users of {POLICY_FILE}"))
        } else if uid.as_raw() < self.min_uid && !is_listed(uid, &self.allowed_system_users)? {
            Err(format!(
                "uid {uid} is below min_uid ({}) and not in allowed_system_users of {POLICY_FILE}",
                self.min_uid
            ))
        } else {
            Ok(())
        }
    }
}

/// The `launcher` of the installed policy, if it names one. It is an error if that program is not fit to be one.
pub fn installed_launcher() -> Result<Option<PathBuf>, SetupError> {
    let launcher = Policy::load()?.launcher;
    launcher.as_deref().map(check_launcher).transpose()?;
    Ok(launcher)
}

/// A caller who could replace the launcher could run any program without `no_new_privs`.
pub(crate) fn check_launcher(program: &Path) -> Result<(), SetupError> {
    let status = paths::check_roots_own(program).map_err(|fault| match fault {
        Untrusted::Unreadable(..) => SetupError::FindLauncher(fault),
        _ => SetupError::TrustLauncher(program.into(), fault),
    })?;
    if !status.is_file() || status.mode() & libc::S_ISUID == 0 {
        return Err(SetupError::LauncherNotSetuid(program.into()));
    }
    Ok(())
}

/// Compares numbers, so that a second name for a banned uid is banned too. A failed lookup is a refusal.
fn is_listed(uid: Uid, names: &[String]) -> Result<bool, String> {
    for name in names {
        let user =
            User::from_name(name).map_err(|errno| format!("cannot look up the user {name:?}: {errno}"))?;
        if user.is_some_and(|user| user.uid == uid) || name.parse() == Ok(uid.as_raw()) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn number_in_quotes_or_not<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text.trim().parse(),
        other => other.to_string().parse(),
    }
    .map_err(|_| de::Error::custom("expected a uid, such as 1000"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_misspelt_key_is_an_error_and_not_a_weaker_policy() {
        let error = Policy::parse(b"min_uid = 500\nbaned_users = [\"hdfs\"]").unwrap_err();
        assert!(
            error.contains("line 2") && error.contains("baned_users"),
            "{error}"
        );
    }

    #[test]
    fn a_policy_reads_the_same_however_it_was_saved() {
        let text = "\u{feff}min_uid = \" 500\"\r\nbanned_users = [\"hdfs \"]\r\nroots = [\" /run/a \"]\r\n";
        for bytes in [
            text.into(),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        ] {
            let policy = Policy::parse(&bytes).unwrap();
            assert_eq!(
                (policy.min_uid, policy.banned_users, policy.roots),
                (500, vec!["hdfs".into()], vec!["/run/a".into()])
            );
        }
    }

    proptest! {
        #[test]
        fn every_accepted_root_is_absolute_and_never_steps_up(root in "[a./\"]{0,6}") {
            for root in Policy::parse(format!("roots = [\"{root}\"]").as_bytes()).iter().flat_map(|policy| &policy.roots) {
                prop_assert!(root.starts_with("/") && root.iter().all(|name| name != ".."));
            }
        }
    }
}
