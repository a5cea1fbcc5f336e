//! Explains a refusal by the kernel: which setting of this host is behind it, and how to change that.

use std::{fs, io};

use rustix::thread::{CapabilitySet, capabilities};

const USE_PRIVILEGE: &str = "run as root, or install yarn-sysfs-executor";

/// The trimmed content of a file under `/proc` or `/sys`. `None` where this kernel has no such setting.
type Settings<'a> = &'a dyn Fn(&str) -> Option<String>;

fn setting(path: &str) -> Option<String> {
    fs::read_to_string(path)
        .ok()
        .map(|value| value.trim_matches(['\n', '\0', ' ']).into())
}

/// Adds the cure to an error from making a user namespace.
pub(crate) fn explain_user_namespace(error: io::Error) -> io::Error {
    let cure = user_namespace_cure(&setting).map(|cure| format!("{cure}, {USE_PRIVILEGE}"));
    with_cure(error, cure.as_deref().unwrap_or(USE_PRIVILEGE))
}

/// Adds the cure to an error from making a mount namespace or a mount, if the host forbade that.
pub(crate) fn explain_mount(error: io::Error) -> io::Error {
    use io::ErrorKind::{PermissionDenied, StorageFull, Unsupported};
    let may_mount = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN));
    match error.kind() {
        StorageFull => with_cure(error, "raise the sysctl user.max_mnt_namespaces or fs.mount-max"),
        PermissionDenied if !may_mount => with_cure(
            error,
            "mounting needs CAP_SYS_ADMIN (in a container, add --cap-add SYS_ADMIN)",
        ),
        PermissionDenied | Unsupported => match mount_cure(&setting) {
            Some(cure) => with_cure(error, &cure),
            None => error,
        },
        _ => error,
    }
}

fn with_cure(error: io::Error, cure: &str) -> io::Error {
    io::Error::new(error.kind(), format!("{error}; {cure}"))
}

fn user_namespace_cure(setting: Settings<'_>) -> Option<String> {
    let switches = [
        ("user.max_user_namespaces", "0", "10000"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ];
    let (name, closed, open) = switches.into_iter().find(|(name, closed, _)| {
        setting(&format!("/proc/sys/{}", name.replace('.', "/"))).is_some_and(|value| value == *closed)
    })?;
    Some(format!(
        "{name} is {closed}: set it with `sudo sysctl {name}={open}`"
    ))
}

fn mount_cure(setting: Settings<'_>) -> Option<String> {
    let profile = setting("/proc/self/attr/apparmor/current");
    let is_filtered = |status: String| status.lines().any(|line| line == "Seccomp:\t2");
    match profile.as_deref().and_then(|profile| profile.strip_suffix(" (enforce)")) {
        // Ubuntu moves a process that makes a user namespace into this profile, which has no capabilities.
        Some("unprivileged_userns") => user_namespace_cure(setting).map(|cure| format!("{cure}, {USE_PRIVILEGE}")),
        Some(profile) => Some(format!(
            "allow mount and pivot_root in the AppArmor profile {profile} (in a container, add --security-opt apparmor=unconfined)"
        )),
        None if setting("/sys/fs/selinux/enforce").is_some_and(|mode| mode == "1") => {
            Some("SELinux is enforcing: `sudo ausearch -m avc -ts recent` shows what to allow".into())
        }
        None if setting("/proc/self/status").is_some_and(is_filtered) => Some(
            "allow unshare, mount, fsopen, fsconfig, fsmount, open_tree and move_mount in this process's seccomp filter"
                .into(),
        ),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROFILE: &str = "/proc/self/attr/apparmor/current";
    const UBUNTU: (&str, &str) = ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");

    fn host(files: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        move |path| {
            files
                .iter()
                .find(|(name, _)| *name == path)
                .map(|(_, value)| value.to_string())
        }
    }

    #[test]
    fn a_closed_user_namespace_names_its_sysctl() {
        let open = ("/proc/sys/user/max_user_namespaces", "500");
        assert_eq!(user_namespace_cure(&host(&[open])), None);
        let cure = user_namespace_cure(&host(&[open, UBUNTU])).unwrap();
        assert!(
            cure.ends_with("sysctl kernel.apparmor_restrict_unprivileged_userns=0`"),
            "{cure}"
        );
    }

    #[test]
    fn a_forbidden_mount_names_the_security_module() {
        for (files, named) in [
            (
                &[(PROFILE, "unprivileged_userns (enforce)"), UBUNTU][..],
                "apparmor_restrict_unprivileged_userns=0",
            ),
            (
                &[(PROFILE, "docker-default (enforce)")],
                "profile docker-default ",
            ),
            (&[("/sys/fs/selinux/enforce", "1")], "SELinux"),
            (
                &[
                    (PROFILE, "unconfined"),
                    ("/proc/self/status", "Name:\tsh\nSeccomp:\t2\n"),
                ],
                "seccomp",
            ),
        ] {
            let cure = mount_cure(&host(files)).unwrap();
            assert!(cure.contains(named), "{cure}");
        }
        assert_eq!(
            mount_cure(&host(&[
                (PROFILE, "unconfined"),
                ("/sys/fs/selinux/enforce", "0")
            ])),
            None
        );
    }
}
