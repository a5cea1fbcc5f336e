//! A safe wrapper of GSSAPI's client side. Every call may block on a KDC or on DNS.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::library::{Buffer, Handle, Library, Oid, OidSet, Store, StoreEntry};
use super::settings::KeytabEntry;

/// 1.2.840.113554.1.2.2. Hadoop's own client also sends this mechanism's token under `Negotiate`.
/// Wrapping it in the SPNEGO mechanism would hide the KDC's error codes.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// The kinds of name: `yarn/host@REALM`, and `HTTP@host`.
const PRINCIPAL: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const HOST_BASED_SERVICE: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

const INITIATE: c_int = 1;
const GSS_CODE: c_int = 1;
const MECHANISM_CODE: c_int = 2;
const ERROR_BITS: u32 = 0xFFFF_0000;

pub(super) struct Failure {
    /// Kerberos's own code, or 0.
    pub code: i32,
    pub message: String,
}

/// How a server's host becomes part of its principal.
#[derive(Clone, Copy)]
pub(super) enum Naming {
    /// Through DNS, as far as `krb5.conf` says. By default that includes a reverse look-up.
    Resolved,
    /// As Hadoop's own clients do.
    AsWritten,
}

/// A login. One from a keytab has a cache of its own in memory, which goes with it.
pub(super) struct Credential {
    handle: Owned,
    cache: Option<MemoryCache>,
}

// SAFETY: the library's handles may move between threads. `Credential` is not `Sync`.
unsafe impl Send for Credential {}

