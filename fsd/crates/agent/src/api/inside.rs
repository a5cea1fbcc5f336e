//! The socket that Docker's containers get. A uid means nothing there, since any of them may be root.
//!
//! A caller is known by the view that it has mounted. It may use that application's members and addresses, and no more.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use tokio::net::UnixListener;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::VIEW_PATH;
use yarn_sysfs_cluster::members::ViewMount;
use yarn_sysfs_node::{Caller, NodeError};

use super::caller::Identified;
use super::error::ApiError;
use super::server::Server;
use crate::daemon::Daemon;

/// `given` is the supervisor's socket. It has none during an upgrade from 0.2.0, or if it could not make one.
pub fn listen(given: Option<OwnedFd>, dirs: &Dirs) -> Result<UnixListener> {
    let socket = given.map_or_else(|| yarn_sysfs_supervisor::listen_inside(dirs), Ok)?;
    let listener = std::os::unix::net::UnixListener::from(socket);
    listener.set_nonblocking(true)?;
    Ok(listener.try_into()?)
}

pub fn server(mut server: Server, daemon: Arc<Daemon>) -> Server {
    server.router = server
        .router
        .layer(middleware::from_fn_with_state(daemon, confine));
    server
}

async fn confine(
    State(daemon): State<Arc<Daemon>>,
    Identified(peer): Identified,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let tree = daemon.dirs.mount();
    let find = move || {
        peer.pid
            .map_or(io::Result::Ok(None), |pid| ViewMount::of(pid, &tree))
    };
    let found = off_thread(find)
        .await
        .map_err(|error| ApiError::unavailable(format!("cannot identify the caller: {error}")))?;
    let view =
        found.ok_or_else(|| ApiError::forbidden(format!("the caller has no live view at {VIEW_PATH}")))?;
    let is_allowed = match request.uri().path().split('/').collect::<Vec<_>>()[..] {
        ["", "handshake"] => true,
        ["", "v1", "apps", app, "members" | "addresses", ..] => app == view.app.as_str(),
        _ => false,
    };
    if !is_allowed {
        return Err(ApiError::forbidden(format!(
            "this container may use only the members and addresses of {}",
            view.app
        )));
    }
    let app = daemon
        .node
        .app(&view.app)
        .ok_or_else(|| NodeError::NoSuchApp(view.app.clone()))?;
    request.extensions_mut().insert(Caller {
        uid: app.owner.uid,
        pid: peer.pid,
        is_admin: false,
    });
    request.extensions_mut().insert(view);
    Ok(next.run(request).await)
}
