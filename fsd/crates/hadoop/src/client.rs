//! The one client of Hadoop's web servers, and the one place that adds credentials to a request.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::unistd::Uid;
use reqwest::header::{AUTHORIZATION, COOKIE};
use reqwest::{Client, Response, Url};
use tokio::sync::OnceCell;
use yarn_sysfs_base::accounts;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_net::HttpError;
use yarn_sysfs_net::http;

use crate::admin_acl::AdminAcl;
use crate::conf::HadoopConf;
use crate::kerberos::{self, Kerberos};
use crate::request::{Identity, Request};
use crate::spnego::{self, Session};

/// What the daemon's config says about reaching Hadoop.
#[derive(Clone, Debug)]
pub struct ClientSettings {
    /// What certificates are checked against. By default, the system's trust store.
    pub ca_file: Option<PathBuf>,
    /// The name for YARN's simple authentication. By default, that of the daemon's account.
    pub user: Option<String>,
    /// By default, the NodeManager's. `_HOST` stands for this machine.
    pub principal: Option<String>,
    /// By default, the NodeManager's.
    pub keytab: Option<PathBuf>,
    pub request_timeout: Duration,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct HadoopClient(Arc<Shared>);

struct Shared {
    settings: ClientSettings,
    account_name: String,
    plain: Client,
    /// Made when it is first needed, because a trust store takes time and memory.
    tls: OnceCell<Client>,
    kerberos: Kerberos,
    /// By the server's root. Only servers that the site files or the manifest name are here.
    sessions: Mutex<HashMap<Url, Arc<Session>>>,
    admin_acl: AdminAcl,
}

impl HadoopClient {
    /// Reads files and looks up the daemon's account. It connects to nothing.
    pub fn new(conf: &HadoopConf, settings: ClientSettings) -> Result<Self, HttpError> {
        // Where YARN is sure to need it, a bad CA file is better reported now.
        let tls = conf.uses_https().then(|| tls_client(&settings)).transpose()?;
        let login = kerberos::Settings::new(conf, settings.principal.clone(), settings.keytab.clone());
        Ok(Self(Arc::new(Shared {
            kerberos: Kerberos::new(login, settings.request_timeout),
            sessions: Mutex::default(),
            admin_acl: AdminAcl::new(conf),
            account_name: accounts::label_blocking(Uid::effective().as_raw()),
            plain: http::build_plain(settings.request_timeout)?,
            tls: OnceCell::new_with(tls),
            settings,
        })))
    }

    pub(crate) fn account_name(&self) -> &str {
        &self.0.account_name
    }

    /// The name that YARN's simple authentication is given.
    pub fn simple_user(&self) -> &str {
        self.0.settings.user.as_deref().unwrap_or(self.account_name())
    }

    pub fn kerberos(&self) -> &Kerberos {
        &self.0.kerberos
    }

    pub fn admin_acl(&self) -> &AdminAcl {
        &self.0.admin_acl
    }

    /// Who the server at `root` takes the daemon for, if it has accepted a ticket.
    pub fn kerberos_user_at(&self, root: &Url) -> Option<String> {
        self.session(root).user()
    }

    /// Who the server at `root` takes the daemon for. That is certain only once it has answered.
    pub fn user_at(&self, root: &Url) -> String {
        self.kerberos_user_at(root)
            .unwrap_or_else(|| self.simple_user().into())
    }

    /// Sends `request` to the server at `root`. Any status is a success, except a failure to log in.
    ///
    /// Each server decides for itself whether it wants Kerberos, whatever the site files say.
    pub(crate) async fn send(&self, root: &Url, request: &Request) -> Result<Response, HttpError> {
        let (http, session) = (self.http_for(root).await?, self.session(root));
        let with_kerberos = || {
            request
                .to(http, root)
                .query(self.kerberos_query(request).as_slice())
        };
        let first = match session.cookie() {
            Some(cookie) => with_kerberos().header(COOKIE, cookie),
            None => request.to(http, root).query(&[self.simple_query(request)]),
        };
        let response = http::send(first).await?;
        session.learn(&response);
        if !spnego::is_challenge(&response) {
            return Ok(response);
        }
        let url = http::shown(response.url());
        let failed = |cause| HttpError::Kerberos {
            url: url.clone(),
            cause: Box::new(cause),
        };
        let answer = session.answer(self.kerberos(), root).await.map_err(failed)?;
        let response = http::send(with_kerberos().header(AUTHORIZATION, answer)).await?;
        session.conclude(self.kerberos(), response).await.map_err(failed)
    }

    fn simple_query<'a>(&'a self, request: &'a Request) -> (&'static str, &'a str) {
        match &request.identity {
            Identity::Daemon => ("user.name", self.simple_user()),
            Identity::Owner(user) | Identity::Proxy(user) => ("user.name", user),
        }
    }

    fn kerberos_query<'a>(&'a self, request: &'a Request) -> Option<(&'static str, &'a str)> {
        match &request.identity {
            // Kerberos ignores it. A server that went back to simple authentication would
            // otherwise take the daemon for an anonymous user, and say nothing.
            Identity::Daemon => Some(self.simple_query(request)),
            Identity::Owner(_) => None,
            Identity::Proxy(user) => Some(("doAs", user)),
        }
    }

    fn session(&self, root: &Url) -> Arc<Session> {
        lock(&self.0.sessions).entry(root.clone()).or_default().clone()
    }

    pub(crate) async fn http_for(&self, url: &Url) -> Result<&Client, HttpError> {
        if url.scheme() != "https" {
            return Ok(&self.0.plain);
        }
        let build = || {
            let settings = self.0.settings.clone();
            off_thread(move || tls_client(&settings))
        };
        self.0.tls.get_or_try_init(build).await
    }
}

fn tls_client(settings: &ClientSettings) -> Result<Client, HttpError> {
    http::build(settings.ca_file.as_deref(), settings.request_timeout)
}
