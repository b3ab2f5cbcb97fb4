//! The viewer's questions. The input is the query of a request to a viewer of the demo.

#![no_main]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;
use std::time::Duration;

use stackmill::internal::Viewer;
use stackmill::{Config, Pipeline};

static VIEWER: LazyLock<Viewer> = LazyLock::new(|| {
    let config = Config::new([stackmill_fuzz::testdata("demo/perf.data")]);
    let viewer = Viewer::start(Pipeline::new(config).unwrap(), 0).unwrap();
    viewer.read(Duration::MAX, || ()).unwrap();
    viewer
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let url = VIEWER.url();
    let (host, token) = url.trim_start_matches("http://").split_once("/?").unwrap();
    // As a browser would, or the HTTP library would be all that is tested.
    let query = String::from_iter(data.iter().map(|&byte| match byte.is_ascii_graphic() && byte != b'#' {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02x}"),
    }));
    let (mut server, mut reply) = (TcpStream::connect(host).unwrap(), Vec::new());
    let request = format!("GET /api/selection?{query}&{token} HTTP/1.0\r\nHost: {host}\r\n\r\n");
    server.write_all(request.as_bytes()).and_then(|()| server.read_to_end(&mut reply)).unwrap();
    assert!(matches!(&reply[9..12], b"200" | b"400"), "{}", String::from_utf8_lossy(&reply));
});
