//! `hadoop-setup`: takes a node from the installed package to a working one, and back.
//!
//! `installation` learns how the NodeManager runs, and `site` which keys it needs. From those, `plan`
//! works out every change, and refuses what cannot work. `apply` makes the changes, each after it is in
//! the `record`, and `undo` takes back what the record holds, once no `jobs` need it.

mod apply;
mod edit;
mod installation;
mod jobs;
mod package;
mod plan;
mod progress;
mod record;
mod site;
mod undo;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use yarn_sysfs_agent::config::{self, Flags, Sources};
use yarn_sysfs_base::dirs::{Dirs, absolute};
use yarn_sysfs_base::output::{print, warn};
use yarn_sysfs_hadoop::conf::HadoopConf;

use crate::plan::Plan;
use crate::record::Record;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set this node up beside its NodeManager
    ///
    /// It runs the packaged daemon as the NodeManager's user, installs the plug-in, and has the daemon host
    /// MapReduce's shuffle. It says what it changed, and whether the NodeManager must be restarted.
    #[command(after_help = "Example:\n  yarn-sysfs hadoop-setup --hadoop-conf /etc/hadoop/conf")]
    HadoopSetup(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The directory of the NodeManager's site files
    #[arg(long, value_name = "DIR")]
    hadoop_conf: PathBuf,
    /// Change nothing, and print the keys for a manager that owns yarn-site.xml
    #[arg(long, group = "mode")]
    print: bool,
    /// Change nothing, and exit 1 if something would change
    #[arg(long, group = "mode")]
    check: bool,
    /// Give the node back, once no job uses the daemon
    #[arg(long, group = "mode")]
    undo: bool,
}

/// `dir` is the value of `--dir`.
pub fn run(Command::HadoopSetup(args): Command, dir: Option<PathBuf>) -> Result<ExitCode> {
    let conf_dir = absolute(&args.hadoop_conf);
    if args.print {
        return print_keys(&HadoopConf::load_dir(&conf_dir)?, dir).map(|()| ExitCode::SUCCESS);
    }
    let _lock = package::lock()?;
    let dirs = package::config()?.dirs();
    ensure!(
        dir.is_none_or(|dir| Dirs::new(Some(&dir)).runtime == dirs.runtime),
        "hadoop-setup sets up the package's daemon, which is in {}; leave --dir out",
        dirs.runtime.display()
    );
    let record = Record::load(&conf_dir)?;
    if args.undo {
        undo::run(record, &conf_dir)?;
        return Ok(ExitCode::SUCCESS);
    }
    let plan = Plan::new(&conf_dir, record.unwrap_or_else(|| Record::new(&conf_dir)))?;
    let changes = apply::run(plan, args.check)?;
    Ok(u8::from(args.check && changes > 0).into())
}

fn print_keys(conf: &HadoopConf, dir: Option<PathBuf>) -> Result<()> {
    let flags = Flags {
        config: config::of_package(&Dirs::new(dir.as_deref())),
        ..Flags::default()
    };
    let keys = site::Keys::new(conf, &Sources::read(dir, flags)?.config()?)?;
    if !keys.uses_relays_file {
        warn(site::OWN_MANIFEST);
    }
    print(site::as_xml(&keys.all))
}
