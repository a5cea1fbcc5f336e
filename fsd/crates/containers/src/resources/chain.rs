//! Runs the handlers in order, and joins their operations into one batch for each event.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use yarn_sysfs_base::lock;
use yarn_sysfs_client::wire::containers::Limits;
use yarn_sysfs_executor::Op;
use yarn_sysfs_hadoop::conf::HadoopConf;

use super::cgroups::Wanted;
use super::handler::Update;
use super::{Allocation, Cgroup, Cgroups, Config, Group, ResourceHandler, hadoop, handlers, site};

/// Handlers read the kernel's files, so call the methods off the runtime's thread.
pub struct Chain {
    handlers: Vec<Box<dyn ResourceHandler>>,
    /// Held while hooks run.
    hooks: Mutex<()>,
    has_added_handlers: bool,
    root: PathBuf,
    /// A configured root may be the operator's own work, and is left in place.
    owns_root: bool,
    may_mount: bool,
    delegated: bool,
}

impl Chain {
    /// `daemon` is any text that tells this daemon from others on the host, such as its directory.
    pub fn new(
        config: &Config,
        site: Option<&HadoopConf>,
        daemon: &[u8],
        delegated: bool,
        added: Vec<Box<dyn ResourceHandler>>,
    ) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, daemon);
        let tag: String = digest.as_ref()[..4]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let root = config
            .cgroup_root
            .clone()
            .unwrap_or_else(|| format!("yarn-sysfs-{tag}").into());
        let hadoop_caps_root = site.is_some_and(|site| site::caps_cpu_of(site, &root));
        let built_in = handlers::built_in(config, digest.as_ref()[0], hadoop_caps_root);
        Self {
            hooks: Mutex::default(),
            has_added_handlers: !added.is_empty(),
            handlers: built_in.into_iter().chain(added).collect(),
            root,
            owns_root: config.cgroup_root.is_none(),
            may_mount: config.mount_cgroups == Some(true),
            delegated,
        }
    }

    /// Where the cgroups of a container made from process `newcomer` would go, beside those that `hadoop` made.
    pub fn discover(&self, newcomer: u32, hadoop: &Group) -> Result<Cgroups> {
        let mut controllers: Vec<_> = self
            .handlers
            .iter()
            .flat_map(|handler| handler.controllers())
            .copied()
            .collect();
        controllers.sort_unstable();
        controllers.dedup();
        Cgroups::discover(&Wanted {
            controllers,
            root: &self.root,
            may_mount: self.may_mount,
            delegated: self.delegated,
            newcomer,
            hadoop,
        })
    }

    /// Plans everything up to the moment when the process joins. On error no handler holds anything.
    pub(crate) fn start(&self, container: &mut Allocation, cgroups: Cgroups) -> Result<Vec<Op>> {
        let _hooks = lock(&self.hooks);
        let Cgroups {
            root, setup: mut ops, ..
        } = cgroups;
        // The prefix keeps an id such as `tasks` from meeting a control file.
        container.group = root.child(&format!("c-{}", container.id));
        self.check(container, &container.limits)?;
        hadoop::report_limits(container)?;
        let handlers = self.handlers_of(container);
        ops.extend(each(&handlers, |handler| handler.bootstrap(&root))?);
        ops.extend(container.group.cgroups.iter().map(Cgroup::create));
        for (index, handler) in handlers.iter().enumerate() {
            match handler.pre_start(container) {
                Ok(more) => ops.extend(more),
                Err(error) => {
                    abandon(&handlers[..index], container);
                    return Err(error.context(blame(*handler)));
                }
            }
        }
        hadoop::report_unenforced(container);
        Ok(ops)
    }

    /// Takes back a start that was planned, and whose operations never ran.
    pub(crate) fn abandon(&self, container: &Allocation) {
        let _hooks = lock(&self.hooks);
        abandon(&self.handlers_of(container), container);
    }

    pub(crate) fn update(&self, container: &mut Allocation, change: Limits) -> Result<Vec<Op>> {
        let _hooks = lock(&self.hooks);
        self.check(container, &change)?;
        let updated = container.limits.updated(change.clone());
        let before = std::mem::replace(&mut container.limits, updated);
        container.update = Update {
            change,
            effective_before: std::mem::take(&mut container.effective),
        };
        hadoop::report_limits(container)?;
        let ops = each(&self.handlers_of(container), |handler| {
            handler.update(container, &before)
        });
        container.update = Update::default();
        hadoop::report_unenforced(container);
        ops
    }

    /// One handler's failure does not keep the others from learning of the container.
    pub(crate) fn reacquire(&self, container: &Allocation) -> Vec<Result<Vec<Op>>> {
        let _hooks = lock(&self.hooks);
        let reacquire =
            |handler: &dyn ResourceHandler| handler.reacquire(container).with_context(|| blame(handler));
        self.handlers_of(container).into_iter().map(reacquire).collect()
    }

    /// Plans giving back what the handlers took. Call [`Self::release`] when the operations have run.
    pub(crate) fn post_complete(&self, container: &Allocation) -> Vec<Op> {
        let _hooks = lock(&self.hooks);
        self.handlers_of(container)
            .iter()
            .rev()
            .flat_map(|handler| handler.post_complete(container))
            .collect()
    }

    pub(crate) fn release(&self, container: &Allocation) {
        let _hooks = lock(&self.hooks);
        self.handlers_of(container)
            .iter()
            .rev()
            .for_each(|handler| handler.release(container));
    }

    /// An added handler may offer a thing to the next start as soon as `post_complete` has planned its removal.
    pub(crate) fn may_release_early(&self) -> bool {
        self.has_added_handlers
    }

    /// Plans the removal of what `container` shared, and the `others` do not need.
    pub(crate) fn teardown(&self, container: &Allocation, others: &[Group]) -> Vec<Op> {
        let _hooks = lock(&self.hooks);
        let mut ops = Vec::new();
        if others.is_empty() {
            let root = Group {
                cgroups: roots_of(&container.group).collect(),
                ..Group::default()
            };
            ops.extend(
                self.handlers
                    .iter()
                    .rev()
                    .flat_map(|handler| handler.teardown(&root)),
            );
        }
        ops.extend(
            self.unused_roots(container, others)
                .map(|cgroup| Op::PruneCgroup { cgroup }),
        );
        ops
    }

    pub(crate) fn needs_teardown(&self, container: &Allocation, others: &[Group]) -> bool {
        others.is_empty() || self.unused_roots(container, others).next().is_some()
    }

    /// Our root in each hierarchy where `container` was the last. The `others` may be in different hierarchies.
    fn unused_roots(&self, container: &Allocation, others: &[Group]) -> impl Iterator<Item = PathBuf> {
        let is_ours = |root: &PathBuf| self.owns_root && root.ends_with(&self.root);
        let is_unused = |root: &PathBuf| !others.iter().flat_map(roots_of).any(|used| used.dir == *root);
        roots_of(&container.group)
            .map(|root| root.dir)
            .filter(is_ours)
            .filter(is_unused)
    }

    /// The handlers that apply. One is left out if Hadoop owns its controller, or if it could only fail a YARN job.
    fn handlers_of(&self, container: &Allocation) -> Vec<&dyn ResourceHandler> {
        let stands_back = |controller: &&str| {
            container.hadoop.find(controller).is_some() || hadoop::does_without(container, controller)
        };
        let handlers = self.handlers.iter().map(Box::as_ref);
        handlers
            .filter(|handler| !handler.controllers().iter().any(stands_back))
            .collect()
    }

    fn check(&self, container: &Allocation, limits: &Limits) -> Result<()> {
        if let Some((name, _)) = limits.unknown.iter().find(|(_, value)| !value.is_null()) {
            bail!(
                "release {} has no limit named {name:?}",
                env!("CARGO_PKG_VERSION")
            );
        }
        let handlers = self.handlers_of(container);
        let known: Vec<_> = handlers
            .iter()
            .flat_map(|handler| handler.custom_limits())
            .copied()
            .collect();
        if let Some(name) = limits.custom.keys().find(|name| !known.contains(&name.as_str())) {
            bail!("no handler enforces a limit named {name:?}; this daemon's added limits are {known:?}");
        }
        hadoop::check_limits(container, limits)
    }
}

