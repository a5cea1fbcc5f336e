//! `--detach`: the caller's process returns once the command runs, and a copy of it stays as the parent.

use std::io::{self, PipeWriter, Read, Write};

use anyhow::Result;
use nix::sys::wait::{WaitStatus, waitpid};

use super::exit_code::NOT_STARTED;
use super::{child, sys};

pub enum Forked {
    Caller { code: u8 },
    Monitor(Detached),
}

pub struct Detached(PipeWriter);

pub fn fork(id: &str) -> Result<Forked> {
    let (mut started, tell) = io::pipe()?;
    let Some(monitor) = sys::fork()? else {
        nix::unistd::setsid()?;
        return Ok(Forked::Monitor(Detached(tell)));
    };
    drop(tell);
    if started.read_exact(&mut [0]).is_ok() {
        writeln!(io::stdout(), "{id}").ok();
        return Ok(Forked::Caller { code: 0 });
    }
    // The monitor has said why on standard error.
    let code = if let WaitStatus::Exited(_, code) = waitpid(monitor, None)? {
        code as u8
    } else {
        NOT_STARTED
    };
    Ok(Forked::Caller { code })
}

impl Detached {
    pub fn release(mut self) -> io::Result<()> {
        child::silence()?;
        // The container runs whether or not the caller is still there to hear it.
        self.0.write_all(&[0]).ok();
        Ok(())
    }
}
