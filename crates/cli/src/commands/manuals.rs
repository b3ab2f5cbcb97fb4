//! `stackmill completions` and `stackmill man`, which are made from the same definitions as `--help`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::Arguments;
use crate::console::{Exit, fail};

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill completions bash > ~/.local/share/bash-completion/completions/stackmill
  stackmill completions fish > ~/.config/fish/completions/stackmill.fish")]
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
        clap_complete::generate(self.shell, &mut Arguments::command(), "stackmill", &mut script);
        conclude("standard output", io::stdout().write_all(&script))
    }
}

impl Manual {
    pub fn run(self) -> Exit {
        let Some(folder) = self.folder else {
            return conclude("standard output", Man::new(Arguments::command()).render(&mut io::stdout()));
        };
        let written = std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Arguments::command(), &folder));
        conclude(&folder.to_string_lossy(), written)
    }
}

fn conclude(target: &str, written: io::Result<()>) -> Exit {
    match written {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            fail(Exit::NoResult, format_args!("cannot write {target}: {cause}"))
        }
        _ => Exit::Whole,
    }
}