fn each(
    handlers: &[&dyn ResourceHandler],
    mut hook: impl FnMut(&dyn ResourceHandler) -> Result<Vec<Op>>,
) -> Result<Vec<Op>> {
    let mut ops = Vec::new();
    for handler in handlers {
        ops.extend(hook(*handler).with_context(|| blame(*handler))?);
    }
    Ok(ops)
}

/// Nothing has run, so the operations are dropped, and the handlers only forget the container.
fn abandon(handlers: &[&dyn ResourceHandler], container: &Allocation) {
    for handler in handlers.iter().rev() {
        handler.post_complete(container);
        handler.release(container);
    }
}

/// From the container's own record: the daemon may have been restarted somewhere else.
fn roots_of(group: &Group) -> impl Iterator<Item = Cgroup> {
    group.cgroups.iter().filter_map(Cgroup::parent)
}

fn blame(handler: &dyn ResourceHandler) -> String {
    format!("cannot enforce the {} limit", handler.name())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    struct Noting(&'static str, Arc<Mutex<Vec<String>>>);

    impl ResourceHandler for Noting {
        fn name(&self) -> &'static str {
            self.0
        }

        fn controllers(&self) -> &[&'static str] {
            &[]
        }

        fn pre_start(&self, _: &mut Allocation) -> Result<Vec<Op>> {
            anyhow::ensure!(self.0 != "broken", "out of widgets");
            self.1.lock().unwrap().push(format!("start {}", self.0));
            Ok(Vec::new())
        }

        fn post_complete(&self, _: &Allocation) -> Vec<Op> {
            self.1.lock().unwrap().push(format!("undo {}", self.0));
            Vec::new()
        }
    }

    #[test]
    fn a_partial_start_is_undone_backwards() {
        let calls = Arc::new(Mutex::default());
        let added = ["a", "b", "broken", "c"].map(|name| Box::new(Noting(name, calls.clone())) as _);
        let chain = Chain::new(&Config::default(), None, b"", false, added.into());
        let error = chain
            .start(&mut Allocation::default(), Cgroups::default())
            .unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "cannot enforce the broken limit: out of widgets"
        );
        assert_eq!(*calls.lock().unwrap(), ["start a", "start b", "undo b", "undo a"]);
    }
}
