//! The setuid binary, which lets an unprivileged daemon have batches run. See `docs/security.md`.
#![forbid(unsafe_code)]

use std::process::ExitCode;

use nix::unistd::{Uid, geteuid, setresuid};
use yarn_sysfs_executor::{
    Authority, Error, POLICY_FILE, SetupError, installed_launcher, rehearse_view, serve, shed_inheritance,
};

const USAGE: &str = "usage: yarn-sysfs-executor check    test the installation
       yarn-sysfs-executor batch    run the batch that arrives on the socket at descriptor 3";

fn main() -> ExitCode {
    let channel = shed_inheritance();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match (arguments.as_slice(), channel) {
        (_, Err(error)) => eprintln!("yarn-sysfs-executor: cannot shed what it inherited: {error}"),
        ([word], Ok(Some(socket))) if word == "batch" => {
            return ExitCode::from(u8::from(!serve(&socket, assume_root())));
        }
        ([word], _) if word == "check" => match check() {
            Ok(()) => {
                println!("yarn-sysfs-executor is setuid root, and {POLICY_FILE} admits this caller");
                return ExitCode::SUCCESS;
            }
            Err(error) => eprintln!("yarn-sysfs-executor: {error}"),
        },
        _ => eprintln!("{USAGE}"),
    }
    ExitCode::FAILURE
}

/// Tests what a launch needs, in namespaces that end with this process.
fn check() -> Result<(), Error> {
    assume_root()?;
    installed_launcher()?;
    rehearse_view(true).map_err(|error| Error::Setup(error.to_string()))
}

fn assume_root() -> Result<Authority, Error> {
    if !geteuid().is_root() {
        return Err(SetupError::NotSetuid.into());
    }
    let authority = Authority::delegated()?;
    // With the real uid gone too, the caller cannot stop a batch halfway.
    let root = Uid::from_raw(0);
    setresuid(root, root, root).map_err(SetupError::BecomeRoot)?;
    Ok(authority)
}
