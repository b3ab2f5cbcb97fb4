//! A running viewer, and a log whose content is known.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::process::Stdio;

use serde_json::Value;

use crate::folder::Folder;
use crate::process::Running;

pub const MARKUP: &str = "</script><img/src=''onerror='window.ran=1'>";
/// Nanoseconds.
pub const PERIOD: u64 = 10_000_000;

/// Each 10 ms, thread 11 parses, or from 5 s on draws. Each 40 ms, thread 12 is in a function with its own name.
pub fn phases(ticks: Range<u64>) -> String {
    let record = |name: &str, tid: u32, tick: u64, frames: &[&str]| {
        let frames: String = frames.iter().map(|frame| format!("\t1000 {frame} (/bin/app)\n")).collect();
        format!("{name} 10/{tid} {}.{:02}0000: {PERIOD} cpu-clock:\n{frames}\n", 100 + tick / 100, tick % 100)
    };
    let mut log = String::new();
    for tick in ticks {
        let frames = if tick < 500 { ["lex", "parse", "main"] } else { ["fill", "draw", "main"] };
        log += &record("worker", 11, tick, &frames);
        if tick % 4 == 0 {
            log += &record(MARKUP, 12, tick, &[MARKUP, "main"]);
        }
    }
    log
}

/// A running `view`, which ends when it is dropped.
pub struct Served {
    pub running: Running,
    pub url: String,
}

impl Served {
    pub fn new(folder: &Folder, words: &str) -> Self {
        let mut run = folder.stackmill(&format!("view --no-open --quiet {words}"));
        let running = Running(run.command.stdout(Stdio::piped()).spawn().unwrap());
        let mut served = Self { running, url: String::new() };
        BufReader::new(served.running.0.stdout.as_mut().unwrap()).read_line(&mut served.url).unwrap();
        assert_eq!(served.url.pop(), Some('\n'), "no address was printed");
        served
    }

    pub fn host(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    pub fn token(&self) -> &str {
        self.url.split_once('?').unwrap().1
    }

    /// `head` is the request's first line without its version. Returns the status and the body.
    pub fn request(&self, head: &str, headers: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.host()).unwrap();
        write!(stream, "{head} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub fn get(&self, route: &str, question: &str) -> (u16, String) {
        self.request(
            &format!("GET {route}?{}&{question}", self.token()),
            &format!("Host: {}\r\n", self.host()),
        )
    }

    /// Waits until the trace has been read.
    pub fn selection(&self, question: &str) -> Value {
        let (status, body) = (0..200)
            .map(|_| self.get("/api/selection", question))
            .find(|(status, _)| *status != 503)
            .unwrap();
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }
}
