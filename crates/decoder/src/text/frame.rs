//! A frame as a log gives it.

use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_model::text::UNKNOWN;
use stackmill_model::{Frame, Location, ModuleName, Origin};

use super::syntax::{hex, number};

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
}

impl<'a> FrameText<'a> {
    pub fn named(function: &'a [u8]) -> Self {
        Self { function, ..Self::default() }
    }

    /// Sets the file and line from `FILE:LINE`, `FILE:LINE:COLUMN` or `FILE`.
    pub fn at(mut self, position: &'a [u8]) -> Self {
        self.file = position;
        for _ in 0..2 {
            let Some((file, line)) =
                self.file.rsplit_once_str(":").and_then(|(file, line)| Some((file, number(line)?)))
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

    pub fn location(&self) -> Location {
        let module = Some(self.module).filter(|&module| !module.is_empty() && module != UNKNOWN);
        let bare_address = Some(self.function).filter(|name| name.starts_with(b"0x")).and_then(hex);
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
