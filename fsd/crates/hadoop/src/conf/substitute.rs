//! Hadoop's `${name}` substitution: the environment, then system properties, then other keys.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use nix::unistd::{Uid, User};

/// Hadoop's own bound. It ends cycles, and keeps a value from growing without limit.
const MAX_SUBSTITUTIONS: usize = 20;

/// System properties that Hadoop's start scripts set from the environment.
const FROM_ENVIRONMENT: [(&str, &str); 5] = [
    ("hadoop.home.dir", "HADOOP_HOME"),
    ("hadoop.log.dir", "HADOOP_LOG_DIR"),
    ("yarn.home.dir", "HADOOP_YARN_HOME"),
    ("yarn.log.dir", "HADOOP_LOG_DIR"),
    ("java.home", "JAVA_HOME"),
];

/// What a JVM would supply from outside the files.
#[derive(Clone, Default)]
pub(super) struct Variables {
    environment: BTreeMap<String, String>,
    system: BTreeMap<String, String>,
}

/// The environment can hold secrets, so it is never printed.
impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables").finish_non_exhaustive()
    }
}

impl Variables {
    pub(super) fn of_this_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let user = User::from_uid(Uid::effective()).ok().flatten();
        Self::new(std::env::vars_os().filter_map(text).collect(), user)
    }

    pub(super) fn new(environment: BTreeMap<String, String>, user: Option<User>) -> Self {
        let fixed = [
            ("java.io.tmpdir", "/tmp"),
            ("file.separator", "/"),
            ("path.separator", ":"),
        ];
        let mut system: BTreeMap<String, String> = fixed.map(|(k, v)| (k.into(), v.into())).into();
        if let Some(user) = user {
            system.insert("user.home".into(), user.dir.to_string_lossy().into());
            system.insert("user.name".into(), user.name);
        }
        for (property, variable) in FROM_ENVIRONMENT {
            system.extend(
                environment
                    .get(variable)
                    .map(|value| (property.into(), value.clone())),
            );
        }
        let options = ["HADOOP_OPTS", "YARN_NODEMANAGER_OPTS"]
            .iter()
            .filter_map(|v| environment.get(*v));
        for option in options.flat_map(|options| options.split_whitespace()) {
            if let Some((name, value)) = option.strip_prefix("-D").and_then(|rest| rest.split_once('=')) {
                system.insert(name.into(), value.into());
            }
        }
        Self { environment, system }
    }

    /// Looks up `env.NAME`, `env.NAME-if_unset`, `env.NAME:-if_unset_or_empty` or a system property.
    fn get<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let Some(variable) = name.strip_prefix("env.") else {
            return self.system.get(name).map(String::as_str);
        };
        let lookup = |variable: &str| self.environment.get(variable).map(String::as_str);
        match variable.split_once('-') {
            None => lookup(variable),
            Some((variable, default)) => match variable.strip_suffix(':') {
                Some(variable) => lookup(variable)
                    .filter(|value| !value.is_empty())
                    .or(Some(default)),
                None => lookup(variable).or(Some(default)),
            },
        }
    }
}

/// Substitutes from left to right, and stops at the first unknown variable, as Hadoop does.
/// A value that refers to itself, however indirectly, comes back as written.
pub(super) fn expand<'a>(
    written: &str,
    variables: &Variables,
    other_key: impl Fn(&str) -> Option<&'a str>,
) -> String {
    let mut text = written.to_owned();
    for _ in 0..=MAX_SUBSTITUTIONS {
        let Some(reference) = innermost_reference(&text) else {
            return text;
        };
        let name = &text[reference.start + 2..reference.end - 1];
        let Some(value) = variables.get(name).or_else(|| other_key(name)).map(str::to_owned) else {
            return text;
        };
        if value.contains(&text[reference.clone()]) {
            break;
        }
        text.replace_range(reference, &value);
    }
    written.to_owned()
}

/// The first `${name}` whose name is not empty, and holds no space and no further `$`.
fn innermost_reference(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let length = rest.find(['}', '$', ' '])?;
        (length > 0 && rest[length..].starts_with('}')).then_some(start..start + length + 3)
    })
}
