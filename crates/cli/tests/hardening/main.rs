//! Damaged input, hostile surroundings and limits: never a panic, a hang or runaway memory.

mod damage;
mod limits;
mod surroundings;

use std::path::Path;
use std::process::Command;

use stackmill_testkit::{Run, home, stackmill};

/// A run in `folder` that is killed if it takes 1 GB of memory, or goes on and on. `limits` is shell code.
fn confined(limits: &str, words: &str, folder: &Path) -> Run {
    let (mut run, mut shell) = (stackmill(words), Command::new("/bin/sh"));
    let script = format!("ulimit -d 1000000 && {limits} && exec timeout -s KILL 120 \"$0\" \"$@\"");
    shell.env_clear().env("HOME", home()).env("PATH", "/usr/bin:/bin").current_dir(folder);
    shell.args(["-c", &script]).arg(run.command.get_program()).args(run.command.get_args());
    run.command = shell;
    run
}

fn capped(words: &str, folder: &Path) -> Run {
    confined("true", words, folder)
}
