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

use crate::answers::answer;
use crate::overview::{About, overview};
use crate::page;
use crate::question::Question;

/// One can wait for news while others answer.
const THREADS: usize = 4;
/// How long a request for news waits for them.
const PATIENCE: Duration = Duration::from_millis(250);

/// What is shown, after a number that rises whenever it changes.
type Scene = (u64, Option<Arc<(Timeline, About)>>);

#[derive(Default)]
pub struct SharedState {
    scene: Mutex<Scene>,
    changed: Condvar,
}

impl SharedState {
    pub fn show(&self, timeline: Timeline, about: About) {
        let mut scene = self.scene.lock().unwrap_or_else(PoisonError::into_inner);
        *scene = (scene.0 + 1, Some(Arc::new((timeline, about))));
        self.changed.notify_all();
    }

    /// Waits a moment for one that is newer than `version`.
    fn scene_after(&self, version: u64) -> Scene {
        let scene = self.scene.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed
            .wait_timeout_while(scene, PATIENCE, |scene| scene.0 <= version)
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .clone()
    }
}

/// It serves until it is dropped.
pub struct Server(Arc<Site>);

struct Site {
    http: tiny_http::Server,
    token: String,
    port: u16,
    stage: Arc<SharedState>,
    /// A few words on how far the reading has come.
    activity: Box<dyn Fn() -> String + Send + Sync>,
}

impl Server {
    /// Port 0 is any free one.
    pub fn start(
        port: u16,
        stage: Arc<SharedState>,
        activity: impl Fn() -> String + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let (port, mut secret) = (listener.local_addr()?.port(), [0; 16]);
        getrandom::fill(&mut secret).map_err(|cause| io::Error::other(cause.to_string()))?;
        let http = tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        let server = Self(Arc::new(Site { http, token, port, stage, activity: Box::new(activity) }));
        for _ in 0..THREADS {
            let site = server.0.clone();
            thread::Builder::new().name("server".to_owned()).spawn(move || {
                for request in site.http.incoming_requests() {
                    let response = site.respond(&request);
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
        (0..THREADS).for_each(|_| self.0.http.unblock());
    }
}

impl Site {
    fn respond(&self, request: &Request) -> Response<Cursor<Vec<u8>>> {
        let (route, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
        let question = Question::parse(query);
        let refusal = |status, cause: &str| reply(status, "text/plain", format!("{cause}\n"));
        let data = |value: Value| reply(200, "application/json", value.to_string());
        // Digests, so that the time taken says nothing about the token.
        let has_token =
            Sha256::digest(question.one("token").unwrap_or_default()) == Sha256::digest(&self.token);
        match route {
            _ if !is_from_own_page(request) => {
                refusal(403, "only the viewer's own page on this machine may ask")
            }
            _ if !has_token => {
                refusal(403, "the token is missing or wrong; open the address that stackmill printed")
            }
            _ if !matches!(request.method(), Method::Get | Method::Head) => {
                refusal(405, "only GET is understood")
            }
            "/" => reply(200, "text/html", page::html(None)),
            "/api/overview" => {
                let known = question.one("after").and_then(|version| version.parse().ok()).unwrap_or(0);
                let (version, scene) = self.stage.scene_after(known);
                let overview = scene.filter(|_| version > known).map(|scene| overview(&scene.0, &scene.1));
                data(json!({ "version": version, "activity": (self.activity)(), "overview": overview }))
            }
            "/api/selection" => match self.stage.scene_after(0) {
                (_, None) => refusal(503, "the trace is still being read"),
                (version, Some(scene)) => answer(&scene.0, &question).map_or_else(
                    |cause| refusal(400, &cause),
                    |mut answer| {
                        answer["version"] = version.into();
                        data(answer)
                    },
                ),
            },
            _ => refusal(404, "there is no such route"),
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
    let response = Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
    headers
        .iter()
        .filter_map(|&(name, value)| Header::from_bytes(name, value).ok())
        .fold(response, Response::with_header)
}
