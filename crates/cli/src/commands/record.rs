//! `stackmill record`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;

use clap::Args;
use signal_hook::consts::SIGINT;
use stackmill::internal::{TerminalWriter, on_notice};
use stackmill::{Config, Error, Pipeline, Progress, Report, Summary};

use crate::console::{Console, Exit};
use crate::options::{OUTPUT, Options, PAGES, PROFILING, RECORD, STORE, TAIL};
use crate::signals;

const DEFAULT_OUTPUTS: [&str; 2] = ["profile.parquet", "profile.html"];
const OUTPUT_HELP: &str = "Write this file; its extension picks the format. With --window, {start}, {date} and {KEY} in its name stand for each window's. May be repeated [default: profile.parquet and profile.html]";
/// What shells add to the number of the signal that has ended a command.
const SIGNAL_EXIT: u8 = 128;

#[derive(Args)]
#[command(mut_arg("output", |option| option.help(OUTPUT_HELP)))]
#[command(mut_arg("pid", |option| option.short('p').help("Record these running processes, with their threads and new children").help_heading(None)))]
#[command(mut_arg("window", |option| option.help("Emit a profile for each window of this length [default: none; with --store or --push, 10s]")))]
#[command(mut_args(|option| match option.get_id().as_str() {
    "checkpoint" | "idle_exit" | "input_format" | "path_labels" | "off_cpu" | "join_stacks" => option.hide(true),
    _ => option,
}))]
#[command(after_help = "\
Examples:
  stackmill record -- ./server --port 8080
  stackmill record --wall -o waits.svg -- python3 job.py
  stackmill record --pid 1234 --duration 30s
  stackmill record --cgroup system.slice/shop.service -F 99 --store history --keep 30d")]
pub struct Record {
    /// The program to run and record, with its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Watch the recording in the browser
    #[arg(long)]
    view: bool,
    /// With --view, listen on this port of 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N", requires = "view")]
    port: Option<u16>,
    /// With --view, only print the address; do not start a browser
    #[arg(long, requires = "view")]
    no_open: bool,
    #[command(flatten)]
    options: Options<{ RECORD | OUTPUT | STORE | TAIL | PROFILING | PAGES }>,
}

impl Record {
    pub fn run(self) -> Exit {
        let (mut config, console) = self.options.with_traces(Vec::new());
        config.record.get_or_insert_default().command = self.command;
        if !self.view {
            return record(config, console, Pipeline::record);
        }
        let mut viewer = None;
        let exit = record(config, console, |pipeline| {
            let viewer = viewer.insert(stackmill::internal::Viewer::start(pipeline, self.port.unwrap_or(0))?);
            // The command has standard output to itself.
            let _ = writeln!(io::stderr(), "{}", viewer.url());
            if !self.no_open {
                super::view::open(viewer.url());
            }
            viewer.record()
        });
        // Without a terminal, nobody would end it.
        if viewer.is_some() && io::stdin().is_terminal() {
            console.hint("the viewer runs until Ctrl-C");
            signals::wait_for_one();
        }
        exit
    }
}

/// Records with `job`, and ends as the command did.
pub fn record(
    mut config: Config,
    console: Console,
    job: impl FnOnce(Pipeline) -> Result<(Option<Report>, Summary), Error>,
) -> Exit {
    let has_command = config.record.as_ref().is_some_and(|record| !record.command.is_empty());
    let shows_table = config.output.is_empty()
        && config.branches.is_empty()
        && config.follow.is_none()
        && config.store.is_none();
    if shows_table && config.format.is_some() {
        config.output.push("-".into());
    } else if shows_table {
        config.output = DEFAULT_OUTPUTS.map(Into::into).into();
    }
    let shows_table = shows_table && config.format.is_none();
    let pipeline = match Pipeline::new(config) {
        Ok(pipeline) => pipeline,
        Err(error) => return console.finish(Err(error)),
    };
    let progress = pipeline.progress();
    if has_command {
        signals::pass_on_to_command(progress.clone());
    } else {
        signals::stop_on_signal(progress.clone());
        console.hint("recording; Ctrl-C ends it and writes the profile");
    }
    on_notice(&progress, move |notice| console.print_notice(notice));
    let result = job(pipeline);
    let has_result = result.is_ok();
    let exit = console.print_and_finish(result, |table, out| match table.as_ref().filter(|_| shows_table) {
        // The command's own output may be going into a file.
        Some(table) if has_command && !console.is_quiet => {
            write!(TerminalWriter::new(io::stderr()), "\n{table:0$}\n", super::table_width(&io::stderr()))
        }
        Some(table) if !has_command => super::print(table, false, out),
        _ => Ok(()),
    });
    if shows_table && has_result {
        console.say(
            "wrote profile.html, to open in a browser, and profile.parquet, for report, annotate and diff",
        );
    }
    end_as_command(&progress, exit, console)
}

/// Our own failure shows only if the command has succeeded.
fn end_as_command(progress: &Progress, own: Exit, console: Console) -> Exit {
    let Some(id) = progress.command_id() else { return own };
    signals::wait_for_exit(id, || console.hint("the recording has ended, and the command runs on"));
    let Some(Ok(status)) = progress.take_command().map(|mut command| command.wait()) else { return own };
    match (status.code(), status.signal()) {
        (Some(0), _) if own == Exit::NoResult || own == Exit::Usage => own,
        (Some(code), _) => Exit::Command(code as u8),
        (None, signal) => {
            // Only then does a shell leave its loop.
            if signal == Some(SIGINT) {
                let _ = signal_hook::low_level::emulate_default_handler(SIGINT);
            }
            Exit::Command(SIGNAL_EXIT + signal.unwrap_or(0) as u8)
        }
    }
}
