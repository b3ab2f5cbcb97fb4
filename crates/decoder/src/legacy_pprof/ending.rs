//! What follows the stacks and gives their addresses a meaning: a memory map, or in Java's profiles a table of names.

use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::text::base_name;
use stackmill_model::{
    AddressSpace, BuildId, CodeSite, Diagnostic, EventKind, FileOffset, Frame, Host, Inode, Location,
    Mapping, Module, ModuleKind, ModuleName, ProcessAddr, Site,
};

use super::profile::Profile;
use crate::line_cursor::LineCursor;
use crate::text::pattern;
use crate::text::syntax::{group, hex, number};
use crate::{DecodeError, Decoder};

const MAX_VARIABLES: usize = 64;
const MAX_PATH: usize = 4096;

pub(super) fn starts_memory_map(line: &[u8]) -> bool {
    line.ends_with(b"MAPPED_LIBRARIES:") || line.ends_with(b"--- Memory map: ---")
}

#[derive(Default)]
pub(super) struct MemoryMap {
    space: AddressSpace,
    modules: HashMap<(Vec<u8>, Option<BuildId>), Arc<Module>>,
    /// A line `NAME=VALUE` defines `$NAME` for the paths after it.
    variables: Vec<(Vec<u8>, Vec<u8>)>,
}

/// One line of a memory map.
struct Entry<'a> {
    start: u64,
    end: u64,
    offset: u64,
    inode: u64,
    path: &'a [u8],
    build_id: Option<BuildId>,
}

impl<'a> Entry<'a> {
    /// Reads executable code in the form of `/proc/PID/maps`, or in the brief one, `START-END: PATH (@OFFSET) BUILD-ID`.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let found = pattern!(
            r"(?:^|\] )\s*(?:0x)?([[:xdigit:]]+)[- ](?:0x)?([[:xdigit:]]+):?\s+(?:([-rwxps]{3,4})\s+)?(.*)"
        )
        .captures(line)?;
        let (start, end, permissions, rest) =
            (hex(group(&found, 1))?, hex(group(&found, 2))?, group(&found, 3), group(&found, 4));
        if !permissions.is_empty() && !permissions.contains(&b'x') {
            return None;
        }
        if let Some(full) =
            pattern!(r"^([[:xdigit:]]+) +[[:xdigit:]]+:[[:xdigit:]]+ +(\d+) *(.*)").captures(rest)
        {
            let (offset, inode) = (hex(group(&full, 1))?, number(group(&full, 2))?);
            return Some(Self { start, end, offset, inode, path: group(&full, 3), build_id: None });
        }
        let brief =
            pattern!(r"^(\S+)(?: +\(@([[:xdigit:]]+)\))?(?: +((?:[[:xdigit:]]{2})+)$)?").captures(rest)?;
        let build_id = BuildId::from_hex(group(&brief, 3));
        Some(Self {
            start,
            end,
            offset: hex(group(&brief, 2)).unwrap_or(0),
            inode: 0,
            path: group(&brief, 1),
            build_id,
        })
    }
}

impl MemoryMap {
    /// Reads the rest of the lines.
    pub fn read(lines: &mut LineCursor, profile: &mut Profile) -> Result<Self, DecodeError> {
        let mut map = Self::default();
        while let Some((line, has_end)) = lines.next() {
            if !has_end && !line.trim_ascii().is_empty() && !line.ends_with(b"]") {
                profile
                    .damage
                    .add(lines.damage_here("the memory map is cut off here, so some frames may lack names"));
                break;
            }
            if line.len() > MAX_PATH {
                continue;
            }
            if let Some(entry) = Entry::parse(line.trim_ascii()) {
                profile.bytes += 512 + 2 * map.add(entry);
                profile.check_size()?;
            } else if let Some((name, value)) =
                line.split_once_str("=").filter(|_| map.variables.len() < MAX_VARIABLES)
            {
                map.variables.push(([b"$", name.trim_ascii()].concat(), value.trim_ascii().to_vec()));
            }
        }
        Ok(map)
    }

