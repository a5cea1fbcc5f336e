//! The command line. Each area keeps its commands in a file of its own.

mod apps;
mod aux_services;
mod cluster_defaults;
mod containers;
mod daemon;
mod drain;
mod operator;
#[cfg(test)]
mod released;
mod status;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use yarn_sysfs_agent::Extensions;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::{conclude, print, print_json};

/// A live /hadoop/yarn/sysfs for containers
#[derive(Parser)]
#[command(name = "yarn-sysfs", version = yarn_sysfs_agent::release())]
struct Cli {
    /// The daemon's directory [default: /run/yarn-sysfs, with state in /var/lib/yarn-sysfs]
    #[arg(long, global = true, env = yarn_sysfs_client::DIR_VARIABLE, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Daemon(daemon::Command),
    /// Show the node, its applications, containers and services
    #[command(after_help = "Example:\n  yarn-sysfs status --watch")]
    Status(status::Args),
    #[command(flatten)]
    Apps(apps::Command),
    #[command(flatten)]
    Tools(yarn_sysfs_tools::Command),
    #[command(flatten)]
    Containers(containers::Command),
    #[command(flatten)]
    Drain(drain::Command),
    #[command(flatten)]
    AuxServices(aux_services::Command),
    #[command(flatten)]
    Cluster(yarn_sysfs_fleet::cli::Command),
    #[command(flatten)]
    Token(token::Command),
    #[command(flatten)]
    Setup(yarn_sysfs_setup::Command),
    #[command(flatten)]
    Operator(operator::Command),
}

pub fn main(mut extensions: Extensions) -> ExitCode {
    let Cli { dir, command } = Cli::parse();
    let dirs = Dirs::new(dir.as_deref());
    let outcome = match command {
        Command::Daemon(command) => daemon::run(command, dir, extensions),
        Command::Status(args) => status::run(args, &dirs),
        Command::Apps(command) => apps::run(command, &dirs),
        Command::Tools(command) => yarn_sysfs_tools::run(command, &dirs),
        Command::Containers(command) => containers::run(command, &dirs),
        Command::Drain(command) => drain::run(command, &dirs),
        Command::AuxServices(command) => {
            yarn_sysfs_agent::metrics::service::register(&mut extensions.services);
            aux_services::run(command, &dirs, &extensions.services)
        }
        Command::Cluster(command) => {
            yarn_sysfs_fleet::cli::run(command, &|config| cluster_defaults::read(config, &dirs))
        }
        Command::Token(command) => token::run(command),
        Command::Setup(command) => yarn_sysfs_setup::run(command, dir),
        Command::Operator(command) => operator::run(command, dir, &dirs, Cli::command),
    };
    conclude(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many commands it has checked.
    fn check_help(command: &clap::Command) -> usize {
        let name = command.get_name();
        for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
            assert!(
                argument.get_help().is_some(),
                "{name}: {} has no help",
                argument.get_id()
            );
        }
        if command.has_subcommands() {
            return command
                .get_subcommands()
                .filter(|it| !it.is_hide_set())
                .map(check_help)
                .sum();
        }
        let text = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let examples: Vec<_> = text
            .lines()
            .filter(|line| line.starts_with("  yarn-sysfs "))
            .collect();
        assert!(!examples.is_empty(), "{name} has no example");
        for example in examples {
            assert!(example.contains(name), "{example} is no example of {name}");
            Cli::try_parse_from(example.split_whitespace())
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        1
    }

    #[test]
    fn every_argument_has_help_and_every_command_an_example_that_parses() {
        assert!(check_help(&Cli::command()) > 30);
    }
}
