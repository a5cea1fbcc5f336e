//! Who YARN's servers take for an admin, by the site files.

use std::ffi::CString;
use std::time::Duration;

use nix::unistd::{Group, getgrouplist};
use yarn_sysfs_base::accounts;
use yarn_sysfs_base::task::off_thread;

use crate::conf::HadoopConf;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Admin,
    NotAdmin,
    /// Only a group could admit the user, and this says why its groups are not known.
    Unknown(String),
}

#[derive(Clone, Debug)]
pub struct AdminAcl {
    is_enforced: bool,
    filters_lists: bool,
    admits_everybody: bool,
    users: Vec<String>,
    groups: Vec<String>,
    /// Hadoop's class for finding groups, unless that asks the operating system.
    other_group_mapping: Option<String>,
}

impl AdminAcl {
    pub fn new(conf: &HadoopConf) -> Self {
        // It reads "users groups", and a leading space means no users.
        let acl = conf.get("yarn.admin.acl").unwrap_or_else(|| "*".into());
        let (users, groups) = acl.split_once(' ').unwrap_or((&acl, ""));
        let names = |list: &str| {
            list.split([',', '\n'])
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(String::from)
                .collect()
        };
        let mapping = conf.get_trimmed("hadoop.security.group.mapping");
        Self {
            is_enforced: conf.is_true("yarn.acl.enable"),
            filters_lists: conf.is_true("yarn.webapp.filter-entity-list-by-user"),
            admits_everybody: users.trim() == "*" || groups.trim() == "*",
            users: names(users),
            groups: names(groups),
            other_group_mapping: mapping.filter(|class| !class.contains("BasedUnixGroups")),
        }
    }

    /// Whether any user is denied the sight of another's application.
    pub fn is_enforced(&self) -> bool {
        self.is_enforced && !self.admits_everybody
    }

    /// Whether such an application is even left out of lists.
    pub fn filters_lists(&self) -> bool {
        self.is_enforced() && self.filters_lists
    }

    /// Those that it lists by name.
    pub fn users(&self) -> &[String] {
        &self.users
    }

    /// Whether the user is no admin, whatever its groups are.
    pub fn excludes(&self, user: &str) -> bool {
        !self.admits_by_name(user) && self.groups.is_empty()
    }

    fn admits_by_name(&self, user: &str) -> bool {
        self.admits_everybody || self.users.iter().any(|admin| admin == user)
    }

    pub(crate) async fn standing_of(&self, user: &str) -> Standing {
        if self.admits_by_name(user) {
            return Standing::Admin;
        }
        if self.groups.is_empty() {
            return Standing::NotAdmin;
        }
        if let Some(class) = &self.other_group_mapping {
            return Standing::Unknown(format!("only Hadoop's {class} knows its groups"));
        }
        let (user, groups) = (user.to_owned(), self.groups.clone());
        match tokio::time::timeout(LOOKUP_TIMEOUT, off_thread(move || is_in_any(&user, &groups))).await {
            Ok(Ok(true)) => Standing::Admin,
            Ok(Ok(false)) => Standing::NotAdmin,
            Ok(Err(error)) => Standing::Unknown(format!("its groups cannot be looked up: {error}")),
            Err(_) => Standing::Unknown("the look-up of its groups timed out".into()),
        }
    }
}

fn is_in_any(user: &str, groups: &[String]) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
    let Some(account) = accounts::by_name_blocking(user)? else {
        return Ok(false);
    };
    let own = getgrouplist(&CString::new(user)?, account.gid)?;
    for name in groups {
        if Group::from_name(name)?.is_some_and(|group| own.contains(&group.gid)) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn acl(pairs: &[(&str, &str)]) -> AdminAcl {
        let rows: String = pairs
            .iter()
            .map(|(key, value)| format!("<property name='{key}' value='{value}'/>"))
            .collect();
        let xml = format!("<configuration>{rows}</configuration>");
        AdminAcl::new(&HadoopConf::parse(xml.as_bytes(), "site.xml".as_ref()).unwrap())
    }

    #[tokio::test]
    async fn admits_by_name_group_or_wildcard() {
        for (written, is_admin) in [
            ("*", true),
            ("yarn *", true),
            ("yarn,root", true),
            (" wheel, root", true),
            ("yarn", false),
            ("yarn no-such-group", false),
            (" ", false),
        ] {
            let expected = if is_admin {
                Standing::Admin
            } else {
                Standing::NotAdmin
            };
            assert_eq!(
                acl(&[("yarn.admin.acl", written)]).standing_of("root").await,
                expected,
                "{written:?}"
            );
        }
        let ldap = acl(&[
            ("yarn.admin.acl", " root"),
            ("hadoop.security.group.mapping", "LdapGroupsMapping"),
        ]);
        assert!(matches!(ldap.standing_of("root").await, Standing::Unknown(_)));
    }

    #[test]
    fn an_acl_excludes_a_user_only_for_certain() {
        for (written, expected) in [
            ("*", false),
            ("ann,yarn", false),
            ("ann admins", false),
            ("ann", true),
            (" ", true),
        ] {
            assert_eq!(
                acl(&[("yarn.admin.acl", written)]).excludes("yarn"),
                expected,
                "{written:?}"
            );
        }
    }

    #[test]
    fn lists_are_filtered_only_under_an_enforced_acl() {
        let (enable, admins) = (("yarn.acl.enable", "true"), ("yarn.admin.acl", "yarn"));
        for key in [
            "yarn.webapp.filter-entity-list-by-user",
            "yarn.resourcemanager.display.per-user-apps",
        ] {
            assert!(acl(&[enable, admins, (key, "true")]).filters_lists());
            assert!(!acl(&[enable, (key, "true")]).filters_lists());
            assert!(!acl(&[admins, (key, "true")]).filters_lists());
        }
        assert!(!acl(&[enable, admins]).filters_lists());
    }
}
