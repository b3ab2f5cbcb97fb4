//! The server. It listens on loopback, answers only its own page, and opens no file.

use std::io::{self, Cursor};
use std::net::Ipv4Addr;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stackmill_model::Timeline;
use tiny_http::{Header, Method, Request, Response};

use crate::answer::answer;
use crate::overview::{About, overview};
use crate::page;
use crate::query::PageQuery;

/// Enough threads to answer queries while one is held by a long poll.
const THREADS: usize = 4;
/// How long a request waits for a newer snapshot.
const LONG_POLL_TIMEOUT: Duration = Duration::from_millis(250);

/// What the page shows at one time.
#[derive(Clone, Default)]
struct Snapshot {
    /// Rises whenever the content changes.
    version: u64,
    /// `None` while the trace is being read for the first time.
    content: Option<Arc<(Timeline, About)>>,
}

#[derive(Default)]
pub struct SharedState {
    snapshot: Mutex<Snapshot>,
    changed: Condvar,
}

impl SharedState {
    pub fn show(&self, timeline: Timeline, about: About) {
        let mut snapshot = self.snapshot.lock().unwrap_or_else(PoisonError::into_inner);
        *snapshot = Snapshot { version: snapshot.version + 1, content: Some(Arc::new((timeline, about))) };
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
pub struct Server(Arc<App>);

struct App {
    http: tiny_http::Server,
    token: String,
    port: u16,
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
        let port = listener.local_addr()?.port();
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|cause| io::Error::other(cause.to_string()))?;
        let http = tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        let server = Self(Arc::new(App { http, token, port, state, activity: Box::new(activity) }));
        for _ in 0..THREADS {
            let app = server.0.clone();
            thread::Builder::new().name("server".to_owned()).spawn(move || {
                for request in app.http.incoming_requests() {
                    let response = app.respond(&request);
                    // The page has been closed, or has asked something else by now.
                    let _ = request.respond(response);
                }
            })?;
        }
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.0.port, self.0.token)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for _ in 0..THREADS {
            self.0.http.unblock();
        }
    }
}

impl App {
    fn respond(&self, request: &Request) -> Response<Cursor<Vec<u8>>> {
        let (route, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
        let query = PageQuery::parse(query);
        let error = |status, cause: &str| reply(status, "text/plain", format!("{cause}\n"));
        let data = |value: Value| reply(200, "application/json", value.to_string());
        // Digests, so that the time taken says nothing about the token.
        let has_token =
            Sha256::digest(query.last("token").unwrap_or_default()) == Sha256::digest(&self.token);
        match route {
            _ if !is_from_own_page(request) => {
                error(403, "only the viewer's own page on this machine may ask")
            }
            _ if !has_token => {
                error(403, "the token is missing or wrong; open the address that stackmill printed")
            }
            _ if !matches!(request.method(), Method::Get | Method::Head) => {
                error(405, "only GET is understood")
            }
            "/" => reply(200, "text/html", page::html(None)),
            "/api/overview" => {
                let known = query.last("after").and_then(|version| version.parse().ok()).unwrap_or(0);
                let Snapshot { version, content } = self.state.snapshot_after(known);
                let overview = match content.as_deref() {
                    Some((timeline, about)) if version > known => Some(overview(timeline, about)),
                    _ => None,
                };
                data(json!({ "version": version, "activity": (self.activity)(), "overview": overview }))
            }
            "/api/selection" => {
                let Snapshot { version, content } = self.state.snapshot_after(0);
                let Some((timeline, _)) = content.as_deref() else {
                    return error(503, "the trace is still being read");
                };
                match answer(timeline, &query) {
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
    let values = |name| {
        request
            .headers()
            .iter()
            .filter(move |header| header.field.equiv(name))
            .map(|header| header.value.as_str())
    };
    let [host] = values("Host").collect::<Vec<_>>()[..] else { return false };
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own))
        && values("Origin").all(|origin| origin.strip_prefix("http://") == Some(host))
}

fn reply(status: u16, kind: &str, body: String) -> Response<Cursor<Vec<u8>>> {
    let headers = [
        ("Content-Type", &*format!("{kind}; charset=utf-8")),
        ("Cache-Control", "no-store"),
        ("Referrer-Policy", "no-referrer"),
        ("X-Content-Type-Options", "nosniff"),
        ("X-Frame-Options", "DENY"),
    ];
    let mut response = Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
    for (name, value) in headers {
        if let Ok(header) = Header::from_bytes(name, value) {
            response.add_header(header);
        }
    }
    response
}
