//! `symbolize` beside the `addr2line` crate, which has its own walk over the entries and its own line look-up.

use std::fs;
use std::path::Path;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection};
use serde_json::Value;
use stackmill_testkit::{stackmill, testdata};

/// A frame's function, and its file and line.
type Frame = (String, Option<(String, u64)>);

fn reference_frames(context: &addr2line::Context<EndianSlice<'_, LittleEndian>>, address: u64) -> Vec<Frame> {
    let mut found = context.find_frames(address).skip_all_loads().unwrap();
    let mut frames = Vec::new();
    while let Some(frame) = found.next().unwrap() {
        // Code in no function is named from the symbol table, which is not the reference's job.
        let Some(function) = frame.function else { continue };
        let position = frame.location.and_then(|at| Some((at.file?.to_owned(), at.line.unwrap_or(0).into())));
        frames.push((function.raw_name().unwrap().into_owned(), position));
    }
    frames
}

fn own_frames(answer: &Value) -> Vec<Frame> {
    let frame = |frame: &Value| {
        let position = frame["file"].as_str().map(str::to_owned).zip(frame["line"].as_u64());
        (frame["function"].as_str().unwrap().to_owned(), position)
    };
    answer["frames"].as_array().unwrap().iter().map(frame).collect()
}

/// Compares every `step`th byte of code that the DWARF describes, and returns the length of the longest chain.
fn compare(path: &Path, step: usize) -> usize {
    let bytes = fs::read(path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let section = |id: SectionId| {
        let data = file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| EndianSlice::new(data, LittleEndian))
    };
    let context = addr2line::Context::from_dwarf(Dwarf::load(section).unwrap()).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let addresses = (text.address()..text.address() + text.size()).step_by(step);
    let mut expected: Vec<_> =
        addresses.map(|address| (address, reference_frames(&context, address))).collect();
    expected.retain(|(_, frames)| !frames.is_empty());

    let input: String = expected.iter().map(|(address, _)| format!("{address:x}\n")).collect();
    let answers = stackmill("symbolize --json --no-demangle").arg(path).input(input).ok().json_lines();
    assert_eq!(answers.len(), expected.len());
    for (answer, (address, frames)) in answers.iter().zip(&expected) {
        assert_eq!(&own_frames(answer), frames, "{}: {address:#x}", path.display());
    }
    expected.iter().map(|(_, frames)| frames.len()).max().unwrap_or(0)
}

#[test]
fn every_byte_of_the_fixtures_has_the_chain_that_addr2line_finds() {
    for fixture in ["demo/demo", "names/kernel/vmlinux", "names/aarch64/program"] {
        assert!(compare(&testdata(fixture), 1) > 1, "{fixture} has no inlined code");
    }
}

/// The program brings the DWARF of the optimised standard library, with its deep inline chains.
#[test]
#[cfg(all(target_os = "linux", target_endian = "little"))]
fn a_rust_program_has_the_chains_that_addr2line_finds() {
    let source = "fn main() { println!(\"{:?}\", std::env::args().map(|word| word.len()).max()); }";
    let folder = stackmill_testkit::Folder::empty().with("program.rs", source);
    let mut rustc = std::process::Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["-O", "-g", "--out-dir"]).arg(folder.root()).arg(folder.path("program.rs"));
    stackmill_testkit::output_of(&mut rustc);
    assert!(compare(&folder.path("program"), 29) > 5);
}
