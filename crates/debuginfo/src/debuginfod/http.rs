//! One download through libcurl. elfutils uses it too, so proxies, redirects and certificates behave alike.

use std::cell::Cell;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use curl::easy::{Easy, List};
use stackmill_sys::threads::lock;

use super::DownloadProgress;

/// What a server has to send within each timeout, by elfutils' manual.
const MIN_BYTES_PER_TIMEOUT: u64 = 100 << 10;
/// libcurl holds the time for the lowest speed in 16 bits, as seconds.
const MAX_TIMEOUT: Duration = Duration::from_secs(u16::MAX as u64);

pub(super) struct RequestOptions {
    pub timeout: Option<Duration>,
    pub max_time: Option<Duration>,
    pub max_size: Option<u64>,
    /// Each as `Name: value`.
    pub headers: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("not found")]
    NotFound,
    #[error("HTTP status {0}{advice}", advice = advice_on_status(*.0))]
    Status(u32),
    #[error("the file is larger than DEBUGINFOD_MAXSIZE")]
    TooLarge,
    #[error("the download took longer than DEBUGINFOD_MAXTIME")]
    TooLong,
    #[error("the download was too slow for DEBUGINFOD_TIMEOUT")]
    Stalled,
    #[error("it did not answer within DEBUGINFOD_TIMEOUT")]
    NoAnswer,
    #[error("the connection broke off before the end of the file")]
    Cut,
    /// No other file would fare better.
    #[error("{0}")]
    Unreachable(String),
    #[error("cannot write to {0}; set DEBUGINFOD_CACHE_PATH to a folder with room")]
    Unwritable(io::Error),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    /// Whether asking again might help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Status(408 | 429 | 500..) | Self::Cut)
    }
}

fn advice_on_status(status: u32) -> &'static str {
    match status {
        401 | 403 => "; give credentials in its URL or in DEBUGINFOD_HEADERS_FILE",
        407 => "; give credentials in the proxy's URL",
        _ => "",
    }
}

pub(super) struct HttpClient {
    options: RequestOptions,
    progress: DownloadProgress,
    /// Handles that are not in use. Each keeps its connections open.
    idle: Mutex<Vec<Easy>>,
}

impl HttpClient {
    pub fn new(options: RequestOptions, progress: DownloadProgress) -> Self {
        Self { options, progress, idle: Mutex::default() }
    }

    pub fn get(&self, url: &str, body: &mut impl Write) -> Result<(), Failure> {
        check_url(url)?;
        let idle = lock(&self.idle).pop();
        let mut handle = match idle {
            Some(handle) => handle,
            None => self.new_handle().map_err(|error| Failure::Other(describe(&error)))?,
        };
        let abort = Cell::new(None);
        let result = self.transfer(&mut handle, url, body, &abort);
        (self.progress)(None);
        let status = handle.response_code().unwrap_or(0);
        let result = match (abort.take(), result) {
            (Some(failure), _) => Err(failure),
            // A `file:` URL has no status.
            (None, Ok(())) if matches!(status, 0 | 200..300) => Ok(()),
            (None, Ok(())) => Err(Failure::Status(status)),
            (None, Err(error)) => Err(self.classify(&error, &handle)),
        };
        lock(&self.idle).push(handle);
        result
    }

    fn new_handle(&self) -> Result<Easy, curl::Error> {
        let mut handle = Easy::new();
        handle.useragent(concat!("stackmill/", env!("CARGO_PKG_VERSION")))?;
        handle.follow_location(true)?;
        handle.fail_on_error(true)?;
        handle.accept_encoding("")?;
        handle.progress(true)?;
        handle.buffer_size(256 << 10)?;
        if let Some(timeout) = self.options.timeout.map(|timeout| timeout.min(MAX_TIMEOUT)) {
            handle.connect_timeout(timeout)?;
            handle.low_speed_time(timeout)?;
            handle.low_speed_limit(MIN_BYTES_PER_TIMEOUT.div_ceil(timeout.as_secs()) as u32)?;
        }
        let mut headers = List::new();
        for header in &self.options.headers {
            headers.append(header)?;
        }
        if let Some(limit) = self.options.max_size {
            headers.append(&format!("X-DEBUGINFOD-MAXSIZE: {limit}"))?;
        }
        handle.http_headers(headers)?;
        #[cfg(feature = "tls")]
        trust_system_for_proxy(&mut handle)?;
        Ok(handle)
    }

