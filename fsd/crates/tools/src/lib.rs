//! The commands that a container runs. `yarn-sysfs` has them, and so has a small static program for any image.

mod address;
mod child;
mod command;
mod join;
mod member_flags;
mod reader;
mod ready_check;
mod render;
mod template;
mod wait;
mod watch;

pub use command::{Command, run};
pub use member_flags::{MEMBER_VARIABLES, MemberFlags, first_address, parse_port, variables_of};
pub use reader::enclosing_app;
pub use ready_check::ReadyCheck;
