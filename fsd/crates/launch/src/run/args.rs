//! What `run` is asked to do, from its flags or from the daemon.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::containers::{ContainerKind, NewContainer};
use yarn_sysfs_client::wire::members::Join;
use yarn_sysfs_client::{AppId, ByteSize};
use yarn_sysfs_containers::{ServiceLaunch, check_id};
use yarn_sysfs_executor::{Launch, find_user};
use yarn_sysfs_tools::{MemberFlags, enclosing_app, is_member_variable};

use super::deadline::Deadline;
use crate::limit_flags::LimitFlags;

#[derive(clap::Args)]
pub struct Args {
    /// The application whose view the command sees; added if missing [default: this container's, or else a temporary one]
    #[arg(long)]
    app: Option<AppId>,
    /// Publish this document as the application's service.json first
    #[arg(long, value_name = "FILE")]
    service: Option<PathBuf>,
    /// The container's id [default: a random one]
    #[arg(long, value_parser = check_id)]
    id: Option<String>,
    /// Run the command as this user
    #[arg(long)]
    user: Option<String>,
    /// Who owns the application, if it has to be added [default: the command's user]
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
    /// The command's working directory [default: this one]
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    /// Apply the limits only, and leave the mounts as they are
    #[arg(long)]
    no_view: bool,
    /// Add the application's members to the command's /etc/hosts, and keep them current
    #[arg(long, conflicts_with_all = ["no_view", "launcher"])]
    etc_hosts: bool,
    /// CMD is the setuid launcher that the executor's policy names: let it keep its privileges in the view
    #[arg(long, conflicts_with = "user")]
    launcher: bool,
    /// Print the container's id and return, once the command has started
    #[arg(long)]
    detach: bool,
    /// Append the command's output and errors to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Rename the log to FILE.1 at this size
    #[arg(long, value_name = "SIZE", default_value = "10MiB", requires = "log")]
    log_size: ByteSize,
    /// Wait this long for the node's daemon, absent or hung, and never start a private one
    #[arg(long, value_name = "SECONDS")]
    wait_daemon: Option<u32>,
    /// YARN granted this container, so it starts on a draining node too
    #[arg(long)]
    yarn: bool,
    /// A cgroup that Hadoop will move the job to; its hierarchy is left to Hadoop
    #[arg(long, value_name = "DIR", requires = "yarn")]
    hadoop_cgroup: Vec<String>,
    /// Return when CMD ends, and leave its other processes this long to follow [default: kill them]
    #[arg(long, value_name = "MILLISECONDS")]
    linger: Option<u64>,
    /// Also write the cause of a failed start or an OOM kill to this file
    #[arg(long, value_name = "FILE")]
    pub diagnostics: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    member: MemberFlags,
}

pub struct Job {
    pub id: String,
    /// Complete but for the pid.
    pub request: NewContainer,
    /// Complete but for what the daemon's reply gives.
    pub launch: Launch,
    pub service: Option<PathBuf>,
    pub view: bool,
    pub etc_hosts: bool,
    /// Whether `run` is itself in a container of the application, whose view is then the only one in sight.
    pub is_nested: bool,
    /// Complete but for the pid.
    pub join: Option<Join>,
    pub ready_cmd: Option<String>,
    /// Whether the command must keep its setuid bit in the view.
    pub launcher: bool,
    pub detach: bool,
    pub log: Option<(PathBuf, u64)>,
    /// `None` allows a private daemon.
    pub wait_daemon: Option<Duration>,
    /// For all that the daemon must do before the command starts, the wait for it included.
    pub start_timeout: Duration,
}

impl Args {
    pub fn into_job(mut self, dirs: &Dirs) -> Result<Job> {
        // Look only if need be: this reads the daemon's mount, and with a hung daemon would block before any
        // deadline is set.
        let may_be_nested = !self.no_view && std::env::var_os("YARN_SYSFS_APP").is_some();
        let enclosing = may_be_nested.then(|| enclosing_app(dirs)).flatten();
        if let Some(own) = &enclosing {
            let app = self.app.get_or_insert_with(|| own.clone());
            ensure!(
                app == own,
                "a container of {own} can start containers only of {own}, and not of {app}"
            );
        }
        let join = self.member.to_join()?;
        ensure!(
            join.is_none() || self.app.is_some() || !self.no_view,
            "--component with --no-view needs --app"
        );
        let random = format!(
            "run-{:08x}",
            RandomState::new().hash_one(std::process::id()) as u32
        );
        let id = self.id.unwrap_or_else(|| random.clone());
        let temporary_app = self.app.is_none() && (!self.no_view || self.service.is_some());
        let mut launch = Launch {
            command: self.command,
            env: std::env::vars_os()
                .filter(|(name, _)| !name.to_str().is_some_and(is_member_variable))
                .collect(),
            workdir: self
                .workdir
                .map(std::path::absolute)
                .transpose()
                .context("--workdir")?,
            ..Launch::default()
        };
        let user = self
            .user
            .as_deref()
            .map(find_user)
            .transpose()
            .context("--user")?;
        if let Some(user) = user.filter(|user| user.uid != nix::unistd::getuid()) {
            set_variable(&mut launch, "HOME", user.dir);
            set_variable(&mut launch, "USER", &user.name);
            set_variable(&mut launch, "LOGNAME", &user.name);
            launch.user = Some(user.name);
        }
        let request = NewContainer {
            id: Some(id.clone()),
            app: if temporary_app {
                Some(random.parse()?)
            } else {
                self.app
            },
            temporary_app,
            kind: if self.yarn {
                ContainerKind::Yarn
            } else {
                ContainerKind::Run
            },
            user: launch.user.clone(),
            owner: self.owner,
            limits: self.limits.into_limits()?,
            hadoop_cgroups: self.hadoop_cgroup,
            may_share_limits: enclosing.is_some(),
            linger_ms: self.linger,
            ..NewContainer::default()
        };
        let wait_daemon = self
            .wait_daemon
            .map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Job {
            id,
            request,
            launch,
            service: self.service,
            view: !self.no_view,
            etc_hosts: self.etc_hosts,
            is_nested: enclosing.is_some(),
            join,
            ready_cmd: self.member.ready_cmd,
            launcher: self.launcher && !self.no_view,
            detach: self.detach,
            log: self.log.map(|path| (path, self.log_size.0)),
            wait_daemon,
            start_timeout: wait_daemon
                .filter(|wait| !wait.is_zero())
                .unwrap_or(Deadline::USUAL),
        })
    }
}

impl From<ServiceLaunch> for Job {
    fn from(
        ServiceLaunch {
            id,
            user,
            command,
            env,
            workdir,
            log,
            log_bytes,
            limits,
        }: ServiceLaunch,
    ) -> Self {
        let kind = ContainerKind::Service;
        Self {
            request: NewContainer {
                id: Some(id.clone()),
                kind,
                user: user.clone(),
                limits,
                ..NewContainer::default()
            },
            id,
            launch: Launch {
                user,
                command,
                env,
                workdir: Some(workdir),
                ..Launch::default()
            },
            service: None,
            view: false,
            etc_hosts: false,
            is_nested: false,
            join: None,
            ready_cmd: None,
            launcher: false,
            detach: true,
            log: Some((log, log_bytes)),
            wait_daemon: Some(Duration::from_secs(10)),
            start_timeout: Deadline::USUAL,
        }
    }
}

pub fn set_variable(launch: &mut Launch, name: &str, value: impl Into<OsString>) {
    launch.env.retain(|(other, _)| other != name);
    launch.env.push((name.into(), value.into()));
}
