//! What every part of the daemon needs: tasks, time, accounts, directories and the store.

pub mod accounts;
pub mod atomic_file;
pub mod backoff;
pub mod dirs;
pub mod host_name;
pub mod lease;
pub mod logging;
pub mod memory_cap;
pub mod mount_table;
mod mutex;
mod pretty_json;
pub mod privileged;
pub mod process_exit;
pub mod quota;
pub mod readable;
pub mod span;
pub mod store;
pub mod task;
pub mod thread;
pub mod time;
pub mod tuning;

pub use mutex::lock;
pub use pretty_json::json;
