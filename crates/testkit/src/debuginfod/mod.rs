//! Has a debuginfod client fetch the demo's debug file, from servers on loopback.

pub mod agreed;

use std::fs;
use std::process::Command;

use crate::demo::demo_stacks;
use crate::folder::{Folder, testdata};
use crate::http::{Reply, Server};
use crate::run::Run;

#[derive(Clone, Copy, Debug)]
pub enum Client {
    Stackmill,
    /// `debuginfod-find`.
    Elfutils,
}

/// The linker puts the note's 20 bytes after its owner's name.
pub fn demo_build_id() -> String {
    let binary = fs::read(testdata("demo/demo")).unwrap();
    let start = binary.windows(8).position(|bytes| bytes == b"\x03\0\0\0GNU\0").unwrap() + 8;
    binary[start..start + 20].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn debug_file() -> Vec<u8> {
    fs::read(testdata("demo/variants/demo.debug")).unwrap()
}

/// The path at which a server has [`debug_file`].
pub fn debug_file_target() -> String {
    format!("/buildid/{}/debuginfo", demo_build_id())
}

/// Answers every request with [`debug_file`].
pub fn sound_server() -> Server {
    Server::http(|_| Reply::Body(debug_file()))
}

impl Folder {
    /// The demo's recording, and its binary without names.
    pub fn stripped_demo() -> Self {
        Self::empty()
            .with_fixture("demo", "demo/variants/stripped")
            .with_fixture("perf.data", "demo/perf.data")
    }

    /// Folds the recording, with the cache in `cache`.
    pub fn fold_with_servers(&self, urls: &str) -> Run {
        let run = self.stackmill("fold --by none --weight samples perf.data");
        run.env("DEBUGINFOD_URLS", urls).env("DEBUGINFOD_CACHE_PATH", self.path("cache"))
    }
}

impl Client {
    /// Whether it gets the debug file, in a [`Folder::stripped_demo`] and with no other variables than these.
    pub fn fetches_in(self, folder: &Folder, urls: &str, variables: &[(&str, &str)]) -> bool {
        match self {
            Self::Stackmill => {
                let mut run = folder.fold_with_servers(urls);
                run.command.envs(variables.iter().copied());
                run.ok().stacks() == demo_stacks()
            }
            Self::Elfutils => {
                let mut find = Command::new("debuginfod-find");
                find.env_clear()
                    .env("DEBUGINFOD_URLS", urls)
                    .env("DEBUGINFOD_CACHE_PATH", folder.path("cache"));
                find.envs(variables.iter().copied()).current_dir(folder.root());
                let output = find.args(["debuginfo", &demo_build_id()]).output().expect("debuginfod-find");
                let path = String::from_utf8(output.stdout).unwrap();
                output.status.success() && fs::read(path.trim()).unwrap() == debug_file()
            }
        }
    }

    /// [`Self::fetches_in`] a new folder.
    pub fn fetches(self, urls: &str, variables: &[(&str, &str)]) -> bool {
        self.fetches_in(&Folder::stripped_demo(), urls, variables)
    }
}
