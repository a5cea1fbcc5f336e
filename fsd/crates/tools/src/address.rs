//! `address`.

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::{print, print_json};
use yarn_sysfs_base::span::Span;
use yarn_sysfs_client::wire::members::AddressOptions;
use yarn_sysfs_client::wire::{AddressList, SetAddress};
use yarn_sysfs_client::{AddressName, Endpoint, ViewError};

use crate::reader::{Source, own_container, split_app, those_that_exist};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register an address; a stale one is refused
    #[command(
        override_usage = "yarn-sysfs address set [OPTIONS] [APP] NAME HOST:PORT",
        after_help = "Example:\n  yarn-sysfs address set shop leader node1:7000 --ephemeral --if-absent"
    )]
    Set(SetArgs),
    /// Print an address
    #[command(after_help = "Example:\n  yarn-sysfs address get am --wait 60")]
    Get(GetArgs),
    /// Print every address
    #[command(after_help = "Example:\n  yarn-sysfs address list --app shop")]
    List {
        #[command(flatten)]
        source: Source,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove an address
    #[command(
        override_usage = "yarn-sysfs address remove [APP] NAME",
        after_help = "Example:\n  yarn-sysfs address remove shop leader"
    )]
    Remove {
        /// The application [default: this container's], and the address's name
        #[arg(required = true, value_name = "[APP] NAME")]
        words: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// The application [default: this container's], the address's name (am is the ApplicationMaster), and the address
    #[arg(required = true, value_name = "[APP] NAME HOST:PORT")]
    words: Vec<String>,
    /// The application attempt; the higher one wins [default: the current one]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Milliseconds since the epoch; within an attempt the later one wins [default: now]
    #[arg(long, value_name = "MS")]
    timestamp: Option<u64>,
    /// Remove the address when this container ends
    #[arg(long)]
    ephemeral: bool,
    /// Fail if the name has another address, so that one of many callers wins
    #[arg(long)]
    if_absent: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct GetArgs {
    /// The address's name; am is the ApplicationMaster
    name: AddressName,
    /// Wait this long for it to appear
    #[arg(long, value_name = "SECONDS")]
    wait: Option<Span>,
    /// Accept only an address other than this one, which has failed
    #[arg(long, value_name = "HOST:PORT")]
    not: Option<Endpoint>,
    #[command(flatten)]
    source: Source,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command, dirs: &Dirs) -> Result<()> {
    match command {
        Command::Set(args) => set(args, dirs),
        Command::Get(args) => get(args, dirs),
        Command::List { source, json } => {
            let addresses = source.view(dirs, Some(Instant::now()))?.addresses()?;
            if json {
                return print_json(&AddressList { addresses });
            }
            addresses
                .iter()
                .try_for_each(|address| print(format!("{} {}\n", address.name, address.endpoint())))
        }
        Command::Remove { words } => {
            let (app, [name]) = split_app(&words, "address remove APP NAME")?;
            Ok(dirs.client().remove_address(&app, &name.parse()?)?)
        }
    }
}

fn set(args: SetArgs, dirs: &Dirs) -> Result<()> {
    let SetArgs {
        words,
        attempt,
        timestamp,
        ephemeral,
        if_absent,
        json,
    } = args;
    let (app, [name, endpoint]) = split_app(&words, "address set APP NAME HOST:PORT")?;
    let name: AddressName = name.parse()?;
    let Endpoint { host, port } = endpoint.parse()?;
    let wanted = SetAddress {
        host,
        port,
        attempt_id: attempt,
        timestamp,
    };
    let options = AddressOptions {
        ephemeral: Some(ephemeral),
        if_absent: Some(if_absent),
        container: own_container().filter(|_| ephemeral),
    };
    ensure!(
        !ephemeral || options.container.is_some(),
        "--ephemeral ties the address to a container, and this is none"
    );
    let address = dirs.client().set_address(&app, &name, &wanted, &options)?;
    if json { print_json(&address) } else { Ok(()) }
}

fn get(
    GetArgs {
        name,
        wait,
        not,
        source,
        json,
    }: GetArgs,
    dirs: &Dirs,
) -> Result<()> {
    let deadline = Instant::now() + wait.unwrap_or_default().0;
    let view = source.view(dirs, Some(deadline))?;
    let found = view.wait_for(deadline, |view| {
        Ok(view
            .address(name.as_str())?
            .filter(|address| Some(address.endpoint()) != not))
    });
    let address = match (found, &not) {
        (Err(ViewError::TimedOut), None) => {
            let names = view
                .addresses()?
                .iter()
                .map(|address| address.name.to_string())
                .collect();
            Err(anyhow!(
                "there is no address called {name}; {}",
                those_that_exist("addresses", names)
            ))
        }
        (Err(ViewError::TimedOut), Some(failed)) => {
            Err(anyhow!("there is no address called {name} other than {failed}"))
        }
        (found, _) => Ok(found?),
    }?;
    if json {
        print_json(&address)
    } else {
        print(format!("{}\n", address.endpoint()))
    }
}
