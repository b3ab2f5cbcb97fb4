//! One ELF file: its identity, segments and sections.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use gimli::RunTimeEndian;
use object::{CompressedFileRange, CompressionFormat, Object, ObjectSection, ObjectSegment, SectionFlags};
use stackmill_cache::{Cache, FileStamp, Key};

use crate::{decompress, relocate};

/// zlib cannot expand by more than this, and real zstd sections stay far below it.
const MAX_EXPANSION: u64 = 1100;
/// A smaller section is decompressed about as fast as it is found in the cache.
const MIN_CACHED_BYTES: u64 = 64 << 10;

/// An address as the binary's own symbol table and DWARF state it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddr(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElfMachine {
    X86_64,
    Aarch64,
    Arm,
    Other,
}

#[derive(Debug, thiserror::Error)]
pub enum ElfError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it decompresses to more than the limit of {} MiB", decompress::MAX_BYTES >> 20)]
    TooLarge,
    #[error("not a readable ELF file")]
    Malformed(#[from] object::Error),
}

#[derive(Clone, Debug)]
pub(crate) struct ElfSegment {
    pub offset: u64,
    pub file_size: u64,
    pub address: u64,
    pub memory_size: u64,
    pub is_code: bool,
}

#[derive(Debug)]
pub(crate) struct Section {
    pub index: usize,
    pub name: Box<[u8]>,
    pub addresses: Range<u64>,
    pub is_code: bool,
    stored: Option<CompressedFileRange>,
    data: OnceLock<Bytes>,
}

#[derive(Debug)]
pub struct Elf {
    pub path: PathBuf,
    pub machine: ElfMachine,
    pub build_id: Option<Box<[u8]>>,
    pub(crate) bytes: Bytes,
    pub(crate) endian: RunTimeEndian,
    /// A kernel module or object file. Its sections get addresses of our own choosing.
    pub(crate) is_relocatable: bool,
    /// Whether the file is compressed as a whole, and `bytes` is its content.
    pub(crate) is_compressed: bool,
    pub(crate) entry: u64,
    pub(crate) eh_frame_hdr: Option<LinkAddr>,
    pub(crate) segments: Vec<ElfSegment>,
    pub(crate) sections: Vec<Section>,
    /// The sorted address ranges of code.
    code: Vec<Range<u64>>,
    /// `None` if nothing would tell that the bytes have changed.
    pub(crate) stamp: Option<FileStamp>,
    cache: Option<Arc<Cache>>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self, ElfError> {
        Self::from_file(&stackmill_sys::open_regular(path)?, path)
    }

    pub fn from_file(file: &File, path: &Path) -> Result<Self, ElfError> {
        let stamp = FileStamp::of(file);
        let len = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        let bytes = stackmill_sys::map_or_read(file, 0, len)?;
        match decompress::elf_in(&bytes)? {
            Some(content) => Ok(Self { is_compressed: true, stamp, ..Self::parse(content.into(), path)? }),
            None => Ok(Self { stamp, ..Self::parse(bytes, path)? }),
        }
    }

    pub(crate) fn cached_in(self, cache: Option<Arc<Cache>>) -> Self {
        Self { cache, ..self }
    }

    /// The cache and the key for something that is derived from this file, if it can be kept.
    pub(crate) fn cache_key(&self, kind: &str) -> Option<(&Arc<Cache>, Key)> {
        let cache = self.cache.as_ref()?;
        let id = self.build_id.clone().or_else(|| self.go_build_id())?;
        Some((cache, Key::new(kind, &id).with(self.stamp.as_ref()?)))
    }

    /// Go's linker wrote only an ID of its own until 1.24.
    fn go_build_id(&self) -> Option<Box<[u8]>> {
        const NOTE_HEADER: usize = 16;
        let is_small = |note: &&Section| note.stored.is_some_and(|stored| stored.uncompressed_size < 1024);
        let note = self.unpack(self.section(".note.go.buildid").filter(is_small)?)?;
        note.get(NOTE_HEADER..).filter(|id| !id.is_empty()).map(Box::from)
    }

