//! ELF files: symbols, the DWARF index, line tables, Go's table, and the listing of functions and probes.

#![no_main]

use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use stackmill_debuginfo::{
    Binary, Detail, Elf, Inquiry, Kinds, LinkAddr, Pattern, Prober, Shortcuts, Spec, demangle,
};

const ADDRESSES: usize = 24;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let path = stackmill_fuzz::scratch().join("program");
    let Ok(elf) = Elf::parse(Bytes::copy_from_slice(data), &path) else { return };
    let binary = Binary::new(elf, path, Arc::default());
    let shortcuts = Shortcuts { skips_units: true, exits_early: true };
    let inquiry = Inquiry { binary: &binary, jobs: 1, shortcuts };

    let mut places = Vec::new();
    let keep = |found| {
        places.extend(found);
        ControlFlow::Continue(())
    };
    inquiry.list(&Pattern::parse("*").unwrap(), Kinds::All, |found| found, keep);
    let entries = places.iter().step_by(places.len() / ADDRESSES + 1).map(|place| place.address);
    // A stripped Go program lists nothing, but its table names addresses.
    let spread = (1..8).filter_map(|eighth| binary.elf.address_of(data.len() as u64 * eighth / 8));
    for (number, address) in entries.chain(spread).enumerate() {
        let address = LinkAddr(address.0.wrapping_add(number as u64));
        let detail = Detail { inlines: number % 5 != 0, lines: true, indexed: number % 7 != 0 };
        binary.frames(address, detail).iter().for_each(|frame| drop(demangle(frame.name)));
    }

    inquiry.explain_absence(&Pattern::parse("mian@demo.c:20").unwrap());
    if let Ok(prober) = Prober::new(inquiry)
        && let Some(place) = places.get(places.len() / 2)
    {
        let name = String::from_utf8_lossy(&place.function.plain_name);
        let specs = ["", "+4", ":2", "%return", "@*.c:20"].map(|spot| Spec::parse(&format!("{name}{spot}")));
        specs.iter().flatten().for_each(|spec| drop(prober.resolve(spec)));
    }
});
