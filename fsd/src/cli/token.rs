//! `token`: the cluster's keys, and the tokens made from them. These commands need no daemon.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use yarn_sysfs_base::span::Span;
use yarn_sysfs_net::authority;
use yarn_sysfs_net::keys::Keys;
use yarn_sysfs_net::token::{self, Scope};

use super::print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Manage the token file that guards the TCP listener
    #[command(subcommand)]
    Token(Token),
}

#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token file, to copy to every node
    #[command(after_help = "Example:\n  yarn-sysfs token create /etc/yarn-sysfs/token")]
    Create {
        /// The token file
        file: PathBuf,
    },
    /// Add a new key; the old ones go on working
    #[command(after_help = "Example:\n  yarn-sysfs token rotate /etc/yarn-sysfs/token")]
    Rotate {
        /// The token file
        file: PathBuf,
    },
    /// Drop every key but the newest, once all nodes have that one
    #[command(after_help = "Example:\n  yarn-sysfs token retire /etc/yarn-sysfs/token")]
    Retire {
        /// The token file
        file: PathBuf,
    },
    /// Print the cluster's certificate authority, as PEM
    #[command(after_help = "Example:\n  yarn-sysfs token ca /etc/yarn-sysfs/token")]
    Ca {
        /// The token file
        file: PathBuf,
    },
    /// Print a bearer token for the API on TCP
    #[command(after_help = "Example:\n  yarn-sysfs token print /etc/yarn-sysfs/token --valid-for 30m")]
    Print {
        /// The token file
        file: PathBuf,
        /// How long it works, such as 30m or 90d
        #[arg(long, value_name = "TIME", default_value = "1h")]
        valid_for: Span,
        /// Only for status, checks and metrics; it reads no document and changes nothing
        #[arg(long)]
        read_only: bool,
    },
}

pub fn run(Command::Token(command): Command) -> Result<ExitCode> {
    let (keys, file) = match command {
        Token::Create { file } => (Keys::create(&file)?, file),
        Token::Rotate { file } => (Keys::update(&file, Keys::add_key)?, file),
        Token::Retire { file } => {
            let retire = |keys: &mut Keys| {
                keys.keep_newest();
                Ok(())
            };
            (Keys::update(&file, retire)?, file)
        }
        Token::Ca { file } => {
            authority::roots(&Keys::load(&file)?)?
                .iter()
                .try_for_each(|root| print(root.pem()))?;
            return Ok(ExitCode::SUCCESS);
        }
        Token::Print {
            file,
            valid_for: Span(life),
            read_only,
        } => {
            let scope = if read_only { Scope::Read } else { Scope::Admin };
            let end = yarn_sysfs_base::time::now_ms() + life.as_millis() as u64;
            print(token::mint_with_authorities(&Keys::load(&file)?, scope, end)? + "\n")?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    let ids: Vec<_> = keys.ids().iter().map(u32::to_string).collect();
    print(format!(
        "{} has key {}; copy it to every node\n",
        file.display(),
        ids.join(" and key ")
    ))?;
    Ok(ExitCode::SUCCESS)
}
