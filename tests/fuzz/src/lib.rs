//! One function for each parser that is written here. None may panic or hang, whatever its input.
//!
//! `inputs/TARGET/` has each target's seeds, and every input that once broke it.

use std::fmt::{Debug, Display};
use std::path::Path;
use std::str::FromStr;

use yarn_sysfs_client::{ApplicationId, AttemptId, ByteSize, ContainerId, Endpoint, text};
use yarn_sysfs_executor::{check_batch, mount_table};
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_net::keys::Keys;
use yarn_sysfs_net::token;
use yarn_sysfs_node::table::Table;
use yarn_sysfs_node::{Membership, NodeLimits};

const POLICY: &[u8] = include_bytes!("../../../packaging/etc/executor.toml");
const KEYS: &[u8] = include_bytes!("../inputs/keys/seed");

pub fn target(name: &str) -> fn(&[u8]) {
    match name {
        "batch" => batch,
        "document" => document,
        "journal" => journal,
        "keys" => |input| drop(Keys::parse(input)),
        "keytab" => |input| drop(yarn_sysfs_hadoop::kerberos::principals_in(input)),
        "manifest" => |input| drop(yarn_sysfs_aux::check::count_services(input)),
        "mounts" => |input| drop(mount_table::parse(input)),
        "peer" => yarn_sysfs_cluster::fuzz_frame,
        "policy" => |input| drop(check_batch(input, b"[]")),
        "site" => site,
        "token" => token,
        "words" => words,
        other => panic!("there is no target {other:?}"),
    }
}

/// What the executor accepts from an ordinary user stays inside the policy's directories.
fn batch(input: &[u8]) {
    for step in check_batch(POLICY, input).into_iter().flatten() {
        let step = serde_json::json!(step);
        for path in ["cgroup", "parent"]
            .iter()
            .filter_map(|key| step[key].as_str())
            .map(Path::new)
        {
            assert!(
                path.starts_with("/sys/fs/cgroup") && path.iter().all(|name| name != ".."),
                "{step}"
            );
        }
    }
}

/// Whatever was accepted can be loaded again, and no name leaves its directory.
fn document(input: &[u8]) {
    let Ok(accepted) = Membership::of(input, &Table::default(), &NodeLimits::default()) else {
        return;
    };
    let stored = Membership::of_stored(Some(input), &Table::default()).expect("it was accepted");
    assert!(stored.components().eq(accepted.components()));
    for (name, _) in accepted.components() {
        assert!(
            !name.contains(['/', '\0']) && !["", ".", ".."].contains(&name),
            "{name:?}"
        );
    }
}

fn journal(input: &[u8]) {
    let _ = yarn_sysfs_tree::replay_journal(input);
}

/// `run` gives the fuzzer no network, so an include reaches no server.
fn site(input: &[u8]) {
    let Ok(conf) = HadoopConf::parse(input, Path::new("/nonexistent/yarn-site.xml")) else {
        return;
    };
    conf.keys().for_each(|key| drop(conf.get(key)));
    drop((
        conf.node_manager_url(),
        conf.resource_manager_urls(),
        conf.warnings(),
    ));
}

/// The seed was made with another key.
fn token(input: &[u8]) {
    let keys = Keys::parse(KEYS).expect("it is a key file");
    assert!(token::verify(&keys, &String::from_utf8_lossy(input), 0).is_err());
}

fn words(input: &[u8]) {
    fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) {
        if let Ok(value) = text.parse::<T>() {
            assert_eq!(value.to_string().parse().ok(), Some(value));
        }
    }
    let Ok(text) = text::decode(input) else { return };
    reads_back::<ApplicationId>(&text);
    reads_back::<AttemptId>(&text);
    reads_back::<ContainerId>(&text);
    reads_back::<ByteSize>(&text);
    reads_back::<Endpoint>(&text);
    if let Err(error) = serde_json::from_str::<serde_json::Value>(&text) {
        text::explain_json_error(&text, &error);
    }
}

#[test]
fn no_kept_input_breaks_its_target() {
    let entries = |dir: &Path| std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    for dir in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs")) {
        for input in entries(&dir) {
            println!("{}", input.display());
            target(dir.file_name().unwrap().to_str().unwrap())(&std::fs::read(input).unwrap());
        }
    }
}
