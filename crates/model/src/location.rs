//! Places in code with their names.

use std::sync::Arc;

use crate::text::{UNKNOWN, base_name};
use crate::{BuildId, Text};

/// What kind of code a frame lies in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    #[default]
    User,
    Kernel,
    Jit,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Kernel => "kernel",
            Self::Jit => "jit",
        }
    }

    pub fn named(word: &[u8]) -> Option<Self> {
        [Self::User, Self::Kernel, Self::Jit].into_iter().find(|origin| origin.name().as_bytes() == word)
    }

    /// What a module's path and an address suggest, where a trace does not say.
    pub fn of(module: &[u8], address: Option<u64>) -> Self {
        let name = base_name(module);
        if crate::is_injected_jit_code(module)
            || name.starts_with(b"perf-") && name.ends_with(b".map")
            || module == b"//anon"
        {
            return Self::Jit;
        }
        let is_kernel = name.starts_with(b"vmlinux")
            || crate::uncompressed_module_path(name).is_some()
            || name.ends_with(b"kallsyms]");
        if is_kernel || address.is_some_and(|address| address >> 48 == 0xffff) {
            Self::Kernel
        } else {
            Self::User
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleName {
    pub path: Text,
    pub build_id: Option<BuildId>,
}

/// One function on a stack, real or inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub function: Text,
    /// The mangled name, where it differs.
    pub linkage_name: Option<Text>,
    pub file: Option<Text>,
    /// 0 when unknown.
    pub line: u32,
    pub inlined: bool,
}

impl Frame {
    pub fn named(function: impl Into<Text>) -> Self {
        Self { function: function.into(), ..Self::default() }
    }
}

/// One address and the functions that were executing at it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub module: Option<Arc<ModuleName>>,
    /// The offset in the module's file, without the return-address adjustment.
    pub offset: Option<u64>,
    /// Set where the address is the same for every sample: in logs, the kernel and JIT code.
    pub address: Option<u64>,
    pub origin: Origin,
    /// Innermost first. An unnamed location has one stand-in frame.
    pub frames: Vec<Frame>,
    pub is_unnamed: bool,
}

impl Location {
    /// A frame of which only the name is known.
    pub fn named(function: impl Into<Text>) -> Self {
        Self { frames: vec![Frame::named(function)], ..Self::default() }
    }

    /// The stand-in for a stack without frames.
    pub fn unknown() -> Self {
        Self::default().into_unnamed(false)
    }

    /// Whether it is an inlined frame that a log gave apart from the function that holds it.
    #[inline]
    pub fn lacks_host(&self) -> bool {
        self.frames.last().is_some_and(|frame| frame.inlined)
    }

    pub fn drop_lines(&mut self) {
        for frame in &mut self.frames {
            frame.file = None;
            frame.line = 0;
        }
    }

    /// A stored location is unnamed again if its name is the stand-in that [`Self::into_unnamed`] gives it.
    pub fn recognising_stand_in(self) -> Self {
        if self.has_function_start() {
            return Self { is_unnamed: true, ..self };
        }
        let is_stand_in = |with_address| self.clone().into_unnamed(with_address).frames == self.frames;
        if is_stand_in(false) || is_stand_in(true) { self.into_unnamed(false) } else { self }
    }

    /// Whether its name is one that [`Self::into_unnamed_function`] gives.
    pub fn has_function_start(&self) -> bool {
        let [only] = &self.frames[..] else { return false };
        let digits =
            only.function.strip_suffix(b"]").and_then(|name| name.rsplit(|&byte| byte == b'x').next());
        let start = digits.and_then(|digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        start.is_some_and(|start| self.clone().into_unnamed_function(start).frames == self.frames)
    }

    /// Replaces the frames with `[libfoo.so+0x1a20]`, which holds the address at which the function starts.
    pub fn into_unnamed_function(self, start: u64) -> Self {
        let module = self.module.as_ref().map_or(UNKNOWN, |module| base_name(&module.path));
        let module = module.strip_prefix(b"[").and_then(|inner| inner.strip_suffix(b"]")).unwrap_or(module);
        let function = [b"[", module, format!("+{start:#x}]").as_bytes()].concat();
        Self { frames: vec![Frame::named(function)], is_unnamed: true, ..self }
    }

    /// Replaces the frames with `[libfoo.so]`, or if `with_address` with `libfoo.so+0x1a2b`.
    pub fn into_unnamed(self, with_address: bool) -> Self {
        let module = self.module.as_ref().map(|module| base_name(&module.path));
        let position = self.offset.or(self.address).filter(|_| with_address);
        let function = match (module, position) {
            (Some(module), Some(position)) => [module, format!("+{position:#x}").as_bytes()].concat(),
            (Some(module @ [b'[', .., b']']), None) => module.to_vec(),
            (Some(module), None) => [b"[", module, b"]"].concat(),
            (None, Some(address)) => format!("{address:#x}").into_bytes(),
            (None, None) => UNKNOWN.to_vec(),
        };
        Self { frames: vec![Frame::named(function)], is_unnamed: true, ..self }
    }
}
