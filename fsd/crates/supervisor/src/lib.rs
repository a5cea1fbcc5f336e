//! The supervisor process. It holds what must survive, and replaces a child that dies or hangs.
//!
//! It has one thread, parses no document and never calls into the mount, so that little can go wrong in it.

mod channel;
mod child;
mod context;
mod inside_socket;
mod lock;
mod mount;
mod parcel;
mod persistent_fds;
mod poll;
mod progress;
mod restart;
mod role;
mod run;
mod settings;
mod slot;
mod sockets;
mod supervisor;
mod systemd;
mod upgrade;

pub use channel::Command;
pub use context::{ChildContext, Reporter, serve_as};
pub use inside_socket::listen_inside;
pub use role::{Resource, Role};
pub use run::{run, unmount};
pub use settings::{Settings, Sources};
pub use upgrade::request_upgrade;
