//! Runs `tail`, with its windows in the folder `out`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{ChildStderr, Stdio};

use crate::folder::Folder;
use crate::process::Running;
use crate::run::Run;
use crate::stacks::{Stacks, add_stacks, parse_stacks};

/// By file name.
pub type Windows = BTreeMap<String, Stacks>;

impl Folder {
    pub fn tail(&self, words: &str) -> Run {
        self.stackmill(&format!("tail -o out/{{start}}.folded {words}"))
    }

    /// [`Self::tail`], in the background.
    pub fn start_tail(&self, words: &str) -> Running {
        Running(self.tail(words).command.spawn().unwrap())
    }

    /// The files in `out`, with the hidden ones.
    pub fn window_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("out")).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
    }

    pub fn windows(&self) -> Windows {
        let mut windows = Windows::new();
        for name in self.window_names().into_iter().filter(|name| !name.starts_with('.')) {
            let stacks = parse_stacks(&self.text(&format!("out/{name}")));
            windows.insert(name, stacks);
        }
        windows
    }

    pub fn sum_of_windows(&self) -> Stacks {
        sum_of(self.windows())
    }
}

pub fn sum_of(windows: Windows) -> Stacks {
    let mut sum = Stacks::new();
    for stacks in windows.into_values() {
        add_stacks(&mut sum, stacks);
    }
    sum
}

/// A run that was given `--metrics 0`.
pub struct Monitored {
    pub running: Running,
    address: String,
    _stderr: BufReader<ChildStderr>,
}

impl Monitored {
    pub fn start(run: Run) -> Self {
        let mut running = Running(run.arg("--metrics=0").command.stderr(Stdio::piped()).spawn().unwrap());
        let (mut stderr, mut line) = (BufReader::new(running.0.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut line).unwrap();
        let address = line.split('/').nth(2).expect(&line).to_owned();
        assert!(address.starts_with("127.0.0.1:"), "{line}");
        Self { running, address, _stderr: stderr }
    }

    pub fn scrape(&self) -> String {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.contains("Content-Type: text/plain; version=0.0.4"), "{response}");
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    /// `name` lacks the prefix.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, start) = (self.scrape(), format!("stackmill_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
    }
}
