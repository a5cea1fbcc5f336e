//! The command lines of the last release still parse. Its docs are read from git's history.

use std::process::Command;

use clap::Parser;
use clap::error::ErrorKind;

use super::Cli;

/// What that release's hooks, NodeManager plug-in and units run. They outlive an upgrade of the program.
const CALLS: [&str; 15] = [
    "oci-runtime --dir /d --runtime crun --every-yarn-container --engine-socket /s -- create c1",
    "oci-hook track {} {} --dir /d",
    "oci-hook follow {} --dir /d",
    "oci-hook offer {} --dir /d",
    "oci-hook tidy shop --dir /d",
    "--dir=/d run --id=c1 --app=shop --yarn --wait-daemon=30 --diagnostics=/f --no-view --vcores=1 \
     --memory=64MiB --opportunistic -- bash /launch",
    "run --id=c1 --app=shop --yarn --vcores=1 --etc-hosts -- bash /launch",
    "run --id=c1 --app=shop --yarn --launcher --owner=amy --linger=250 --hadoop-cgroup=/a --hadoop-cgroup=/b \
     -- /container-executor amy",
    "container update c1 --vcores=1 --memory=64MiB --guaranteed",
    "container update c1 --vcores=1 --opportunistic",
    "container stop --grace=0 c1",
    "publish shop - --user=amy",
    "aux relay --dir=/d",
    "daemon --fd-store --config /etc/yarn-sysfs/config.toml",
    "unmount",
];

/// What stands before a command on a line of the docs, unless the line starts with it.
const OPENERS: [&str; 7] = ["`", "$ ", "$(", "sudo ", "until ", "| ", "-- "];
const CLOSERS: [&str; 9] = ["`", ")", "'", ";", " |", " &", " >", " #", " ..."];
const STAND_INS: [(&str, &str); 3] = [("$n", "1"), ("\"$YARN_SYSFS_APP\"", "shop"), ("SHELL", "bash")];

/// The lines of the release's docs, with those that end in a backslash joined.
fn released_docs() -> String {
    let commit = include_str!("../../../tests/build-released")
        .lines()
        .find_map(|line| line.strip_prefix("commit="))
        .unwrap();
    let found = Command::new("git")
        .args(["grep", "-h", "--no-line-number", "", commit, "--", ":/*.md"])
        .output()
        .unwrap();
    assert!(found.status.success(), "{}", found.stderr.escape_ascii());
    String::from_utf8(found.stdout).unwrap().replace("\\\n", " ")
}

/// The arguments of each call of the program in `line`.
fn calls_in(line: &str) -> impl Iterator<Item = &str> {
    line.match_indices("yarn-sysfs ").filter_map(move |(at, name)| {
        let (before, after) = (line[..at].trim_start(), &line[at + name.len()..]);
        let is_call = OPENERS.iter().any(|it| before.ends_with(it)) || before.trim_end().ends_with(" --");
        // A sentence may start with the name too.
        let is_prose = line.contains(". ") || line.ends_with('.');
        let is_table_head = after.starts_with('|');
        let end = CLOSERS.iter().filter_map(|it| after.find(it)).min();
        let is_call = is_call && !is_table_head || before.is_empty() && !is_prose;
        is_call.then(|| &after[..end.unwrap_or(after.len())])
    })
}

fn parse(arguments: &str) -> Result<Cli, clap::Error> {
    let arguments = STAND_INS
        .iter()
        .fold(arguments.to_owned(), |line, (name, value)| {
            line.replace(name, value)
        });
    Cli::try_parse_from(["yarn-sysfs"].into_iter().chain(arguments.split_whitespace()))
}

#[test]
fn the_released_docs_command_lines_parse() {
    let docs = released_docs();
    let mut count = 0;
    for line in docs.lines() {
        for call in calls_in(line) {
            count += 1;
            let Err(error) = parse(call) else { continue };
            // A sentence may name a command and leave its arguments out.
            let is_only_named = line.contains(&format!("`yarn-sysfs {call}`"))
                && error.kind() == ErrorKind::MissingRequiredArgument
                && !call.contains(" -- ");
            assert!(is_only_named, "yarn-sysfs {call}\n{error}");
        }
    }
    assert!(count > 70, "only {count} command lines were found");
}

#[test]
fn the_released_hooks_and_plug_ins_command_lines_parse() {
    for call in CALLS {
        if let Err(error) = parse(call) {
            panic!("yarn-sysfs {call}\n{error}");
        }
    }
}
