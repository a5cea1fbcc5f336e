//! A ResourceManager and any number of NodeManagers, on one port of every loopback address.
//!
//! Every node has the same applications, and their masters start on node 0.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::Result;
use serde_json::{Value, json};
use yarn_sysfs_client::AppId;

pub fn host(node: usize) -> Ipv4Addr {
    Ipv4Addr::new(127, 1, (node / 250) as u8, (node % 250) as u8 + 1)
}

pub fn app(number: usize) -> AppId {
    format!("application_1700000000000_{:04}", number + 1)
        .parse()
        .expect("it is an id")
}

#[derive(Clone)]
pub struct StandInYarn {
    port: u16,
    nodes: usize,
    apps: usize,
    attempt: Arc<AtomicUsize>,
}

impl StandInYarn {
    /// It lasts as long as the process. The benchmark's network namespace has only loopback.
    pub fn start(nodes: usize, apps: usize) -> Result<Self> {
        let listener = TcpListener::bind("0.0.0.0:0")?;
        let yarn = Self {
            port: listener.local_addr()?.port(),
            nodes,
            apps,
            attempt: Arc::new(1.into()),
        };
        let server = yarn.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.serve(&stream));
            }
        });
        Ok(yarn)
    }

    /// Starts the next attempt of every application, on the next node. Returns its number and that node.
    pub fn move_masters(&self) -> (usize, usize) {
        let attempt = self.attempt.fetch_add(1, SeqCst) + 1;
        (attempt, self.node_of(attempt))
    }

    fn node_of(&self, attempt: usize) -> usize {
        (attempt - 1) % self.nodes
    }

    pub fn write_site(&self, dir: &Path, node: usize) -> Result<()> {
        let address = |server, host| {
            let port = self.port;
            format!(
                "<property><name>yarn.{server}.webapp.address</name><value>{host}:{port}</value></property>"
            )
        };
        let servers = address("resourcemanager", Ipv4Addr::LOCALHOST) + &address("nodemanager", host(node));
        Ok(std::fs::write(
            dir.join("yarn-site.xml"),
            format!("<configuration>{servers}</configuration>"),
        )?)
    }

    fn serve(&self, mut stream: &TcpStream) -> Result<()> {
        let (own_host, mut lines) = (stream.local_addr()?.ip(), BufReader::new(stream).lines());
        while let Some(request) = lines.next().transpose()? {
            while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
            let path = request.split([' ', '?']).nth(1).unwrap_or_default();
            let body = self.answer(path, &own_host.to_string()).to_string();
            stream.write_all(
                format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
            )?;
        }
        Ok(())
    }

    fn answer(&self, path: &str, own_host: &str) -> Value {
        let attempt = self.attempt.load(SeqCst);
        let (master_host, node_id) = (host(self.node_of(attempt)), |node| {
            format!("{}:45454", host(node))
        });
        let report = |number: usize| {
            let master = format!("container_1700000000000_{:04}_{attempt:02}_000001", number + 1);
            let containers = Vec::from_iter((own_host == master_host.to_string()).then_some(&master));
            json!({
                "id": app(number), "user": "root", "state": "RUNNING", "startedTime": 1, "containerids": containers,
                "masterNodeId": node_id(self.node_of(attempt)), "amContainerLogs": format!("/logs/{master}/root"),
            })
        };
        let node = |number| {
            let host = host(number);
            json!({"id": format!("{host}:45454"), "nodeHostName": host, "state": "RUNNING", "version": "3.4.2"})
        };
        let last = path.rsplit('/').next().unwrap_or_default();
        match (last, (0..self.apps).find(|number| app(*number).as_str() == last)) {
            (_, Some(number)) => json!({"app": report(number)}),
            ("apps", _) => json!({"apps": {"app": Vec::from_iter((0..self.apps).map(report))}}),
            ("nodes", _) => json!({"nodes": {"node": Vec::from_iter((0..self.nodes).map(node))}}),
            ("appattempts", _) => {
                let earlier = (1..attempt).map(|id| json!({"id": id, "nodeId": node_id(self.node_of(id))}));
                json!({"appAttempts": {"appAttempt": Vec::from_iter(earlier)}})
            }
            ("containers", _) => {
                let containers = (0..self.nodes).map(|node| json!({"assignedNodeId": node_id(node)}));
                json!({"container": Vec::from_iter(containers)})
            }
            ("info", _) => json!({"nodeInfo": {"id": format!("{own_host}:45454")}}),
            _ => json!({"clusterMetrics": {}}),
        }
    }
}
