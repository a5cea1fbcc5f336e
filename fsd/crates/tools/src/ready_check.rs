//! `--ready-cmd`: runs a check again and again, and tells the daemon when its verdict changes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_client::{AppId, Client, Member};

use crate::member_flags::variables_of;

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
            .envs(variables_of(member))
            .process_group(0);
        command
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
        let (mut told, mut interval, mut has_warned) = (false, FIRST_INTERVAL, false);
        loop {
            let tell = |this: &mut Self| {
                let is_ready = this.passes()?;
                if is_ready != told {
                    this.client.set_ready(&this.app, &this.instance, is_ready)?;
                }
                anyhow::Ok(is_ready)
            };
            match tell(self) {
                Ok(is_ready) => told = is_ready,
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    warn(format!("--ready-cmd: {error:#}"))
                }
                Err(_) => {}
            }
            std::thread::sleep(interval);
            interval = INTERVAL.min(interval * 2);
        }
    }

    fn passes(&mut self) -> io::Result<bool> {
        let (mut check, began) = (self.command.spawn()?, Instant::now());
        while began.elapsed() < CHECK_TIMEOUT {
            if let Some(status) = check.try_wait()? {
                return Ok(status.success());
            }
            std::thread::sleep(Duration::from_millis(2) + began.elapsed() / 4);
        }
        killpg(Pid::from_raw(check.id() as i32), Signal::SIGKILL)?;
        check.wait().map(|_| false)
    }
}
