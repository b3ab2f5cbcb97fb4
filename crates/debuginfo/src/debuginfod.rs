//! A debuginfod client that shares its cache and its settings with elfutils.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fmt};

use stackmill_sys::threads::lock;
use ureq::Agent;

use crate::attempt::Refusal;
use crate::elf::{Elf, hex};

const DEFAULT_TIMEOUT_S: i64 = 90;
const DEFAULT_RETRIES: i64 = 2;
const DEFAULT_MISS_S: u64 = 600;

/// Told the bytes received and expected during a download, and `None` when it is over.
pub type DownloadProgress = Arc<dyn Fn(Option<(u64, Option<u64>)>) + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Artifact {
    DebugInfo,
    Executable,
}

#[derive(Debug)]
struct DebuginfodServer {
    url: String,
    /// Set once it has failed to answer, so that each further module does not wait for it again.
    is_down: AtomicBool,
}

enum DownloadFailure {
    NotFound,
    OtherFile,
    /// Asking again would not help.
    Refused(String),
    /// Asking again might.
    Transient(String),
    Unreachable(String),
}

pub struct Debuginfod {
    servers: Vec<DebuginfodServer>,
    cache: PathBuf,
    agent: Agent,
    headers: Vec<(String, String)>,
    max_size: Option<u64>,
    retries: i64,
    progress: DownloadProgress,
    complaints: Mutex<Vec<String>>,
}

impl fmt::Debug for Debuginfod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Debuginfod").field("cache", &self.cache).finish_non_exhaustive()
    }
}

impl Debuginfod {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_env(progress: DownloadProgress) -> Option<Self> {
        let (mut servers, mut complaints, mut needs_signatures) = (Vec::new(), Vec::new(), false);
        for word in env::var("DEBUGINFOD_URLS").ok()?.split_whitespace() {
            match word.strip_prefix("ima:") {
                Some(policy) => needs_signatures = policy == "enforcing",
                None if needs_signatures => {
                    complaints.push(format!(
                        "{word} was not asked, since stackmill cannot check the signatures it requires"
                    ));
                }
                None if !cfg!(feature = "tls") && word.to_ascii_lowercase().starts_with("https://") => {
                    complaints.push(format!(
                        "{word} was not asked, since stackmill was built without the feature `tls`"
                    ));
                }
                None => servers.push(DebuginfodServer {
                    url: word.trim_end_matches('/').to_owned(),
                    is_down: false.into(),
                }),
            }
        }
        if servers.is_empty() && complaints.is_empty() {
            return None;
        }
        let number = |name: &str| env::var(name).ok()?.trim().parse::<i64>().ok();
        let positive = |number: i64| u64::try_from(number).ok().filter(|&number| number > 0);
        let timeout =
            positive(number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_S)).map(Duration::from_secs);
        let config = Agent::config_builder()
            .user_agent(concat!("stackmill/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout)
            .timeout_global(number("DEBUGINFOD_MAXTIME").and_then(positive).map(Duration::from_secs));
        #[cfg(feature = "tls")]
        let config = config.tls_config(tls_config());
        let headers = env::var_os("DEBUGINFOD_HEADERS_FILE").and_then(|path| fs::read_to_string(path).ok());
        let headers = headers.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(':'));
        Some(Self {
            servers,
            cache: cache_folder(),
            agent: config.build().into(),
            headers: headers.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect(),
            max_size: number("DEBUGINFOD_MAXSIZE").and_then(positive),
            retries: number("DEBUGINFOD_RETRY_LIMIT").unwrap_or(DEFAULT_RETRIES),
            progress,
            complaints: Mutex::new(complaints),
        })
    }

