//! The pieces of code that a trace says were loaded.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Text;

/// The identity that the linker stamps into a binary.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildId(pub Box<[u8]>);

impl BuildId {
    pub fn from_hex(digits: &[u8]) -> Option<Self> {
        let (pairs @ [_, ..], []) = digits.as_chunks() else { return None };
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let byte = |&[high, low]: &[u8; 2]| Some((digit(high)? << 4 | digit(low)?) as u8);
        pairs.iter().map(byte).collect::<Option<_>>().map(Self)
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Where a mapped file lay, for traces that record no build ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    pub major: u32,
    pub minor: u32,
    pub number: u64,
    pub generation: u64,
}

impl Inode {
    /// What a recorder holds the file under.
    pub fn key(&self) -> [u8; 16] {
        (u128::from(self.number) << 64 | u128::from(self.generation)).to_le_bytes()
    }
}

/// What a trace says of the machine that recorded it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Host {
    /// The architecture, as `uname -m` prints it.
    pub machine: Option<String>,
    /// The kernel's release, as `uname -r` prints it.
    pub release: Option<String>,
    pub kernel_build_id: Option<BuildId>,
    /// A kernel symbol and its address at run time, which reveal the KASLR shift.
    pub kernel_anchor: Option<(Text, u64)>,
    /// Where the kernel's image ended.
    pub kernel_end: Option<u64>,
    /// The text of the machine's `/proc/kallsyms`, where the trace embeds it.
    pub kallsyms: Option<Text>,
    /// Whether the format says nothing about the recording machine, which may then be this one.
    pub is_unstated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// A program or library.
    File { inode: Option<Inode> },
    /// A program or library whose offsets count from the address of its first segment, as samply's do.
    Image,
    /// The kernel's code inside each process.
    Vdso { is_64_bit: bool },
    /// Executable memory without a file. Its offsets are process addresses.
    Jit { pid: i32, dump: Option<JitDump> },
    /// The kernel image. Its offsets are kernel addresses.
    Kernel,
    /// A loadable kernel module. Its offsets count from `start`.
    KernelModule { start: u64 },
    /// A BPF program or trampoline, which the trace itself names.
    KernelSymbol { name: Text },
    /// A guest or hypervisor, whose addresses mean nothing on the host.
    Foreign,
}

/// A jitdump file that a process announced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JitDump {
    pub path: Text,
    /// Whether samples are stamped with the monotonic clock, as the dump's records usually are.
    pub monotonic: bool,
    /// `(shift, mult, zero)`, which turn TSC cycles into the trace's nanoseconds.
    pub tsc: Option<(u64, u64, u64)>,
}

/// One binary, shared by every mapping of it in every process.
#[derive(Debug)]
pub struct Module {
    /// Never reused within this process, so a cache keyed by it cannot go stale.
    pub id: u64,
    pub path: Text,
    pub build_id: Option<BuildId>,
    pub kind: ModuleKind,
    /// The first process seen to map it. If that still runs, its root may hold the file.
    pub pid: i32,
    /// The file range of that first mapping, which a candidate file has to fit.
    pub span: (u64, u64),
    pub host: Arc<Host>,
}

impl Module {
    pub fn new(path: Text, kind: ModuleKind, host: Arc<Host>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, path, build_id: None, kind, pid: -1, span: (0, 0), host }
    }
}
