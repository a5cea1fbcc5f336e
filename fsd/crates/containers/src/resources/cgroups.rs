//! Decides where containers' cgroups go on this host, whether it has v1, v2 or both.
//!
//! It looks afresh for each start and only plans, so a root that somebody removed is simply made again.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use rustix::fs::{Access, access};
use yarn_sysfs_executor::{Op, Process};

use super::files::words;
use super::group::{Cgroup, Group};
use super::mounts::{self, Place};

/// Where the daemon's processes go on v2, so that their own cgroup can share out its controllers.
const DAEMON_LEAF: &str = "yarn-sysfs-daemon";

const HADOOPS: &str = "the container runs in a cgroup of Hadoop's in that hierarchy";

/// In a handler's list of controllers: it needs `net_cls`, or failing that any v2 cgroup.
pub const NET_CLS: &str = "net_cls";

/// `Err` says why the host offers no cgroup. If even that cannot be found out, an outer `io::Error` is returned.
type Verdict<T = ()> = Result<T, String>;

/// What [`Cgroups::discover`] is to look for.
pub(super) struct Wanted<'a> {
    pub controllers: Vec<&'a str>,
    pub root: &'a Path,
    pub may_mount: bool,
    /// Whether the setuid executor does the writing, so that our own permissions do not matter.
    pub delegated: bool,
    /// The process that is to join.
    pub newcomer: u32,
    /// The process will move on to these cgroups, so their hierarchies are of no use.
    pub hadoop: &'a Group,
}

impl Wanted<'_> {
    fn is_hadoops(&self, place: &Place) -> bool {
        self.hadoop
            .cgroups
            .iter()
            .any(|cgroup| cgroup.mount == place.mount)
    }
}

/// The root cgroup in each usable hierarchy, and the operations that make them.
#[derive(Debug, Default)]
pub struct Cgroups {
    pub root: Group,
    /// Lets the root's parent share out its v2 controllers. It comes first, and is needed once.
    pub(crate) move_daemon_to_leaf: Vec<Op>,
    pub(crate) setup: Vec<Op>,
}

impl Cgroups {
    pub(super) fn discover(wanted: &Wanted) -> Result<Self> {
        let mut places = mounts::places(std::process::id()).context("cannot list the cgroup hierarchies")?;
        let unified = places
            .iter()
            .position(Place::is_v2)
            .map(|index| places.remove(index));
        let mut found = Self::default();
        let mut left = wanted.controllers.clone();
        for place in &places {
            let here: Vec<_> = left
                .extract_if(.., |name| {
                    place.controllers.iter().any(|has| has == v1_name(name))
                })
                .collect();
            if wanted.is_hadoops(place) {
                found.refuse(&here, HADOOPS);
            } else if !here.is_empty() {
                found.add_v1(place, &here, wanted);
            }
        }
        match unified {
            Some(place) if wanted.is_hadoops(&place) => found.refuse(&left, HADOOPS),
            // Even with no controller it can match packets, and hold a container's processes together.
            Some(place) => found.add_v2(&place, &left, wanted)?,
            None if wanted.may_mount => left.iter().for_each(|name| found.mount_v1(name, wanted)),
            None => {}
        }
        Ok(found)
    }

    /// The cgroups that another runtime has put `pid` in. They are only read.
    pub(crate) fn of_process(pid: u32) -> io::Result<Group> {
        let ours = mounts::places(std::process::id())?;
        // A cgroup that also holds the daemon counts more than this container.
        let is_its_own = |place: &&Place| !ours.iter().any(|our| our.cgroup.starts_with(&place.cgroup));
        let places = mounts::places(pid)?;
        let cgroups = places
            .iter()
            .filter(is_its_own)
            .map(|place| place.cgroup_at(place.cgroup.clone()));
        Ok(Group {
            cgroups: cgroups.collect::<io::Result<_>>()?,
            ..Group::default()
        })
    }

    fn add_v1(&mut self, place: &Place, controllers: &[&str], wanted: &Wanted) {
        let root = root_in(place, &place.cgroup, wanted, controllers);
        match writable(&root.dir, wanted) {
            Ok(()) => self.add(root),
            Err(why) => self.refuse(controllers, &why),
        }
    }

    fn mount_v1(&mut self, controller: &str, wanted: &Wanted) {
        let name = v1_name(controller);
        let mount = Path::new("/sys/fs/cgroup").join(name);
        let place = Place {
            controllers: vec![name.into()],
            cgroup: mount.clone(),
            mount: mount.clone(),
        };
        self.setup.push(Op::MountCgroup {
            controller: name.into(),
            target: mount,
        });
        self.add(root_in(&place, &place.cgroup, wanted, &[controller]));
    }

