//! How the kernel is told an address: by file and offset in `uprobe_events`, by symbol in
//! `kprobe_events`.

use std::cell::OnceCell;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::text::base_name;
use stackmill_model::uncompressed_module_path;

use super::spec::MAX_NAME;
use crate::binary::Binary;
use crate::elf::{Elf, LinkAddr};
use crate::query::spelling::is_word;
use crate::symbols::Symbol;

enum TargetKind {
    Program { path: Vec<u8> },
    Kernel,
    Module { name: String },
}

pub(super) struct ProbeTarget<'b> {
    binary: &'b Binary,
    kind: TargetKind,
    /// For each symbol's name, whether no other has it.
    is_unique: OnceCell<HashMap<&'b [u8], bool>>,
}

impl<'b> ProbeTarget<'b> {
    pub fn new(binary: &'b Binary) -> Result<Self, String> {
        let elf = &binary.elf;
        let kind = if elf.is_relocatable {
            TargetKind::Module {
                name: module_name(elf).ok_or("it is an object file; probe what is linked from it")?,
            }
        } else if is_kernel(elf) {
            TargetKind::Kernel
        } else if elf.is_compressed {
            return Err("it is compressed; name the binary that runs".to_owned());
        } else if elf.has_code() {
            let path = elf.path.canonicalize().map_err(|cause| cause.to_string())?;
            TargetKind::Program { path: path.as_os_str().as_bytes().to_vec() }
        } else {
            return Err("it is a debug file, without code; name the binary that runs, and this folder with --debug-dir".to_owned());
        };
        Ok(Self { binary, kind, is_unique: OnceCell::new() })
    }

    /// The default group of the events, as perf names it.
    pub fn group(&self) -> String {
        let TargetKind::Program { path } = &self.kind else { return "probe".to_owned() };
        let name = base_name(path).iter().take_while(|&&byte| is_word(byte));
        b"probe_".iter().chain(name).take(MAX_NAME).map(|&byte| char::from(byte)).collect()
    }

    pub fn file_offset(&self, address: LinkAddr) -> Option<u64> {
        self.binary.elf.offset_of(address).or_else(|| self.binary.elf.code_at(address)?.1)
    }

    /// Whether the kernel frees the code once it, or the module, has started.
    pub fn is_freed(&self, address: LinkAddr) -> bool {
        let section = self.binary.elf.code_at(address).map(|(section, _)| &section.name);
        section.is_some_and(|name| match self.kind {
            TargetKind::Program { .. } => false,
            TargetKind::Kernel => name.starts_with(b".init.") || name.starts_with(b".exit."),
            TargetKind::Module { .. } => name.starts_with(b".init."),
        })
    }

    pub fn locate(&self, address: LinkAddr) -> Result<String, String> {
        let module = match &self.kind {
            TargetKind::Program { path } => {
                // The kernel splits the line at spaces, and takes `#` for the start of a comment.
                let is_unfit = |c: char| c.is_whitespace() || c.is_control() || c == '#';
                let path = path.to_str().ok().filter(|path| !path.contains(is_unfit));
                let path = path.ok_or(
                    "uprobe_events cannot take a path with a space, a # or odd bytes; use a hard link",
                )?;
                let offset = self.binary.elf.offset_of(address);
                return Ok(format!("{path}:{:#x}", offset.ok_or("its code is in no segment of the file")?));
            }
            TargetKind::Kernel => String::new(),
            TargetKind::Module { name } => format!("{name}:"),
        };
        let anchor =
            self.anchor(address).ok_or("no symbol lies before its code, which kprobe_events needs")?;
        Ok(format!("{module}{}+{}", anchor.name.as_bstr(), address.0 - anchor.address.0))
    }

    /// The symbol to count from. The kernel refuses a name that several have, or takes the first.
    fn anchor(&self, address: LinkAddr) -> Option<Symbol<'b>> {
        let symbols = self.binary.symbols();
        let (section, _) = self.binary.elf.code_at(address)?;
        let is_fit = |symbol: &Symbol<'_>| {
            symbol.address <= address
                && symbol.name.iter().all(|&byte| is_word(byte) || b".$".contains(&byte))
                && self.is_unique(symbol.name)
        };
        let start = || {
            symbols.iter().find(|symbol| symbol.name == b"_text" && matches!(self.kind, TargetKind::Kernel))
        };
        symbols.find(address).filter(is_fit).or_else(|| start().filter(is_fit)).or_else(|| {
            let before = symbols.iter().filter(|symbol| section.addresses.contains(&symbol.address.0));
            before.filter(is_fit).max_by_key(|symbol| symbol.address)
        })
    }

    fn is_unique(&self, name: &[u8]) -> bool {
        let count = || {
            let mut names = HashMap::default();
            for symbol in self.binary.symbols().iter() {
                names.entry(symbol.name).and_modify(|is_unique| *is_unique = false).or_insert(true);
            }
            names
        };
        self.is_unique.get_or_init(count).get(name) == Some(&true)
    }
}

/// No program is linked into the upper half of a 64-bit address space.
fn is_kernel(elf: &Elf) -> bool {
    elf.entry >> 63 == 1
        || elf.sections.iter().any(|section| section.is_code && section.addresses.start >> 63 == 1)
        || [&b"__ksymtab"[..], b".init.text"]
            .iter()
            .all(|name| elf.sections.iter().any(|own| *own.name == **name))
}

fn module_name(elf: &Elf) -> Option<String> {
    let stated = elf.data(".modinfo").split_str("\0").find_map(|field| field.strip_prefix(b"name="));
    let from_path = || uncompressed_module_path(elf.path.file_name()?.as_bytes())?.strip_suffix(b".ko");
    let name =
        stated.or_else(from_path)?.iter().map(|&byte| if is_word(byte) { char::from(byte) } else { '_' });
    Some(name.collect())
}
