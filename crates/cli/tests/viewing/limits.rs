//! Clients that stall, send too much, or leave.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use stackmill_testkit::Folder;
use stackmill_testkit::viewer::Served;

fn connect(served: &Served, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(served.host()).unwrap();
    // Far less than the server's own limits of time, so that these cannot be what lets a test pass.
    stream.set_read_timeout(Some(Duration::from_secs(8))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn head(served: &Served, target: &str) -> String {
    format!("GET {target}&{} HTTP/1.1\r\nHost: {}\r\n\r\n", served.token(), served.host())
}

fn status(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

fn assert_answers(served: &Served) {
    assert_eq!(status(&mut connect(served, &head(served, "/api/selection?"))), "200");
}

fn served(folded: &str) -> Served {
    let folder = Folder::empty().with("log", folded);
    let served = Served::new(&folder, "log");
    served.selection("");
    served
}

#[test]
fn bodies_and_long_heads_are_refused() {
    let served = served("main 1\n");
    for field in ["Content-Length: 100000000000", "Content-Length: 5", "Transfer-Encoding: chunked"] {
        assert_eq!(status(&mut connect(&served, &format!("POST / HTTP/1.1\r\n{field}\r\n\r\n"))), "413");
    }
    let mut endless = connect(&served, "GET /");
    assert!((0..300).any(|_| endless.write_all(&[b'a'; 1 << 20]).is_err()));
    assert_answers(&served);
}

#[test]
fn half_sent_requests_keep_nobody_out() {
    let served = served("main 1\n");
    let _stalled = Vec::from_iter((0..400).map(|_| connect(&served, "GET / HTTP/1.1\r\nHo")));
    assert_answers(&served);
}

#[test]
fn connections_that_are_kept_open_are_all_served() {
    let served = served("main 1\n");
    let mut streams =
        Vec::from_iter((0..12).map(|_| connect(&served, &head(&served, "/api/overview?after=99"))));
    assert!(streams.iter_mut().all(|stream| status(stream) == "200"));
}

#[test]
fn a_costly_pattern_ends_when_its_client_leaves() {
    let name = |number: u64| format!("{:b}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).repeat(4);
    let served = served(&String::from_iter((1..20_000).map(|number| format!("main;f{} 1\n", name(number)))));
    for _ in 0..60 {
        let _left = connect(&served, &head(&served, "/api/selection?search=1[01]{200}[a-z]"));
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(status(&mut connect(&served, &head(&served, "/api/overview?"))), "200");
}

#[test]
fn names_with_one_checksum_keep_their_own_callers() {
    let served = served("first;plumless 1\nsecond;buckeroo 2\n");
    let key_of = |text: &str| {
        let answer = served.selection("");
        answer["names"].as_object().unwrap().values().find(|name| name["text"] == text).unwrap()["key"]
            .as_u64()
            .unwrap()
    };
    let caller_of = |mut key: u64| {
        let mut digits = String::new();
        while key > 0 {
            digits.insert(0, char::from_digit((key % 36) as u32, 36).unwrap());
            key /= 36;
        }
        let answer = served.selection(&format!("function={digits}"));
        answer["names"][answer["neighbours"]["callers"]["rows"][0][0].to_string()]["text"].clone()
    };
    assert_eq!([caller_of(key_of("plumless")), caller_of(key_of("buckeroo"))], ["first", "second"]);
    // Python's `zlib.crc32(b"plumless")`, which an address from the first release has.
    assert!(caller_of(0x4ddb_0c25).is_string());
}
