//! Keeps the daemon logged in, on threads other than the runtime's.
//!
//! A ticket is needed only when a server asks for one. Once half of its life has passed, the next use
//! logs in again from the keytab as it is by then. If that fails, the old ticket serves until it expires.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;

use super::error::KerberosError;
use super::gssapi::{Credential, Failure, Naming};
use super::library::Library;
use super::settings::{KeytabEntry, Settings};

/// With this set, the operator has chosen the library's default credentials.
const KEYTAB_VARIABLE: &str = "KRB5_CLIENT_KTNAME";

/// Cheap to clone.
#[derive(Clone)]
pub struct Kerberos {
    /// Held by the one thread that is in the library. A call there cannot be cancelled, so callers
    /// that have timed out leave no more threads behind.
    state: Arc<Mutex<State>>,
    is_rejected: Arc<AtomicBool>,
    timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct LoginReport {
    pub principal: String,
    /// `None` for the default credentials of the process, such as those of `kinit`.
    pub keytab: Option<PathBuf>,
    /// How many seconds the KDC's clock is ahead of this machine's, if that is known.
    pub clock_offset: Option<i64>,
}

struct State {
    settings: Settings,
    login: Option<Login>,
    failure: Option<KerberosError>,
    retry: Backoff,
    retry_at: Instant,
}

struct Login {
    credential: Credential,
    report: LoginReport,
    renew_at: Instant,
    expires_at: Instant,
}

impl Kerberos {
    pub(crate) fn new(settings: Settings, timeout: Duration) -> Self {
        let retry = Backoff::new(Duration::from_secs(1), Duration::from_secs(15));
        let state = State {
            settings,
            login: None,
            failure: None,
            retry,
            retry_at: Instant::now(),
        };
        Self {
            state: Arc::new(state.into()),
            is_rejected: Arc::default(),
            timeout,
        }
    }

    /// Asks the KDC only if there is no fresh ticket.
    pub async fn log_in(&self) -> Result<LoginReport, KerberosError> {
        self.with_login(|login| Ok(login.report.clone())).await
    }

    pub(crate) async fn token_for(&self, host: String) -> Result<Vec<u8>, KerberosError> {
        let token = self.with_login(move |login| login.token_for(&host));
        token.await.inspect_err(|_| self.distrust_tickets())
    }

    /// Has the next use log in again. A server whose key has changed refuses the tickets made for the old one.
    pub(crate) fn distrust_tickets(&self) {
        self.is_rejected.store(true, Relaxed);
    }

    async fn with_login<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Login) -> Result<T, KerberosError> + Send + 'static,
    ) -> Result<T, KerberosError> {
        let outcome = async {
            let mut state = self.state.clone().lock_owned().await;
            let is_rejected = self.is_rejected.swap(false, Relaxed);
            off_thread(move || work(state.login(is_rejected)?)).await
        };
        let too_slow = || KerberosError::KdcUnreachable {
            cause: format!("none answered in {:?}", self.timeout),
        };
        tokio::time::timeout(self.timeout, outcome)
            .await
            .map_err(|_| too_slow())?
    }
}

impl Login {
    fn token_for(&self, host: &str) -> Result<Vec<u8>, KerberosError> {
        let ask = |naming| {
            let token = self.credential.token_for(host, naming);
            token.map_err(|failure| explain(failure, &self.report.principal, host))
        };
        match ask(Naming::Resolved) {
            // The first error names both principals.
            Err(unknown @ KerberosError::UnknownServer { .. }) => ask(Naming::AsWritten).map_err(|_| unknown),
            outcome => outcome,
        }
    }
}

impl State {
    fn login(&mut self, is_rejected: bool) -> Result<&Login, KerberosError> {
        let now = Instant::now();
        let is_due = is_rejected || self.login.as_ref().is_none_or(|login| login.renew_at <= now);
        if is_due && self.retry_at <= now {
            self.renew();
        }
        match (&self.login, &self.failure) {
            (Some(login), None) => Ok(login),
            (Some(login), Some(_)) if Instant::now() < login.expires_at => Ok(login),
            (_, failure) => Err(failure
                .clone()
                .expect("without a login, there has been a failure")),
        }
    }