    /// A callback that ends the transfer leaves its reason in `abort`.
    fn transfer(
        &self,
        handle: &mut Easy,
        url: &str,
        body: &mut impl Write,
        abort: &Cell<Option<Failure>>,
    ) -> Result<(), curl::Error> {
        let is_too_large = |size: u64| self.options.max_size.is_some_and(|limit| size > limit);
        let (start, mut written) = (Instant::now(), 0);
        handle.url(url)?;
        let mut transfer = handle.transfer();
        transfer.write_function(|bytes| {
            written += bytes.len() as u64;
            let result = if is_too_large(written) {
                Err(Failure::TooLarge)
            } else {
                body.write_all(bytes).map_err(Failure::Unwritable)
            };
            let taken = if result.is_ok() { bytes.len() } else { 0 };
            if let Err(failure) = result {
                abort.set(Some(failure));
            }
            Ok(taken)
        })?;
        // libcurl calls this at least once a second. Its own limit on time would end in the error of a timeout.
        transfer.progress_function(|expected, received, _, _| {
            let (expected, received) = (expected as u64, received as u64);
            if received > 0 {
                (self.progress)(Some((received, (expected > 0).then_some(expected))));
            }
            if is_too_large(expected) {
                abort.set(Some(Failure::TooLarge));
                return false;
            }
            if self.options.max_time.is_some_and(|limit| start.elapsed() > limit) {
                abort.set(Some(Failure::TooLong));
                return false;
            }
            true
        })?;
        transfer.perform()
    }

    fn classify(&self, error: &curl::Error, handle: &Easy) -> Failure {
        let status = handle.response_code().unwrap_or(0);
        let has_answered = status != 0 || handle.redirect_count().is_ok_and(|count| count > 0);
        if let Ok(refusal @ 300..) = handle.http_connectcode() {
            let cause = format!("the proxy refused a tunnel with {}", Failure::Status(refusal));
            if has_answered { Failure::Other(cause) } else { Failure::Unreachable(cause) }
        } else if error.is_http_returned_error() {
            match status {
                404 => Failure::NotFound,
                // The server's answer to X-DEBUGINFOD-MAXSIZE.
                406 if self.options.max_size.is_some() => Failure::TooLarge,
                407 => Failure::Unreachable(Failure::Status(status).to_string()),
                _ => Failure::Status(status),
            }
        } else if error.is_file_couldnt_read_file() {
            Failure::NotFound
        } else if error.is_operation_timedout() {
            if has_answered { Failure::Stalled } else { Failure::NoAnswer }
        } else if error.is_partial_file()
            || error.is_got_nothing()
            || error.is_recv_error()
            || error.is_send_error()
        {
            Failure::Cut
        } else if has_answered {
            Failure::Other(describe(error))
        } else {
            Failure::Unreachable(describe(error))
        }
    }
}

fn check_url(url: &str) -> Result<(), Failure> {
    let Some((scheme, rest)) = url.split_once("://") else { return Ok(()) };
    let refusal = match &*scheme.to_ascii_lowercase() {
        "http" => return Ok(()),
        "https" if cfg!(feature = "tls") => return Ok(()),
        "https" => "stackmill was built without the feature `tls`",
        // libcurl would wait on a FIFO for ever.
        "file" if Path::new(rest).metadata().is_ok_and(|file| !file.is_file()) => {
            return Err(Failure::NotFound);
        }
        "file" => return Ok(()),
        _ => "a server's URL starts with http://, https:// or file://",
    };
    Err(Failure::Unreachable(refusal.to_owned()))
}

/// libcurl's detailed message is used only where it cannot quote a URL, which may hold a password.
fn describe(error: &curl::Error) -> String {
    let detail = error.extra_description().unwrap_or(error.description());
    if error.is_peer_failed_verification() || error.is_ssl_cacert_badfile() {
        format!("{detail}; for a private CA, name its certificate in SSL_CERT_FILE")
    } else if error.is_ssl_connect_error() {
        detail.to_owned()
    } else if error.is_couldnt_connect() || error.is_couldnt_resolve_proxy() {
        format!("{}; check the server's URL, and the proxy's if one is set", error.description())
    } else {
        error.description().to_owned()
    }
}

/// The curl crate finds the system's certificates for servers only.
#[cfg(feature = "tls")]
fn trust_system_for_proxy(handle: &mut Easy) -> Result<(), curl::Error> {
    let store = openssl_probe::probe();
    if let Some(file) = store.cert_file.as_deref().and_then(Path::to_str) {
        handle.proxy_cainfo(file)?;
    }
    if let Some(folder) = store.cert_dir {
        handle.proxy_capath(folder)?;
    }
    Ok(())
}
