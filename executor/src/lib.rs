//! The only code of yarn-sysfs that needs root: mounts, cgroups, traffic control and launching.
//!
//! A caller describes what it wants as a batch of [`Op`]s. A root daemon passes the batch to
//! [`execute`]. Any other passes it to [`invoke`], which runs the same code in the setuid binary under
//! a [`Policy`]. To audit it, read `main`, `policy`, `op`, `validate` and `batch`, then the
//! modules that `batch` calls.

mod authority;
mod batch;
mod cgroup;
mod channel;
mod credentials;
mod error;
mod fuse;
pub mod fuse_mount;
mod host;
mod launch;
mod log;
pub mod mount_table;
mod namespace;
mod op;
mod paths;
mod policy;
pub mod privileged;
mod renew;
mod sys;
mod traffic;
mod users;
mod validate;
mod view;

pub use authority::Authority;
pub use batch::{check_batch, execute};
pub use channel::{command, invoke, request, serve};
pub use credentials::Credentials;
pub use error::Error;
pub use namespace::{enter_mount_namespace, enter_user_namespace};
pub use op::{Launch, Op, Packets, Qdisc, ViewOptions};
pub use paths::is_beneath;
pub use policy::{POLICY_FILE, Policy, installed_launcher};
pub use renew::is_view_dead;
pub use sys::shed_inheritance;
pub use users::find_user;
pub use view::rehearse_view;
pub use yarn_sysfs_process::Process;