    pub fn parse(bytes: Bytes, path: &Path) -> Result<Self, ElfError> {
        let file = object::File::parse(&*bytes)?;
        let segments: Vec<_> = file.segments().map(|segment| ElfSegment::of(&segment)).collect();
        let mut sections: Vec<_> = file.sections().map(|section| Section::of(&section)).collect();
        let is_relocatable = file.kind() == object::ObjectKind::Relocatable;
        if is_relocatable {
            relocate::lay_out(&file, &mut sections);
        }
        let in_sections =
            sections.iter().filter(|section| section.is_code).map(|code| code.addresses.clone());
        let mut code: Vec<_> = in_sections.filter(|range| !range.is_empty()).collect();
        if code.is_empty() {
            let in_segments = segments.iter().filter(|segment| segment.is_code);
            code.extend(in_segments.map(|code| code.address..code.address.saturating_add(code.memory_size)));
        }
        code.sort_by_key(|range| range.start);
        Ok(Self {
            path: path.to_owned(),
            machine: match file.architecture() {
                object::Architecture::X86_64 => ElfMachine::X86_64,
                object::Architecture::Aarch64 => ElfMachine::Aarch64,
                object::Architecture::Arm => ElfMachine::Arm,
                _ => ElfMachine::Other,
            },
            build_id: file.build_id().ok().flatten().map(Box::from),
            endian: if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big },
            is_relocatable,
            is_compressed: false,
            entry: file.entry(),
            eh_frame_hdr: eh_frame_hdr(&file),
            segments,
            sections,
            code,
            bytes: bytes.clone(),
            stamp: None,
            cache: None,
        })
    }

    pub(crate) fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    /// Whether the ID is this file's. Old recordings pad a short ID with zeros, and all cut a long one.
    pub fn has_build_id(&self, recorded: &[u8]) -> bool {
        self.build_id.as_deref().is_some_and(|own| {
            let padding = recorded.strip_prefix(&own[..own.len().min(recorded.len().max(20))]);
            !own.is_empty() && padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
        })
    }

    pub(crate) fn section_at(&self, index: object::SectionIndex) -> Option<&Section> {
        // The null section is not listed.
        self.sections.get(index.0.checked_sub(1)?)
    }

    /// The section of that name, or its `.zdebug` form.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        let is_named =
            |own: &[u8]| own == name.as_bytes() || own.strip_prefix(b".z") == name.as_bytes().get(1..);
        self.sections.iter().find(|section| section.stored.is_some() && is_named(&section.name))
    }

    /// A section's content, decompressed at the first call. Empty if it is absent or damaged.
    pub(crate) fn data(&self, name: &str) -> &[u8] {
        self.section(name)
            .map_or(&[], |section| section.data.get_or_init(|| self.load(section).unwrap_or_default()))
    }

    fn load(&self, section: &Section) -> Option<Bytes> {
        let stored = section.stored?;
        let is_costly =
            stored.format != CompressionFormat::None && stored.uncompressed_size >= MIN_CACHED_BYTES;
        let cache_key = if is_costly { self.cache_key("section") } else { None };
        let Some((cache, key)) = cache_key else { return self.unpack(section) };
        let key = key.with(section.index.to_le_bytes());
        cache.get(&key).or_else(|| {
            let data = self.unpack(section)?;
            let parts = vec![data.clone()];
            cache.put(key, || parts);
            Some(data)
        })
    }

    fn unpack(&self, section: &Section) -> Option<Bytes> {
        let stored = section.stored?;
        if stored.uncompressed_size / MAX_EXPANSION > stored.compressed_size {
            return None;
        }
        let mut data = stored.data(&*self.bytes).ok()?.decompress().ok()?;
        if self.is_relocatable {
            relocate::apply(self, section, &mut data);
        }
        Some(match data {
            Cow::Borrowed(bytes) => self.bytes.slice_ref(bytes),
            Cow::Owned(bytes) => bytes.into(),
        })
    }

    /// The compressed size of a section that has yet to be decompressed.
    pub(crate) fn pending_size(&self, name: &str) -> Option<u64> {
        let stored = self.section(name).filter(|section| section.data.get().is_none())?.stored?;
        (stored.format != CompressionFormat::None).then_some(stored.compressed_size)
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").is_some()
    }

    /// False for a separate debug file, which keeps the headers of code but not its bytes.
    pub fn has_code(&self) -> bool {
        self.sections.iter().all(|section| !section.is_code)
            && self.segments.iter().any(|segment| segment.is_code)
            || self.sections.iter().any(|section| section.is_code && section.stored.is_some())
    }

    /// False for the addresses that a linker leaves in the debug information of discarded code.
    pub(crate) fn is_code(&self, address: u64) -> bool {
        let after = self.code.partition_point(|range| range.start <= address);
        after.checked_sub(1).is_some_and(|index| address < self.code[index].end)
    }

    /// The address of a byte of the file. Each segment has its own shift, as lld shows.
    pub fn address_of(&self, offset: u64) -> Option<LinkAddr> {
        self.segments.iter().find_map(|segment| {
            let within = offset.checked_sub(segment.offset).filter(|&within| within < segment.file_size)?;
            segment.address.checked_add(within).map(LinkAddr)
        })
    }

    /// The address of the first segment.
    pub fn base_address(&self) -> LinkAddr {
        LinkAddr(self.segments.first().map_or(0, |segment| segment.address))
    }

    /// Where in the file the byte of an address lies.
    pub fn offset_of(&self, address: LinkAddr) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within =
                address.0.checked_sub(segment.address).filter(|&within| within < segment.file_size)?;
            segment.offset.checked_add(within)
        })
    }

    /// The file's bytes from an address on.
    pub fn bytes_at(&self, address: LinkAddr) -> &[u8] {
        let rest = self.offset_of(address).and_then(|offset| self.bytes.get(usize::try_from(offset).ok()?..));
        rest.unwrap_or_default()
    }

    /// The section of code that holds an address, and where the address lies in the file. Unlike
    /// segments, sections exist in a kernel module too.
    pub(crate) fn code_at(&self, address: LinkAddr) -> Option<(&Section, Option<u64>)> {
        let section =
            self.sections.iter().find(|section| section.is_code && section.addresses.contains(&address.0))?;
        let offset =
            section.stored.and_then(|stored| stored.offset.checked_add(address.0 - section.addresses.start));
        Some((section, offset))
    }

    /// Whether an executable mapping of `len` bytes at `offset` could be of this file.
    pub fn fits_mapping(&self, offset: u64, len: u64) -> bool {
        const LARGEST_PAGE: u64 = 64 << 10;
        let end = offset.saturating_add(len);
        let size = self.bytes.len() as u64;
        let overlaps =
            |code: &ElfSegment| code.offset < end && offset < code.offset.saturating_add(code.file_size);
        let spans_image = offset == 0 && len > size;
        (end <= size + LARGEST_PAGE || spans_image)
            && self.segments.iter().filter(|code| code.is_code).any(overlaps)
    }

    /// The address of a mapping that shows all of the only code segment. A debug file has lost the
    /// segments' offsets, so this is the one way to place code without the binary itself.
    pub fn address_of_code_mapping(&self, len: u64) -> Option<LinkAddr> {
        let mut code = self.segments.iter().filter(|segment| segment.is_code);
        let segment = code.next().filter(|_| code.next().is_none())?;
        [4u64 << 10, 16 << 10, 64 << 10].into_iter().find_map(|page| {
            let start = segment.address / page * page;
            let end = segment.address.checked_add(segment.memory_size)?.checked_next_multiple_of(page)?;
            (end - start == len).then_some(LinkAddr(start))
        })
    }

    /// The memory that the file and its decompressed sections take.
    pub(crate) fn footprint(&self) -> u64 {
        let decompressed = self.sections.iter().filter_map(|section| {
            section.stored.filter(|stored| stored.format != CompressionFormat::None)?;
            Some(section.data.get()?.len() as u64)
        });
        self.bytes.len() as u64 + decompressed.sum::<u64>()
    }
}

