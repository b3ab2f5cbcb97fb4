//! A folder in which `program` is built from the sources in `programs`.

use std::collections::BTreeSet;
use std::ops::Deref;

use serde_json::Value;
use stackmill_testkit::{Folder, Run};

pub type Addresses = BTreeSet<u64>;

pub const STOCK: &str = "stock.c ledger.c -o program";
pub const CATALOG: &str = "-std=c++17 catalog.cpp restock.cpp -o program";

pub struct Program(Folder);

impl Deref for Program {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

impl Program {
    pub fn build(script: &str) -> Self {
        let folder = Folder::copy_of(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/with_debug_info/programs"));
        folder.sh(script);
        Self(folder)
    }

    /// `stackmill COMMAND program`.
    pub fn run(&self, command: &str) -> Run {
        self.stackmill(command).arg("program")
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
        format!("{file}:{}", self.sh(&format!("grep -n '{comment}' {file} | cut -d: -f1")))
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
