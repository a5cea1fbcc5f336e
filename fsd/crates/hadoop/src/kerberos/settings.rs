//! Whose key to log in with: the config's, or else the NodeManager's.

use std::path::PathBuf;

use super::error::KerberosError;
use super::keytab;
use crate::conf::HadoopConf;
use crate::machine;

const KEYTAB_KEY: &str = "yarn.nodemanager.keytab";
const DEFAULT_KEYTAB: &str = "/etc/krb5.keytab";

/// A principal, and a keytab that holds its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct KeytabEntry {
    pub principal: String,
    pub keytab: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// It may hold `_HOST`, and may lack the realm.
    principal: Option<String>,
    keytab: PathBuf,
    node_manager_host: Option<String>,
    /// Whether the config names the principal or the keytab. Then no other credentials will do.
    pub(super) is_explicit: bool,
}

impl Settings {
    pub fn new(conf: &HadoopConf, principal: Option<String>, keytab: Option<PathBuf>) -> Self {
        // Cloudera Manager writes a bare name, and starts the NodeManager in the directory of its site files.
        let site_keytab = || {
            let dir = conf.origin(KEYTAB_KEY)?.file.parent()?;
            Some(dir.join(conf.get_trimmed(KEYTAB_KEY)?))
        };
        Self {
            is_explicit: principal.is_some() || keytab.is_some(),
            principal: principal.or_else(|| conf.get_trimmed("yarn.nodemanager.principal")),
            keytab: keytab
                .or_else(site_keytab)
                .unwrap_or_else(|| DEFAULT_KEYTAB.into()),
            node_manager_host: conf.get_trimmed("yarn.nodemanager.hostname"),
        }
    }

    /// Reads the keytab, and may ask the resolver.
    pub(super) fn find_key(&self) -> Result<KeytabEntry, KerberosError> {
        let pattern = self.principal.as_deref().ok_or(KerberosError::NoPrincipal)?;
        let held = keytab::principals(&self.keytab)?;
        let hosts = || {
            [machine::full_name()]
                .into_iter()
                .chain(self.node_manager_host.clone())
                .collect()
        };
        match choose(pattern, &held, hosts) {
            Ok(principal) => Ok(KeytabEntry {
                principal,
                keytab: self.keytab.clone(),
            }),
            Err(wanted) => Err(KerberosError::NotInKeytab {
                path: self.keytab.clone(),
                wanted,
                held,
            }),
        }
    }
}

/// The principal in `held` that `pattern` means, or else the one that was looked for.
///
/// Hadoop has several ways to find the name for `_HOST`. Whichever it took, its keytab holds the
/// result, so the name matters here only if the keytab serves several hosts.
fn choose(pattern: &str, held: &[String], hosts: impl FnOnce() -> Vec<String>) -> Result<String, String> {
    let find = |wanted: &str| {
        let with_realm =
            |principal: &&String| principal.rsplit_once('@').is_some_and(|(name, _)| name == wanted);
        held.iter()
            .find(|principal| *principal == wanted || with_realm(principal))
            .cloned()
    };
    let Some((service, realm)) = pattern.split_once("/_HOST") else {
        return find(pattern).ok_or_else(|| pattern.into());
    };
    let prefix = format!("{service}/");
    let of_any_host: Vec<_> = held
        .iter()
        .filter(|it| it.starts_with(&prefix) && it.ends_with(realm))
        .collect();
    if let [only] = of_any_host[..] {
        return Ok(only.clone());
    }
    let wanted: Vec<_> = hosts()
        .iter()
        .map(|host| format!("{prefix}{}{realm}", host.to_lowercase()))
        .collect();
    wanted
        .iter()
        .find_map(|wanted| find(wanted))
        .ok_or_else(|| wanted[0].clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_principal_that_a_pattern_means() {
        for (case, pattern, held, expected) in [
            ("as written", "amy@R", "amy@R bob@R", Ok("amy@R")),
            ("no realm", "amy", "amy/a@R amy@R", Ok("amy@R")),
            (
                "the only host",
                "yarn/_HOST@R",
                "HTTP/x@R yarn/x@R",
                Ok("yarn/x@R"),
            ),
            (
                "this machine",
                "yarn/_HOST@R",
                "yarn/a@R yarn/b@R yarn/x@R",
                Ok("yarn/a@R"),
            ),
            (
                "the NodeManager's host",
                "yarn/_HOST",
                "yarn/b@R yarn/x@R",
                Ok("yarn/b@R"),
            ),
            (
                "other hosts",
                "yarn/_HOST@R",
                "yarn/x@R yarn/y@R",
                Err("yarn/a@R"),
            ),
            ("another realm", "yarn/_HOST@R", "yarn/a@OTHER", Err("yarn/a@R")),
            ("another service", "nm/_HOST@R", "yarn/a@R", Err("nm/a@R")),
            ("a host as written", "yarn/a@R", "yarn/x@R", Err("yarn/a@R")),
        ] {
            let held: Vec<_> = held.split(' ').map(String::from).collect();
            let chosen = choose(pattern, &held, || vec!["a".into(), "B".into()]);
            assert_eq!(chosen.as_deref().map_err(String::as_str), expected, "{case}");
        }
    }
}
