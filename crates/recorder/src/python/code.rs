//! A code object's name, file and lines.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Frame, Location, ModuleName};

use super::layout::Layout;
use super::memory::Memory;

/// The addresses of a code object's name, file and table of lines, and its first line. A freed object's address is used
/// again, but hardly with all of these the same.
pub(super) type Signature = ([u64; 3], u32);

pub(super) struct Code {
    pub signature: Signature,
    frame: Frame,
    module: Arc<ModuleName>,
    /// Where each run of instructions ends, in units of two bytes, and its line.
    lines: Vec<(u64, u32)>,
    by_line: HashMap<u32, Arc<Location>>,
}

pub(super) fn signature(address: u64, layout: &Layout, memory: &mut Memory) -> Option<Signature> {
    let [name, file, table] =
        [layout.code_name, layout.code_file, layout.code_line_table].map(|at| memory.word(address, at));
    Some(([name?, file?, table?], memory.int(address, layout.code_first_line)?))
}

impl Code {
    pub fn read(
        signature @ ([name, file, table], first_line): Signature,
        layout: &Layout,
        memory: &mut Memory,
    ) -> Option<Self> {
        let (name, file) = (memory.string(name, layout)?, memory.string(file, layout)?);
        let module = Arc::new(ModuleName { path: file.as_bytes().into(), build_id: None });
        Some(Self {
            signature,
            frame: Frame {
                file: Some(module.path.clone()),
                line: first_line,
                ..Frame::named(name.as_bytes())
            },
            module,
            lines: lines_of(&memory.bytes(table)?, first_line),
            by_line: HashMap::default(),
        })
    }

    /// From 3.13 on, the interpreter puts a frame of its own below each `__init__` that it has specialised.
    pub fn is_internal(&self) -> bool {
        *self.module.path == *b"__init__"
    }

    /// `offset` counts bytes from the first instruction. Before the function has begun, it lies outside the code.
    pub fn location_at(&mut self, offset: u64) -> Arc<Location> {
        let run = self.lines.get(self.lines.partition_point(|&(end, _)| end <= offset / 2));
        let line = run.map(|&(_, line)| line).filter(|&line| line > 0).unwrap_or(self.frame.line);
        let new = || {
            let frames = vec![Frame { line, ..self.frame.clone() }];
            Arc::new(Location { module: Some(self.module.clone()), frames, ..Location::default() })
        };
        self.by_line.entry(line).or_insert_with(new).clone()
    }
}

/// Only the first byte of an entry of `co_linetable` has its high bit set. It holds a form and a number of instructions.
fn lines_of(table: &[u8], mut line: u32) -> Vec<(u64, u32)> {
    let mut lines = Vec::new();
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let change = match entry[0] >> 3 & 15 {
            form @ 10..=12 => i32::from(form) - 10,
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        };
        line = line.wrapping_add_signed(change);
        end += u64::from(entry[0] & 7) + 1;
        lines.push((end, line));
    }
    lines
}

/// Six bits a byte, the lowest first, while the seventh is set. The lowest bit of all is the sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut value = 0u32;
    for (byte, shift) in bytes.iter().zip((0..32).step_by(6)) {
        value |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 1 { -(value >> 1).cast_signed() } else { (value >> 1).cast_signed() }
}
