//! tar and zip, under any compression.

#![no_main]

use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;

use stackmill_reader::{Archive, Content, Input, Progress};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let progress = Progress::default().for_file(data.len() as u64);
    let mut data = data.to_vec();
    if !data.starts_with(b"PK") {
        data.as_chunks_mut().0.iter_mut().for_each(mend_tar_checksum);
    }
    let Ok(input) = Input::from_reader(Cursor::new(data), &progress) else { return };
    let Some(archive) = Archive::of(input.head()) else { return };
    let _ = archive.walk(input, &progress, &mut |member| {
        if let Content::File(content) = member.content {
            let _ = io::copy(&mut content.take(1 << 20), &mut io::sink());
        }
        ControlFlow::Continue(())
    });
});

/// Or nearly every change to a header would end at its checksum.
fn mend_tar_checksum(block: &mut [u8; 512]) {
    if block[257..].starts_with(b"ustar") {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().map(|&byte| u32::from(byte)).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
}
