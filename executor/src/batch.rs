//! Runs a batch: validate all of it, log it, act in order, and undo on failure.

use std::os::fd::OwnedFd;

use nix::unistd::Uid;
use rustix::process::Signal;

use crate::authority::Authority;
use crate::error::{Error, SetupError, StepError};
use crate::op::{Op, ViewOptions};
use crate::policy::Policy;
use crate::{cgroup, fuse, launch, renew, traffic, validate};

/// Parses and validates a batch as the setuid binary would for an ordinary user, and changes nothing.
///
/// This is the way in for a fuzzer. `policy` is the text of a policy file.
pub fn check_batch(policy: &[u8], batch: &[u8]) -> Result<Vec<Op>, Error> {
    const NOBODY: Uid = Uid::from_raw(65534);
    let authority = Authority::within(Policy::parse(policy).map_err(SetupError::ParsePolicy)?, NOBODY);
    let ops = parse(batch)?;
    validate::batch(&ops, &authority)?;
    Ok(ops)
}

pub(crate) fn parse(batch: &[u8]) -> Result<Vec<Op>, Error> {
    serde_json::from_slice(batch).map_err(Error::malformed)
}

/// Returns the descriptors that the operations yield. After a successful launch it never returns.
pub fn execute(ops: &[Op], authority: &Authority) -> Result<Vec<OwnedFd>, Error> {
    let result = validate::batch(ops, authority)
        // What cannot be logged is not done.
        .and_then(|()| authority.log(ops.iter().map(Op::to_string)))
        .and_then(|()| act(ops, authority));
    if let Err(error) = &result {
        let _ = authority.log([error.to_string()]);
    }
    result
}

fn act(ops: &[Op], authority: &Authority) -> Result<Vec<OwnedFd>, Error> {
    let mut done = Done::default();
    let mut options = &ViewOptions::default();
    for op in ops {
        // A failed launch undoes nothing: this process is in the cgroups, and the daemon removes them after it.
        match op {
            Op::Launch(launch) => return Err(launch::exec(launch, options, authority)),
            Op::StartLauncher(launch) => return Err(launch::exec_launcher(launch, options, authority)),
            Op::WithView(given) => {
                options = given;
                continue;
            }
            _ => {}
        }
        // Check again: the caller can make earlier steps slow, and the target process may have become root's since.
        let checked = validate::again(op, authority).map_err(StepError::Refused);
        if let Err(cause) = checked.and_then(|()| done.apply(op, authority)) {
            return Err(Error::failed(op, done.roll_back(cause, authority)));
        }
    }
    Ok(done.descriptors)
}

#[derive(Default)]
struct Done {
    undo: Vec<Op>,
    descriptors: Vec<OwnedFd>,
}

impl Done {
    /// Undoes what was done, last first. Returns `cause`, and with it whatever could not be undone.
    fn roll_back(self, cause: StepError, authority: &Authority) -> String {
        let mut message = cause.to_string();
        for undo in self.undo.iter().rev() {
            if let Err(error) = Self::default().apply(undo, authority) {
                message += &format!("; and to undo an earlier step, cannot {undo}: {error}");
            }
        }
        message
    }

    fn apply(&mut self, op: &Op, authority: &Authority) -> Result<(), StepError> {
        match op {
            Op::MountCgroup { controller, target } => cgroup::mount(controller, target)?,
            Op::CreateCgroup { parent, name } => self.undo.extend(cgroup::create(parent, name)?),
            Op::WriteCgroup {
                cgroup,
                file,
                value,
                expect,
            } => {
                cgroup::write(cgroup, file, value, expect.as_deref(), &mut self.undo)?;
            }
            Op::JoinCgroup { cgroup, process } => cgroup::join(cgroup, process.as_ref())?,
            Op::KillCgroup { cgroup } => cgroup::kill(cgroup)?,
            Op::RemoveCgroup { cgroup } => cgroup::remove(cgroup)?,
            Op::PruneCgroup { cgroup } => {
                cgroup::prune(cgroup)?;
            }
            Op::AddQdisc {
                qdisc,
                total_rate,
                containers_rate,
            } => {
                self.undo
                    .extend(traffic::add_qdisc(qdisc, *total_rate, *containers_rate)?);
            }
            Op::SetClass {
                qdisc,
                class,
                rate,
                ceiling,
                packets,
            } => {
                if !traffic::has_class(qdisc, *class)? {
                    self.undo.push(Op::RemoveClass {
                        qdisc: qdisc.clone(),
                        class: *class,
                    });
                }
                traffic::set_class(qdisc, *class, *rate, *ceiling, packets)?;
            }
            Op::RemoveClass { qdisc, class } => traffic::remove_class(qdisc, *class)?,
            Op::RemoveQdisc { qdisc } => traffic::remove_qdisc(qdisc)?,
            Op::Signal { process, signal } => {
                let signal = Signal::from_named_raw(*signal)
                    .ok_or_else(|| StepError::Refused("no such signal".into()))?;
                process.signal(signal)?;
            }
            Op::Terminate { process, cgroup } => cgroup::terminate(cgroup, process)?,
            Op::MountFuse { target } => self.descriptors.extend(fuse::mount(target, authority)?),
            Op::MakeFuse => self.descriptors.extend(fuse::make(authority)?),
            Op::OpenFuse => self.descriptors.push(fuse::open_device()?),
            Op::UnmountFuse { target } => fuse::unmount(target)?,
            Op::RenewView { process, view } => renew::renew(process, view)?,
            Op::Launch(_) | Op::StartLauncher(_) | Op::WithView(_) => {
                return Err(StepError::Refused("a launch cannot be part of an undo".into()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_checked_against_the_policy_that_comes_with_it() {
        let batch = br#"[{"op": "kill_cgroup", "cgroup": "/no/such/cgroup"}]"#;
        assert_eq!(
            check_batch(b"cgroup_roots = ['/no/such']", batch).unwrap().len(),
            1
        );
        assert!(matches!(
            check_batch(b"cgroup_roots = ['/no/other']", batch),
            Err(Error::Refused { .. })
        ));
        assert!(matches!(check_batch(b"", b"[{"), Err(Error::Refused { .. })));
        assert!(matches!(check_batch(b"[", batch), Err(Error::Setup(_))));
    }
}
