//! Shapes egress with `tc` and classifies packets with `nft`, both run by absolute path with no shell.
//!
//! Class 1 is the link, class 2 all other traffic, and class 3 the parent of the containers' classes.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::error::StepError;
use crate::op::{Op, Packets, Qdisc};

/// Returns the operation that undoes this, if it added the qdisc.
pub fn add_qdisc(qdisc: &Qdisc, total: u64, containers: u64) -> Result<Option<Op>, StepError> {
    let (interface, major) = (&qdisc.interface, qdisc.major());
    // `add` replaces only the kernel's default qdisc, and fails on any that somebody has set up.
    let added = tc(&format!(
        "qdisc add dev {interface} root handle {major:x}: htb default 2\n"
    ));
    let undo = match added {
        Ok(_) => Some(Op::RemoveQdisc { qdisc: qdisc.clone() }),
        Err(_) if is_ours(qdisc)? => None,
        Err(error) => return Err(StepError::ForeignQdisc(error.into(), interface.clone())),
    };
    let others = if total > containers {
        total - containers
    } else {
        total
    };
    let classes = [
        (1, 0, total, total),
        (2, 1, others, total),
        (3, 1, containers, containers),
    ];
    let result = tc(&classes
        .map(|(class, parent, rate, ceil)| class_line(qdisc, class, parent, rate, ceil))
        .concat());
    if result.is_err() && undo.is_some() {
        remove_qdisc(qdisc)?;
    }
    result.map(|_| undo)
}

pub fn remove_qdisc(qdisc: &Qdisc) -> Result<(), StepError> {
    if is_ours(qdisc)? {
        tc(&format!(
            "qdisc del dev {} root handle {:x}:\n",
            qdisc.interface,
            qdisc.major()
        ))?;
    }
    Ok(())
}

pub fn has_class(qdisc: &Qdisc, class: u16) -> Result<bool, StepError> {
    let shown = tc(&format!(
        "class show dev {} classid {:x}:{class:x}\n",
        qdisc.interface,
        qdisc.major()
    ))?;
    Ok(!shown.trim().is_empty())
}

pub fn set_class(
    qdisc: &Qdisc,
    class: u16,
    rate: u64,
    ceiling: u64,
    packets: &Packets,
) -> Result<(), StepError> {
    let matches = match packets {
        Packets::NetCls => format!("meta cgroup {}", qdisc.class_id(class)),
        Packets::Cgroup { cgroup, level } => {
            let path = cgroup
                .strip_prefix("/sys/fs/cgroup")
                .map_err(|_| StepError::MatchCgroup(cgroup.clone()))?;
            format!("socket cgroupv2 level {level} \"{}\"", path.display())
        }
    };
    let (table, major) = (table(qdisc, class), qdisc.major());
    nft(&format!(
        "table {table}\ndelete table {table}\ntable {table} {{\n chain output {{\n \
         type filter hook output priority 0\n {matches} meta priority set {major:x}:{class:x}\n }}\n}}\n"
    ))
    .map_err(|error| match (error, packets) {
        (StepError::ToolFailed(tool, said), Packets::Cgroup { .. }) if said.contains("not supported") => {
            StepError::ToolFailed(tool, format!("{said}; shaping on cgroup v2 needs Linux 5.13"))
        }
        (error, _) => error,
    })?;
    // Last, so that a failure leaves a running container's rate as it was.
    tc(&class_line(qdisc, class, 3, rate, ceiling)).map(drop)
}

pub fn remove_class(qdisc: &Qdisc, class: u16) -> Result<(), StepError> {
    // Declaring the table first makes deleting it succeed whether or not it was there.
    nft(&format!("table {0}\ndelete table {0}\n", table(qdisc, class)))?;
    if is_ours(qdisc)? && has_class(qdisc, class)? {
        tc(&format!(
            "class del dev {} classid {:x}:{class:x}\n",
            qdisc.interface,
            qdisc.major()
        ))?;
    }
    Ok(())
}

fn is_ours(qdisc: &Qdisc) -> Result<bool, StepError> {
    let shown = tc(&format!("qdisc show dev {} root\n", qdisc.interface))?;
    Ok(shown.starts_with(&format!("qdisc htb {:x}: ", qdisc.major())))
}

fn class_line(qdisc: &Qdisc, class: u16, parent: u16, rate: u64, ceiling: u64) -> String {
    let (interface, major) = (&qdisc.interface, qdisc.major());
    // A bucket of 10 ms keeps the rate when timers fire late, as they do on a busy node.
    let burst = (ceiling / 800).clamp(1600, 1 << 26);
    format!(
        "class replace dev {interface} parent {major:x}:{parent:x} classid {major:x}:{class:x} \
         htb rate {rate}bit ceil {ceiling}bit burst {burst} cburst {burst} quantum 60000\n"
    )
}

fn table(qdisc: &Qdisc, class: u16) -> String {
    format!("inet yarn_sysfs_{:x}", qdisc.class_id(class))
}

fn tc(script: &str) -> Result<String, StepError> {
    run("tc", "-batch", script)
}

fn nft(script: &str) -> Result<String, StepError> {
    run("nft", "-f", script)
}

fn run(name: &'static str, script_flag: &str, script: &str) -> Result<String, StepError> {
    let program = ["/usr/sbin", "/sbin", "/usr/bin"].map(|dir| Path::new(dir).join(name));
    let program = program.iter().find(|path| path.exists());
    let program = program.ok_or(StepError::FindTool(name))?;
    let mut command = Command::new(program);
    command.args([script_flag, "-"]).env_clear().current_dir("/");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| StepError::StartTool(name, error))?;
    let sent = child
        .stdin
        .take()
        .map(|mut input| input.write_all(script.as_bytes()));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let first_line = said.lines().next().unwrap_or_default();
        return Err(StepError::ToolFailed(name, first_line.into()));
    }
    sent.transpose()?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
