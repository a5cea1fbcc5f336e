//! Auxiliary services, run from a manifest that is reloaded live.
//!
//! `sources` reads the manifest into `desired`, and `plan` turns that into a goal for each service.
//! The service's `controller` reaches the goal with one of the `kinds`, and reports to the `status_hub`.
//! That feeds `aux-services.json` and the NodeManager's `relay`s. What the relays say comes in as `events`.
//!
//! An embedding program implements [`AuxService`] and adds it to the [`ServiceClasses`].

mod archive;
pub mod check;
mod config;
mod context;
mod controller;
mod desired;
mod dirs;
mod event;
mod events;
mod files;
mod hadoop_status;
mod host;
mod instance;
mod kinds;
mod manifest;
mod node_backend;
mod plan;
pub mod probe;
pub mod relay;
mod service;
mod services;
mod sources;
mod status_hub;
mod storage;
mod user;
mod watcher;

pub use async_trait::async_trait;

pub use self::config::Config;
pub use self::desired::Wanted;
pub use self::event::{Container, Event, ServiceData};
pub use self::host::{Host, YarnAccess};
pub use self::manifest::ServiceName;
pub use self::service::{Audience, AuxService, ServiceClasses, ServiceContext};
pub use self::services::{AuxServices, PutError};
