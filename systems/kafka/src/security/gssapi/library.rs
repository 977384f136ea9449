//! The system's GSSAPI library, loaded when it is first used, so that neither builds nor other jobs need it.
//!
//! The signatures are those of RFC 2744 and of MIT's credential stores. Every pointer that a call gets is null, a
//! handle that the library gave out, or to memory that outlives the call. Each handle and buffer is released once.

#![expect(unsafe_code, reason = "it calls a C library")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex};

use grete_core::{Error, Result};

const FILE: &str = "libgssapi_krb5.so.2";
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";
const INITIATE: c_int = 1;
const MUTUAL_IN_SEQUENCE: u32 = 2 | 8;
const CONTINUE_NEEDED: u32 = 1;

type Handle = *mut c_void;
type Unused = *mut c_void;

#[repr(C)]
struct Buffer(usize, *const u8);
#[repr(C)]
struct Oid(u32, *const u8);
/// A count, and that many items.
#[repr(C)]
struct Set<Count, T>(Count, *const T);

fn buffer(bytes: &[u8]) -> Buffer {
    Buffer(bytes.len(), bytes.as_ptr())
}

fn oid(bytes: &'static [u8]) -> Oid {
    Oid(bytes.len() as u32, bytes.as_ptr())
}

macro_rules! functions {
    ($($name:ident($($argument:ty),+);)+) => {
        struct Functions {
            $($name: unsafe extern "C" fn(*mut u32, $($argument),+) -> u32,)+
            _library: libloading::Library,
        }

        fn load() -> Result<Functions, libloading::Error> {
            // SAFETY: the library is never unloaded, and each function has this signature in its headers.
            unsafe {
                let library = libloading::Library::new(FILE)?;
                Ok(Functions { $($name: *library.get(concat!("gss_", stringify!($name)))?,)+ _library: library })
            }
        }
    };
}

functions! {
    import_name(*const Buffer, *const Oid, *mut Handle);
    acquire_cred_from(Handle, u32, *const Set<usize, Oid>, c_int, *const Set<u32, [*const c_char; 2]>, *mut Handle, Unused, Unused);
    init_sec_context(Handle, *mut Handle, Handle, *const Oid, u32, u32, Unused, *const Buffer, Unused, *mut Buffer, Unused, Unused);
    wrap(Handle, c_int, u32, *const Buffer, Unused, *mut Buffer);
    unwrap(Handle, *const Buffer, *mut Buffer, Unused, Unused);
    display_status(u32, c_int, Unused, *mut u32, *mut Buffer);
    release_buffer(*mut Buffer);
    release_name(*mut Handle);
    release_cred(*mut Handle);
    delete_sec_context(*mut Handle, Unused);
}

impl Functions {
    /// Makes a call that may fill a buffer. Gives its status and that buffer's bytes.
    fn call(&self, call: impl FnOnce(*mut u32, *mut Buffer) -> u32) -> Result<(u32, Vec<u8>)> {
        let (mut minor, mut output) = (0, Buffer(0, null()));
        let major = call(&raw mut minor, &raw mut output);
        let bytes = self.take(output);
        if major >> 16 == 0 {
            return Ok((major, bytes));
        }
        let (status, kind, mut text) =
            if minor == 0 { (major, 1, Buffer(0, null())) } else { (minor, 2, Buffer(0, null())) };
        // SAFETY: see the module.
        unsafe { (self.display_status)(&mut 0, status, kind, null_mut(), &mut 0, &raw mut text) };
        let message = String::from_utf8_lossy(&self.take(text)).into_owned();
        Err(if message.contains("Cannot contact any KDC") {
            Error::transient(message)
        } else {
            Error::permanent(message)
        })
    }

    fn take(&self, mut filled: Buffer) -> Vec<u8> {
        if filled.1.is_null() {
            return Vec::new();
        }
        // SAFETY: the library has put so many bytes there, and they are copied before they are released.
        unsafe {
            let bytes = std::slice::from_raw_parts(filled.1, filled.0).to_vec();
            (self.release_buffer)(&mut 0, &raw mut filled);
            bytes
        }
    }
}

/// Who logs in. What is not given comes from the environment.
pub struct Identity {
    pub principal: Option<String>,
    pub keytab: Option<PathBuf>,
    pub cache: Option<String>,
}

pub struct Context {
    gss: &'static Functions,
    principal: Handle,
    target: Handle,
    credentials: Handle,
    context: Handle,
    pub is_complete: bool,
}

