//! `publish` and `app`.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_client::wire::AppList;
use yarn_sysfs_client::wire::containers::{ContainerList, ContainerState};
use yarn_sysfs_client::{AppId, Client, VIEW_PATH};
use yarn_sysfs_launch::document_file::{publish_file, read_document};
use yarn_sysfs_node::check_document;
use yarn_sysfs_tools::{enclosing_app, own_app, split_app};

use super::{print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set an application's service.json, adding the application if need be
    #[command(
        override_usage = "yarn-sysfs publish [OPTIONS] [APP] FILE",
        after_help = "Example:\n  yarn-sysfs publish shop service.json\n  yarn-sysfs publish --check service.json"
    )]
    Publish {
        /// The application [default: this container's], and the document, or - for standard input
        #[arg(required_unless_present = "check", value_name = "[APP] FILE")]
        words: Vec<PathBuf>,
        /// Print the members that this document would give, with no daemon; exit 1 if it has warnings
        #[arg(long, value_name = "FILE", conflicts_with_all = ["words", "user", "json"])]
        check: Option<PathBuf>,
        /// Who owns a new application [default: the caller]
        #[arg(long)]
        user: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add, remove and find applications
    App {
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
        #[command(subcommand)]
        command: AppCommand,
    },
}

#[derive(clap::Subcommand)]
pub enum AppCommand {
    /// Add an empty view
    #[command(after_help = "Example:\n  yarn-sysfs app add shop --user alice")]
    Add {
        /// The application
        app: AppId,
        /// Who owns it [default: the caller]
        #[arg(long)]
        user: Option<String>,
    },
    /// Remove a view and its stored state
    #[command(after_help = "Example:\n  yarn-sysfs app remove shop")]
    Remove {
        /// The application
        app: AppId,
    },
    /// Print a view's path on the host
    #[command(after_help = "Example:\n  yarn-sysfs app path shop")]
    Path {
        /// The application [default: this container's]
        app: Option<AppId>,
    },
    /// List the applications that you may see
    #[command(after_help = "Example:\n  yarn-sysfs app list")]
    List,
}

pub fn run(command: Command, dirs: &Dirs) -> Result<ExitCode> {
    let client = dirs.client();
    match command {
        Command::Publish {
            check: Some(file), ..
        } => return check(&file),
        Command::Publish {
            words, user, json, ..
        } => {
            let (app, [file]) = split_app(&words, "publish APP FILE")?;
            let published = publish_file(&client, &app, file, user.as_deref())?;
            if json {
                print_json(&published)?;
            }
        }
        Command::App { json, command } => match (command, json) {
            (AppCommand::Add { app, user }, true) => print_json(&client.add_app(&app, user.as_deref())?)?,
            (AppCommand::Add { app, user }, false) => drop(client.add_app(&app, user.as_deref())?),
            (AppCommand::Remove { app }, _) => remove(&client, &app)?,
            (AppCommand::Path { app }, true) => print_json(&client.app(&own_app(app)?)?)?,
            (AppCommand::Path { app }, false) => {
                print(
                    [
                        view_path(&client, dirs, &own_app(app)?)?
                            .into_os_string()
                            .into_vec(),
                        b"\n".into(),
                    ]
                    .concat(),
                )?;
            }
            (AppCommand::List, true) => print_json(&AppList { apps: client.apps()? })?,
            (AppCommand::List, false) => client
                .apps()?
                .iter()
                .try_for_each(|app| print(format!("{}\n", app.id)))?,
        },
    }
    Ok(ExitCode::SUCCESS)
}

fn remove(client: &Client, app: &AppId) -> Result<()> {
    client.remove_app(app)?;
    let ContainerList { containers } = client
        .get("/v1/containers")
        .context("it is removed, but its containers are unknown")?;
    let running = containers
        .into_iter()
        .filter(|it| it.app.as_ref() == Some(app) && it.state == ContainerState::Running);
    let running: Vec<_> = running.map(|container| container.id).collect();
    if !running.is_empty() {
        warn(format!(
            "these containers of {app} still run, and have lost their view: {}",
            running.join(", ")
        ));
    }
    Ok(())
}

fn view_path(client: &Client, dirs: &Dirs, app: &AppId) -> Result<PathBuf> {
    if let Some(own) = enclosing_app(dirs) {
        ensure!(
            own == *app,
            "this container sees only its own application, {own}, and not {app}"
        );
        return Ok(VIEW_PATH.into());
    }
    // Asking first keeps `docker run -v` from making an empty directory of a wrong name.
    let path = dirs.view(&client.app(app)?.id);
    ensure!(
        path.is_dir(),
        "{} is not visible here: the daemon has a mount namespace of its own, without shared propagation",
        path.display()
    );
    Ok(path)
}

fn check(file: &Path) -> Result<ExitCode> {
    let (name, document) = read_document(file)?;
    let membership = check_document(document.into()).with_context(|| format!("{name} would be refused"))?;
    membership
        .warnings
        .iter()
        .for_each(|warning| warn(format!("{name}: {warning}")));
    print(membership.members())?;
    Ok(u8::from(!membership.warnings.is_empty()).into())
}
