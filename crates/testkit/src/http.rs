//! HTTP servers and proxies on loopback, which keep a log of what they were asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.headers.iter().filter_map(|line| line.split_once(": "));
        fields.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let mut words = first.split(' ').map(str::to_owned);
        let mut request =
            Self { method: words.next()?, target: words.next()?, headers: lines.collect(), body: Vec::new() };
        request.body = vec![0; request.header("content-length").map_or(Some(0), |len| len.parse().ok())?];
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }
}

#[derive(Clone)]
pub enum Reply {
    Body(Vec<u8>),
    Status(u32),
    Redirect(String),
    /// These bytes, the head among them, and then the end of the connection.
    Raw(Vec<u8>),
    /// These bytes, and then silence until the client leaves.
    Stall(Vec<u8>),
}

/// The head of a response. Each of `fields` ends in CRLF.
pub fn head(status: u32, fields: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status} Status\r\nConnection: close\r\n{fields}\r\n").into_bytes()
}

impl Reply {
    fn send(self, mut stream: &TcpStream) -> io::Result<()> {
        match self {
            Self::Body(body) => {
                stream.write_all(&[head(200, &format!("Content-Length: {}\r\n", body.len())), body].concat())
            }
            Self::Status(status) => stream.write_all(&head(status, "Content-Length: 0\r\n")),
            Self::Redirect(url) => stream.write_all(&head(302, &format!("Location: {url}\r\n"))),
            Self::Raw(bytes) => stream.write_all(&bytes),
            Self::Stall(bytes) => {
                stream.write_all(&bytes)?;
                io::copy(&mut stream, &mut io::sink()).map(drop)
            }
        }
    }
}

type Log = Mutex<Vec<Request>>;

/// A server that runs until the test's process ends.
pub struct Server {
    pub address: SocketAddr,
    log: Arc<Log>,
}

impl Server {
    pub fn http(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(move |stream, log| {
            let Some(request) = Request::read(&stream) else { return Ok(()) };
            log.lock().unwrap().push(request.clone());
            reply(&request).send(&stream)
        })
    }

    /// A proxy that opens each tunnel to `origin`, whatever it is asked for.
    pub fn connect_proxy(origin: SocketAddr) -> Self {
        Self::start(move |mut stream, log| {
            log.lock().unwrap().extend(Request::read(&stream));
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            tunnel(&stream, origin)
        })
    }

    /// The same by SOCKS 5, for IPv4 addresses. It logs the method `SOCKS5`.
    pub fn socks_proxy(origin: SocketAddr) -> Self {
        Self::start(move |mut stream, log| {
            let (mut greeting, mut request) = ([0; 2], [0; 10]);
            stream.read_exact(&mut greeting)?;
            stream.read_exact(&mut vec![0; greeting[1].into()])?;
            stream.write_all(&[5, 0])?;
            stream.read_exact(&mut request)?;
            let [_, _, _, _, host @ .., high, low] = request;
            let target = format!("{}:{}", Ipv4Addr::from(host), u16::from_be_bytes([high, low]));
            log.lock().unwrap().push(Request {
                method: "SOCKS5".to_owned(),
                target,
                headers: Vec::new(),
                body: Vec::new(),
            });
            stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
            tunnel(&stream, origin)
        })
    }

    fn start(serve: impl Fn(TcpStream, &Log) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let (serve, log) = (Arc::new(serve), server.log.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (serve, log) = (serve.clone(), log.clone());
                thread::spawn(move || serve(stream, &log));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

fn tunnel(client: &TcpStream, origin: SocketAddr) -> io::Result<()> {
    let origin = TcpStream::connect(origin)?;
    let forward = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| forward(client, &origin));
        forward(&origin, client);
    });
    Ok(())
}
