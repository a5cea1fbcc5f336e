//! The flags that describe a member, for `run` and `join`.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use yarn_sysfs_client::Member;
use yarn_sysfs_client::wire::members::Join;

use crate::reader::variable;

const PORT_VARIABLE_PREFIX: &str = "YARN_SYSFS_PORT_";
/// What every member's process gets.
const MEMBER_VARIABLES: [&str; 3] = ["YARN_SYSFS_COMPONENT", "YARN_SYSFS_INDEX", "YARN_SYSFS_INSTANCE"];

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Member")]
pub struct MemberFlags {
    /// Be a member of this component
    #[arg(long, value_name = "NAME")]
    pub component: Option<String>,
    /// Take this index, or fail [default: the lowest free one]
    #[arg(long, value_name = "N", requires = "component")]
    index: Option<u32>,
    /// The member's address [default: the one at which peers reach it]
    #[arg(long, requires = "component")]
    ip: Option<IpAddr>,
    /// The member's host name [default: under YARN the node's, and else COMPONENT-INDEX]
    #[arg(long, value_name = "NAME", requires = "component")]
    hostname: Option<String>,
    /// A port that it serves, or NAME=auto for a free one; it gets YARN_SYSFS_PORT_NAME; may be repeated
    #[arg(long, value_name = "NAME=PORT", requires = "component", value_parser = check_port)]
    port: Vec<String>,
    /// Stay listed, as STOPPED, when the process ends; and take a stopped member's place
    #[arg(long, requires = "component")]
    keep: bool,
    /// Be ready while this shell line, which is run each second, succeeds
    #[arg(long, value_name = "LINE", requires = "component")]
    pub ready_cmd: Option<String>,
    /// Be unready until `yarn-sysfs ready`
    #[arg(long, requires = "component", conflicts_with = "ready_cmd")]
    unready: bool,
}

impl MemberFlags {
    /// `None` without `--component`.
    pub fn to_join(&self) -> Result<Option<Join>> {
        let Some(component) = &self.component else {
            return Ok(None);
        };
        let yarn_host = variable("NM_HOST").filter(|_| self.ip.is_none());
        let mut join = Join {
            component: component.clone(),
            index: self.index,
            hostname: self.hostname.clone().or(yarn_host),
            ip: self.ip.map(|ip| ip.to_string()),
            unready: self.unready || self.ready_cmd.is_some(),
            keep: self.keep,
            ..Join::default()
        };
        for port in &self.port {
            add_port(&mut join, port)?;
        }
        Ok(Some(join))
    }
}

/// Adds `NAME=PORT` or `NAME=auto`.
pub fn add_port(join: &mut Join, text: &str) -> Result<()> {
    let bad = || format!("{text:?} is not NAME=PORT or NAME=auto, such as http=8080");
    let (name, port) = text.split_once('=').with_context(bad)?;
    let (name, port) = (name.trim(), port.trim());
    let mut earlier = join.ports.keys().chain(&join.auto_ports);
    if let Some(earlier) = earlier.find(|earlier| port_variable(earlier) == port_variable(name)) {
        ensure!(earlier != name, "the port {name} is given twice");
        bail!(
            "the ports {earlier} and {name} would both be {}",
            port_variable(name)
        );
    }
    if port.eq_ignore_ascii_case("auto") {
        join.auto_ports.insert(name.into());
    } else {
        join.ports
            .insert(name.into(), port.parse().ok().with_context(bad)?);
    }
    Ok(())
}

fn check_port(text: &str) -> Result<String> {
    add_port(&mut Join::default(), text).map(|()| text.into())
}

fn port_variable(name: &str) -> String {
    let word = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{PORT_VARIABLE_PREFIX}{}", word.to_ascii_uppercase())
}

/// What a member's process gets.
pub fn member_variables(member: &Member) -> Vec<(String, String)> {
    let [component, index, instance] = MEMBER_VARIABLES.map(String::from);
    let number = member.index.map(|index| index.to_string());
    let mut variables = vec![
        (component, member.component.clone()),
        (index, number.unwrap_or_default()),
        (instance, member.instance.clone().unwrap_or_default()),
    ];
    variables.extend(
        member
            .ports
            .iter()
            .map(|(name, port)| (port_variable(name), port.to_string())),
    );
    variables
}

/// Whether it describes one member, and so must not be handed on to another.
pub fn is_member_variable(name: &str) -> bool {
    MEMBER_VARIABLES.contains(&name) || name.starts_with(PORT_VARIABLE_PREFIX)
}
