//! `stackmill view`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use clap::Args;
use stackmill::internal::{Viewer, parse_duration};
use stackmill::{Follow, Pipeline};
use stackmill_sys::threads;

use crate::console::Exit;
use crate::options::{FILES, Options, PROFILING, SOURCES};
use crate::signals;

/// A recorder that falls quiet has its last samples shown after this, and a second.
const FOLLOW_WINDOW: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill view perf.data
  stackmill view --follow --retention 30m perf.data
  stackmill view --port 8040 --no-open perf.data    # then: ssh -L 8040:127.0.0.1:8040 HOST")]
pub struct View {
    /// The traces, folders and archives to merge; - is standard input [default: perf.data]
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Follow a growing trace, as tail does, and keep the page up to date
    #[arg(long)]
    follow: bool,
    /// How much of a followed trace is kept
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "10m", requires = "follow")]
    retention: Duration,
    /// Listen on this port of 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address; do not start a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    options: Options<{ FILES | PROFILING | SOURCES }>,
}

impl View {
    pub fn run(self) -> Exit {
        let (mut config, console) = self.options.with_traces(self.traces);
        if self.follow {
            config.follow.insert(Follow::default()).window = FOLLOW_WINDOW;
        }
        let started = Pipeline::new(config)
            .and_then(|pipeline| Ok((pipeline.progress(), Viewer::start(pipeline, self.port.unwrap_or(0))?)));
        let (progress, viewer) = match started {
            Ok(started) => started,
            Err(error) => return console.finish(Err(error)),
        };
        let mut signalled = None;
        let announce = || {
            signalled = signals::stop_on_signal(progress.clone());
            // With nobody to read it, the browser still gets it.
            let _ = writeln!(io::stdout(), "{}", viewer.url());
            if !self.no_open {
                open(viewer.url());
            }
        };
        let mut exit = console.finish(viewer.read(self.retention, announce));
        while matches!(exit, Exit::Success | Exit::Partial) {
            console.hint("the viewer runs until Ctrl-C");
            if !viewer.wait_for_replacement() {
                signalled.map_or_else(thread::park, |signalled| _ = signalled.recv());
                break;
            }
            exit = console.finish(viewer.read(self.retention, || ()));
        }
        exit
    }
}

/// Where there is no browser, the printed address is the way in.
pub fn open(url: String) {
    let browser = env::var_os("BROWSER").filter(|browser| !browser.is_empty()).unwrap_or("xdg-open".into());
    let _ = threads::spawn("browser", move || {
        let _ = Command::new(browser)
            .arg(url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
    });
}
