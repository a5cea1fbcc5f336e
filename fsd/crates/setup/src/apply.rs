//! Makes a plan's changes, in an order that lets the NodeManager restart after any of them.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Group;
use yarn_sysfs_aux::relay;
use yarn_sysfs_base::atomic_file;
use yarn_sysfs_executor::{Process, installed_launcher};

use crate::edit::Draft;
use crate::package::{self, DROP_IN, JAR, UNIT, systemctl, unit_property};
use crate::plan::Plan;
use crate::progress::{say, wait_for};
use crate::record::Record;
use crate::site;

const RELAYS_TIMEOUT: Duration = Duration::from_secs(30);

struct Run {
    record: Record,
    node_manager: Option<Process>,
    only_checks: bool,
    changes: usize,
}

/// Returns how many changes it made, or with `only_checks` would make.
pub fn run(mut plan: Plan, only_checks: bool) -> Result<usize> {
    let mut run = Run {
        record: std::mem::take(&mut plan.record),
        node_manager: plan.node_manager,
        only_checks,
        changes: 0,
    };
    let outcome = run.all_steps(&plan);
    if run.changes > 0 && !only_checks {
        outcome.context("the set-up is unfinished; run it again, or with --undo")?;
        run.record.is_unfinished = false;
        run.record.save()?;
    } else {
        outcome?;
    }
    if run.changes == 0 {
        say("this node is set up; nothing to change");
    }
    plan.notes.iter().for_each(|note| say(format!("note: {note}")));
    run.say_what_is_left(&plan);
    Ok(run.changes)
}

impl Run {
    fn all_steps(&mut self, plan: &Plan) -> Result<()> {
        let was_unfinished = self.record.is_unfinished;
        self.join_group(plan)?;
        self.install_jar(&plan.jar)?;
        self.edit(&plan.policy_file)?;
        if plan.keys.uses_launcher && !self.only_checks {
            installed_launcher()?;
        }
        self.give_key(plan)?;
        self.edit(&plan.config_file)?;
        let has_new_unit = self.write_drop_in(&plan.drop_in)?;
        self.run_daemon(plan, has_new_unit || was_unfinished)?;

        // With its manifest on, the NodeManager has only the services that the daemon has written there.
        if let Some(file) = plan.site_file.as_ref().filter(|file| !file.changed.is_empty()) {
            if plan.keys.uses_relays_file && !self.only_checks {
                wait_for(RELAYS_TIMEOUT, || {
                    relay::check_file_is_complete(&plan.config.aux_services, &plan.config.dirs(), &plan.conf)
                })?;
            }
            self.record.outdated_node_manager = self.node_manager;
            self.edit(file)?;
            self.systemctl("reload")?;
        }
        // Last, when the daemon knows that the NodeManager still has the shuffle's port.
        plan.manifest_file.iter().try_for_each(|file| self.edit(file))
    }

    /// `what` starts with a verb, so that it reads well both alone and after "would".
    fn change(&mut self, what: impl Display, make: impl FnOnce() -> Result<()>) -> Result<()> {
        self.changes += 1;
        if self.only_checks {
            say(format!("would {what}"));
            return Ok(());
        }
        self.record.is_unfinished = true;
        self.record.save()?;
        make().with_context(|| format!("cannot {what}"))?;
        say(format!("done: {what}"));
        Ok(())
    }

    fn join_group(&mut self, plan: &Plan) -> Result<()> {
        let (user, name) = (&plan.account.name, &plan.group);
        let group = Group::from_name(name)?.with_context(|| format!("there is no group {name}"))?;
        if plan.account.uid.is_root() || group.gid == plan.account.gid || group.mem.contains(user) {
            return Ok(());
        }
        self.record.memberships.insert((user.clone(), name.clone()));
        self.record.outdated_node_manager = self.node_manager;
        self.change(format!("add {user} to the group {name}"), || {
            package::change_group("--add", user, name)
        })
    }

