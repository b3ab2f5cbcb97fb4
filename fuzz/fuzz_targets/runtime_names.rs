//! kallsyms, perf maps and jitdump. The input is read as each of them.

#![no_main]

use std::fs;
use std::sync::Arc;

use stackmill_model::{
    AddressSpace, ChainSegment, CpuMode, Event, FileOffset, Host, JitDump, KernelSpace, Mapping, Module,
    ModuleKind, NativeStack, ProcessAddr, Sample, SiteTable,
};
use stackmill_symbolizer::{BinaryCache, ModuleRegistry, Options, StackWalker, Symbolizer};

/// No process has it.
const PID: i32 = i32::MAX;
const JIT: u64 = 0x7f00_0000_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (folder, dump_name) = (stackmill_fuzz::scratch(), format!("jit-{PID}.dump"));
    for name in [&dump_name, &format!("perf-{PID}.map")] {
        fs::write(folder.join(name), data).unwrap();
    }
    let host = Arc::new(Host { kallsyms: Some(data.into()), ..Host::default() });
    let module = |kind| Arc::new(Module::new(b"code"[..].into(), kind, host.clone()));
    let path = format!("/{dump_name}").as_bytes().into();
    let dump = Some(JitDump { path, monotonic: data.len().is_multiple_of(2), tsc: Some((10, 1000, 5)) });
    let mut space = AddressSpace::default();
    let jit = module(ModuleKind::Jit { pid: PID, dump });
    space.map(Mapping {
        start: ProcessAddr(0),
        end: ProcessAddr(KERNEL),
        offset: FileOffset(0),
        module: jit,
    });
    let kernel = KernelSpace { image: module(ModuleKind::Kernel), loaded: AddressSpace::default() };

    let options = Options { lines: true, folders: vec![folder.to_owned()], ..Options::default() };
    let registry = Arc::new(ModuleRegistry::new(options, Arc::new(BinaryCache::new(None, false))));
    let (mut walker, mut sites) = (StackWalker::new(registry.clone(), false), SiteTable::default());
    let [user, privileged] =
        [JIT, KERNEL].map(|base| [0, 1, 16, 33, 257, 4097].map(|at| (base + at).to_le_bytes()));
    let segments = [(CpuMode::Kernel, &privileged), (CpuMode::User, &user)]
        .map(|(mode, addresses)| ChainSegment { mode, addresses, has_return_addresses: true });
    let stack = NativeStack { segments: &segments, user: None, space: &space, kernel: &kernel };
    let event = Arc::new(Event::unnamed());
    for time in [None, Some(1), Some(1 << 40), Some(u64::MAX)] {
        walker.resolve(&Sample { time, ..Sample::new(&event, 1) }, &stack, &mut sites);
    }
    let mut symbolizer = Symbolizer::new(registry);
    sites.as_slice().iter().for_each(|site| drop(symbolizer.name(site)));
});
