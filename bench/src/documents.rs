//! Service documents that can be made again from their version, so that any read can be checked.

use std::fmt::Write;

/// A document, and the files that the daemon derives from it, in the order in which they change.
pub struct Version {
    pub document: String,
    pub hosts: String,
    pub members: String,
    /// The file `members`.
    pub table: String,
}

impl Version {
    /// Each version renames the first container, so every derived file changes.
    ///
    /// A container takes about 260 bytes, as in YARN. The document is padded to `size`.
    pub fn new(version: u64, containers: usize, size: usize) -> Self {
        let mut document = format!(
            r#"{{"version":"{version:010}","name":"shop","components":[{{"name":"web","containers":["#
        );
        let (mut hosts, mut members, mut table) = (String::new(), String::new(), String::new());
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
            writeln!(members, "{hostname}").ok();
            writeln!(table, "web {index} web-{index} {hostname} {ip} READY -").ok();
        }
        document.push_str(r#"]}],"description":""#);
        let letter = char::from(b'a' + (version % 26) as u8);
        document.extend(std::iter::repeat_n(
            letter,
            size.saturating_sub(document.len() + 2),
        ));
        document.push_str("\"}");
        Self {
            document,
            hosts,
            members,
            table,
        }
    }

    /// As many containers as fit in `size` bytes.
    pub fn sized(version: u64, size: usize) -> Self {
        Self::new(version, size / 260, size)
    }

    pub fn files(&self) -> [(&'static str, &str); 4] {
        [
            ("hosts", &self.hosts),
            ("components/web", &self.members),
            ("app.json", &self.document),
            ("service.json", &self.document),
        ]
    }

    /// With the two files that the load generator does not check.
    pub fn all_files(&self) -> [(&'static str, &str); 6] {
        let [hosts, component, app, service] = self.files();
        [
            ("etc-hosts", &self.hosts),
            hosts,
            component,
            ("members", &self.table),
            app,
            service,
        ]
    }
}

/// The version that a document or a derived file comes from.
pub fn version_of(file: &[u8]) -> Option<u64> {
    let digits = file
        .split(|byte| !byte.is_ascii_digit())
        .find(|digits| digits.len() == 10)?;
    str::from_utf8(digits).ok()?.parse().ok()
}
