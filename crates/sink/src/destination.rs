//! Where output goes. A file appears whole or not at all.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use stackmill_model::folder_of;
use tempfile::TempPath;

use crate::gzip::GzipWriter;
use crate::terminal::TerminalWriter;

const STAGED: &str = ".stackmill-tmp";
const BUFFER: usize = 128 << 10;

enum Encoder {
    Plain(File),
    Terminal(TerminalWriter<File>),
    Gzip(GzipWriter<File>),
    Zstd(zstd::Encoder<'static, File>),
}

impl Encoder {
    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(file) => file,
            Self::Terminal(writer) => writer,
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
        }
    }
}

impl Write for Encoder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    /// Flushing a compressor would make its output depend on when that happened.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An output that is being written. Dropped, it leaves no file behind.
pub struct Destination {
    out: BufWriter<Encoder>,
    finished: FinishedFile,
}

/// An output that is complete, but not yet under its name.
#[must_use]
pub struct FinishedFile(Option<(TempPath, PathBuf)>);

impl Destination {
    /// `-` is standard output. A name that ends in `.gz`, `.pprof` or `.zst` is compressed.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::open(path, false)
    }

    /// Like [`Self::create`], but under a hidden name that follows from `path`, so that another run can find
    /// the file.
    pub fn create_staged(path: &Path) -> io::Result<Self> {
        // The usual error is that there is no such file.
        let _ = std::fs::remove_file(Self::staged_path(path));
        Self::open(path, true)
    }

    /// Where [`Self::create_staged`] writes.
    pub fn staged_path(path: &Path) -> PathBuf {
        let target = target_of(path);
        target.with_file_name(staged_name(&target))
    }

    /// Gives a staged file its name, unless it has it already.
    pub fn publish_staged(path: &Path) -> io::Result<()> {
        stackmill_sys::rename_if_present(&Self::staged_path(path), &target_of(path))
    }

    /// Removes the staged files in `folder` whose final names `should_discard` accepts.
    pub fn discard_staged_in(folder: &Path, should_discard: impl Fn(&str) -> bool) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name();
            let target = name.to_str().and_then(|name| name.strip_prefix('.')?.strip_suffix(STAGED));
            if target.is_some_and(&should_discard) {
                // A staged file that stays does no harm.
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    fn open(path: &Path, is_staged: bool) -> io::Result<Self> {
        let existing = path.metadata().ok();
        let is_descriptor =
            path.starts_with("/dev/fd") || path.starts_with("/proc") || path == Path::new("/dev/stderr");
        let (file, finished) = if path.as_os_str() == "-" || path == Path::new("/dev/stdout") {
            (File::from(io::stdout().as_fd().try_clone_to_owned()?), FinishedFile(None))
        } else if is_descriptor || existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // A device or a FIFO is written to, never replaced.
            (OpenOptions::new().append(true).open(path)?, FinishedFile(None))
        } else {
            let target = target_of(path);
            let folder = folder_of(&target);
            folder.metadata()?;
            let mut builder = tempfile::Builder::new();
            builder.prefix(".stackmill-").suffix(".tmp").permissions(Permissions::from_mode(0o666));
            let staged_name = staged_name(&target);
            if is_staged {
                builder.prefix(&staged_name).suffix("").rand_bytes(0);
            }
            let (file, temporary) = builder.tempfile_in(folder)?.into_parts();
            if let Some(existing) = existing {
                file.set_permissions(existing.permissions())?;
            }
            (file, FinishedFile(Some((temporary, target))))
        };
        let encoder = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "gz" || extension == "pprof" => {
                Encoder::Gzip(GzipWriter::new(file))
            }
            Some(extension) if extension == "zst" => Encoder::Zstd(zstd::Encoder::new(file, 0)?),
            _ if file.is_terminal() => Encoder::Terminal(TerminalWriter::new(file)),
            _ => Encoder::Plain(file),
        };
        Ok(Self { out: BufWriter::with_capacity(BUFFER, encoder), finished })
    }

    /// Lets compression use this many threads. Call before writing.
    pub fn with_jobs(mut self, jobs: usize) -> Self {
        if let Encoder::Gzip(writer) = self.out.get_mut() {
            writer.jobs = jobs;
        }
        self
    }

    pub fn out(&mut self) -> &mut impl Write {
        &mut self.out
    }

    pub fn finish(self) -> io::Result<FinishedFile> {
        self.close(true)
    }

    /// Finishes without waiting for the disk. That suits a file whose loss shows, and only means redoing its
    /// work.
    pub fn finish_unsynced(self) -> io::Result<FinishedFile> {
        self.close(false)
    }

    fn close(self, syncs: bool) -> io::Result<FinishedFile> {
        let file = match self.out.into_inner().map_err(io::IntoInnerError::into_error)? {
            Encoder::Plain(file) => file,
            Encoder::Terminal(writer) => writer.finish()?,
            Encoder::Gzip(encoder) => encoder.finish()?,
            Encoder::Zstd(encoder) => encoder.finish()?,
        };
        if syncs && self.finished.0.is_some() {
            file.sync_all()?;
        }
        Ok(self.finished)
    }
}

/// Through a link, the file is replaced and the link stays.
fn target_of(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn staged_name(target: &Path) -> String {
    format!(".{}{STAGED}", target.file_name().unwrap_or_default().display())
}

impl FinishedFile {
    /// Leaves a staged file under its hidden name.
    pub fn keep_staged(self) {
        if let Some((mut temporary, _)) = self.0 {
            temporary.disable_cleanup(true);
        }
    }

    /// Puts the file in place of whatever had its name.
    pub fn publish(self) -> io::Result<()> {
        let Some((temporary, target)) = self.0 else { return Ok(()) };
        temporary.persist(target).map_err(|failure| failure.error)
    }
}
