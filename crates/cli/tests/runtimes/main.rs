//! Mono's logs and Sysprof's captures: recorded ones, and made-up ones of known content.

mod captures;
mod damage;
mod following;
mod generated;
mod logs;
mod recorded;
mod sums;
mod syscap;

use serde_json::Value;
use stackmill_testkit::{Folder, Run, Stacks};

/// A folder with one file, `trace`.
struct Trace(Folder);

impl Trace {
    fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(Folder::empty().with("trace", bytes))
    }

    fn run(&self, command: &str, options: &str) -> Run {
        self.0.stackmill(&format!("{command} trace {options}"))
    }

    #[track_caller]
    fn report(&self, options: &str) -> Value {
        self.run("report --json", options).ok().json()
    }

    #[track_caller]
    fn fold(&self, options: &str) -> Stacks {
        self.run("fold", options).ok().stacks()
    }
}

fn stacks<const COUNT: usize>(entries: [(&str, u64); COUNT]) -> Stacks {
    entries.into_iter().map(|(stack, weight)| (stack.to_owned(), weight)).collect()
}