// SAFETY: the library's handles may be used from any one thread at a time.
unsafe impl Send for Context {}

impl Context {
    /// Gets a ticket for `SERVICE@HOST`, and gives the first token. It blocks.
    pub fn begin(identity: &Identity, target: &str) -> Result<(Self, Vec<u8>)> {
        static LOADED: LazyLock<Result<Functions, libloading::Error>> = LazyLock::new(load);
        /// Two threads must not fill one ticket cache at once.
        static TURN: Mutex<()> = Mutex::new(());
        let gss = LOADED
            .as_ref()
            .map_err(|error| Error::permanent(Error::from(error)).remedy("install libgssapi-krb5-2 or krb5-libs"))?;
        let mut this = Self {
            gss,
            principal: null_mut(),
            target: null_mut(),
            credentials: null_mut(),
            context: null_mut(),
            is_complete: false,
        };

        // With a keytab, the library gets new tickets whenever those in this cache are half used up.
        let own_cache = identity
            .keytab
            .as_ref()
            .map(|_| format!("MEMORY:grete-{}", identity.principal.as_deref().unwrap_or_default()));
        let cache = own_cache.or(identity.cache.clone()).map(CString::new).transpose()?;
        let keytab = identity.keytab.clone().map(|path| CString::new(path.into_os_string().into_vec())).transpose()?;
        let places = [(c"ccache", &cache), (c"client_keytab", &keytab)];
        let places =
            Vec::from_iter(places.iter().filter_map(|(key, value)| Some([key.as_ptr(), value.as_ref()?.as_ptr()])));
        let (store, kerberos) = (Set(places.len() as u32, places.as_ptr()), oid(KERBEROS));
        let (store, mechanisms) =
            (if places.is_empty() { null() } else { &raw const store }, Set(1, &raw const kerberos));

        let _turn = TURN.lock();
        // SAFETY: see the module.
        unsafe {
            let import = |name: &str, kind, into: *mut Handle| {
                gss.call(|minor, _| (gss.import_name)(minor, &buffer(name.as_bytes()), &oid(kind), into))
            };
            import(target, SERVICE_NAME, &raw mut this.target)?;
            if let Some(principal) = &identity.principal {
                import(principal, PRINCIPAL_NAME, &raw mut this.principal)?;
            }
            let (principal, into) = (this.principal, &raw mut this.credentials);
            gss.call(|minor, _| {
                (gss.acquire_cred_from)(
                    minor,
                    principal,
                    u32::MAX,
                    &mechanisms,
                    INITIATE,
                    store,
                    into,
                    null_mut(),
                    null_mut(),
                )
            })?;
        }
        let token = this.step(&[])?;
        Ok((this, token))
    }

    pub fn step(&mut self, answer: &[u8]) -> Result<Vec<u8>> {
        let (gss, credentials, target, none) = (self.gss, self.credentials, self.target, null_mut());
        let (context, kerberos, answer) = (&raw mut self.context, oid(KERBEROS), buffer(answer));
        // SAFETY: see the module.
        let (status, token) = gss.call(|minor, token| unsafe {
            (gss.init_sec_context)(
                minor,
                credentials,
                context,
                target,
                &kerberos,
                MUTUAL_IN_SEQUENCE,
                0,
                none,
                &answer,
                none,
                token,
                none,
                none,
            )
        })?;
        self.is_complete = status & CONTINUE_NEEDED == 0;
        Ok(token)
    }

    pub fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: see the module.
        Ok(self
            .gss
            .call(|minor, into| unsafe {
                (self.gss.wrap)(minor, self.context, 0, 0, &buffer(plain), null_mut(), into)
            })?
            .1)
    }

    pub fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: see the module.
        Ok(self
            .gss
            .call(|minor, into| unsafe {
                (self.gss.unwrap)(minor, self.context, &buffer(wrapped), into, null_mut(), null_mut())
            })?
            .1)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: see the module. A handle that is null is refused, with a status that does not matter.
        unsafe {
            (self.gss.delete_sec_context)(&mut 0, &raw mut self.context, null_mut());
            (self.gss.release_cred)(&mut 0, &raw mut self.credentials);
            (self.gss.release_name)(&mut 0, &raw mut self.target);
            (self.gss.release_name)(&mut 0, &raw mut self.principal);
        }
    }
}
