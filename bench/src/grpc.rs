//! One blocking gRPC connection, with or without TLS.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use h2::client::SendRequest;
use h2::{RecvStream, SendStream};
use prost::Message;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;

/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;

pub struct Connection {
    requests: SendRequest<Bytes>,
    runtime: Runtime,
}

/// A call that is under way.
pub struct Call {
    _requests: SendStream<Bytes>,
    replies: RecvStream,
    received: BytesMut,
}

impl Connection {
    pub fn open(port: u16, tls: Option<&Arc<ClientConfig>>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let requests = runtime.block_on(async {
            let socket = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
            socket.set_nodelay(true)?;
            let Some(tls) = tls else {
                return shake_hands(socket).await;
            };
            let connector = TlsConnector::from(tls.clone());
            shake_hands(connector.connect("127.0.0.1".try_into()?, socket).await?).await
        })?;
        Ok(Self { requests, runtime })
    }

    pub fn call<Reply: Message + Default>(&self, method: &str, request: &impl Message) -> Result<Reply> {
        self.next(&mut self.start(method, request, true)?)
    }

    pub fn start(&self, method: &str, request: &impl Message, is_last: bool) -> Result<Call> {
        let head = http::Request::post(format!("http://127.0.0.1/{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        let mut ready = self.runtime.block_on(self.requests.clone().ready())?;
        let (response, mut requests) = ready.send_request(head, false)?;
        let length = (request.encoded_len() as u32).to_be_bytes();
        let framed = [&[0][..], &length, &request.encode_to_vec()].concat();
        requests.send_data(framed.into(), is_last)?;
        let response = self.runtime.block_on(response)?;
        let status = response.status();
        ensure!(status.is_success(), "{method} answered {status}");
        Ok(Call {
            _requests: requests,
            replies: response.into_body(),
            received: BytesMut::new(),
        })
    }

    pub fn next<Reply: Message + Default>(&self, call: &mut Call) -> Result<Reply> {
        loop {
            let length = call
                .received
                .get(1..PREFIX_BYTES)
                .map(|mut it| it.get_u32() as usize);
            if let Some(length) = length.filter(|length| call.received.len() >= PREFIX_BYTES + length) {
                call.received.advance(PREFIX_BYTES);
                return Ok(Reply::decode(call.received.split_to(length))?);
            }
            let data = self.runtime.block_on(call.replies.data());
            let data = data.context("the server refused the call")??;
            call.replies.flow_control().release_capacity(data.len())?;
            call.received.extend(data);
        }
    }
}

async fn shake_hands(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<SendRequest<Bytes>> {
    let (requests, connection) = h2::client::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(requests)
}
