//! What every part of the daemon needs: tasks, time, accounts, directories and output.

pub mod accounts;
pub mod atomic_file;
pub mod backoff;
pub mod dirs;
pub mod free_port;
pub mod host_name;
pub mod logging;
pub mod member_address;
pub mod memory_cap;
mod missing;
mod mutex;
pub mod output;
mod pretty_json;
pub mod quota;
pub mod readable;
pub mod span;
pub mod table;
pub mod task;
pub mod term_targets;
pub mod thread;
pub mod time;
pub mod tuning;

pub use missing::unless_missing;
pub use mutex::lock;
pub use pretty_json::json;
