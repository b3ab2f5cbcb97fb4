//! One download. Redirects and credentials are handled as by libcurl, which elfutils uses.

use std::collections::HashMap;
use std::io::{self, Write};
use std::panic::resume_unwind;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, COOKIE, HOST, HeaderMap, LOCATION};
use reqwest::{Client, Response, Url};
use stackmill_http::{client_with, proxy_for};
use stackmill_sys::threads::{self, ThreadError, lock};
use tokio::runtime::{self, Runtime};
use tokio::time::timeout;

use super::DownloadProgress;
use super::failure::Failure;

/// What a server has to send within each timeout, by elfutils' manual.
const MIN_BYTES_PER_TIMEOUT: u64 = 100 << 10;
const MAX_REDIRECTS: u32 = 30;

/// A limit that is not set has its type's largest value.
pub(super) struct RequestOptions {
    pub timeout: Duration,
    pub max_time: Duration,
    pub max_size: u64,
    pub headers: HeaderMap,
}

pub(super) struct HttpClient {
    options: RequestOptions,
    progress: DownloadProgress,
    /// Started by the first request. reqwest's blocking client cannot apply both limits on time.
    runtime: OnceLock<io::Result<Runtime>>,
    /// A client for each proxy, and one for none. Each keeps its connections open.
    clients: Mutex<HashMap<Option<Url>, Client>>,
}

impl HttpClient {
    pub fn new(options: RequestOptions, progress: DownloadProgress) -> Self {
        Self { options, progress, runtime: OnceLock::new(), clients: Mutex::default() }
    }

    pub fn get(&self, url: &str, body: &mut (impl Write + Send)) -> Result<(), Failure> {
        let url = if url.contains("://") { Url::parse(url) } else { Url::parse(&format!("http://{url}")) };
        let url = url.map_err(|error| Failure::Unreachable(format!("its URL is malformed: {error}")))?;
        match url.scheme() {
            "file" => self.copy_file(&url, body),
            "http" | "https" => {
                let result = self.block_on(self.download(&url, body));
                (self.progress)(None);
                result
            }
            _ => Err(Failure::Unreachable(
                "a server's URL starts with http://, https:// or file://".to_owned(),
            )),
        }
    }

    fn copy_file(&self, url: &Url, body: &mut impl Write) -> Result<(), Failure> {
        let Ok(path) = url.to_file_path() else {
            return Err(Failure::Unreachable("a file's URL starts with file:///".to_owned()));
        };
        let mut file = stackmill_sys::open_regular(&path).map_err(|_| Failure::NotFound)?;
        if file.metadata().map_err(|_| Failure::NotFound)?.len() > self.options.max_size {
            return Err(Failure::TooLarge);
        }
        io::copy(&mut file, body).map_err(Failure::Unwritable)?;
        Ok(())
    }

    /// Runs a download for at most `DEBUGINFOD_MAXTIME`.
    fn block_on(&self, download: impl Future<Output = Result<(), Failure>> + Send) -> Result<(), Failure> {
        let not_started = |error: &io::Error| Failure::Other(format!("cannot start the download: {error}"));
        let start = || runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = self.runtime.get_or_init(start).as_ref().map_err(not_started)?;
        let limited =
            async { timeout(self.options.max_time, download).await.unwrap_or(Err(Failure::TooLong)) };
        // On a thread of its own, since tokio panics if the library's caller is already in a runtime.
        match threads::with_large_stack("download", || runtime.block_on(limited)) {
            Ok(result) => result,
            Err(ThreadError::Unstarted(error)) => Err(not_started(&error)),
            Err(ThreadError::Panicked(message)) => resume_unwind(Box::new(message.unwrap_or_default())),
        }
    }

