//! Service documents that can be made again from their version, so that any read can be checked.

use std::fmt::Write;

/// A document, and the `hosts` that the daemon derives from it.
pub struct Version {
    pub document: String,
    pub hosts: String,
}

impl Version {
    /// Each version renames the first container, so every derived file changes.
    ///
    /// A container takes about 260 bytes, as in YARN. The document is padded to `size`.
    pub fn new(version: u64, containers: usize, size: usize) -> Self {
        let mut document = format!(
            r#"{{"version":"{version:010}","name":"shop","components":[{{"name":"web","containers":["#
        );
        let mut hosts = String::new();
        for index in 0..containers {
            let hostname = if index == 0 {
                format!("v{version:010}.example")
            } else {
                format!("web-{index}.shop.example")
            };
            let ip = format!(
                "10.{}.{}.{}",
                100 + index / 10_000,
                100 + index / 100 % 100,
                100 + index % 100
            );
            let comma = if index == 0 { "" } else { "," };
            write!(
                document,
                r#"{comma}{{"id":"container_e03_1700000000000_0007_01_{index:06}","launch_time":1700000050000,"ip":"{ip}","hostname":"{hostname}","bare_host":"node{:03}.rack.cluster.example","state":"READY","component_instance_name":"web-{index}"}}"#,
                index % 500
            )
            .ok();
            writeln!(hosts, "{ip} {hostname} web-{index}").ok();
        }
        document.push_str(r#"]}],"description":""#);
        let letter = char::from(b'a' + (version % 26) as u8);
        document.extend(std::iter::repeat_n(
            letter,
            size.saturating_sub(document.len() + 2),
        ));
        document.push_str("\"}");
        Self { document, hosts }
    }

    /// As many containers as fit in `size` bytes.
    pub fn sized(version: u64, size: usize) -> Self {
        Self::new(version, size / 260, size)
    }
}

/// The version that a document or a derived file comes from.
pub fn version_of(file: &[u8]) -> Option<u64> {
    let digits = file
        .split(|byte| !byte.is_ascii_digit())
        .find(|digits| digits.len() == 10)?;
    str::from_utf8(digits).ok()?.parse().ok()
}
