//! The whole `yarn-sysfs` command, with one more in-process auxiliary service.
//!
//! Run it as `embedded-aux-service daemon --manifest FILE`, with this in the file:
//!
//! ```json
//! {"services": [{"name": "roll_call", "configuration": {"properties":
//!   {"class.name": "example.RollCall", "listen": "127.0.0.1:7070"}}}]}
//! ```
//!
//! Each connection to that port gets the node's applications, one a line.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use yarn_sysfs::Extensions;
use yarn_sysfs::aux_services::{AuxService, Event, ServiceContext, async_trait};

struct RollCall {
    address: SocketAddr,
    apps: watch::Sender<BTreeSet<String>>,
    server: Mutex<JoinSet<std::io::Result<()>>>,
}

impl RollCall {
    /// An error here shows in status, and leaves an older version running.
    fn new(context: &ServiceContext) -> Result<Self> {
        let listen = context.property("listen").context("set the property listen")?;
        let address = listen
            .parse()
            .with_context(|| format!("listen is {listen:?}, not IP:PORT"))?;
        Ok(Self {
            address,
            apps: watch::Sender::default(),
            server: Mutex::default(),
        })
    }
}

#[async_trait]
impl AuxService for RollCall {
    fn on_event(&self, event: &Event) {
        self.apps.send_modify(|apps| match event {
            Event::ApplicationStarted { app, .. } => drop(apps.insert(app.to_string())),
            Event::ApplicationEnded { app, .. } => drop(apps.remove(app.as_str())),
            _ => {}
        });
    }

    async fn start(&self) -> Result<()> {
        let (listener, apps) = (TcpListener::bind(self.address).await?, self.apps.subscribe());
        self.server.lock().await.spawn(async move {
            loop {
                let (mut client, _) = listener.accept().await?;
                let roll: String = apps.borrow().iter().map(|app| format!("{app}\n")).collect();
                tokio::spawn(async move { client.write_all(roll.as_bytes()).await });
            }
        });
        Ok(())
    }

    /// YARN gives this to containers, in base64, as `NM_AUX_SERVICE_roll_call`.
    fn metadata(&self) -> Vec<u8> {
        self.address.to_string().into_bytes()
    }

    async fn failure(&self) -> anyhow::Error {
        anyhow::anyhow!(
            "the listener ended: {:?}",
            self.server.lock().await.join_next().await
        )
    }

    async fn stop(&self) {
        self.server.lock().await.shutdown().await;
    }
}

fn main() -> ExitCode {
    let mut extensions = Extensions::default();
    extensions.services.register("example.RollCall", RollCall::new);
    yarn_sysfs::main(extensions)
}
