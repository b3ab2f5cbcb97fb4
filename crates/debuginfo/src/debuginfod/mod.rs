//! A debuginfod client that shares its cache and its settings with elfutils.

mod cache;
mod failure;
mod http;
mod settings;

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Once};

use stackmill_sys::threads::lock;

use crate::attempt::Refusal;
use crate::elf::Elf;
use cache::{Cache, Entry};
use failure::Failure;
use http::HttpClient;
use settings::{ServerUrl, Settings};

/// A server is given up after this many timeouts in a row. One proves little: unpacking a large file takes long.
const MAX_TIMEOUTS: u32 = 2;

/// Told the bytes received and expected during a download, and `None` when it is over.
pub type DownloadProgress = Arc<dyn Fn(Option<(u64, Option<u64>)>) + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Artifact {
    DebugInfo,
    Executable,
}

impl Artifact {
    /// Its name in a URL and in the cache.
    fn name(self) -> &'static str {
        match self {
            Self::DebugInfo => "debuginfo",
            Self::Executable => "executable",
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
        let (complaint, mut complaints) = (complaint.to_string(), lock(&self.complaints));
        if !complaints.all.contains(&complaint) {
            complaints.all.push(complaint);
        }
    }

    /// The error is `None` if no server has the file.
    pub(crate) fn fetch(&self, id: &[u8], artifact: Artifact) -> Result<Elf, Option<Refusal>> {
        self.first_use.call_once(|| {
            self.cache.clean_if_due();
            for complaint in &self.ignored_settings {
                self.complain(complaint);
            }
        });
        let (shared, unverified) =
            (self.cache.entry(id, artifact), self.cache.unverified_entry(id, artifact));
        if let Some(elf) = shared.open().or_else(|| unverified.open()) {
            return Ok(elf);
        }
        if self.cache.is_recent_miss(&shared) {
            return Err(None);
        }
        let mut refusals = Vec::new();
        for server in &self.servers {
            let entry = if server.url.requires_signatures { &unverified } else { &shared };
            match self.ask(server, &server.url.of_file(id, artifact), entry) {
                Ok(Some(elf)) => return Ok(elf),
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
    fn ask(&self, server: &Server, url: &str, entry: &Entry<'_>) -> Result<Option<Elf>, Refusal> {
        if let Some(outage) = lock(&server.outage).clone() {
            return Err(outage);
        }
        let mut result = self.download(url, entry);
        for _ in 0..self.retries {
            if !result.as_ref().is_err_and(Failure::is_transient) {
                break;
            }
            result = self.download(url, entry);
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
            Ok(Some(elf)) => {
                if server.url.requires_signatures {
                    self.complain(format!(
                        "files from {name} were checked by build ID alone, since stackmill does not verify the \
                         signatures that ima:enforcing asks for"
                    ));
                }
                Ok(Some(elf))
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
    fn download(&self, url: &str, entry: &Entry<'_>) -> Result<Option<Elf>, Failure> {
        let mut pending = entry.begin();
        self.http.get(url, &mut pending)?;
        pending.commit().map_err(Failure::Unwritable)
    }
}
