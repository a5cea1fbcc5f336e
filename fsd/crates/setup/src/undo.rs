//! Gives the node back, in an order that lets the NodeManager restart after any step. Each can be repeated.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::unistd::Group;
use yarn_sysfs_agent::config::Config;
use yarn_sysfs_base::accounts;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_executor::mount_table;
use yarn_sysfs_hadoop::conf::{HadoopConf, role_dir};

use crate::edit::{Draft, Format};
use crate::installation::Running;
use crate::package::{self, DROP_IN, UNIT, systemctl, unit_property};
use crate::progress::say;
use crate::record::{Record, remove_file};
use crate::{jobs, site};

/// In the daemon's state. A manifest that was `PUT` would otherwise hide the file from a later daemon.
const STORED_MANIFEST: &str = "aux-manifest/current.json";

pub fn run(record: Option<Record>, given_dir: &Path) -> Result<()> {
    let conf_dir = role_dir::newest(given_dir);
    let (conf, config) = (HadoopConf::load_dir(&conf_dir)?, package::config()?);
    let record = match record {
        Some(record) => record,
        // It was set up by hand.
        None if site::key_in_use(&conf, &config).is_some() => Record::new(given_dir),
        None => {
            say("hadoop-setup has not set this node up; nothing to undo");
            return Ok(());
        }
    };
    // A file that cannot be read stops the command before it drains the node.
    drafts(&record)?;
    take_back(record, &conf_dir, &config).context("the node is not given back yet; run --undo again")
}

fn take_back(mut record: Record, conf_dir: &Path, config: &Config) -> Result<()> {
    let client = config.dirs().client();
    let has_node_manager = Running::find(conf_dir)?.is_some();
    let has_daemon = run_daemon()?;
    if has_daemon {
        jobs::free_daemon(&client, config, conf_dir, has_node_manager)?;
    }
    // Before the daemon stops, so that a NodeManager which restarts never depends on one that is gone.
    revert(&record, |format| format == Format::SiteXml)?;
    if has_daemon {
        jobs::end_drain(&client)?;
    }
    stop_daemon(config)?;
    revert(&record, |format| format != Format::SiteXml)?;
    restore_accounts(&record)?;

    let conf = HadoopConf::load_dir(conf_dir)?;
    if let Some(key) = site::key_in_use(&conf, config) {
        record = Record {
            jars: record.jars,
            ..Record::new(&record.hadoop_conf)
        };
        record.save()?;
        let place = conf.origin(key).map(ToString::to_string).unwrap_or_default();
        say(format!(
            "{place} still sets {key} for yarn-sysfs, so the jar stays. Take out the keys that --print shows, or give \
             them their old values, restart the NodeManager, and run --undo again"
        ));
        return Ok(());
    }
    for jar in &record.jars {
        if remove_file(jar)? {
            say(format!("done: remove {}", jar.display()));
        }
    }
    record.remove()?;
    say(match has_node_manager {
        true => "the node is given back; restart the NodeManager",
        false => "the node is given back",
    });
    Ok(())
}

/// A stopped daemon is started, since only it can take back what it did at the ResourceManager.
fn run_daemon() -> Result<bool> {
    if unit_property("ActiveState")? != "active" {
        // An earlier --undo has stopped it.
        if unit_property("UnitFileState")? != "enabled" {
            return Ok(false);
        }
        if let Err(error) = systemctl(&["start", UNIT]) {
            warn(format!(
                "{error:#}\nIf the node was draining, YARN still has it closed: see `yarn node -status`"
            ));
            return Ok(false);
        }
    }
    Ok(true)
}

fn stop_daemon(config: &Config) -> Result<()> {
    let dirs = config.dirs();
    let was_in_use =
        unit_property("ActiveState")? != "inactive" || unit_property("UnitFileState")? == "enabled";
    package::stop_daemon()?;
    remove_file(&dirs.state.join(STORED_MANIFEST))?;
    systemctl(&["disable", UNIT])?;
    ensure!(
        !mount_table::is_on_tree(&dirs.mount())?,
        "{} is still mounted; `yarn-sysfs unmount` removes it",
        dirs.mount().display()
    );
    if was_in_use {
        say("done: stop and disable the daemon");
    }
    if remove_file(DROP_IN.as_ref())? {
        // It stays if the operator has drop-ins too.
        let _ = std::fs::remove_dir(Path::new(DROP_IN).with_file_name(""));
        say(format!("done: remove {DROP_IN}"));
    }
    systemctl(&["daemon-reload"]).map(drop)
}

/// A file that the operator has deleted stays deleted.
fn drafts(record: &Record) -> Result<Vec<Draft>> {
    let present = record
        .edits
        .iter()
        .filter(|(path, _)| !matches!(path.try_exists(), Ok(false)));
    present
        .map(|(path, edit)| Draft::open(path, edit.format, &record.edits))
        .collect()
}

fn revert(record: &Record, is_chosen: impl Fn(Format) -> bool) -> Result<()> {
    for mut file in drafts(record)? {
        if is_chosen(file.edit.format) && file.revert() {
            file.write()?;
            say(format!("done: take the changes back in {}", file.path.display()));
        }
    }
    Ok(())
}

fn restore_accounts(record: &Record) -> Result<()> {
    for (file, uid) in &record.owners {
        match file.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Ok(present) if present.uid() == *uid => {}
            _ => {
                std::os::unix::fs::chown(file, Some(*uid), None)
                    .with_context(|| format!("cannot give {} back", file.display()))?;
                say(format!(
                    "done: give {} to {}",
                    file.display(),
                    accounts::label_blocking(*uid)
                ));
            }
        }
    }
    for (user, group) in &record.memberships {
        if Group::from_name(group)?.is_some_and(|group| group.mem.contains(user)) {
            package::change_group("--delete", user, group)?;
            say(format!("done: take {user} out of the group {group}"));
        }
    }
    Ok(())
}
