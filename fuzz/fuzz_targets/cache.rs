//! The cache's entries: the file around them, tables of frames, and copies of the kernel's symbols.

#![no_main]

use std::path::Path;

use bytes::Bytes;
use stackmill_cache::{Key, content_of};
use stackmill_debuginfo::{Detail, FrameTable, FrameTableBuilder, LinkAddr, Lookup};
use stackmill_symbolizer::Kallsyms;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // A checksum would keep the fuzzer from the content, so each parser gets the bytes as they are.
    let bytes = Bytes::copy_from_slice(data);
    let key = Key::new("frames", &[1]);
    content_of(&bytes, &key);
    content_of(&[b"stackmill cache\n", key.bytes(), data].concat().into(), &key);

    let words = data.as_chunks().0.iter().take(64).map(|word| u32::from_le_bytes(*word));
    if let Some(table) = FrameTable::parse(bytes.clone()) {
        let mut builder = FrameTableBuilder::default();
        builder.add_table(&table);
        FrameTable::parse(builder.finish(table.name_source, table.units).concat().into()).unwrap();
        for word in words {
            table.get(Lookup::new(
                LinkAddr(word.into()),
                Detail { inlines: true, lines: false, indexed: true },
            ));
        }
    }
    if let Some(table) = Kallsyms::from_cache_entry(bytes, Path::new("")) {
        table.address_of(b"_text");
        for address in
            data.windows(8).step_by(4).take(64).map(|word| u64::from_le_bytes(word.try_into().unwrap()))
        {
            table.find(address);
            table.find_in(b"ext4", address.wrapping_add(1));
            table.has_symbol_at(address);
        }
    }
});
