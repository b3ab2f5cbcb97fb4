//! A server for requests without bodies. One thread has all connections, and a few others work out the answers.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use stackmill_sys::threads::lock;
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};
use tokio::task::{self, JoinHandle};

/// With more, the one that has been silent for longest is closed. So clients that stall cannot keep others out.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 128 << 10;
/// How long a connection may take to send a request's head, counted from the last answer.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// A request is cancelled after this long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HANDLERS: usize = 16;
/// The pause after a failure to accept, as for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Request {
    head: Parts,
    is_cancelled: Arc<AtomicBool>,
}

impl Request {
    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub fn query(&self) -> &str {
        self.head.uri.query().unwrap_or_default()
    }

    pub fn is_get_or_head(&self) -> bool {
        matches!(self.head.method, Method::GET | Method::HEAD)
    }

    /// A value that is not ASCII is given as empty.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.head.headers.get_all(name).iter().map(|value| value.to_str().unwrap_or_default())
    }

    /// Whether the client has left, or the time is up. Long work should look at this, and end.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }
}

pub struct Response {
    pub status: u16,
    pub content_type: &'static str,
    /// Names are in lower case.
    pub headers: &'static [(&'static str, &'static str)],
    pub body: String,
}

impl Response {
    pub fn error(status: u16, cause: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", headers: &[], body: format!("{cause}\n") }
    }

    fn into_hyper(self) -> hyper::Response<String> {
        let mut response = hyper::Response::new(self.body);
        *response.status_mut() =
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        for (name, value) in self.headers {
            response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
        }
        response
    }
}

type Handler = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

/// An HTTP server, which serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    runtime: Option<Runtime>,
}

impl Server {
    pub fn start(
        listener: TcpListener,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let address = listener.local_addr()?;
        listener.set_nonblocking(true)?;
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(MAX_HANDLERS)
            .thread_name("server")
            .enable_all()
            .build()?;
        let listener = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        runtime.spawn(accept(listener, Arc::new(handler)));
        Ok(Self { address, runtime: Some(runtime) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    /// Dropping the runtime would wait for the handlers.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Orders connections from the first to close to the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    is_being_answered: bool,
    since: Instant,
}

impl Activity {
    fn now(is_being_answered: bool) -> Self {
        Self { is_being_answered, since: Instant::now() }
    }
}

async fn accept(listener: tokio::net::TcpListener, handler: Handler) {
    let mut connections: Vec<(Arc<Mutex<Activity>>, JoinHandle<()>)> = Vec::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        connections.retain(|(_, task)| !task.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(stalest) = (0..connections.len()).min_by_key(|&index| *lock(&connections[index].0))
        {
            connections.swap_remove(stalest).1.abort();
        }
        let activity = Arc::new(Mutex::new(Activity::now(false)));
        connections.push((activity.clone(), task::spawn(serve(stream, handler.clone(), activity))));
        // The new connection gets to send its request before more are taken.
        task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, handler: Handler, activity: Arc<Mutex<Activity>>) {
    // Without it, an answer only comes a little later.
    let _ = stream.set_nodelay(true);
    let service = service_fn(move |request| {
        let (handler, activity) = (handler.clone(), activity.clone());
        async move {
            *lock(&activity) = Activity::now(true);
            let response = answer(request, handler).await;
            *lock(&activity) = Activity::now(false);
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .title_case_headers(true);
    // A failure is the client's, and hyper has told it if it could.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

/// Cancels a request when it is dropped, as it is when the connection closes.
struct CancelGuard(Arc<AtomicBool>);

impl Drop for CancelGuard {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

async fn answer(request: hyper::Request<Incoming>, handler: Handler) -> hyper::Response<String> {
    let (head, body) = request.into_parts();
    if !body.is_end_stream() {
        let mut refusal = Response::error(413, "a request cannot have a body").into_hyper();
        refusal.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        return refusal;
    }
    let guard = CancelGuard(Arc::default());
    let request = Request { head, is_cancelled: guard.0.clone() };
    let work = task::spawn_blocking(move || (!request.is_cancelled()).then(|| handler(&request)));
    match tokio::time::timeout(ANSWER_TIMEOUT, work).await {
        Ok(Ok(Some(response))) => response.into_hyper(),
        Ok(_) => Response::error(500, "internal error").into_hyper(),
        Err(_) => Response::error(503, "the answer took too long").into_hyper(),
    }
}
