//! A client of WebHDFS, on whichever NameNode of a name service is active.

use std::time::Duration;

use reqwest::{Response, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use yarn_sysfs_net::HttpError;
use yarn_sysfs_net::http;

use crate::client::HadoopClient;
use crate::conf::{ConfError, HadoopConf};
use crate::request::Request;
use crate::server_group::ServerGroup;

const NAME_NODE_TIMEOUT: Duration = Duration::from_secs(20);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct WebHdfs {
    client: HadoopClient,
    name_nodes: ServerGroup,
    user: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileStatus {
    pub owner: String,
    /// In octal.
    pub permission: String,
    #[serde(rename = "type")]
    pub kind: FileKind,
    pub length: u64,
    pub modification_time: u64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
}

/// Where a DataNode serves a file. On a secure cluster it holds a delegation token, so it cannot be printed.
pub struct DataLocation(Url);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StatusReply {
    file_status: FileStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct OpenReply {
    location: String,
}

impl WebHdfs {
    /// `authority` is `HOST[:PORT]` or a name service.
    pub fn new(
        client: HadoopClient,
        conf: &HadoopConf,
        authority: &str,
        https: bool,
    ) -> Result<Self, ConfError> {
        let name_nodes = ServerGroup::new(client.clone(), conf.web_hdfs_urls(authority, https)?);
        Ok(Self {
            user: client.account_name().into(),
            client,
            name_nodes,
        })
    }

    /// The name for simple authentication, if not that of the daemon's account.
    pub fn with_user(self, user: Option<String>) -> Self {
        Self {
            user: user.unwrap_or(self.user),
            ..self
        }
    }

    /// `None` if there is no such file.
    pub async fn status(&self, path: &str) -> Result<Option<FileStatus>, HttpError> {
        let reply = self.call::<StatusReply>(path, "GETFILESTATUS").await?;
        Ok(reply.map(|reply| reply.file_status))
    }

    /// `None` if there is no such file.
    pub async fn locate(&self, path: &str) -> Result<Option<DataLocation>, HttpError> {
        let Some(OpenReply { location }) = self.call(path, "OPEN").await? else {
            return Ok(None);
        };
        let url = Url::parse(&location).map_err(|why| HttpError::Nonsense {
            url: http::shown(self.name_nodes.active_url()),
            cause: format!("the DataNode's address is no URL ({why})"),
        })?;
        Ok(Some(DataLocation(url)))
    }

    pub async fn download(&self, DataLocation(url): DataLocation) -> Result<Response, HttpError> {
        let http = self.client.http_for(&url).await?;
        http::send_ok(http.get(url).timeout(DOWNLOAD_TIMEOUT)).await
    }

    async fn call<T: DeserializeOwned>(&self, path: &str, operation: &str) -> Result<Option<T>, HttpError> {
        let route: Vec<_> = ["webhdfs", "v1"]
            .into_iter()
            .chain(path.split('/').skip(1))
            .collect();
        let request = Request::get(&route)
            .query("op", operation)
            .query("noredirect", "true")
            .owned_by(Some(&self.user))
            .timeout(NAME_NODE_TIMEOUT);
        match self
            .name_nodes
            .call(&request, || {}, |body| http::parse_json(&body))
            .await
        {
            Err(HttpError::Refused { exception, .. }) if exception == "FileNotFoundException" => Ok(None),
            reply => reply.map(Some),
        }
    }
}
