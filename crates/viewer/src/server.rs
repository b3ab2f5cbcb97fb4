//! The server. It listens on loopback, answers only its own page, and takes no path from a request.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stackmill_http::{Request, Response};

use crate::answer::answer;
use crate::choice::Choice;
use crate::content::{Content, SharedState, Snapshot};
use crate::overview::overview;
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

/// What is going on, in a few words.
pub struct Activity {
    /// How far the reading has come.
    pub reading: String,
    /// The state of an input that is followed or recorded.
    pub live: Option<String>,
}

/// The HTTP server, which runs until it is dropped.
pub struct Server {
    http: stackmill_http::Server,
    token: String,
}

struct App {
    token: String,
    state: Arc<SharedState>,
    activity: Box<dyn Fn() -> Activity + Send + Sync>,
}

impl Server {
    /// Port 0 is any free one.
    pub fn start(
        port: u16,
        state: Arc<SharedState>,
        activity: impl Fn() -> Activity + Send + Sync + 'static,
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
            "/api/overview" => self.overview(&query),
            "/api/selection" => self.with_content(&query, |content, version| {
                let mut answer = answer(content, &query)?;
                answer["version"] = version.into();
                Ok(answer)
            }),
            "/api/source" => self.with_content(&query, |content, _| source(content, &query)),
            "/api/outliers" => self.with_content(&query, |content, _| {
                let label = query.label("label", &content.timeline).ok_or("label: there is no such label")?;
                Ok(content.details.outliers(&content.timeline.label_keys[label]))
            }),
            _ => error(404, "there is no such route"),
        }
    }

    /// Waits a moment for a snapshot of the query's event that is newer than `version`.
    fn snapshot(&self, query: &PageQuery<'_>, version: u64) -> Snapshot {
        let Some(event) = query.last("event") else {
            return self.state.snapshot_after(version, query.has("preview"));
        };
        let first = self.state.snapshot_after(0, false);
        let Some(content) = &first.content else { return first };
        match content.about.events.iter().position(|own| own == event) {
            Some(0) => self.state.snapshot_after(version, false),
            Some(index) => {
                content.details.with_event(&content.about.events[index]).snapshot_after(version, false)
            }
            None => {
                Snapshot { failure: Some("event: there is no such event".to_owned()), ..Snapshot::default() }
            }
        }
    }

    fn overview(&self, query: &PageQuery<'_>) -> Response {
        let known = query.last("after").and_then(|version| version.parse().ok()).unwrap_or(0);
        let Snapshot { version, content, is_preview, failure } = self.snapshot(query, known);
        if let Some(cause) = failure {
            return error(400, &cause);
        }
        let overview =
            content.filter(|_| version > known).map(|content| overview(&content.timeline, &content.about));
        let Activity { reading, live } = (self.activity)();
        reply(
            JSON,
            json!({ "version": version, "activity": reading, "live": live, "preview": is_preview, "overview": overview })
                .to_string(),
        )
    }

    fn with_content(
        &self,
        query: &PageQuery<'_>,
        answer: impl FnOnce(&Content, u64) -> Result<Value, String>,
    ) -> Response {
        let Snapshot { version, content, failure, .. } = self.snapshot(query, 0);
        match content.map(|content| answer(&content, version)).or(failure.map(Err)) {
            Some(Ok(value)) => reply(JSON, value.to_string()),
            Some(Err(cause)) => error(400, &cause),
            None => error(503, "the trace is still being read"),
        }
    }
}

/// The source of the chosen function, weighed in the selection.
fn source(content: &Content, query: &PageQuery<'_>) -> Result<Value, String> {
    let Content { timeline, names, details, .. } = content;
    let choice = Choice::of(timeline, names, query)?;
    let function =
        &timeline.source_info[choice.function.ok_or("function: there is no such function")?].function;
    let stages = query.transforms()?;
    Ok(details.source(function, &|profile| {
        let mut narrowed = profile.narrowed(function, timeline, choice.times.as_ref(), &choice.tracks);
        narrowed.transform(&stages);
        narrowed
    }))
}

fn error(status: u16, cause: &str) -> Response {
    Response { headers: HEADERS, ..Response::error(status, cause) }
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
