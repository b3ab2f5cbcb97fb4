//! The members of a zip archive.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::time::SystemTime;

use stackmill_model::Source;
use zip::ExtraField;
use zip::read::ZipFile;

use super::{Content, MEMBER_COST, Member, Visit, from_unix_seconds, name_of};
use crate::progress::Expanded;
use crate::{Input, Progress};

const NTFS_TICKS_PER_SECOND: u64 = 10_000_000;
const NTFS_SECONDS_BEFORE_1970: u64 = 11_644_473_600;

pub(super) fn walk(input: Input, progress: &Progress, visit: Visit<'_>) -> io::Result<()> {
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
        let mut content = Expanded { reader: member, progress: progress.clone() };
        visit(Member { name, size, modified, content: Content::File(&mut content) })
    };
    progress.advance(stored);
    Ok(flow)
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