/// The address of `.eh_frame_hdr` in a 64-bit file; other code is not unwound.
fn eh_frame_hdr(file: &object::File<'_>) -> Option<LinkAddr> {
    let object::File::Elf64(file) = file else { return None };
    let mut headers = file.elf_program_headers().iter();
    let header = headers.find(|header| header.p_type.get(file.endian()) == object::elf::PT_GNU_EH_FRAME)?;
    Some(LinkAddr(header.p_vaddr.get(file.endian())))
}

impl ElfSegment {
    fn of(segment: &object::Segment<'_, '_>) -> Self {
        let (offset, file_size) = segment.file_range();
        let is_code = segment.permissions().executable();
        Self { offset, file_size, address: segment.address(), memory_size: segment.size(), is_code }
    }
}

impl Section {
    fn of(section: &object::Section<'_, '_>) -> Self {
        let is_code = matches!(
            section.flags(),
            SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_EXECINSTR)
        );
        Self {
            index: section.index().0,
            name: section.name_bytes().unwrap_or_default().into(),
            addresses: section.address()..section.address().saturating_add(section.size()),
            is_code,
            stored: section.compressed_file_range().ok().filter(|stored| stored.compressed_size > 0),
            data: OnceLock::new(),
        }
    }
}

/// A build ID as paths and messages spell it.
pub(crate) fn hex(bytes: &[u8]) -> String {
    stackmill_model::BuildId(bytes.into()).to_string()
}
