//! Requests to other servers. No message holds a URL, since that may hold a password.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Proxy, Url, redirect};
use tokio::runtime::{self, Runtime};

use crate::proxy::proxy_for;

const TIMEOUT: Duration = Duration::from_secs(30);
/// How much of an answer is read, for a message.
const MAX_REPLY_BYTES: usize = 300;

/// A client that follows no redirect, and uses no other proxy than this.
pub fn client_with(proxy: Option<&Url>) -> Result<Client, String> {
    let mut builder = Client::builder()
        .user_agent(concat!("stackmill/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .no_proxy();
    if let Some(proxy) = proxy {
        builder = builder.proxy(Proxy::all(proxy.clone()).map_err(describe)?);
    }
    #[cfg(feature = "tls")]
    {
        builder = builder
            .tls_backend_preconfigured(crate::tls::client_config().map_err(|error| error.to_string())?);
    }
    builder.build().map_err(describe)
}

fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    cause.to_string()
}

pub struct Reply {
    pub status: u16,
    /// The start of its body.
    pub text: String,
}

/// One URL to post to. It has to be used outside any other runtime.
pub struct Endpoint {
    url: Url,
    headers: HeaderMap,
    client: Client,
    runtime: Option<Runtime>,
}

impl Endpoint {
    pub fn check(url: &str) -> Result<(), String> {
        parse(url).map(drop)
    }

    /// `path` is added to the URL's own, unless that ends in it.
    pub fn new(url: &str, path: &str, headers: &[(&'static str, String)]) -> Result<Self, String> {
        let mut url = parse(url)?;
        let base = url.path().trim_end_matches('/');
        url.set_path(&format!("{}{path}", base.strip_suffix(path).unwrap_or(base)));
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let mut value = HeaderValue::from_str(value)
                .map_err(|_| format!("the value for {name} has a control character"))?;
            value.set_sensitive(true);
            map.insert(HeaderName::from_static(name), value);
        }
        let client = client_with(proxy_for(&url)?.as_ref())?;
        let runtime =
            runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        Ok(Self { url, headers: map, client, runtime: Some(runtime) })
    }

    pub fn post(&self, body: Vec<u8>) -> Result<Reply, String> {
        let request = async {
            let request = self.client.post(self.url.clone()).headers(self.headers.clone()).body(body);
            let mut response = request.timeout(TIMEOUT).send().await.map_err(describe)?;
            let status = response.status().as_u16();
            let start = response.chunk().await.ok().flatten().unwrap_or_default();
            let text = String::from_utf8_lossy(&start[..start.len().min(MAX_REPLY_BYTES)]).trim().to_owned();
            Ok(Reply { status, text })
        };
        self.runtime.as_ref().ok_or("the client has been closed")?.block_on(request)
    }
}

impl Drop for Endpoint {
    /// Dropping the runtime would wait for a DNS lookup that hangs.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn parse(url: &str) -> Result<Url, String> {
    match Url::parse(url) {
        Ok(url) if url.scheme() == "https" && !cfg!(feature = "tls") => {
            Err("stackmill was built without the feature `tls`".to_owned())
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("expected a URL that starts with http:// or https://".to_owned()),
    }
}
