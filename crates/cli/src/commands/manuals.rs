//! `stackmill completions` and `stackmill man`, which are made from the same definitions as `--help`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use clap::{Arg, Args, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::Arguments;
use crate::console::{Exit, fail};

#[derive(Args)]
#[command(after_help = "\
Examples:
  source <(stackmill completions bash)
  stackmill completions fish | source")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill man | man -l -
  stackmill man ~/.local/share/man/man1")]
pub struct Manual {
    /// Write a page for each command into this folder, instead of the main page to standard output
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Completions {
    pub fn run(self) -> Exit {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut with_possible_values(Arguments::command()),
            "stackmill",
            &mut script,
        );
        exit_after_write("standard output", io::stdout().write_all(&script))
    }
}

impl Manual {
    pub fn run(self) -> Exit {
        let mut command = Arguments::command().disable_help_subcommand(true);
        command.build();
        let Some(folder) = self.folder else {
            return exit_after_write(
                "standard output",
                page(&command).and_then(|page| io::stdout().write_all(page.as_bytes())),
            );
        };
        let written = fs::create_dir_all(&folder).and_then(|()| write_pages(&command, &folder));
        exit_after_write(&folder.to_string_lossy(), written)
    }
}

/// Lists the values that the library checks, so that shells offer them.
fn with_possible_values(command: Command) -> Command {
    let (inputs, outputs) = stackmill::internal::formats();
    let is_diff = command.get_name() == "diff";
    let offer = |arg: Arg| {
        let list = match arg.get_long() {
            Some("input-format") => &inputs,
            Some("format") if is_diff => "folded, svg, html, md",
            Some("format" | "each-format") => &outputs,
            Some("by") => "comm, pid, tid, cpu, event, file, none",
            Some("weight") => "event, samples",
            _ => return arg,
        };
        arg.value_parser(PossibleValuesParser::new(list.split(", ").map(str::to_owned)))
    };
    command.mut_args(offer).mut_subcommands(with_possible_values)
}

fn page(command: &Command) -> io::Result<String> {
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page)?;
    // Examples and exit codes keep their lines.
    Ok(String::from_utf8_lossy(&page).replace("\n.SH EXTRA\n", "\n.SH NOTES\n.nf\n"))
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command)?)?;
    for subcommand in command.get_subcommands() {
        write_pages(subcommand, folder)?;
    }
    Ok(())
}

fn exit_after_write(target: &str, written: io::Result<()>) -> Exit {
    match written {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            fail(Exit::NoResult, format_args!("cannot write {target}: {cause}"))
        }
        _ => Exit::Success,
    }
}
