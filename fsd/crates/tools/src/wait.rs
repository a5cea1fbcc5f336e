//! `wait`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Instant;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::{print, print_json};
use yarn_sysfs_base::span::Span;
use yarn_sysfs_client::{View, ViewError};

use crate::program;
use crate::reader::{Source, those_that_exist};

#[derive(clap::Args)]
pub struct Args {
    /// The component whose members are counted
    #[arg(long, value_name = "NAME")]
    component: String,
    /// How many ready members to wait for, or `all` for the document's number_of_containers [default: 1]
    #[arg(long, value_name = "N")]
    ready: Option<Count>,
    /// The same, counting unready and stopped members too
    #[arg(long, value_name = "N", conflicts_with = "ready")]
    present: Option<Count>,
    /// Fail after this long [default: never]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Span>,
    #[command(flatten)]
    source: Source,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Become this command then, and print nothing
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy)]
enum Count {
    Number(usize),
    All,
}

impl FromStr for Count {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "all" => Ok(Self::All),
            number => number
                .parse()
                .map(Self::Number)
                .map_err(|_| "write a number, or all"),
        }
    }
}

pub fn run(args: Args, dirs: &Dirs) -> Result<ExitCode> {
    let deadline = args.timeout.map(|timeout| Instant::now() + timeout.0);
    let view = args.source.view(dirs, deadline)?;
    let is_enough = |view: &View| {
        let (hosts, wanted) = (args.hosts(view)?, args.wanted(view)?);
        Ok(wanted
            .is_some_and(|wanted| hosts.len() >= wanted)
            .then_some(hosts))
    };
    let hosts = match view.wait_for(deadline, is_enough) {
        Err(ViewError::TimedOut) => bail!("timed out: {}", args.explain(&view)?),
        hosts => hosts?,
    };
    if !args.command.is_empty() {
        return Ok(program::exec(&mut program::command(&args.command)));
    }
    if args.json {
        print_json(&json!({ "component": args.component, args.counted(): hosts }))?;
    } else {
        hosts.iter().try_for_each(|host| print(format!("{host}\n")))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn counted(&self) -> &'static str {
        if self.present.is_some() {
            "present"
        } else {
            "ready"
        }
    }

    fn hosts(&self, view: &View) -> Result<Vec<String>, ViewError> {
        if self.present.is_none() {
            return view.ready(&self.component);
        }
        let members = view
            .members()?
            .into_iter()
            .filter(|member| member.component == self.component);
        Ok(members.filter_map(|member| member.hostname).collect())
    }

    /// `None` while the document does not say how many `all` is.
    fn wanted(&self, view: &View) -> Result<Option<usize>, ViewError> {
        if let Count::Number(number) = self.present.or(self.ready).unwrap_or(Count::Number(1)) {
            return Ok(Some(number));
        }
        let document: Value = view.read_json("service.json")?.unwrap_or_default();
        let mut components = document["components"].as_array().into_iter().flatten();
        let number = components
            .find(|it| it["name"] == *self.component)
            .map(|it| &it["number_of_containers"]);
        Ok(number.and_then(|number| number.to_string().trim_matches(['"', ' ']).parse().ok()))
    }

    fn explain(&self, view: &View) -> Result<String> {
        let (component, counted) = (&self.component, self.counted());
        let mut said = match self.wanted(view)? {
            Some(wanted) => {
                format!(
                    "{component:?} has {} of {wanted} instances {counted}",
                    self.hosts(view)?.len()
                )
            }
            None => format!("the document gives no number_of_containers for {component:?}"),
        };
        let files = std::fs::read_dir(view.path().join("components"))
            .into_iter()
            .flatten()
            .flatten();
        let names: Vec<String> = files
            .map(|file| file.file_name().to_string_lossy().into_owned())
            .collect();
        if !names.contains(component) {
            said += &format!("; {}", those_that_exist("components", names));
        }
        Ok(said)
    }
}
