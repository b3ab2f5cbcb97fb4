//! Damaged input, hostile surroundings and limits: never a panic, a hang or runaway memory.

mod damage;
mod limits;
mod surroundings;

use std::path::Path;

use stackmill_testkit::{Run, stackmill};

/// [`Run::confined`], in `folder`.
fn confined(limits: &str, words: &str, folder: &Path) -> Run {
    let mut run = stackmill(words).confined(limits);
    run.command.current_dir(folder);
    run
}

fn capped(words: &str, folder: &Path) -> Run {
    confined("true", words, folder)
}