    /// Returns the length of the path.
    fn add(&mut self, Entry { start, end, offset, inode, path, build_id }: Entry<'_>) -> usize {
        let expanded =
            |(name, value): &(Vec<u8>, Vec<u8>)| Some([value, path.strip_prefix(&name[..])?].concat());
        let path = self.variables.iter().rev().find_map(expanded).unwrap_or_else(|| path.to_vec());
        let kind = match &path[..] {
            b"" => return 0,
            [b'[', ..] => ModuleKind::Foreign,
            _ => ModuleKind::File {
                inode: (inode != 0).then_some(Inode { major: 0, minor: 0, number: inode, generation: 0 }),
            },
        };
        let module = self.modules.entry((path, build_id)).or_insert_with_key(|(path, build_id)| {
            let host = Arc::new(Host { is_unstated: true, ..Host::default() });
            let span = (offset, end.saturating_sub(start));
            Arc::new(Module { build_id: build_id.clone(), span, ..Module::new(path[..].into(), kind, host) })
        });
        let (start, end) = (ProcessAddr(start), ProcessAddr(end));
        self.space.map(Mapping { start, end, offset: FileOffset(offset), module: module.clone() });
        module.path.len()
    }

    /// Whether an address lies in a library whose file's name starts with one of these.
    pub fn is_in_library(&self, address: u64, names: &[&str]) -> bool {
        let name = self.space.find(ProcessAddr(address)).map(|mapping| base_name(&mapping.module.path));
        name.is_some_and(|name| names.iter().any(|start| name.starts_with(start.as_bytes())))
    }

    pub fn into_decoder(self, profile: Profile) -> Box<dyn Decoder> {
        let is_of_heap = profile.events.iter().any(|event| event.kind == Some(EventKind::Heap));
        profile.into_decoder(|address, is_return| {
            let instruction = address.wrapping_sub(is_return.into());
            let Some(mapping) = self.space.find(ProcessAddr(instruction)) else {
                return (Site::Unmapped(ProcessAddr(address)), false);
            };
            let offset = mapping.file_offset(ProcessAddr(address));
            let site = CodeSite { module: mapping.module.clone(), offset, is_return, generation: 0 };
            (Site::Code(site), is_of_heap && self.is_in_library(instruction, &["libjemalloc", "libtcmalloc"]))
        })
    }
}

/// The names of a Java profile's frames, by their numbers.
#[derive(Default)]
pub(super) struct JavaNames(HashMap<u64, Arc<Location>>);

impl JavaNames {
    /// Reads `0xNUMBER NAME`, which can go on with `(FILE:LINE)` or `(LIBRARY)`. `None` for any other line.
    pub fn add(&mut self, line: &[u8], profile: &mut Profile) -> Option<()> {
        let found = pattern!(r"^0x([[:xdigit:]]+)\s+(.+?)(?:\s+\((?:([^()]*):(-?\d+)|([^()]*))\))?$")
            .captures(line)?;
        let text = |index| Some(group(&found, index)).filter(|text| !text.is_empty());
        let line_number = number(group(&found, 4)).and_then(|line| line.try_into().ok()).unwrap_or(0);
        let location = Location {
            module: text(5).map(|path| Arc::new(ModuleName { path: path.into(), build_id: None })),
            frames: vec![Frame {
                file: text(3).map(Into::into),
                line: line_number,
                ..Frame::named(text(2)?)
            }],
            ..Location::default()
        };
        profile.bytes += 384 + line.len();
        self.0.insert(hex(group(&found, 1))?, Arc::new(location));
        Some(())
    }

    pub fn into_decoder(self, mut profile: Profile) -> Box<dyn Decoder> {
        if profile.addresses().any(|number| !self.0.contains_key(&number)) {
            profile.damage.add(Diagnostic::damage(
                "the table of names at the end lacks some frames, and may be cut off",
            ));
        }
        let unknown = Arc::new(Location::unknown());
        profile
            .into_decoder(|number, _| (Site::Named(self.0.get(&number).unwrap_or(&unknown).clone()), false))
    }
}
