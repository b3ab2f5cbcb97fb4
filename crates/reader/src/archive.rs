//! The members of tar and zip archives, one after another, without unpacking.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use stackmill_model::Source;
use tar::EntryType;
use zip::ExtraField;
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
const NTFS_TICKS_PER_SECOND: u64 = 10_000_000;
const NTFS_SECONDS_BEFORE_1970: u64 = 11_644_473_600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    Tar,
    Zip,
}

/// Anything in an archive but a folder.
pub struct Member<'a> {
    /// The name as the archive has it, and so not to be trusted as a path.
    pub name: String,
    pub size: u64,
    pub modified: Option<SystemTime>,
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
    let limit = Cell::new(MAX_TAR_HEADERS);
    let mut archive =
        tar::Archive::new(BoundedReader { reader: input.into_reader(), position: 0, limit: &limit });
    // Archives that were joined with `cat` have end marks in the middle.
    archive.set_ignore_zeros(true);
    let mut content_end = 0u64;
    for entry in archive.entries()? {
        let entry = entry?;
        progress.expand(MEMBER_COST)?;
        let kind = entry.header().entry_type();
        let size = entry.size();
        let name = name_of(&entry.path_bytes());
        let modified = entry.header().mtime().ok().and_then(from_unix_seconds);
        content_end = entry.raw_file_position().saturating_add(if kind.is_gnu_sparse() { 0 } else { size });
        limit.set(entry.raw_file_position().saturating_add(size).saturating_add(MAX_TAR_HEADERS));
        // Only the holes of a sparse member are not yet counted.
        let counter = if kind.is_gnu_sparse() { progress.clone() } else { Progress::default() };
        let mut content = ExactLength(Expanded(entry, counter).take(size));
        let content = match kind {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ if name.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Content::File(&mut content),
            _ => Content::Special,
        };
        if visit(Member { name, size, modified, content }).is_break() {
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
    let mut file =
        BufReader::with_capacity(128 << 10, SeekableSource { source: input.into_source(), position: 0 });
    let lack = match zip::ZipArchive::new(&mut file) {
        // The library lists only one member for each name.
        Ok(mut archive) if cut.is_none() && !archive.has_duplicate_names() => {
            for index in 0..archive.len() {
                let name =
                    archive.by_index_raw(index).map(|member| name_of(member.name_raw())).unwrap_or_default();
                let flow = match archive.by_index(index) {
                    Ok(member) => visit_zip_member(member, progress, visit)?,
                    Err(cause) => visit(Member {
                        name,
                        size: 0,
                        modified: None,
                        content: Content::Unreadable(cause.to_string()),
                    }),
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

/// Reproducible archives have 0 in place of a date.
fn from_unix_seconds(seconds: u64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).filter(|_| seconds > 0)
}

/// A zip's own date is in the writer's time zone, which it does not name. Most writers add one in UTC.
fn zip_modified<R: Read>(member: &ZipFile<'_, R>) -> Option<SystemTime> {
    let in_utc = member.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time().map(u64::from),
        ExtraField::Ntfs(times) => {
            (times.mtime() / NTFS_TICKS_PER_SECOND).checked_sub(NTFS_SECONDS_BEFORE_1970)
        }
        _ => None,
    });
    if let Some(seconds) = in_utc {
        return from_unix_seconds(seconds);
    }
    let date = member.last_modified().filter(|date| *date != zip::DateTime::default())?;
    let [month, day, hour, minute, second] =
        [date.month(), date.day(), date.hour(), date.minute(), date.second()].map(u8::cast_signed);
    let civil =
        jiff::civil::DateTime::new(date.year().cast_signed(), month, day, hour, minute, second, 0).ok()?;
    from_unix_seconds(jiff::tz::TimeZone::system().to_timestamp(civil).ok()?.as_second().try_into().ok()?)
}

fn visit_zip_member<R: Read>(
    member: ZipFile<'_, R>,
    progress: &Progress,
    visit: Visit<'_>,
) -> io::Result<ControlFlow<()>> {
    progress.expand(MEMBER_COST)?;
    let name = name_of(member.name_raw());
    let size = member.size();
    let stored = member.compressed_size();
    let modified = zip_modified(&member);
    let flow = if member.is_dir() {
        ControlFlow::Continue(())
    } else if member.is_symlink() {
        visit(Member { name, size, modified, content: Content::Special })
    } else {
        visit(Member {
            name,
            size,
            modified,
            content: Content::File(&mut Expanded(member, progress.clone())),
        })
    };
    progress.advance(stored);
    Ok(flow)
}

/// A tar's bytes, up to where its next member has to start.
struct BoundedReader<'a, R> {
    reader: R,
    position: u64,
    limit: &'a Cell<u64>,
}

impl<R: Read> Read for BoundedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.limit.get() {
            let limit = MAX_TAR_HEADERS >> 20;
            return Err(io::Error::other(format!("its headers or padding exceed the limit of {limit} MiB")));
        }
        self.reader.read(buffer).inspect(|&read| self.position += read as u64)
    }
}

/// Fails on a member that is too short. The tar library ends a member quietly where the archive is cut off.
struct ExactLength<R>(io::Take<R>);

impl<R: Read> Read for ExactLength<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::Error::other("the archive is cut off")),
            read => Ok(read),
        }
    }
}

struct SeekableSource {
    source: Box<dyn Source>,
    position: u64,
}

impl Read for SeekableSource {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.source.read_at(self.position, buffer.len() as u64)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for SeekableSource {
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
