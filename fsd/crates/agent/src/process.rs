//! The agent process: the API, the stored state, every source, and the announcer.

use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{oneshot, watch};
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_supervisor::{ChildContext, Command, Resource};
use yarn_sysfs_tree::Announcer;

use crate::config::Sources;
use crate::daemon::Daemon;
use crate::{Extensions, api, metrics};

/// A blocked view or a stalled disk must not hold up the exit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub fn run(mut context: ChildContext<Sources>, mut extensions: Extensions) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_keep_alive(Duration::from_secs(5))
        .build()?;
    let outcome = runtime.block_on(async {
        let config = context.sources.config()?;
        config.use_node_managers_kerberos();
        let announcer = Announcer::new(
            context.take(Resource::WritableMount)?,
            config.dirs().tree_socket(),
        );
        let local = std::os::unix::net::UnixListener::from(context.take(Resource::ApiSocket)?);
        let inside = context.take_if_given(Resource::InsideSocket);
        let remote = context.take_if_given(Resource::TcpSocket);

        let (report_processes, processes) = watch::channel(Vec::new());
        let (retire, mut retired) = oneshot::channel();
        let mut retire = Some(retire);
        let reporter = context.reporter();
        let (runtime, responder) = (tokio::runtime::Handle::current(), reporter.clone());
        context.on_command(move |command| match command {
            Command::Ping { processes } => {
                report_processes.send_replace(processes);
                // The answer has to pass through the runtime, to show that it is not stuck.
                let responder = responder.clone();
                runtime.spawn(async move { responder.alive() });
            }
            Command::Retire | Command::Close => {
                if let Some(retire) = retire.take() {
                    retire.send(()).ok();
                }
            }
        })?;

        let tasks = Tasks::default();
        let monitoring = metrics::service::register(&mut extensions.services);
        let start = async {
            let daemon = Daemon::open(config, announcer, processes, extensions, &tasks).await?;
            monitoring.get_or_init(|| api::monitoring_router(daemon.clone()));
            daemon.start(&tasks).await?;
            anyhow::Ok(daemon)
        };
        let daemon = tokio::select! {
            daemon = start => daemon?,
            _ = &mut retired => return Ok(()),
        };
        let server = api::Server::new(api::router(daemon.clone()), daemon.handover.clone());
        local.set_nonblocking(true)?;
        let connections = daemon.node.limits().connections;
        tasks.spawn(
            "accept local connections",
            server.clone().accept_local(local.try_into()?, connections),
        );
        match api::listen_inside(inside, &daemon.dirs) {
            Ok(listener) => {
                let inside = api::inside_server(server.clone(), daemon.clone());
                tasks.spawn(
                    "accept containers' connections",
                    inside.accept_local(listener, connections / 2),
                );
            }
            // A full or read-only directory must not take the rest of the daemon down.
            Err(error) => {
                tracing::error!(
                    error = format!("{error:#}"),
                    "Docker's containers cannot call the daemon"
                )
            }
        }
        if let Some((listener, network)) = remote.map(tcp_listener).transpose()?.zip(daemon.tables.network())
        {
            tasks.spawn(
                "accept TCP connections",
                api::accept_tcp(listener, network.clone(), daemon.tables.clone(), server),
            );
        }
        reporter.ready(crate::release());

        tokio::select! {
            _ = retired => {
                let close = tokio::time::timeout(CLOSE_TIMEOUT, daemon.node.close());
                let _ = tokio::join!(daemon.handover.finish(), close);
            }
            failure = tasks.failure() => return Err(failure.into()),
        }
        Ok(())
    });
    // An announcement that a frozen reader blocks must not hold up the exit. The successor redoes it.
    runtime.shutdown_background();
    outcome
}

fn tcp_listener(socket: OwnedFd) -> std::io::Result<tokio::net::TcpListener> {
    let listener = std::net::TcpListener::from(socket);
    listener.set_nonblocking(true)?;
    listener.try_into()
}
