//! A descriptor that can be closed and opened again under those who read through it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use stackmill_sys::threads::lock;

/// Clones share the file. That lets more files be followed than a process may have open.
#[derive(Clone, Debug, Default)]
pub struct FileHandle(Arc<Mutex<Option<Arc<File>>>>);

impl FileHandle {
    pub fn new(file: File) -> Self {
        Self(Arc::new(Mutex::new(Some(Arc::new(file)))))
    }

    pub fn set(&self, file: Option<File>) {
        *lock(&self.0) = file.map(Arc::new);
    }

    pub fn is_open(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub fn file(&self) -> io::Result<Arc<File>> {
        lock(&self.0).clone().ok_or_else(|| io::Error::other("the file is no longer there"))
    }

    pub(super) fn size(&self) -> io::Result<u64> {
        Ok(self.file()?.metadata()?.len())
    }

    /// Appends up to `len` bytes from `offset`: fewer only at the file's end.
    pub(super) fn append_to(&self, bytes: &mut Vec<u8>, offset: u64, len: usize) -> io::Result<()> {
        let file = self.file()?;
        let len = file.metadata()?.len().saturating_sub(offset).min(len as u64) as usize;
        let start = bytes.len();
        bytes.resize(start + len, 0);
        let mut filled = 0;
        while filled < len {
            match file.read_at(&mut bytes[start + filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.truncate(start + filled);
        Ok(())
    }

    pub(super) fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes, offset, len)?;
        Ok(bytes)
    }
}
