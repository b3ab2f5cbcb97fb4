//! The headers of a log and of its buffers.

use super::buffer::{OBJECT_BASE, POINTER_BASE, encode};
use super::event::Event;

pub const ORIGIN: i64 = 1_000_000_000_000;
const LOG_MAGIC: u32 = 0x4d50_5a01;
const BUFFER_MAGIC: u32 = 0x4d50_4c01;

pub struct Log {
    version: u8,
    pub bytes: Vec<u8>,
    /// Where the header and each buffer end.
    pub ends: Vec<usize>,
}

impl Log {
    pub fn new(version: u8) -> Self {
        let major = if version > 15 { 3 } else { version / 14 + 1 };
        let mut bytes = LOG_MAGIC.to_le_bytes().to_vec();
        // The format's major and minor version, the data's version, and the size of a pointer.
        bytes.extend([major, 0, version, 8]);
        // The date, in milliseconds.
        bytes.extend(1_700_000_000_000u64.to_le_bytes());
        if major == 3 {
            bytes.extend(ORIGIN.to_le_bytes());
        }
        // The timer's overhead, the flags, the pid and the port.
        bytes.extend([30u32, 0, 4242].map(u32::to_le_bytes).concat());
        bytes.extend(0u16.to_le_bytes());
        for text in ["log:calls,alloc,sample,monitor,exception\0", "x86-64\0", "linux\0"] {
            bytes.extend((text.len() as u32).to_le_bytes());
            bytes.extend(text.bytes());
        }
        Self { version, ends: vec![bytes.len()], bytes }
    }

    /// Times are nanoseconds from the origin. The first one is the buffer's base.
    pub fn buffer(&mut self, thread: i64, events: &[(i64, Event)]) {
        let (time, _) = events[0];
        let content = encode(self.version, thread, events);
        self.bytes.extend([BUFFER_MAGIC, content.len() as u32].map(u32::to_le_bytes).concat());
        self.bytes.extend(
            [ORIGIN + time, POINTER_BASE, OBJECT_BASE, thread, POINTER_BASE].map(i64::to_le_bytes).concat(),
        );
        self.bytes.extend(content);
        self.ends.push(self.bytes.len());
    }
}
