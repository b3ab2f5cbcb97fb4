//! ELF files: symbols, the DWARF index, line tables, Go's table, and the listing of functions and probes.

#![no_main]

use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use stackmill_debuginfo::{
    Binary, Detail, Elf, FunctionQuery, Kinds, LinkAddr, Pattern, ProbeSpec, Prober, Shortcuts,
};
use stackmill_model::names::demangle;

const ADDRESSES: usize = 24;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let path = stackmill_fuzz::scratch().join("program");
    let Ok(elf) = Elf::parse(Bytes::copy_from_slice(data), &path) else { return };
    let binary = Binary::new(elf, path, Arc::default());
    let shortcuts = Shortcuts { skips_units: true, exits_early: true };
    let query = FunctionQuery { binary: &binary, jobs: 1, shortcuts };

    let mut copies = Vec::new();
    let keep = |found| {
        copies.extend(found);
        ControlFlow::Continue(())
    };
    query.list(&Pattern::parse("*").unwrap(), Kinds::All, |found| found, keep);
    let entries = copies.iter().step_by(copies.len() / ADDRESSES + 1).map(|copy| copy.address);
    // A stripped Go program lists nothing, but its table names addresses.
    let spread = (1..8).filter_map(|eighth| binary.elf.address_of(data.len() as u64 * eighth / 8));
    for (number, address) in entries.chain(spread).enumerate() {
        let address = LinkAddr(address.0.wrapping_add(number as u64));
        let detail = Detail { inlines: number % 5 != 0, lines: true, indexed: number % 7 != 0 };
        binary.frames(address, detail).iter().for_each(|frame| drop(demangle(frame.name)));
    }

    query.explain_absence(&Pattern::parse("mian@demo.c:20").unwrap());
    if let Ok(prober) = Prober::new(query)
        && let Some(copy) = copies.get(copies.len() / 2)
    {
        let name = String::from_utf8_lossy(&copy.function.plain_name);
        let specs =
            ["", "+4", ":2", "%return", "@*.c:20"].map(|spot| ProbeSpec::parse(&format!("{name}{spot}")));
        specs.iter().flatten().for_each(|spec| drop(prober.resolve(spec)));
    }
});
