//! A debuginfod client that shares its cache and its settings with elfutils.

mod cache;
mod failure;
mod http;
mod settings;

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Once};

use stackmill_model::text::base_name;
use stackmill_sys::threads::lock;

use crate::attempt::Refusal;
use crate::elf::Elf;
use cache::{Cache, Check, Entry};
use failure::Failure;
use http::HttpClient;
use settings::{ServerUrl, Settings};

/// A server is given up after this many timeouts in a row. One proves little: unpacking a large file takes long.
const MAX_TIMEOUTS: u32 = 2;
const MAX_SOURCE_NAME: usize = 100;

/// Told the bytes received and expected during a download, and `None` when it is over.
pub type DownloadProgress = Arc<dyn Fn(Option<(u64, Option<u64>)>) + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Artifact<'a> {
    DebugInfo,
    Executable,
    /// With its absolute path.
    Source(&'a [u8]),
}

impl Artifact<'_> {
    fn in_url(self) -> String {
        let Self::Source(path) = self else { return self.in_cache() };
        let escape = |&byte: &u8| match byte {
            _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        format!("source{}", String::from_iter(path.iter().map(escape)))
    }

    /// A source's path can be longer than a file's name may be, so it is hashed.
    fn in_cache(self) -> String {
        match self {
            Self::DebugInfo => "debuginfo".to_owned(),
            Self::Executable => "executable".to_owned(),
            Self::Source(path) => {
                let name = base_name(path).iter().rev().take(MAX_SOURCE_NAME).rev();
                let name = name.map(|&byte| if byte.is_ascii_graphic() { char::from(byte) } else { '_' });
                format!("source-{:08x}-{}", crc32fast::hash(path), String::from_iter(name))
            }
        }
    }
}

struct Server {
    url: ServerUrl,
    timeouts_in_a_row: AtomicU32,
    /// Set once it is given up, so that each further module does not wait for it again.
    outage: Mutex<Option<Refusal>>,
}

#[derive(Default)]
struct Complaints {
    all: Vec<String>,
    taken: usize,
}

pub struct Debuginfod {
    servers: Vec<Server>,
    cache: Cache,
    http: HttpClient,
    retries: u64,
    /// What is wrong with the settings, which matters only once a file is sought.
    ignored_settings: Vec<String>,
    first_use: Once,
    complaints: Mutex<Complaints>,
}

impl fmt::Debug for Debuginfod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Debuginfod").field("cache", &self.cache).finish_non_exhaustive()
    }
}

impl Debuginfod {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_env(progress: DownloadProgress) -> Option<Self> {
        let settings = Settings::from_env()?;
        let server = |url| Server { url, timeouts_in_a_row: AtomicU32::new(0), outage: Mutex::new(None) };
        Some(Self {
            servers: settings.servers.into_iter().map(server).collect(),
            cache: Cache::new(settings.cache),
            http: HttpClient::new(settings.request, progress),
            retries: settings.retries,
            ignored_settings: settings.ignored,
            first_use: Once::new(),
            complaints: Mutex::default(),
        })
    }

    /// What went wrong with the settings and the servers since the last call. Each is given once.
    pub fn take_complaints(&self) -> Vec<String> {
        let mut complaints = lock(&self.complaints);
        let fresh = complaints.all[complaints.taken..].to_vec();
        complaints.taken = complaints.all.len();
        fresh
    }

    fn complain(&self, complaint: impl ToString) {
        let complaint = complaint.to_string();
        let mut complaints = lock(&self.complaints);
        if !complaints.all.contains(&complaint) {
            complaints.all.push(complaint);
        }
    }

    /// The error is `None` if no server has the file.
    pub(crate) fn fetch(&self, id: &[u8], artifact: Artifact<'_>) -> Result<Elf, Option<Refusal>> {
        self.fetch_checked(id, artifact, &|file, path| {
            Elf::from_file(file, path).ok().filter(|elf| elf.has_build_id(id))
        })
    }

    /// Returns where the file lies in the cache.
    pub(crate) fn fetch_source(&self, id: &[u8], path: &[u8]) -> Option<PathBuf> {
        if !path.starts_with(b"/") {
            return None;
        }
        let is_file = |file: &File, path: &Path| (file.metadata().ok()?.len() > 0).then(|| path.to_owned());
        self.fetch_checked(id, Artifact::Source(path), &is_file).ok()
    }

    fn fetch_checked<T>(
        &self,
        id: &[u8],
        artifact: Artifact<'_>,
        check: Check<'_, T>,
    ) -> Result<T, Option<Refusal>> {
        self.first_use.call_once(|| {
            self.cache.clean_if_due();
            for complaint in &self.ignored_settings {
                self.complain(complaint);
            }
        });
        let shared = self.cache.entry(id, artifact);
        let unverified = self.cache.unverified_entry(id, artifact);
        if let Some(found) = shared.open(check).or_else(|| unverified.open(check)) {
            return Ok(found);
        }
        if self.cache.is_recent_miss(&shared) {
            return Err(None);
        }
        let mut refusals = Vec::new();
        for server in &self.servers {
            let entry = if server.url.requires_signatures { &unverified } else { &shared };
            match self.ask(server, &server.url.of_file(id, artifact), entry, check) {
                Ok(Some(found)) => return Ok(found),
                Ok(None) => {}
                Err(refusal) => refusals.push(refusal),
            }
        }
        if refusals.is_empty() {
            // Without the mark, the next run merely asks again.
            let _ = shared.mark_miss();
        }
        for refusal in &refusals {
            self.complain(refusal);
        }
        Err(refusals.into_iter().next())
    }

    /// `None` if the server does not have the file.
    fn ask<T>(
        &self,
        server: &Server,
        url: &str,
        entry: &Entry<'_>,
        check: Check<'_, T>,
    ) -> Result<Option<T>, Refusal> {
        if let Some(outage) = lock(&server.outage).clone() {
            return Err(outage);
        }
        let mut result = self.download(url, entry, check);
        for _ in 0..self.retries {
            if !result.as_ref().is_err_and(Failure::is_transient) {
                break;
            }
            result = self.download(url, entry, check);
        }
        let is_down = match &result {
            Err(Failure::Unreachable(_)) => true,
            Err(Failure::NoAnswer) => {
                server.timeouts_in_a_row.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_TIMEOUTS
            }
            _ => {
                server.timeouts_in_a_row.store(0, Ordering::Relaxed);
                false
            }
        };
        let name = server.url.to_string();
        match result {
            Ok(Some(found)) => {
                if server.url.requires_signatures {
                    self.complain(format!(
                        "files from {name} were checked by build ID alone, since stackmill does not verify the \
                         signatures that ima:enforcing asks for"
                    ));
                }
                Ok(Some(found))
            }
            Ok(None) => Err(Refusal::ServerSentOtherFile { server: name }),
            Err(Failure::NotFound) => Ok(None),
            Err(failure) if is_down => {
                let outage = Refusal::ServerDown { server: name, cause: failure.to_string() };
                let outage = lock(&server.outage).get_or_insert(outage).clone();
                self.complain(&outage);
                Err(outage)
            }
            Err(failure) => Err(Refusal::ServerFailed { server: name, cause: failure.to_string() }),
        }
    }

    /// `None` if what arrived is another file.
    fn download<T>(&self, url: &str, entry: &Entry<'_>, check: Check<'_, T>) -> Result<Option<T>, Failure> {
        let mut pending = entry.begin();
        self.http.get(url, &mut pending)?;
        pending.commit(check).map_err(Failure::Unwritable)
    }
}
