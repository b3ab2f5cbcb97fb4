//! A frame as a log gives it.

use std::sync::Arc;

use stackmill_model::text::UNKNOWN;
use stackmill_model::{Frame, Location, ModuleName, Origin, SiteId, SiteTable};

use super::search::LineSearch;
use super::syntax::{number, prefixed_hex};

const INLINED: u8 = 1;
const KERNEL: u8 = 2;
const HAS_ADDRESS: u8 = 4;
const LITERAL: u8 = 8;

/// Empty text means that the log does not say.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameText<'a> {
    pub function: &'a [u8],
    pub module: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub address: Option<u64>,
    pub inlined: bool,
    pub is_kernel: bool,
    /// Whether the name is kept to the letter, even if it is empty or only an address.
    pub is_literal: bool,
}

impl<'a> FrameText<'a> {
    pub fn named(function: &'a [u8]) -> Self {
        Self { function, ..Self::default() }
    }

    pub fn literal(function: &'a [u8]) -> Self {
        Self { is_literal: true, ..Self::named(function) }
    }

    /// Sets the file and line from `FILE:LINE`, `FILE:LINE:COLUMN` or `FILE`.
    pub fn at(mut self, position: &'a [u8]) -> Self {
        self.file = position;
        for _ in 0..2 {
            let Some((file, line)) =
                self.file.around_last(":").and_then(|(file, line)| Some((file, number(line)?)))
            else {
                break;
            };
            self.file = file;
            self.line = line as u32;
        }
        if self.file == b"??" {
            self.file = b"";
        }
        self
    }

    /// Replaces `key` with bytes that are equal for equal frames, and that hold all of the frame.
    pub fn write_key(&self, key: &mut Vec<u8>) {
        let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        let mut header = [0; 21];
        header[0] = flag(self.inlined, INLINED)
            | flag(self.is_kernel, KERNEL)
            | flag(self.address.is_some(), HAS_ADDRESS)
            | flag(self.is_literal, LITERAL);
        header[1..9].copy_from_slice(&self.address.unwrap_or(0).to_le_bytes());
        header[9..13].copy_from_slice(&self.line.to_le_bytes());
        header[13..17].copy_from_slice(&(self.function.len() as u32).to_le_bytes());
        header[17..].copy_from_slice(&(self.module.len() as u32).to_le_bytes());
        key.clear();
        key.extend_from_slice(&header);
        for part in [self.function, self.module, self.file].into_iter().filter(|part| !part.is_empty()) {
            key.extend_from_slice(part);
        }
    }

    pub fn from_key(key: &'a [u8]) -> Option<Self> {
        let (&flags, rest) = key.split_first()?;
        let (&address, rest) = rest.split_first_chunk()?;
        let (&line, rest) = rest.split_first_chunk()?;
        let (&function_len, rest) = rest.split_first_chunk()?;
        let (&module_len, rest) = rest.split_first_chunk()?;
        let (function, rest) = rest.split_at_checked(u32::from_le_bytes(function_len) as usize)?;
        let (module, file) = rest.split_at_checked(u32::from_le_bytes(module_len) as usize)?;
        Some(Self {
            function,
            module,
            file,
            line: u32::from_le_bytes(line),
            address: (flags & HAS_ADDRESS != 0).then_some(u64::from_le_bytes(address)),
            inlined: flags & INLINED != 0,
            is_kernel: flags & KERNEL != 0,
            is_literal: flags & LITERAL != 0,
        })
    }

    pub fn location(&self) -> Location {
        if self.is_literal {
            return Location::named(self.function);
        }
        let module = Some(self.module).filter(|&module| !module.is_empty() && module != UNKNOWN);
        let bare_address = prefixed_hex(self.function);
        let address = self.address.or(bare_address);
        let file = (!self.file.is_empty()).then(|| self.file.into());
        let location = Location {
            module: module.map(|path| Arc::new(ModuleName { path: path.into(), build_id: None })),
            address,
            origin: if self.is_kernel { Origin::Kernel } else { Origin::of(self.module, address) },
            frames: vec![Frame {
                file,
                line: self.line,
                inlined: self.inlined,
                ..Frame::named(self.function)
            }],
            ..Location::default()
        };
        let is_unnamed = bare_address.is_some() || matches!(self.function, b"" | b"??" | b"???" | UNKNOWN);
        if is_unnamed { location.into_unnamed(false) } else { location }
    }
}

/// The site of the frame that [`FrameText::write_key`] wrote.
#[inline]
pub fn site_of_key(key: &[u8], table: &mut SiteTable) -> Option<SiteId> {
    table.intern_named(key, || Some(FrameText::from_key(key)?.location()))
}
