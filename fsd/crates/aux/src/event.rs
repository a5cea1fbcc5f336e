//! What services are told. The JSON form is what relays send, and what programs read.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::AppId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Comes again, with `data`, when the application sends this service its service data.
    #[non_exhaustive]
    ApplicationStarted {
        app: AppId,
        user: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        data: Option<ServiceData>,
    },
    #[non_exhaustive]
    ApplicationEnded {
        app: AppId,
    },
    ContainerStarted(Container),
    ContainerEnded(Container),
}

impl Event {
    pub fn app(&self) -> &AppId {
        match self {
            Self::ApplicationStarted { app, .. } | Self::ApplicationEnded { app } => app,
            Self::ContainerStarted(container) | Self::ContainerEnded(container) => &container.app,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Container {
    pub app: AppId,
    #[serde(rename = "container")]
    pub id: String,
    pub user: String,
    /// Whether it is the ApplicationMaster's.
    #[serde(default)]
    pub master: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vcores: Option<u32>,
}

/// Bytes that an application addresses to one service. They hold job secrets, so `Debug` hides them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ServiceData(Vec<u8>);

impl ServiceData {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl TryFrom<String> for ServiceData {
    type Error = &'static str;

    fn try_from(base64: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD
            .decode(base64)
            .map(Self)
            .map_err(|_| "data is not base64")
    }
}

impl From<ServiceData> for String {
    fn from(data: ServiceData) -> Self {
        BASE64_STANDARD.encode(data.0)
    }
}

impl fmt::Debug for ServiceData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ServiceData({} bytes)", self.0.len())
    }
}