    fn renew(&mut self) {
        match log_in(&self.settings) {
            Ok(login) => {
                let principal = &login.report.principal;
                if self.login.is_none() || self.failure.is_some() {
                    tracing::info!(principal, "logged in to Kerberos");
                }
                (self.login, self.failure) = (Some(login), None);
                self.retry.reset();
            }
            Err(error) => {
                if self.failure.is_none() {
                    tracing::warn!(%error, "cannot log in to Kerberos");
                }
                self.failure = Some(error);
                self.retry_at = Instant::now() + self.retry.next_delay();
            }
        }
    }
}

fn log_in(settings: &Settings) -> Result<Login, KerberosError> {
    let library = Library::get()?;
    if !settings.is_explicit && std::env::var_os(KEYTAB_VARIABLE).is_some() {
        return acquire(library, None);
    }
    match settings.find_key() {
        Ok(key) => acquire(library, Some(key)),
        Err(error) if settings.is_explicit => Err(error),
        // The NodeManager's keytab is only a default. A ticket from `kinit` will do in its place.
        Err(error) => acquire(library, None).map_err(|_| error),
    }
}

fn acquire(library: &'static Library, key: Option<KeytabEntry>) -> Result<Login, KerberosError> {
    let failed = |failure| {
        explain(
            failure,
            key.as_ref().map_or("the default principal", |key| &key.principal),
            "",
        )
    };
    let credential = Credential::acquire(library, key.as_ref()).map_err(failed)?;
    let (principal, life) = credential.inquire().map_err(failed)?;
    if life.is_zero() {
        return Err(KerberosError::Other {
            cause: format!("the ticket of {principal} has expired"),
        });
    }
    let clock_offset = credential.clock_offset();
    let report = LoginReport {
        principal,
        keytab: key.map(|key| key.keytab),
        clock_offset,
    };
    let now = Instant::now();
    Ok(Login {
        credential,
        report,
        renew_at: now + life / 2,
        expires_at: now + life,
    })
}

/// MIT's codes, counted from the start of its table. Those under 128 are RFC 4120's.
mod code {
    pub const TABLE_START: i32 = -1_765_328_384;
    pub const CLIENT_EXPIRED: i32 = 1;
    pub const CLIENT_UNKNOWN: i32 = 6;
    pub const SERVER_UNKNOWN: i32 = 7;
    pub const CLIENT_REVOKED: i32 = 18;
    pub const KEY_EXPIRED: i32 = 23;
    pub const PREAUTHENTICATION_FAILED: i32 = 24;
    pub const BAD_INTEGRITY: i32 = 31;
    pub const REQUEST_SKEW: i32 = 37;
    pub const BAD_CONFIG: i32 = 136;
    pub const REPLY_SKEW: i32 = 148;
    pub const REALM_UNKNOWN: i32 = 154;
    pub const KDC_UNREACHABLE: i32 = 156;
    pub const KDC_NOT_RESOLVED: i32 = 220;
    pub const NO_DEFAULT_REALM: i32 = 224;
}

fn explain(Failure { code, message: cause }: Failure, principal: &str, host: &str) -> KerberosError {
    let principal = principal.to_owned();
    match code.wrapping_sub(code::TABLE_START) {
        code::CLIENT_UNKNOWN => KerberosError::UnknownPrincipal { principal },
        code::CLIENT_EXPIRED | code::CLIENT_REVOKED | code::KEY_EXPIRED => {
            KerberosError::PrincipalDisabled { principal }
        }
        code::SERVER_UNKNOWN if !host.is_empty() => KerberosError::UnknownServer {
            host: host.into(),
            cause,
        },
        code::PREAUTHENTICATION_FAILED | code::BAD_INTEGRITY if host.is_empty() => {
            KerberosError::StaleKey { principal }
        }
        code::REQUEST_SKEW | code::REPLY_SKEW => KerberosError::ClockSkew,
        code::KDC_UNREACHABLE | code::KDC_NOT_RESOLVED => KerberosError::KdcUnreachable { cause },
        code::BAD_CONFIG | code::REALM_UNKNOWN | code::NO_DEFAULT_REALM => KerberosError::NoRealm { cause },
        _ => KerberosError::Other { cause },
    }
}
