//! Stock Hadoop from outside: its site files, and clients of its REST APIs.
//!
//! `node_manager`, `resource_manager` and `web_hdfs` know the routes. Each describes a `request`,
//! and hands it to a `server_group`, which does the failover. That sends it through the one
//! `client`, which adds the credentials: a name, or by `spnego` a ticket from `kerberos`.

pub mod admin_acl;
mod attempts;
pub mod client;
pub mod conf;
mod file;
pub mod health;
pub mod kerberos;
mod machine;
pub mod node_manager;
pub mod plugin;
pub mod replies;
mod request;
pub mod resource_manager;
pub mod scheduler;
pub mod scheduler_replies;
mod server_group;
mod spnego;
pub mod web_hdfs;
