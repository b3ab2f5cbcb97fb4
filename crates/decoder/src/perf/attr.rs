//! `perf_event_attr`: what an event is, and how its records are laid out.

use stackmill_model::{DEFAULT_CHAIN_LIMIT, Unit};

use super::abi::{field, flag};
use crate::StackRecording;
use crate::fields::Endian;

// The types of event.
const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const CACHE: u32 = 3;
const RAW: u32 = 4;

// The configs of software events.
const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const CONTEXT_SWITCHES: u64 = 3;
const DUMMY: u64 = 9;
const BPF_OUTPUT: u64 = 10;

const CLOCK_REALTIME: i32 = 0;
const CLOCK_MONOTONIC: i32 = 1;
const SMALLEST_SIZE: usize = 64;

/// Offsets of the fixed fields in a sample record, or 0 for one that is absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleLayout {
    pub ip: u8,
    pub tid: u8,
    pub time: u8,
    pub id: u8,
    pub cpu: u8,
    pub period: u8,
    /// Where the fields of variable length begin.
    pub end: u8,
}

/// Distances of a trailer's fields from the record's end, or 0 for one that is absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrailerLayout {
    pub tid: u8,
    pub time: u8,
    pub id: u8,
}

#[derive(Clone, Debug)]
pub struct Attr {
    pub kind: u32,
    pub config: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_type: u64,
    pub user_registers: u64,
    pub head: SampleLayout,
    pub trailer: TrailerLayout,
    period: u64,
    stack_bytes: u32,
    max_stack: u16,
    flags: u64,
    clock: i32,
    is_big_endian: bool,
}

impl Attr {
    /// Parses an attr of any age, and returns its length too. Missing fields are zero.
    pub fn parse(bytes: &[u8], endian: Endian) -> Option<(Self, usize)> {
        let size = (endian.u32(bytes, 4)? as usize).clamp(SMALLEST_SIZE, bytes.len().max(SMALLEST_SIZE));
        let bytes = bytes.get(..size)?;
        let word = |at| endian.u64(bytes, at).unwrap_or(0);
        let flags = match endian {
            Endian::Little => word(40),
            // Big-endian compilers fill bit fields from the top.
            Endian::Big => word(40).reverse_bits(),
        };
        let sample_type = word(24);
        let has_trailer = flags >> flag::SAMPLE_ID_ALL & 1 == 1;
        let attr = Self {
            kind: endian.u32(bytes, 0)?,
            config: word(8),
            sample_type,
            read_format: word(32),
            branch_type: word(72),
            user_registers: word(80),
            head: SampleLayout::of(sample_type),
            trailer: TrailerLayout::of(if has_trailer { sample_type } else { 0 }),
            period: word(16),
            stack_bytes: endian.u32(bytes, 88).unwrap_or(0),
            max_stack: endian.u16(bytes, 108).unwrap_or(0),
            flags,
            clock: endian.i32(bytes, 92).unwrap_or(0),
            is_big_endian: endian == Endian::Big,
        };
        Some((attr, size))
    }

    #[inline]
    pub fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    #[inline]
    pub fn flag(&self, bit: u32) -> bool {
        self.flags >> bit & 1 == 1
    }

    /// The weight of a sample that holds no period.
    pub fn fixed_period(&self) -> u64 {
        if self.flag(flag::FREQ) { 1 } else { self.period }
    }

    /// The nanoseconds between the samples of a clock event that leaves out the kernel.
    pub fn user_clock_period(&self) -> Option<u64> {
        if !self.counts_cpu_time() || !self.flag(flag::EXCLUDE_KERNEL) {
            return None;
        }
        if self.flag(flag::FREQ) { 1_000_000_000u64.checked_div(self.period) } else { Some(self.period) }
    }

    pub fn stack_recording(&self) -> StackRecording {
        let has_user_chains =
            self.has(field::CALLCHAIN) && !self.flag(flag::EXCLUDE_CALLCHAIN_USER) && self.branch_type == 0;
        let limit = if self.max_stack == 0 { DEFAULT_CHAIN_LIMIT } else { self.max_stack.into() };
        StackRecording {
            chain_limit: has_user_chains.then_some(limit),
            copied_bytes: self.has(field::STACK_USER).then_some(self.stack_bytes),
        }
    }

    pub fn uses_monotonic_clock(&self) -> bool {
        self.flag(flag::USE_CLOCKID) && self.clock == CLOCK_MONOTONIC
    }

    pub fn uses_realtime_clock(&self) -> bool {
        self.flag(flag::USE_CLOCKID) && self.clock == CLOCK_REALTIME
    }

    /// Whether the event is `cpu-clock` or `task-clock`, whatever it has been named.
    pub fn counts_cpu_time(&self) -> bool {
        matches!((self.kind, self.config), (SOFTWARE, CPU_CLOCK | TASK_CLOCK))
    }

    /// Whether the event only carries mappings and names.
    pub fn is_dummy(&self) -> bool {
        (self.kind, self.config) == (SOFTWARE, DUMMY)
    }

    pub fn counts_context_switches(&self) -> bool {
        (self.kind, self.config) == (SOFTWARE, CONTEXT_SWITCHES)
    }

