//! `adopt`: the NodeManager's plug-in hands the daemon a container that had to start without it.

use anyhow::Result;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::ContainerId;
use yarn_sysfs_client::wire::containers::{ContainerKind, NewContainer};

use crate::limit_flags::LimitFlags;

/// The flags mean what those of `run` do.
#[derive(clap::Args)]
pub struct Args {
    /// The container, as YARN names it
    id: ContainerId,
    /// The leader of its session
    #[arg(long)]
    pid: u32,
    /// Who owns the application, if it has to be added
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
    /// A cgroup of Hadoop's that the job is in
    #[arg(long, value_name = "DIR")]
    hadoop_cgroup: Vec<String>,
    /// How long its other processes may outlive the leader
    #[arg(long, value_name = "MILLISECONDS")]
    linger: Option<u64>,
    #[command(flatten)]
    limits: LimitFlags,
}

pub fn command(args: Args, dirs: &Dirs) -> Result<()> {
    let request = NewContainer {
        id: Some(args.id.to_string()),
        app: Some(args.id.application().into()),
        kind: ContainerKind::Yarn,
        pid: args.pid,
        owner: args.owner,
        hadoop_cgroups: args.hadoop_cgroup,
        linger_ms: args.linger,
        limits: args.limits.into_limits()?,
        ..NewContainer::default()
    };
    dirs.client().start_container(&request)?;
    Ok(())
}
