//! The server. It listens on loopback, answers only its own page, and opens no file.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stackmill_http::{Request, Response};
use stackmill_model::Timeline;

use crate::answer::answer;
use crate::names::PageNames;
use crate::overview::{About, overview};
use crate::page;
use crate::query::PageQuery;

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json; charset=utf-8";
const HEADERS: &[(&str, &str)] = &[
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];
/// How long a request waits for a newer snapshot.
const LONG_POLL_TIMEOUT: Duration = Duration::from_millis(250);

/// What the page shows at one time.
#[derive(Clone, Default)]
struct Snapshot {
    /// Rises whenever the content changes.
    version: u64,
    /// `None` while the trace is being read for the first time.
    content: Option<Arc<(Timeline, PageNames, About)>>,
}

#[derive(Default)]
pub struct SharedState {
    snapshot: Mutex<Snapshot>,
    changed: Condvar,
}

impl SharedState {
    pub fn show(&self, timeline: Timeline, about: About) {
        let names = PageNames::of(&timeline);
        let mut snapshot = self.snapshot.lock().unwrap_or_else(PoisonError::into_inner);
        *snapshot =
            Snapshot { version: snapshot.version + 1, content: Some(Arc::new((timeline, names, about))) };
        self.changed.notify_all();
    }

    /// Waits a moment for a snapshot that is newer than `version`.
    fn snapshot_after(&self, version: u64) -> Snapshot {
        let snapshot = self.snapshot.lock().unwrap_or_else(PoisonError::into_inner);
        let (snapshot, _) = self
            .changed
            .wait_timeout_while(snapshot, LONG_POLL_TIMEOUT, |snapshot| snapshot.version <= version)
            .unwrap_or_else(PoisonError::into_inner);
        snapshot.clone()
    }
}

/// The HTTP server, which runs until it is dropped.
pub struct Server {
    http: stackmill_http::Server,
    token: String,
}

struct App {
    token: String,
    state: Arc<SharedState>,
    /// A few words on how far the reading has come.
    activity: Box<dyn Fn() -> String + Send + Sync>,
}

impl Server {
    /// Port 0 is any free one.
    pub fn start(
        port: u16,
        state: Arc<SharedState>,
        activity: impl Fn() -> String + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|cause| io::Error::other(cause.to_string()))?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        let app = App { token: token.clone(), state, activity: Box::new(activity) };
        Ok(Self {
            http: stackmill_http::Server::start(listener, move |request| app.respond(request))?,
            token,
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.http.address().port(), self.token)
    }
}

impl App {
    fn respond(&self, request: &Request) -> Response {
        let query = PageQuery::of(request);
        let error = |status, cause: &str| Response { headers: HEADERS, ..Response::error(status, cause) };
        let data = |value: Value| reply(JSON, value.to_string());
        // Digests, so that the time taken says nothing about the token.
        let has_token =
            Sha256::digest(query.last("token").unwrap_or_default()) == Sha256::digest(&self.token);
        match request.path() {
            _ if !is_from_own_page(request) => {
                error(403, "only the viewer's own page on this machine may ask")
            }
            _ if !has_token => {
                error(403, "the token is missing or wrong; open the address that stackmill printed")
            }
            _ if !request.is_get_or_head() => error(405, "only GET is understood"),
            "/" => reply(HTML, page::html(None)),
            "/api/overview" => {
                let known = query.last("after").and_then(|version| version.parse().ok()).unwrap_or(0);
                let Snapshot { version, content } = self.state.snapshot_after(known);
                let overview = match content.as_deref() {
                    Some((timeline, _, about)) if version > known => Some(overview(timeline, about)),
                    _ => None,
                };
                data(json!({ "version": version, "activity": (self.activity)(), "overview": overview }))
            }
            "/api/selection" => {
                let Snapshot { version, content } = self.state.snapshot_after(0);
                let Some((timeline, names, _)) = content.as_deref() else {
                    return error(503, "the trace is still being read");
                };
                match answer(timeline, names, &query) {
                    Ok(mut answer) => {
                        answer["version"] = version.into();
                        data(answer)
                    }
                    Err(cause) => error(400, &cause),
                }
            }
            _ => error(404, "there is no such route"),
        }
    }
}

/// Another site can point its own name at loopback, or have a browser send requests here.
/// The port may be another than ours, at the near end of an SSH tunnel.
fn is_from_own_page(request: &Request) -> bool {
    let [host] = request.headers("host").collect::<Vec<_>>()[..] else { return false };
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own))
        && request.headers("origin").all(|origin| origin.strip_prefix("http://") == Some(host))
}

fn reply(content_type: &'static str, body: String) -> Response {
    Response { status: 200, content_type, headers: HEADERS, body }
}
