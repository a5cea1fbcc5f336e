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
mod host;
mod launch;
mod log;
mod mount_point;
pub mod mount_table;
pub mod mounts;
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
pub use error::{Error, POLICY_FILE, SetupError, StepError};
pub use namespace::{enter_mount_namespace, enter_user_namespace, within_mounts_of};
pub use op::{Launch, Op, Packets, Qdisc, ViewOptions};
pub use paths::is_beneath;
pub use policy::{Policy, installed_launcher};
pub use renew::is_view_dead;
pub use sys::shed_inheritance;
pub use users::find_user;
pub use view::{mount_self, open_part, rehearse_view};
pub use yarn_sysfs_process::{Process, ProcessHandle};
