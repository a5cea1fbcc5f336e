//! What the wrapper and its hooks ask of the daemon for one container.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::containers::{ContainerKind, NewContainer};
use yarn_sysfs_client::wire::drain::DrainReport;
use yarn_sysfs_client::wire::health::Health;
use yarn_sysfs_client::wire::{AppInfo, codes};
use yarn_sysfs_client::{AppId, Client, Method};

use super::request::{Identity, Origin};

const DAEMON_TIMEOUT: Duration = Duration::from_secs(30);
/// Long enough for the daemon to poll the NodeManager a few times.
const YARN_APP_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(50);

pub(super) struct Admission<'a> {
    dirs: &'a Dirs,
    client: Client,
    pub follows_yarn: bool,
}

impl<'a> Admission<'a> {
    pub fn begin(dirs: &'a Dirs) -> Result<Self> {
        let client = dirs.client().with_timeout(DAEMON_TIMEOUT);
        let Health { follows_yarn, .. } = client.get("/v1/health")?;
        Ok(Self {
            dirs,
            client,
            follows_yarn,
        })
    }

    /// Whether YARN placed the container here. YARN has then been told of any drain.
    fn is_granted(&self, identity: &Identity) -> bool {
        self.follows_yarn && matches!(identity.origin, Origin::Yarn | Origin::YarnWorkDir)
    }

    /// Tracking checks this too, but a refusal from a hook reaches the user wrapped in the runtime's own words.
    pub fn check_drain(&self, identity: &Identity) -> Result<()> {
        ensure!(
            self.is_granted(identity) || !self.is_draining()?,
            yarn_sysfs_containers::DRAINING_MESSAGE
        );
        Ok(())
    }

    pub fn is_draining(&self) -> Result<bool> {
        let drain: DrainReport = self.client.get("/v1/drain")?;
        Ok(drain.draining)
    }

    /// Adds the application if it is missing. Returns the request that will have the container tracked.
    /// `on_answer` is called for each answer of the daemon while this waits for YARN's word.
    pub fn add_app(
        &self,
        identity: &Identity,
        uid: Option<u32>,
        on_answer: impl Fn(),
    ) -> Result<NewContainer> {
        let Identity { id, app, origin } = identity;
        let (granted, temporary) = (self.is_granted(identity), *origin == Origin::Temporary);
        let known = if granted {
            self.await_app(app, on_answer)?
        } else {
            None
        };
        if granted && *origin == Origin::YarnWorkDir {
            ensure!(
                known.is_some_and(|known| Some(known.uid) == uid),
                "only its working directory names the application {app}, which does not belong to its user"
            );
        }
        // A restarted container keeps its id, so wait for the clean-up of its last run. A first run gets an error.
        let _ = self
            .client
            .call_raw(Method::Get, &format!("/v1/containers/{id}/exit"), b"");

        // YARN decides who owns its applications, and replaces one that any other user was given.
        let owner = uid
            .filter(|_| !granted)
            .map_or(String::new(), |uid| format!("&user={uid}"));
        match self.client.call_raw(
            Method::Put,
            &format!("/v1/apps/{app}?temporary={temporary}{owner}"),
            b"",
        ) {
            Ok(_) => {}
            // It is there, and belongs to another user than the container's.
            Err(refusal) if refusal.code() == Some(codes::CONFLICT) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(NewContainer {
            id: Some(id.clone()),
            app: Some(app.clone()),
            temporary_app: temporary,
            granted,
            kind: ContainerKind::External,
            user: uid.map(|uid| uid.to_string()),
            ..NewContainer::default()
        })
    }

    /// A YARN container can start before the daemon has heard of its application, whose owner only YARN knows.
    fn await_app(&self, app: &AppId, on_answer: impl Fn()) -> Result<Option<AppInfo>> {
        let deadline = Instant::now() + YARN_APP_TIMEOUT;
        loop {
            match self.client.app(app) {
                Ok(known) => return Ok(Some(known)),
                Err(error) if error.code() == Some(codes::NOT_FOUND) => on_answer(),
                Err(error) => return Err(error.into()),
            }
            if Instant::now() >= deadline {
                return Ok(None);
            }
            std::thread::sleep(RETRY);
        }
    }

    /// The view's path, once it is known to be visible in the engine's mount namespace.
    pub fn view(&self, app: &AppId) -> Result<PathBuf> {
        let view = self.dirs.view(app);
        view.metadata().with_context(|| {
            let view = view.display();
            format!(
                "the daemon's mount does not propagate to the engine (`yarn-sysfs doctor` has the fix): {view}"
            )
        })?;
        Ok(view)
    }
}

pub(super) fn track(dirs: &Dirs, container: &NewContainer) -> Result<()> {
    dirs.client()
        .with_timeout(DAEMON_TIMEOUT)
        .start_container(container)?;
    Ok(())
}
