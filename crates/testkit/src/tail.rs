//! Runs `tail`, with its windows in the folder `out`.

use std::collections::BTreeMap;
use std::fs;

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