    /// What went wrong with the servers since the last call.
    pub fn take_complaints(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.complaints))
    }

    /// The error is `None` if no server has the file.
    pub(crate) fn fetch(&self, id: &[u8], artifact: Artifact) -> Result<Elf, Option<Refusal>> {
        let name = match artifact {
            Artifact::DebugInfo => "debuginfo",
            Artifact::Executable => "executable",
        };
        let folder = self.cache.join(hex(id));
        let target = folder.join(name);
        // Other clients cache whatever they receive, so a hit is checked like a download.
        if let Some(elf) = Elf::open(&target).ok().filter(|elf| elf.has_build_id(id)) {
            return Ok(elf);
        }
        if self.is_recent_miss(&target) {
            return Err(None);
        }
        let mut refusal = None;
        for server in &self.servers {
            let url = format!("{}/buildid/{}/{name}", server.url, hex(id));
            let mut result = Err(DownloadFailure::Refused("it did not answer earlier".to_owned()));
            for _ in (0..=self.retries.max(0)).take_while(|_| !server.is_down.load(Ordering::Relaxed)) {
                result = self.download(&url, id, &folder, &target);
                (self.progress)(None);
                if !matches!(result, Err(DownloadFailure::Transient(_))) {
                    break;
                }
            }
            match result {
                Ok(elf) => return Ok(elf),
                Err(DownloadFailure::NotFound) => {}
                Err(DownloadFailure::OtherFile) => {
                    refusal = Some(Refusal::ServerSentOtherFile { server: server.url.clone() })
                }
                Err(DownloadFailure::Unreachable(cause)) if !server.is_down.swap(true, Ordering::Relaxed) => {
                    let complaint = Refusal::ServerDown { server: server.url.clone(), cause };
                    lock(&self.complaints).push(complaint.to_string());
                    refusal = Some(complaint);
                }
                Err(
                    DownloadFailure::Refused(cause)
                    | DownloadFailure::Transient(cause)
                    | DownloadFailure::Unreachable(cause),
                ) => {
                    refusal = Some(Refusal::ServerFailed { server: server.url.clone(), cause });
                }
            }
        }
        // An empty file marks a miss. Without it, the next run merely asks again.
        if refusal.is_none() && !self.servers.is_empty() {
            let _ = fs::remove_file(&target);
            let _ = fs::create_dir_all(&folder).and_then(|()| File::create_new(&target));
        }
        Err(refusal)
    }

    fn is_recent_miss(&self, target: &Path) -> bool {
        let seconds = fs::read_to_string(self.cache.join("cache_miss_s"))
            .ok()
            .and_then(|text| text.trim().parse().ok());
        let marker = target
            .metadata()
            .ok()
            .filter(|marker| marker.len() == 0 && marker.permissions().mode() & 0o777 != 0);
        let age = marker.and_then(|marker| marker.modified().ok()?.elapsed().ok());
        age.is_some_and(|age| age.as_secs() < seconds.unwrap_or(DEFAULT_MISS_S))
    }

    fn download(&self, url: &str, id: &[u8], folder: &Path, target: &Path) -> Result<Elf, DownloadFailure> {
        let (mut body, size) = self.request(url)?;
        let unwritable = |error: io::Error| {
            DownloadFailure::Refused(format!("cannot write to {}: {error}", folder.display()))
        };
        fs::create_dir_all(folder).map_err(unwritable)?;
        let mut file = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
        let (mut buffer, mut received) = (vec![0; 256 << 10], 0);
        loop {
            if self.max_size.is_some_and(|limit| size.unwrap_or(0).max(received) > limit) {
                return Err(DownloadFailure::Refused(
                    "the file is larger than DEBUGINFOD_MAXSIZE".to_owned(),
                ));
            }
            (self.progress)(Some((received, size)));
            let read = body.read(&mut buffer).map_err(|error| DownloadFailure::of(error.into()))?;
            if read == 0 {
                break;
            }
            file.write_all(&buffer[..read]).map_err(unwritable)?;
            received += read as u64;
        }
        let elf = Elf::from_file(file.as_file(), target).ok().filter(|elf| elf.has_build_id(id));
        let elf = elf.ok_or(DownloadFailure::OtherFile)?;
        file.as_file().set_permissions(Permissions::from_mode(0o400)).map_err(unwritable)?;
        file.persist(target).map_err(|failure| unwritable(failure.error))?;
        Ok(elf)
    }

    fn request(&self, url: &str) -> Result<(Box<dyn Read>, Option<u64>), DownloadFailure> {
        if let Some(path) = url.strip_prefix("file://") {
            return Ok((
                Box::new(Elf::open_regular(Path::new(path)).map_err(|_| DownloadFailure::NotFound)?),
                None,
            ));
        }
        let mut request =
            self.agent.get(if url.contains("://") { url.to_owned() } else { format!("http://{url}") });
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if let Some(limit) = self.max_size {
            request = request.header("X-DEBUGINFOD-MAXSIZE", limit);
        }
        let body = request.call().map_err(DownloadFailure::of)?.into_body();
        let size = body.content_length();
        Ok((Box::new(body.into_reader()), size))
    }
}

impl DownloadFailure {
    fn of(error: ureq::Error) -> Self {
        match &error {
            ureq::Error::StatusCode(404) => Self::NotFound,
            ureq::Error::StatusCode(500..) => Self::Transient(error.to_string()),
            ureq::Error::StatusCode(_) => Self::Refused(error.to_string()),
            ureq::Error::Io(cause)
                if matches!(cause.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) =>
            {
                Self::Transient(error.to_string())
            }
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

/// For this client alone: the default of the process is for the program around us to choose.
#[cfg(feature = "tls")]
fn tls_config() -> ureq::tls::TlsConfig {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, which public debug files do not need"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build()
}

fn cache_folder() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = env::home_dir().unwrap_or_else(env::temp_dir);
    variable("DEBUGINFOD_CACHE_PATH")
        .or(Some(home.join(".debuginfod_client_cache")).filter(|old| old.is_dir()))
        .unwrap_or_else(|| {
            variable("XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("debuginfod_client")
        })
}
