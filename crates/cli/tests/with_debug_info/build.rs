//! A folder in which `program` is built from the sources in `programs`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, stackmill};

pub type Addresses = BTreeSet<u64>;

pub const STOCK: &str = "stock.c ledger.c -o program";
pub const CATALOG: &str = "-std=c++17 catalog.cpp restock.cpp -o program";

pub struct Build(TempDir);

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

impl Build {
    pub fn new(script: &str) -> Self {
        let build = Self(tempfile::tempdir().unwrap());
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/with_debug_info/programs");
        for entry in fs::read_dir(programs).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), build.0.path().join(entry.file_name())).unwrap();
        }
        build.sh(script);
        build
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(self.0.path())
            .env_remove("DEBUGINFOD_URLS");
        let output = shell.output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(output.status.success(), "{script}\n{stdout}{stderr}");
        stdout.into_owned()
    }

    /// `stackmill COMMAND program`.
    pub fn run(&self, command: &str) -> Run {
        let mut run = stackmill(command).arg("program");
        run.command.current_dir(self.0.path());
        run
    }

    #[track_caller]
    pub fn answers(&self, command: &str, argument: &str) -> Vec<Value> {
        self.run(command).arg("--json").arg(argument).ok().json_lines()
    }

    #[track_caller]
    pub fn addresses(&self, command: &str, argument: &str) -> Addresses {
        self.answers(command, argument).iter().map(|line| hex(line["address"].as_str().unwrap())).collect()
    }

    /// The addresses of the code symbols whose demangled names match an extended regular expression.
    #[track_caller]
    pub fn symbols(&self, pattern: &str) -> Addresses {
        let lines = self.sh(&format!("nm -C program | grep -E '^[0-9a-f]+ [tTW] ({pattern})$'"));
        lines.lines().map(|line| hex(&line[..16])).collect()
    }

    /// `FILE:LINE` of the line with this comment.
    pub fn line(&self, file: &str, comment: &str) -> String {
        format!("{file}:{}", self.sh(&format!("grep -n '{comment}' {file} | cut -d: -f1")).trim())
    }

    /// The real functions that hold these addresses, as binutils has it; sorted, with repeats.
    pub fn hosts(&self, addresses: &Addresses) -> String {
        let symbols = self.sh("nm -nSC program | grep -E '^[0-9a-f]+ [0-9a-f]{16} [tTW] '");
        let host = |&address: &u64| {
            let line = symbols.lines().rfind(|line| hex(&line[..16]) <= address).unwrap();
            line[36..].split(['.', '(']).next().unwrap()
        };
        let mut hosts: Vec<_> = addresses.iter().map(host).collect();
        hosts.sort_unstable();
        hosts.join(" ")
    }
}
