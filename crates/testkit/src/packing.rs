//! Compresses bytes, and writes archives with whatever names they are given.

use std::io::{Read, Write};

use flate2::read::GzDecoder;
use flate2::write::{DeflateEncoder, GzEncoder};
use flate2::{Compression, Crc};
use tar::{EntryType, Header};

pub fn tar_member(name: &[u8], kind: EntryType, content: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    let short = name.len().min(100);
    header.as_old_mut().name[..short].copy_from_slice(&name[..short]);
    header.set_entry_type(kind);
    header.set_size(content.len() as u64);
    header.set_cksum();
    let long_name = if name.len() > 100 {
        tar_member(b"././@LongLink", EntryType::GNULongName, name)
    } else {
        Vec::new()
    };
    let mut member = [&long_name, &header.as_bytes()[..], content].concat();
    member.resize(member.len().next_multiple_of(512), 0);
    member
}

pub fn tar(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let members =
        files.iter().map(|(name, content)| tar_member(name.as_bytes(), EntryType::Regular, content));
    members.chain([vec![0; 1024]]).collect::<Vec<_>>().concat()
}

pub fn zip(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let numbers =
        |values: &[usize]| Vec::from_iter(values.iter().flat_map(|&value| (value as u32).to_le_bytes()));
    let (mut members, mut list) = (Vec::new(), Vec::new());
    for (name, content) in files {
        let (mut crc, mut deflated) = (Crc::new(), DeflateEncoder::new(Vec::new(), Compression::fast()));
        crc.update(content);
        deflated.write_all(content).unwrap();
        let deflated = deflated.finish().unwrap();
        // Version 2.0, no flags, deflate, 1 January 1980.
        let sizes = numbers(&[crc.sum() as usize, deflated.len(), content.len(), name.len()]);
        let fields = [&[20, 0, 0, 0, 8, 0, 0, 0, 0x21, 0][..], &sizes].concat();
        list.extend(
            [b"PK\x01\x02\x14\0", &fields[..], &[0; 10], &numbers(&[members.len()]), name.as_bytes()]
                .concat(),
        );
        members.extend([b"PK\x03\x04", &fields[..], name.as_bytes(), &deflated].concat());
    }
    let end = numbers(&[0, files.len() << 16 | files.len(), list.len(), members.len()]);
    [&members[..], &list, b"PK\x05\x06", &end, &[0; 2]].concat()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn gunzip(packed: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

pub fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