    pub fn is_bpf_output(&self) -> bool {
        (self.kind, self.config) == (SOFTWARE, BPF_OUTPUT)
    }

    pub fn tracepoint_id(&self) -> Option<u64> {
        (self.kind == TRACEPOINT).then_some(self.config)
    }

    pub fn unit(&self) -> Unit {
        if self.flag(flag::FREQ) && !self.has(field::PERIOD | field::READ) {
            // Each sample weighs 1.
            Unit::Samples
        } else if self.counts_cpu_time() {
            Unit::Nanoseconds
        } else {
            Unit::Events
        }
    }

    /// The name that perf makes up for an event when the file holds none.
    pub fn default_name(&self) -> String {
        self.name_with(&self.modifiers())
    }

    /// The default name without the modifiers that perf adds unasked, so that a killed recording merges
    /// with a finished one, which holds the name as it was typed.
    pub fn default_family(&self) -> String {
        self.name_with(&self.modifiers().replace(['h', 'p', 'H'], ""))
    }

    fn name_with(&self, modifiers: &str) -> String {
        const HARDWARE_NAMES: &str = "cycles instructions cache-references cache-misses branches branch-misses \
            bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
        const SOFTWARE_NAMES: &str = "cpu-clock task-clock page-faults context-switches cpu-migrations \
            minor-faults major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches";
        // On a hybrid CPU the upper half of `config` names the core type.
        let listed =
            |names: &'static str| names.split(' ').nth(self.config as u32 as usize).map(str::to_owned);
        let name = match self.kind {
            HARDWARE => listed(HARDWARE_NAMES),
            SOFTWARE => listed(SOFTWARE_NAMES),
            TRACEPOINT => return format!("tracepoint-{}", self.config),
            CACHE => self.cache_event_name(),
            RAW => Some(format!("r{:x}", self.config)),
            _ => None,
        };
        let name = name.unwrap_or_else(|| format!("pmu{}-{:#x}", self.kind, self.config));
        if modifiers.is_empty() { name } else { format!("{name}:{modifiers}") }
    }

    /// The letters for what is counted, where anything is left out, and for the precision.
    fn modifiers(&self) -> String {
        let counted = |exclusions: &[(u32, char)]| -> String {
            let is_narrowed = exclusions.iter().any(|&(bit, _)| self.flag(bit));
            exclusions
                .iter()
                .filter(|&&(bit, _)| is_narrowed && !self.flag(bit))
                .map(|&(_, letter)| letter)
                .collect()
        };
        let levels =
            [(flag::EXCLUDE_KERNEL, 'k'), (flag::EXCLUDE_USER, 'u'), (flag::EXCLUDE_HYPERVISOR, 'h')];
        let precision = (self.flags >> flag::PRECISE_IP & 3) as u8;
        // Mirroring the flags also swapped the two bits of this field.
        let precision = if self.is_big_endian { precision.reverse_bits() >> 6 } else { precision };
        let machines = [(flag::EXCLUDE_HOST, 'H'), (flag::EXCLUDE_GUEST, 'G')];
        counted(&levels) + &"p".repeat(precision.into()) + &counted(&machines)
    }

    fn cache_event_name(&self) -> Option<String> {
        let [cache, operation, result, ..] = self.config.to_le_bytes().map(usize::from);
        let cache = *["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"].get(cache)?;
        let accesses = ["loads", "stores", "prefetches"];
        let misses = ["load-misses", "store-misses", "prefetch-misses"];
        Some(format!("{cache}-{}", [accesses, misses].get(result)?.get(operation)?))
    }
}

/// Gives the words of a record their offsets, in the order in which it is asked for them.
struct Offsets {
    sample_type: u64,
    next: u8,
}

impl Offsets {
    /// A record's header comes before its first word, and a trailer's last word starts a word before the end.
    fn new(sample_type: u64) -> Self {
        Self { sample_type, next: 8 }
    }

    /// 0 for a field that is absent.
    fn of(&mut self, field: u64) -> u8 {
        if self.sample_type & field == 0 {
            return 0;
        }
        let offset = self.next;
        self.next += 8;
        offset
    }
}

impl SampleLayout {
    fn of(sample_type: u64) -> Self {
        use field::{ADDR, CPU, ID, IDENTIFIER, IP, PERIOD, STREAM_ID, TID, TIME};
        let mut offsets = Offsets::new(sample_type);
        let order = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
        let [identifier, ip, tid, time, _, id, _, cpu, period] = order.map(|field| offsets.of(field));
        Self {
            ip,
            tid,
            time,
            id: if identifier == 0 { id } else { identifier },
            cpu,
            period,
            end: offsets.next,
        }
    }
}

impl TrailerLayout {
    fn of(sample_type: u64) -> Self {
        use field::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
        let mut offsets = Offsets::new(sample_type);
        let from_end = [IDENTIFIER, CPU, STREAM_ID, ID, TIME, TID];
        let [identifier, _, _, id, time, tid] = from_end.map(|field| offsets.of(field));
        Self { tid, time, id: if identifier == 0 { id } else { identifier } }
    }
}
