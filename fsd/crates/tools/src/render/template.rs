//! Reads a template, and expands it in a child process.
//!
//! A template can overflow the stack or ask for any amount of memory. That must not end the program's supervisor.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use yarn_sysfs_base::output::print;
use yarn_sysfs_client::{ByteSize, View, text};

use super::jinja::{self, MayPass};
use crate::process_one::own_program;

const MOST_SOURCE: ByteSize = ByteSize(1 << 20);
const MOST_MEMORY: ByteSize = ByteSize(512 << 20);
const MOST_CPU_SECONDS: u64 = 10;
/// The child's exit code for [`MayPass`].
const TRY_AGAIN: u8 = 75;

pub(super) struct Template {
    path: PathBuf,
    source: String,
}

/// The command line of the child, which has the template's text on its standard input.
#[derive(clap::Args)]
pub struct ExpandArgs {
    template: PathBuf,
    view: PathBuf,
}

impl Template {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            source: read_source(path)?,
        })
    }

    pub fn render(&self, view: &View) -> Result<String> {
        let mut child = own_program()
            .args(["expand-template", "--"])
            .args([&self.path, view.path()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run /proc/self/exe")?;
        let sent = child
            .stdin
            .take()
            .expect("it is piped")
            .write_all(self.source.as_bytes());
        let ended = child.wait_with_output()?;
        let said = String::from_utf8(ended.stdout)?;
        let name = self.path.display();
        let signal = ended
            .status
            .signal()
            .and_then(|signal| Signal::try_from(signal).ok());
        match (ended.status.code(), signal) {
            (Some(0), _) => Ok(sent.map(|()| said)?),
            (Some(code), _) if code == i32::from(TRY_AGAIN) => bail!(MayPass(said)),
            (Some(_), _) if !said.is_empty() => bail!(said),
            (_, Some(Signal::SIGXCPU)) => {
                bail!("{name} takes more than {MOST_CPU_SECONDS} s of processor time")
            }
            (_, Some(Signal::SIGABRT | Signal::SIGSEGV)) => {
                bail!("{name} nests too deeply, or needs more than {MOST_MEMORY} of memory")
            }
            _ => bail!("cannot render {name}: its process ended with {}", ended.status),
        }
    }
}

fn read_source(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_SOURCE.0 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= MOST_SOURCE.0,
        "{name} is larger than {MOST_SOURCE}, the limit for a template"
    );
    let source = text::decode(&bytes).with_context(|| name.to_string())?;
    Ok(source.replace("\r\n", "\n"))
}

/// The child. It prints the rendering, or else the error.
pub fn expand(args: &ExpandArgs) -> Result<ExitCode> {
    let expand = || {
        for (resource, most) in [
            (Resource::RLIMIT_DATA, MOST_MEMORY.0),
            (Resource::RLIMIT_CPU, MOST_CPU_SECONDS),
            (Resource::RLIMIT_CORE, 0),
        ] {
            let (soft, hard) = getrlimit(resource)?;
            setrlimit(resource, soft.min(most), hard)?;
        }
        let source = std::io::read_to_string(std::io::stdin())?;
        jinja::render(&args.template, &source, &View::open(&args.view)?, read_source)
    };
    let (said, code) = match expand() {
        Ok(rendered) => (rendered, 0),
        Err(error) if error.is::<MayPass>() => (error.to_string(), TRY_AGAIN),
        Err(error) => (format!("{error:#}"), 1),
    };
    print(said).map(|()| code.into())
}
