//! The unwinder with call frame information. The input is a binary, whose last bytes are also the
//! registers and the stack.

#![no_main]

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use stackmill_debuginfo::{Elf, ElfMachine};
use stackmill_model::{
    AddressSpace, Arch, BuildId, Event, FileOffset, KernelSpace, Mapping, Module, ModuleKind, NativeStack,
    ProcessAddr, Registers, Sample, SiteTable, UserState,
};
use stackmill_symbolizer::{BinaryCache, ModuleRegistry, Options, StackWalker};

const CODE: u64 = 0x5555_0000_0000;
const STACK: u64 = 0x7fff_0000_0000;
const REGISTERS: usize = 32;
const WORDS: usize = 160;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(state) = data.last_chunk::<{ 2 * WORDS }>() else { return };
    let path = stackmill_fuzz::scratch().join("program");
    fs::write(&path, data).unwrap();
    let Ok(elf) = Elf::open(&path) else { return };
    let (arch, sp) = if elf.machine == ElfMachine::Aarch64 { (Arch::Aarch64, 31) } else { (Arch::X86_64, 7) };

    let (name, len) = (path.as_os_str().as_bytes().into(), data.len() as u64);
    let module = Module::new(name, ModuleKind::File { inode: None }, Arc::default());
    let module = Arc::new(Module { build_id: elf.build_id.map(BuildId), span: (0, len), ..module });
    let mut space = AddressSpace::default();
    space.map(Mapping {
        start: ProcessAddr(CODE),
        end: ProcessAddr(CODE + len),
        offset: FileOffset(0),
        module,
    });
    let image = Arc::new(Module::new(b"kernel"[..].into(), ModuleKind::Foreign, Arc::default()));
    let kernel = KernelSpace { image, loaded: AddressSpace::default() };

    // Random words would point nowhere, so two bytes choose among those that point somewhere.
    let words =
        Vec::from_iter(state.as_chunks().0.iter().map(|&pair| match u16::from_le_bytes(pair).into() {
            offset @ ..0xc000u64 => CODE + offset % len,
            slot @ ..0xff00 => STACK + slot % 256 * 8,
            small => small as i8 as u64,
        }));
    let mut registers = Registers::default();
    (0..).zip(&words[..REGISTERS]).for_each(|(number, &word)| registers.set(number, Some(word)));
    registers.set(sp, Some(STACK));
    let memory = Vec::from_iter(words[REGISTERS..].iter().flat_map(|word| word.to_le_bytes()));

    let registry = Arc::new(ModuleRegistry::new(Options::default(), Arc::new(BinaryCache::new(None, false))));
    let (mut walker, mut sites) = (StackWalker::new(registry, true), SiteTable::default());
    let event = Arc::new(Event::unnamed());
    for &pc in &words[REGISTERS..] {
        let user = UserState {
            captured: None,
            arch: Some(arch),
            pc: Some(pc),
            registers: registers.clone(),
            memory: Some(&memory),
        };
        let stack = NativeStack { segments: &[], user: Some(&user), space: &space, kernel: &kernel };
        walker.resolve(&Sample::new(&event, 1), &stack, &mut sites);
        assert_eq!(walker.stack().len(), walker.addresses().len());
    }
});