    /// reqwest's own redirects would keep the first URL's proxy.
    async fn download(&self, first: &Url, body: &mut impl Write) -> Result<(), Failure> {
        let mut response = self.request(first, self.options.headers.clone()).await?;
        let mut url = first.clone();
        let mut redirects = 0;
        while let Some(target) = redirect_target(&url, &response)? {
            redirects += 1;
            if redirects > MAX_REDIRECTS {
                return Err(Failure::Other(format!("more than {MAX_REDIRECTS} redirects")));
            }
            url = target;
            let mut headers = self.options.headers.clone();
            if url.origin() != first.origin() {
                for name in [AUTHORIZATION, COOKIE, HOST] {
                    headers.remove(name);
                }
            } else if url.username().is_empty() && url.password().is_none() {
                // The setters fail only on a URL without a host.
                let _ = url.set_username(first.username());
                let _ = url.set_password(first.password());
            }
            response = self.request(&url, headers).await.map_err(Failure::after_redirect)?;
        }
        match u32::from(response.status().as_u16()) {
            200..300 => self.receive(response, body).await,
            404 => Err(Failure::NotFound),
            // The server's answer to X-DEBUGINFOD-MAXSIZE.
            406 if self.options.max_size < u64::MAX => Err(Failure::TooLarge),
            407 => Err(Failure::Unreachable(Failure::Status(407).to_string())),
            status => Err(Failure::Status(status)),
        }
    }

    async fn request(&self, url: &Url, headers: HeaderMap) -> Result<Response, Failure> {
        if url.scheme() == "https" && !cfg!(feature = "tls") {
            return Err(Failure::Unreachable("stackmill was built without the feature `tls`".to_owned()));
        }
        let mut request =
            self.client(proxy_for(url).map_err(Failure::Unreachable)?)?.get(url.clone()).headers(headers);
        if self.options.max_size < u64::MAX {
            request = request.header("X-DEBUGINFOD-MAXSIZE", self.options.max_size);
        }
        match timeout(self.options.timeout, request.send()).await {
            Ok(response) => Ok(response?),
            Err(_) => Err(Failure::NoAnswer),
        }
    }

    fn client(&self, proxy: Option<Url>) -> Result<Client, Failure> {
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(&proxy) {
            return Ok(client.clone());
        }
        let client = client_with(proxy.as_ref()).map_err(Failure::Other)?;
        clients.insert(proxy, client.clone());
        Ok(client)
    }

    async fn receive(&self, mut response: Response, body: &mut impl Write) -> Result<(), Failure> {
        let expected = response.content_length();
        if expected.is_some_and(|size| size > self.options.max_size) {
            return Err(Failure::TooLarge);
        }
        let mut received = 0;
        let mut period_start = Instant::now();
        let mut due = MIN_BYTES_PER_TIMEOUT;
        loop {
            let time_left = self.options.timeout.saturating_sub(period_start.elapsed());
            let chunk = timeout(time_left, response.chunk()).await.map_err(|_| Failure::Stalled)?;
            let Some(bytes) = chunk? else { return Ok(()) };
            received += bytes.len() as u64;
            if received > self.options.max_size {
                return Err(Failure::TooLarge);
            }
            body.write_all(&bytes).map_err(Failure::Unwritable)?;
            (self.progress)(Some((received, expected)));
            if received >= due {
                period_start = Instant::now();
                due = received + MIN_BYTES_PER_TIMEOUT;
            }
        }
    }
}

impl Drop for HttpClient {
    /// Dropping the runtime would wait for a DNS lookup that hangs, and panic inside another runtime.
    fn drop(&mut self) {
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn redirect_target(url: &Url, response: &Response) -> Result<Option<Url>, Failure> {
    let Some(location) = response.headers().get(LOCATION) else { return Ok(None) };
    if !response.status().is_redirection() {
        return Ok(None);
    }
    match url.join(&String::from_utf8_lossy(location.as_bytes())) {
        Ok(target) if matches!(target.scheme(), "http" | "https") => Ok(Some(target)),
        _ => Err(Failure::Other("it redirects to something other than an HTTP or HTTPS URL".to_owned())),
    }
}
