//! The kernel's `perf_event` interface: opening an event, and reading its ring.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use crate::mapping::page_size;

/// The size of `perf_event_attr` since Linux 4.1.
pub const ATTR_BYTES: usize = 112;
const FLAG_PID_CGROUP: libc::c_ulong = 1 << 2;
const FLAG_FD_CLOEXEC: libc::c_ulong = 1 << 3;
const IOCTL_ENABLE: u32 = 0x2400;
const IOCTL_DISABLE: u32 = 0x2401;
const IOCTL_SET_OUTPUT: u32 = 0x2405;
/// Where the first page holds `data_head` and `data_tail`.
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;

#[derive(Clone, Copy, Debug)]
pub enum Watched<'a> {
    /// 0 is the calling thread.
    Thread(i32),
    Cgroup(BorrowedFd<'a>),
}

#[derive(Debug)]
pub struct PerfEvent(OwnedFd);

impl PerfEvent {
    pub fn open(mut attr: [u8; ATTR_BYTES], watched: Watched<'_>, cpu: usize) -> io::Result<Self> {
        attr[4..8].copy_from_slice(&(ATTR_BYTES as u32).to_ne_bytes());
        let (pid, flags) = match watched {
            Watched::Thread(tid) => (tid, FLAG_FD_CLOEXEC),
            Watched::Cgroup(folder) => (folder.as_raw_fd(), FLAG_FD_CLOEXEC | FLAG_PID_CGROUP),
        };
        // SAFETY: The kernel touches only as much of `attr` as its size field says, which is all of it.
        let fd = unsafe {
            libc::syscall(libc::SYS_perf_event_open, attr.as_mut_ptr(), pid, cpu as libc::c_int, -1, flags)
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: The descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as libc::c_int) }))
    }

    /// Opens an event with a ring of `bytes`, a power of two and at least a page. A ring comes only with a new event,
    /// so that no second [`Ring`] can move its tail.
    pub fn with_ring(
        attr: [u8; ATTR_BYTES],
        watched: Watched<'_>,
        cpu: usize,
        bytes: usize,
    ) -> io::Result<(Self, Ring)> {
        let page = page_size();
        if !bytes.is_power_of_two() || bytes < page {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let event = Self::open(attr, watched, cpu)?;
        let map = MmapOptions::new().len(page + bytes).map_raw(&event.0)?;
        Ok((event, Ring { map, page, bytes }))
    }

    fn control(&self, request: u32, argument: libc::c_int) -> io::Result<()> {
        // SAFETY: Each of our requests takes a plain integer.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, argument) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The setting also holds for the copies that new threads have inherited.
    pub fn set_enabled(&self, is_enabled: bool) -> io::Result<()> {
        self.control(if is_enabled { IOCTL_ENABLE } else { IOCTL_DISABLE }, 0)
    }

    /// Has the event write into the ring of another on the same CPU.
    pub fn write_to(&self, owner: &Self) -> io::Result<()> {
        self.control(IOCTL_SET_OUTPUT, owner.0.as_raw_fd())
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[derive(Debug)]
pub struct Ring {
    map: MmapRaw,
    page: usize,
    bytes: usize,
}

/// One record. It is in two parts if it runs over the ring's end.
#[derive(Clone, Copy, Debug)]
pub struct RingRecord<'a>([&'a [u8]; 2]);

impl RingRecord<'_> {
    pub fn size(&self) -> usize {
        self.0[0].len() + self.0[1].len()
    }

    /// As much of the range as the record has.
    pub fn copy(&self, range: Range<usize>) -> Vec<u8> {
        let [first, second] = self.0;
        let within = |part: &[u8], start: usize| {
            range.start.saturating_sub(start).min(part.len())..range.end.saturating_sub(start).min(part.len())
        };
        [&first[within(first, 0)], &second[within(second, first.len())]].concat()
    }

    /// `offset` has to be a multiple of 8, as all of a record's words are.
    pub fn word(&self, offset: usize) -> Option<u64> {
        let [first, second] = self.0;
        let rest =
            if offset < first.len() { &first[offset..] } else { second.get(offset - first.len()..)? };
        Some(u64::from_ne_bytes(*rest.first_chunk()?))
    }
}

impl Ring {
    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: Both positions are aligned words of the first page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// Shows each record that has been written, and gives its room back. Returns how many there were.
    pub fn drain(&mut self, mut visit: impl FnMut(RingRecord<'_>)) -> usize {
        let head = self.position(HEAD_OFFSET).load(Ordering::Acquire);
        let (mut tail, mut count) = (self.position(TAIL_OFFSET).load(Ordering::Relaxed), 0);
        while head.wrapping_sub(tail) >= 8 {
            let start = tail as usize % self.bytes;
            let unread = (head.wrapping_sub(tail) as usize).min(self.bytes);
            let first_len = unread.min(self.bytes - start);
            let [first, second] = [(start, first_len), (0, unread - first_len)].map(|(start, len)| {
                // SAFETY: The range lies in the ring, between tail and head, where the kernel writes nothing until the
                // tail has moved on. Only this method moves it, and it has `self` to itself.
                unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(self.page + start), len) }
            });
            let len = first.get(6..8).map_or(0, |size| u16::from_ne_bytes([size[0], size[1]]).into());
            let len = if (8..=unread).contains(&len) { len } else { unread };
            visit(RingRecord([&first[..len.min(first_len)], &second[..len.saturating_sub(first_len)]]));
            (tail, count) = (tail.wrapping_add(len as u64), count + 1);
            self.position(TAIL_OFFSET).store(tail, Ordering::Release);
        }
        count
    }
}