    fn add_v2(&mut self, place: &Place, left: &[&str], wanted: &Wanted) -> io::Result<()> {
        let own = place
            .cgroup
            .parent()
            .filter(|_| place.cgroup.ends_with(DAEMON_LEAF))
            .unwrap_or(&place.cgroup);
        let mut root = root_in(place, own, wanted, &[]);
        let parent = Cgroup {
            dir: root.dir.parent().unwrap_or(own).into(),
            ..root.clone()
        };
        if let Err(why) = writable(&root.dir, wanted).and(reachable(&root.dir, wanted)?) {
            self.refuse(left, &why);
            return Ok(());
        }
        let offered = words(&parent.dir.join("cgroup.controllers"))?;
        let (mut usable, absent): (Vec<&str>, Vec<&str>) = left
            .iter()
            .partition(|name| offered.iter().any(|has| has == *name));
        self.refuse(
            &absent,
            &format!(
                "it is not mounted as v1, nor listed in {}/cgroup.controllers",
                parent.dir.display()
            ),
        );
        if usable.is_empty() && !left.contains(&NET_CLS) && !self.root.cgroups.is_empty() {
            return Ok(());
        }

        let enabled = words(&parent.dir.join("cgroup.subtree_control"))?;
        let disabled: Vec<&str> = usable
            .iter()
            .copied()
            .filter(|name| !enabled.iter().any(|has| has == name))
            .collect();
        if !disabled.is_empty() {
            match vacate(&parent)? {
                Ok(moves) => self
                    .move_daemon_to_leaf
                    .extend(moves.into_iter().chain([enable(&parent, &disabled)])),
                Err(why) => {
                    self.refuse(&disabled, &why);
                    usable.retain(|name| !disabled.contains(name));
                }
            }
        }
        root.controllers = usable.iter().map(|name| name.to_string()).collect();
        let share_out = (!usable.is_empty()).then(|| enable(&root, &usable));
        self.add(root);
        self.setup.extend(share_out);
        Ok(())
    }

    fn add(&mut self, root: Cgroup) {
        self.setup.push(root.create());
        self.root.cgroups.push(root);
    }

    fn refuse(&mut self, controllers: &[&str], why: &str) {
        self.root
            .unusable
            .extend(controllers.iter().map(|name| (name.to_string(), why.to_owned())));
    }
}

fn v1_name(controller: &str) -> &str {
    if controller == "io" { "blkio" } else { controller }
}

fn root_in(place: &Place, own: &Path, wanted: &Wanted, controllers: &[&str]) -> Cgroup {
    let dir = wanted
        .root
        .strip_prefix("/")
        .map_or_else(|_| own.join(wanted.root), |root| place.mount.join(root));
    let controllers = controllers.iter().map(|name| name.to_string()).collect();
    Cgroup {
        dir: dir.components().collect(),
        mount: place.mount.clone(),
        v2: place.is_v2(),
        controllers,
    }
}

fn enable(cgroup: &Cgroup, controllers: &[&str]) -> Op {
    let value = controllers
        .iter()
        .map(|name| format!("+{name}"))
        .collect::<Vec<_>>()
        .join(" ");
    let expect = Some(controllers.join(" "));
    Op::WriteCgroup {
        cgroup: cgroup.dir.clone(),
        file: "cgroup.subtree_control".into(),
        value,
        expect,
    }
}

fn writable(root: &Path, wanted: &Wanted) -> Verdict {
    let dir = root.parent().filter(|_| !root.exists()).unwrap_or(root);
    access(dir, if wanted.delegated { Access::EXISTS } else { Access::WRITE_OK }).map_err(|errno| {
        format!(
            "cannot write to {}: {errno}; run the daemon as root, in a delegated cgroup, or with yarn-sysfs-executor",
            dir.display()
        )
    })
}

/// On v2, moving a process needs write access to the cgroup that holds both its old place and its new one.
fn reachable(root: &Path, wanted: &Wanted) -> io::Result<Verdict> {
    if wanted.delegated {
        return Ok(Ok(()));
    }
    let from = mounts::places(wanted.newcomer)?.into_iter().find(Place::is_v2);
    let Some(common) = from.and_then(|from| root.ancestors().find(|dir| from.cgroup.starts_with(dir))) else {
        return Ok(Ok(()));
    };
    Ok(
        access(common.join("cgroup.procs"), Access::WRITE_OK).map_err(|errno| {
            format!(
                "moving the process needs write access to {}/cgroup.procs: {errno}",
                common.display()
            )
        }),
    )
}

/// Plans moving this program's processes out of `cgroup`. Nobody else's are ours to move.
fn vacate(cgroup: &Cgroup) -> io::Result<Verdict<Vec<Op>>> {
    // The top of the hierarchy may both hold processes and share out controllers. It alone has no `cgroup.type`.
    if !cgroup.dir.join("cgroup.type").try_exists()? {
        return Ok(Ok(Vec::new()));
    }
    // An upgrade replaces the file under processes that still run it. Another user's link cannot be read.
    let program = |pid: &str| {
        let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        Some(path.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
    };
    let leaf = cgroup.child(DAEMON_LEAF);
    let mut moves = Vec::new();
    for pid in words(&cgroup.dir.join("cgroup.procs"))? {
        let Some(process) = Process::look_up(pid.parse().map_err(io::Error::other)?)? else {
            continue;
        };
        if program(&pid) != program("self") && !process.has_ended()? {
            return Ok(Err(format!(
                "cgroup v2 lets a cgroup hold processes or share out controllers, never both, and {} also holds \
                 process {pid}; start yarn-sysfs in a cgroup of its own (systemd-run --scope -p Delegate=yes), or \
                 set cgroup_root in [resources]",
                cgroup.dir.display()
            )));
        }
        moves.push(Op::JoinCgroup {
            cgroup: leaf.dir.clone(),
            process: Some(process),
        });
    }
    if !moves.is_empty() {
        moves.insert(0, leaf.create());
    }
    Ok(Ok(moves))
}