impl Credential {
    /// Asks the KDC for a ticket. With no keytab, takes the default credentials of the process.
    pub fn acquire(library: &'static Library, key: Option<&KeytabEntry>) -> Result<Self, Failure> {
        let name = key
            .map(|key| import_name(library, &key.principal, PRINCIPAL))
            .transpose()?;
        let cache = key.map(|_| MemoryCache::new(library));
        let keytab = key.map(|key| CString::new([b"FILE:", key.keytab.as_os_str().as_bytes()].concat()));
        let keytab = keytab.transpose().map_err(|error| Failure {
            code: 0,
            message: error.to_string(),
        })?;
        let entries = cache.as_ref().zip(keytab.as_ref()).map(|(cache, keytab)| {
            [
                StoreEntry {
                    key: c"ccache".as_ptr(),
                    value: cache.name.as_ptr(),
                },
                StoreEntry {
                    key: c"client_keytab".as_ptr(),
                    value: keytab.as_ptr(),
                },
            ]
        });
        let store = entries.as_ref().map(|entries| Store {
            count: 2,
            elements: entries.as_ptr(),
        });
        let mechanism = oid(KERBEROS);
        let mut handle = Owned::new(library, library.gss_release_cred);
        // SAFETY: each pointer is null where that is allowed, or points to a local that outlives the call.
        check(library, |minor| unsafe {
            (library.gss_acquire_cred_from)(
                minor,
                name.as_ref().map_or(null_mut(), |name| name.raw),
                0,
                &OidSet {
                    count: 1,
                    elements: &mechanism,
                },
                INITIATE,
                store.as_ref().map_or(null(), std::ptr::from_ref),
                &mut handle.raw,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(Self { handle, cache })
    }

    /// The principal, and how long its ticket is still good.
    pub fn inquire(&self) -> Result<(String, Duration), Failure> {
        let library = self.handle.library;
        let (mut name, mut seconds) = (Owned::new(library, library.gss_release_name), 0);
        // SAFETY: the credential is live, and the outputs are locals or null.
        check(library, |minor| unsafe {
            (library.gss_inquire_cred)(
                minor,
                self.handle.raw,
                &mut name.raw,
                &mut seconds,
                null_mut(),
                null_mut(),
            )
        })?;
        let mut text = Output::new(library);
        // SAFETY: the name was just made, and the output is a local.
        check(library, |minor| unsafe {
            (library.gss_display_name)(minor, name.raw, &mut text.buffer, null_mut())
        })?;
        Ok((
            String::from_utf8_lossy(text.bytes()).into(),
            Duration::from_secs(seconds.into()),
        ))
    }

    /// Proves the login to the web server on `host`, once. The server cannot pass it on.
    pub fn token_for(&self, host: &str, naming: Naming) -> Result<Vec<u8>, Failure> {
        let library = self.handle.library;
        let target = match naming {
            Naming::Resolved => import_name(library, &format!("HTTP@{host}"), HOST_BASED_SERVICE)?,
            // With an empty realm, the library finds the host's own.
            Naming::AsWritten => import_name(library, &format!("HTTP/{host}@"), PRINCIPAL)?,
        };
        let (mut context, mut token) = (null_mut(), Output::new(library));
        // SAFETY: the credential and the name are live. The other pointers are locals, or null where allowed.
        let outcome = check(library, |minor| unsafe {
            (library.gss_init_sec_context)(
                minor,
                self.handle.raw,
                &mut context,
                target.raw,
                &oid(KERBEROS),
                0,
                0,
                null_mut(),
                null(),
                null_mut(),
                &mut token.buffer,
                null_mut(),
                null_mut(),
            )
        });
        if !context.is_null() {
            // SAFETY: the context was just made, and is not used again.
            unsafe { (library.gss_delete_sec_context)(&mut 0, &mut context, null_mut()) };
        }
        outcome.map(|()| token.bytes().to_vec())
    }

    /// How many seconds the KDC's clock is ahead, where the library has made up for that.
    pub fn clock_offset(&self) -> Option<i64> {
        let (library, mut seconds) = (self.handle.library, 0);
        self.cache.as_ref()?.open(|context, cache| {
            // SAFETY: both handles are live. Opening the cache gave its offset to the context.
            unsafe {
                (library.krb5_get_time_offsets)(context, &mut seconds, &mut 0);
                (library.krb5_cc_close)(context, cache);
            }
        })?;
        Some(seconds.into())
    }
}

/// The library keeps a cache in memory until it is destroyed by name.
struct MemoryCache {
    library: &'static Library,
    name: CString,
}

impl MemoryCache {
    fn new(library: &'static Library) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let name = format!("MEMORY:yarn-sysfs-{}", NEXT.fetch_add(1, Relaxed));
        Self {
            library,
            name: CString::new(name).expect("it has no NUL"),
        }
    }

    /// `using` gets a context and the cache, and must close or destroy the cache.
    fn open(&self, using: impl FnOnce(Handle, Handle)) -> Option<()> {
        let (mut context, mut cache) = (null_mut(), null_mut());
        // SAFETY: the outputs are locals, and the context is freed only after its last use.
        unsafe {
            if (self.library.krb5_init_context)(&mut context) != 0 {
                return None;
            }
            let found = (self.library.krb5_cc_resolve)(context, self.name.as_ptr(), &mut cache) == 0;
            let done = found.then(|| using(context, cache));
            (self.library.krb5_free_context)(context);
            done
        }
    }
}

impl Drop for MemoryCache {
    fn drop(&mut self) {
        self.open(|context, cache| {
            // SAFETY: both handles are live, and the credential that used the cache has been released.
            unsafe { (self.library.krb5_cc_destroy)(context, cache) };
        });
    }
}

type Release = unsafe extern "C" fn(*mut u32, *mut Handle) -> u32;

/// A name or a credential, with the function that frees it.
struct Owned {
    library: &'static Library,
    raw: Handle,
    release: Release,
}

impl Owned {
    fn new(library: &'static Library, release: Release) -> Self {
        Self {
            library,
            raw: null_mut(),
            release,
        }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the library made the handle, and nothing else frees it.
            unsafe { (self.release)(&mut 0, &mut self.raw) };
        }
    }
}

/// Bytes that the library allocates.
struct Output {
    library: &'static Library,
    buffer: Buffer,
}

impl Output {
    fn new(library: &'static Library) -> Self {
        Self {
            library,
            buffer: Buffer {
                length: 0,
                value: null_mut(),
            },
        }
    }

    fn bytes(&self) -> &[u8] {
        if self.buffer.value.is_null() {
            return &[];
        }
        // SAFETY: the library wrote `length` bytes there, which stay until `drop`.
        unsafe { std::slice::from_raw_parts(self.buffer.value.cast(), self.buffer.length) }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // SAFETY: the buffer is empty or the library's, and nothing else frees it.
        unsafe { (self.library.gss_release_buffer)(&mut 0, &mut self.buffer) };
    }
}

fn oid(bytes: &'static [u8]) -> Oid {
    Oid {
        length: bytes.len() as u32,
        elements: bytes.as_ptr(),
    }
}

fn import_name(library: &'static Library, text: &str, kind: &'static [u8]) -> Result<Owned, Failure> {
    let text = Buffer {
        length: text.len(),
        value: text.as_ptr().cast_mut().cast(),
    };
    let mut name = Owned::new(library, library.gss_release_name);
    // SAFETY: the library only reads `text` and `kind`, and copies both.
    check(library, |minor| unsafe {
        (library.gss_import_name)(minor, &text, &oid(kind), &mut name.raw)
    })?;
    Ok(name)
}

fn check(library: &'static Library, call: impl FnOnce(&mut u32) -> u32) -> Result<(), Failure> {
    let mut minor = 0;
    let major = call(&mut minor);
    if major & ERROR_BITS == 0 {
        return Ok(());
    }
    let (code, kind) = if minor == 0 {
        (major, GSS_CODE)
    } else {
        (minor, MECHANISM_CODE)
    };
    let mut text = Output::new(library);
    // SAFETY: the outputs are locals. A null mechanism means the one that gave the code.
    unsafe { (library.gss_display_status)(&mut 0, code, kind, null(), &mut 0, &mut text.buffer) };
    let message = String::from_utf8_lossy(text.bytes())
        .trim_end_matches('\0')
        .into();
    Err(Failure {
        code: minor.cast_signed(),
        message,
    })
}
