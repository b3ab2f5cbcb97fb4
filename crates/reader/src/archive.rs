//! The members of tar and zip archives, one after another, without unpacking.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;

use stackmill_model::Source;
use tar::EntryType;
use zip::read::ZipFile;

use crate::progress::Expanded;
use crate::{Input, Progress};

const TAR_BLOCK: u64 = 512;
/// Of a longer name, only the end is kept.
const MAX_NAME: usize = 4096;
/// What may lie between two members of a tar. The library keeps long names and attributes in memory.
const MAX_TAR_HEADERS: u64 = 64 << 20;
/// What a member counts towards the limit of expansion besides its content, for the work it causes.
const MEMBER_COST: u64 = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    Tar,
    Zip,
}

/// Anything in an archive but a folder.
pub struct Member<'a> {
    /// As the archive has it, and so not to be trusted as a path.
    pub name: String,
    pub size: u64,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    File(&'a mut dyn Read),
    /// A link or a device.
    Special,
    Unreadable(String),
}

type Visit<'a> = &'a mut dyn FnMut(Member<'_>) -> ControlFlow<()>;

impl Archive {
    pub fn of(head: &[u8]) -> Option<Self> {
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
            return Some(Self::Zip);
        }
        // The oldest kind of tar has no magic number, but all have a checksum.
        let header = tar::Header::from_byte_slice(head.get(..TAR_BLOCK as usize)?);
        let mut resummed = header.clone();
        resummed.set_cksum();
        (header.cksum().ok()? == resummed.cksum().ok()?).then_some(Self::Tar)
    }

    /// An error says why the members after those visited cannot be reached.
    pub fn walk(self, input: Input, progress: &Progress, visit: Visit<'_>) -> io::Result<()> {
        match self {
            Self::Tar => walk_tar(input, progress, visit),
            Self::Zip => walk_zip(input, progress, visit),
        }
    }
}

fn walk_tar(input: Input, progress: &Progress, visit: Visit<'_>) -> io::Result<()> {
    let fence = Cell::new(MAX_TAR_HEADERS);
    let mut archive = tar::Archive::new(Fenced { reader: input.into_reader(), position: 0, fence: &fence });
    // Archives that were joined with `cat` have end marks in the middle.
    archive.set_ignore_zeros(true);
    let mut content_end = 0u64;
    for entry in archive.entries()? {
        let entry = entry?;
        progress.expand(MEMBER_COST)?;
        let (kind, size) = (entry.header().entry_type(), entry.size());
        let name = name_of(&entry.path_bytes());
        content_end = entry.raw_file_position().saturating_add(if kind.is_gnu_sparse() { 0 } else { size });
        fence.set(entry.raw_file_position().saturating_add(size).saturating_add(MAX_TAR_HEADERS));
        // Only the holes of a sparse member are not yet counted.
        let counter = if kind.is_gnu_sparse() { progress.clone() } else { Progress::default() };
        let mut content = Exact(Expanded(entry, counter).take(size));
        let content = match kind {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ if name.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Content::File(&mut content),
            _ => Content::Special,
        };
        if visit(Member { name, size, content }).is_break() {
            return Ok(());
        }
    }
    let len = archive.into_inner().position;
    match len.saturating_sub(content_end) {
        TAR_BLOCK.. => Ok(()),
        _ => Err(io::Error::other(format!("it is cut off at byte {len}, before its end mark"))),
    }
}

fn walk_zip(input: Input, progress: &Progress, visit: Visit<'_>) -> io::Result<()> {
    let (input, cut) = input.into_seekable(u64::MAX)?;
    let mut file = BufReader::with_capacity(128 << 10, Seekable { source: input.into_source(), position: 0 });
    let lack = match zip::ZipArchive::new(&mut file) {
        // The library lists only one member for each name.
        Ok(mut archive) if cut.is_none() && !archive.has_duplicate_names() => {
            for index in 0..archive.len() {
                let name =
                    archive.by_index_raw(index).map(|member| name_of(member.name_raw())).unwrap_or_default();
                let flow = match archive.by_index(index) {
                    Ok(member) => visit_zip_member(member, progress, visit)?,
                    Err(cause) => {
                        visit(Member { name, size: 0, content: Content::Unreadable(cause.to_string()) })
                    }
                };
                if flow.is_break() {
                    break;
                }
            }
            return Ok(());
        }
        Ok(_) => cut,
        Err(cause) => Some(io::Error::other(format!("its list of members is cut off or damaged ({cause})"))),
    };
    // Each member also has a header of its own, though not every writer puts the size there.
    file.rewind()?;
    while let Some(member) = zip::read::read_zipfile_from_stream(&mut file).transpose() {
        match member {
            Ok(member) => {
                if visit_zip_member(member, progress, visit)?.is_break() {
                    return Ok(());
                }
            }
            Err(cause) => return Err(lack.unwrap_or(cause.into())),
        }
    }
    lack.map_or(Ok(()), Err)
}

fn name_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_NAME)..]).into_owned()
}

fn visit_zip_member<R: Read>(
    member: ZipFile<'_, R>,
    progress: &Progress,
    visit: Visit<'_>,
) -> io::Result<ControlFlow<()>> {
    progress.expand(MEMBER_COST)?;
    let (name, size, stored) = (name_of(member.name_raw()), member.size(), member.compressed_size());
    let flow = match () {
        () if member.is_dir() => ControlFlow::Continue(()),
        () if member.is_symlink() => visit(Member { name, size, content: Content::Special }),
        () => visit(Member { name, size, content: Content::File(&mut Expanded(member, progress.clone())) }),
    };
    progress.advance(stored);
    Ok(flow)
}

/// A tar's bytes, up to where its next member has to start.
struct Fenced<'a, R> {
    reader: R,
    position: u64,
    fence: &'a Cell<u64>,
}

impl<R: Read> Read for Fenced<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.fence.get() {
            let limit = MAX_TAR_HEADERS >> 20;
            return Err(io::Error::other(format!("its headers or padding exceed the limit of {limit} MiB")));
        }
        self.reader.read(buffer).inspect(|&read| self.position += read as u64)
    }
}

/// The tar library ends a member quietly where the archive is cut off.
struct Exact<R>(io::Take<R>);

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::Error::other("the archive is cut off")),
            read => Ok(read),
        }
    }
}

struct Seekable {
    source: Box<dyn Source>,
    position: u64,
}

impl Read for Seekable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.source.read_at(self.position, buffer.len() as u64)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.source.size().and_then(|size| size.checked_add_signed(delta)),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
