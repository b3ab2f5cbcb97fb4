//! `functions`, `probe` and `symbolize` on the bundled binaries. Expected addresses are those of
//! `nm` and `objdump`, and expected instances follow from the sources beside the binaries.

mod damage;
mod functions;
mod probe;
mod reference;
mod symbolize;

use stackmill_testkit::{Run, stackmill, testdata};

const DEMO: &str = "demo/demo";
const KERNEL: &str = "names/kernel/vmlinux";
const MODULE: &str = "names/kernel/block.ko";

/// `stackmill COMMAND BINARY WORDS`.
fn ask(command: &str, binary: &str, words: &str) -> Run {
    words.split_whitespace().fold(stackmill(command).arg(testdata(binary)), Run::arg)
}
