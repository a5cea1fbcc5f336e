//! `--ready-cmd`: runs a check again and again, and tells the daemon when its verdict changes.

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use yarn_sysfs_base::output::warn;
use yarn_sysfs_client::wire::members::Readiness;
use yarn_sysfs_client::{AppId, Client, Member};

use crate::member_flags::member_variables;
use crate::program::run_check;

const INTERVAL: Duration = Duration::from_secs(1);
/// A program that is starting is asked more often at first.
const FIRST_INTERVAL: Duration = Duration::from_millis(50);
/// A check that takes longer has failed.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct ReadyCheck {
    command: Command,
    client: Client,
    app: AppId,
    instance: String,
}

impl ReadyCheck {
    pub fn new(line: &str, client: Client, app: AppId, member: &Member) -> Self {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", line])
            .envs(member_variables(member))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self {
            command,
            client,
            app,
            instance: member.instance.clone().unwrap_or_default(),
        }
    }

    /// The check's process, which the caller may give more variables or another user.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// The thread ends with the process.
    pub fn spawn(mut self) -> io::Result<()> {
        std::thread::Builder::new().spawn(move || self.run()).map(drop)
    }

    fn run(&mut self) {
        // A member with a check joins as unready, and has yet to say why.
        let mut told = None;
        let mut interval = FIRST_INTERVAL;
        let mut has_warned = false;
        loop {
            match self.check_and_tell(told) {
                Ok(is_ready) => told = Some(is_ready),
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    warn(format!("--ready-cmd: {error:#}"))
                }
                Err(_) => {}
            }
            std::thread::sleep(interval);
            interval = INTERVAL.min(interval * 2);
        }
    }

    fn check_and_tell(&mut self, told: Option<bool>) -> anyhow::Result<bool> {
        let status = run_check(&mut self.command, CHECK_TIMEOUT)?;
        let is_ready = status.is_some_and(|status| status.success());
        if told != Some(is_ready) {
            let detail = match status {
                Some(status) => format!("--ready-cmd failed ({status})"),
                None => format!("--ready-cmd took more than {} s", CHECK_TIMEOUT.as_secs()),
            };
            let readiness = Readiness {
                detail: (!is_ready).then_some(detail),
                ..is_ready.into()
            };
            self.client.set_readiness(&self.app, &self.instance, &readiness)?;
        }
        Ok(is_ready)
    }
}
