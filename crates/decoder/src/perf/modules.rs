//! Turns mapping records into shared modules.

use std::sync::{Arc, Weak};

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::text::base_name;
use stackmill_model::{BuildId, FileOffset, Inode, JitDump, Mapping, Module, ModuleKind, ProcessAddr, Text};

use super::abi::{misc, record};
use super::metadata::{Metadata, build_id};
use crate::fields::{Endian, Fields, until_nul};

/// An MMAP or MMAP2 record.
pub struct MapRecord<'a> {
    pub pid: i32,
    pub start: ProcessAddr,
    pub end: ProcessAddr,
    pub offset: u64,
    pub path: &'a [u8],
    pub build_id: Option<BuildId>,
    inode: Option<Inode>,
}

impl<'a> MapRecord<'a> {
    pub fn parse(kind: u32, flags: u16, body: &'a [u8], endian: Endian) -> Option<Self> {
        let mut fields = Fields::new(body, endian);
        let pid = fields.i32()?;
        let _tid = fields.i32()?;
        let start = fields.u64()?;
        let len = fields.u64()?;
        let offset = fields.u64()?;
        let mut id = None;
        let mut inode = None;
        if kind == record::MMAP2 {
            // The file's identity, then `prot` and `flags`.
            let mut identity = Fields::new(fields.take(32)?, endian);
            if flags & misc::MMAP_BUILD_ID != 0 {
                id = build_id(&identity.rest[4..][..usize::from(identity.rest[0]).min(20)]);
            } else {
                let found = Inode {
                    major: identity.u32()?,
                    minor: identity.u32()?,
                    number: identity.u64()?,
                    generation: identity.u64()?,
                };
                inode = (found.number != 0).then_some(found);
            }
        }
        let end = ProcessAddr(start.saturating_add(len));
        Some(Self {
            pid,
            start: ProcessAddr(start),
            end,
            offset,
            path: until_nul(fields.rest),
            build_id: id,
            inode,
        })
    }

    /// A JIT announces its dump by mapping it.
    pub fn is_jit_dump(&self) -> bool {
        let name = base_name(self.path);
        name.starts_with(b"jit-") && name.ends_with(b".dump")
    }

    fn is_anonymous(&self) -> bool {
        let prefixes =
            ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:", "[heap]", "[stack", "[anon"];
        self.path.is_empty() || prefixes.iter().any(|prefix| self.path.starts_with_str(prefix))
    }
}

type ModuleKey = (Text, Option<BuildId>, ModuleKind);

/// The modules that are in use. One that nothing maps any more is forgotten.
#[derive(Debug, Default)]
pub struct Modules {
    known: HashMap<ModuleKey, Weak<Module>>,
    /// The number of entries at which to look for dead ones.
    next_sweep_len: usize,
}

impl Modules {
    pub fn user_mapping(
        &mut self,
        map: &MapRecord<'_>,
        dump: Option<&JitDump>,
        metadata: &Metadata,
    ) -> Mapping {
        // A memfd that holds an ELF file has a build ID; one that holds JIT code has none.
        let (kind, offset) = if map.is_anonymous() && map.build_id.is_none() {
            (ModuleKind::Jit { pid: map.pid, dump: dump.cloned() }, map.start.0)
        } else if map.path == b"[vdso]" {
            (ModuleKind::Vdso { is_64_bit: map.start.0 > u32::MAX.into() }, 0)
        } else {
            (ModuleKind::File { inode: map.inode }, map.offset)
        };
        self.mapping(map, kind, offset, metadata)
    }

    pub fn kernel_mapping(&mut self, map: &MapRecord<'_>, metadata: &Metadata) -> Mapping {
        self.mapping(map, ModuleKind::KernelModule { start: map.start.0 }, 0, metadata)
    }

    fn mapping(
        &mut self,
        map: &MapRecord<'_>,
        kind: ModuleKind,
        offset: u64,
        metadata: &Metadata,
    ) -> Mapping {
        let build_id = map.build_id.clone().or_else(|| metadata.build_ids.get(map.path)?.clone());
        let key: ModuleKey = (map.path.into(), build_id, kind);
        let module = self.known.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (path, build_id, kind) = key.clone();
            let span = (offset, map.end.0 - map.start.0);
            let module = Module::new(path, kind, metadata.host.clone());
            let module = Arc::new(Module { build_id, pid: map.pid, span, ..module });
            self.known.insert(key, Arc::downgrade(&module));
            module
        });
        if self.known.len() > self.next_sweep_len {
            self.known.retain(|_, module| module.strong_count() > 0);
            self.next_sweep_len = 2 * self.known.len() + 64;
        }
        Mapping { start: map.start, end: map.end, offset: FileOffset(offset), module }
    }
}
