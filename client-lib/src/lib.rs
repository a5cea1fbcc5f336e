//! Read and watch `/hadoop/yarn/sysfs`, and call the yarn-sysfs API.
//!
//! A program in a container uses [`View`]; an ApplicationMaster or a launcher uses [`Client`].
//!
//! ```no_run
//! use std::time::{Duration, Instant};
//! use yarn_sysfs_client::View;
//!
//! let view = View::find()?;
//! let master = view.get_address("am", Instant::now() + Duration::from_secs(60))?;
//! println!("the ApplicationMaster is at {}", master.endpoint());
//! # Ok::<(), yarn_sysfs_client::ViewError>(())
//! ```

mod address;
#[cfg(feature = "tokio")]
mod async_view;
mod client;
mod container_calls;
mod http;
mod ids;
pub mod lenient;
mod member_calls;
mod names;
mod retry;
pub mod service;
mod size;
pub mod text;
mod view;
mod view_error;
mod watch;
pub mod wire;

pub use address::{Address, Endpoint};
#[cfg(feature = "tokio")]
pub use async_view::{AsyncView, AsyncWatcher};
pub use client::{Client, ClientError, DEFAULT_DIR, DIR_VARIABLE, Method, SOCKET_NAME, encode};
pub use ids::{ApplicationId, AttemptId, ContainerId, ParseError};
pub use names::{AddressName, AppId};
pub use service::Service;
pub use size::ByteSize;
pub use view::{Host, VIEW_PATH, VIEW_VARIABLE, View};
pub use view_error::ViewError;
pub use watch::{Change, Watcher};
pub use wire::members::Member;