    /// A copy, so that the NodeManager still starts if the package is removed.
    fn install_jar(&mut self, place: &Path) -> Result<()> {
        let jar = std::fs::read(JAR).with_context(|| format!("cannot read {JAR}"))?;
        if std::fs::read(place).is_ok_and(|present| present == jar) {
            return Ok(());
        }
        self.record.jars.insert(place.into());
        self.record.outdated_node_manager = self.node_manager;
        self.change(format!("copy the plug-in to {}", place.display()), || {
            Ok(atomic_file::replace(place, 0o644, &jar)?)
        })
    }

    fn edit(&mut self, file: &Draft) -> Result<()> {
        if file.changed.is_empty() {
            return Ok(());
        }
        self.record.edits.insert(file.path.clone(), file.edit.clone());
        let what = format!("set {} in {}", file.changed.join(", "), file.path.display());
        self.change(what, || file.write())
    }

    fn give_key(&mut self, plan: &Plan) -> Result<()> {
        let Some(file) = &plan.key_file else { return Ok(()) };
        let (owner, uid) = (file.metadata()?.uid(), plan.account.uid.as_raw());
        if owner == uid || uid == 0 {
            return Ok(());
        }
        self.record.owners.entry(file.clone()).or_insert(owner);
        self.change(
            format!("give {} to {}", file.display(), plan.account.name),
            || Ok(std::os::unix::fs::chown(file, Some(uid), None)?),
        )
    }

    /// Returns whether it differed.
    fn write_drop_in(&mut self, text: &str) -> Result<bool> {
        let path = Path::new(DROP_IN);
        if std::fs::read(path).is_ok_and(|present| present == text.as_bytes()) {
            return Ok(false);
        }
        self.change(format!("write {DROP_IN}"), || {
            std::fs::create_dir_all(path.with_file_name(""))?;
            Ok(atomic_file::replace(path, 0o644, text.as_bytes())?)
        })?;
        Ok(true)
    }

    fn run_daemon(&mut self, plan: &Plan, needs_restart: bool) -> Result<()> {
        let user = &plan.account.name;
        if !self.only_checks {
            if needs_restart {
                systemctl(&["daemon-reload"])?;
            }
            let of_unit = unit_property("User")?;
            ensure!(
                of_unit == *user,
                "another drop-in runs the daemon as {of_unit}, but the NodeManager's user is {user}; \
                 `systemctl cat {UNIT}` shows which"
            );
        }
        if unit_property("UnitFileState")? != "enabled" {
            self.systemctl("enable")?;
        }
        let socket = plan.config.dirs().api_socket().metadata();
        let has_user = socket.is_ok_and(|socket| socket.uid() == plan.account.uid.as_raw());
        if unit_property("ActiveState")? != "active" || !has_user {
            // A restart would keep the mount, which belongs to the old user.
            self.change(format!("start the daemon as {user}"), || {
                package::stop_daemon()?;
                systemctl(&["start", UNIT]).map(drop)
            })
        } else if needs_restart {
            self.systemctl("restart")
        } else if !plan.config_file.changed.is_empty() {
            self.systemctl("reload")
        } else {
            Ok(())
        }
    }

    fn systemctl(&mut self, verb: &str) -> Result<()> {
        self.change(format!("{verb} the daemon"), || {
            systemctl(&[verb, UNIT]).map(drop)
        })
    }

    fn say_what_is_left(&self, plan: &Plan) {
        let missing = plan.keys.missing_from(&plan.conf);
        if !missing.is_empty() {
            say("the manager owns the site files; add these to the NodeManager's yarn-site.xml there:");
            site::as_xml(&missing).lines().for_each(say);
        }
        let is_outdated = self.record.outdated_node_manager == self.node_manager || !missing.is_empty();
        if self.node_manager.is_none() {
            say("start the NodeManager, and run `yarn-sysfs doctor`");
        } else if is_outdated {
            say("restart the NodeManager, and run `yarn-sysfs doctor`");
            let is_on = |key| plan.conf.is_true(&format!("yarn.nodemanager.recovery.{key}"));
            if !(is_on("enabled") && is_on("supervised")) {
                say(
                    "it has no supervised recovery, so a restart ends its containers: `yarn-sysfs drain --wait-applications` first",
                );
            }
        }
    }
}
