//! A one-node etcd with its data on the same disk as ours, used through its native gRPC API.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use h2::{RecvStream, SendStream};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::documents::{Arrivals, version_of};
use crate::rig::{self, Process};

const ADDRESS: &str = "127.0.0.1:2379";

pub struct Etcd {
    _process: Process,
    _dir: TempDir,
}

/// Writes one key.
pub struct Writer(Connection, &'static str);

impl Etcd {
    pub fn start() -> Result<Self> {
        let dir = rig::scratch()?;
        let mut command = Command::new("etcd");
        command
            .arg("--data-dir")
            .arg(dir.path().join("data"))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self {
            _process: Process(command.spawn().context("cannot run etcd")?),
            _dir: dir,
        })
    }

    /// A key's writer, and what its watcher hears.
    pub fn key(&self, key: &'static str) -> Result<(Writer, Arrivals)> {
        let mut writer = Writer(rig::wait_until("etcd", || Connection::open().ok())?, key);
        writer.put("{}")?;

        let mut watcher = Connection::open()?;
        let (requests, mut events) =
            watcher.call("Watch/Watch", &field(1, &field(1, key.as_bytes())), false)?;
        // The first message says that the watch exists.
        watcher.message(&mut events)?;
        let (arrived, arrivals) = mpsc::channel();
        std::thread::spawn(move || -> Result<()> {
            let _open = requests;
            loop {
                let event = watcher.message(&mut events)?;
                let at = Instant::now();
                arrived.send((version_of(&event), at))?;
            }
        });
        Ok((writer, arrivals))
    }
}

impl Writer {
    pub fn put(&mut self, value: &str) -> Result<()> {
        let (_, mut reply) = self.0.call(
            "KV/Put",
            &[field(1, self.1.as_bytes()), field(2, value.as_bytes())].concat(),
            true,
        )?;
        self.0.message(&mut reply).map(drop)
    }
}

/// A length-delimited protobuf field, which is the only kind that these calls need.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let (mut encoded, mut length) = (vec![number << 3 | 2], bytes.len());
    while length >= 0x80 {
        encoded.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&encoded[..], &[length as u8], bytes].concat()
}

struct Connection {
    requests: SendRequest<Bytes>,
    runtime: Runtime,
}

impl Connection {
    fn open() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let socket = runtime.block_on(tokio::net::TcpStream::connect(ADDRESS))?;
        socket.set_nodelay(true)?;
        let (requests, connection) = runtime.block_on(h2::client::handshake(socket))?;
        runtime.spawn(connection);
        Ok(Self { requests, runtime })
    }

    fn call(
        &mut self,
        method: &str,
        message: &[u8],
        is_last: bool,
    ) -> Result<(SendStream<Bytes>, RecvStream)> {
        let request = http::Request::post(format!("http://{ADDRESS}/etcdserverpb.{method}"));
        let request = request
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        let (response, mut stream) = self
            .runtime
            .block_on(self.requests.clone().ready())?
            .send_request(request, false)?;
        stream.send_data(
            [&[0][..], &(message.len() as u32).to_be_bytes(), message]
                .concat()
                .into(),
            is_last,
        )?;
        let response = self.runtime.block_on(response)?;
        ensure!(
            response.status().is_success(),
            "etcd answered {}",
            response.status()
        );
        Ok((stream, response.into_body()))
    }

    fn message(&self, stream: &mut RecvStream) -> Result<Vec<u8>> {
        let mut frame = Vec::new();
        let length = |frame: &[u8]| Some(5 + u32::from_be_bytes(frame.get(1..5)?.try_into().ok()?) as usize);
        while length(&frame).is_none_or(|length| frame.len() < length) {
            let data = self
                .runtime
                .block_on(stream.data())
                .context("etcd refused the call")??;
            stream.flow_control().release_capacity(data.len())?;
            frame.extend(data);
        }
        Ok(frame)
    }
}
