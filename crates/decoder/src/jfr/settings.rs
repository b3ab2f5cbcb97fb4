//! What a recording says of itself: who wrote it, what it sampled and how often, and what it lost.

use bstr::ByteSlice;
use stackmill_model::Diagnostic;

use super::pools::{Pools, Value};
use crate::text::syntax::number;

/// async-profiler's intervals where a setting says 0, in nanoseconds.
const DEFAULT_CPU_INTERVAL: u64 = 10_000_000;
const DEFAULT_WALL_INTERVAL: u64 = 50_000_000;

/// Each sample is compared with the changes of its chunk.
const MAX_PERIOD_CHANGES: usize = 256;

/// The types of event that [`Settings::learn`] reads.
pub(super) const DESCRIBING_TYPES: [&str; 4] =
    ["jdk.ActiveSetting", "jdk.JVMInformation", "jdk.DataLoss", "jdk.CPUTimeSamplesLost"];

/// One file can have chunks from both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Writer {
    Jdk,
    AsyncProfiler,
}

impl Writer {
    pub fn of(pools: &Pools) -> Self {
        let mut frame_types = pools.constants_of("jdk.types.FrameType").filter_map(Value::text);
        if frame_types.any(|name| *name == *b"Kernel") { Self::AsyncProfiler } else { Self::Jdk }
    }
}

/// What async-profiler was asked for. It says so in its first chunk only.
#[derive(Debug, Default)]
pub(super) struct AsyncSettings {
    /// `None` if it was asked for no samples, or only for those of `wall`.
    pub event: Option<String>,
    interval: Option<u64>,
    wall: Option<u64>,
}

/// What async-profiler's execution samples stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sampling {
    Cpu,
    Wall,
    /// Samples with a thread's state are of the wall clock, and the others of the event.
    EventAndWall,
}

impl AsyncSettings {
    pub fn sampling(&self) -> Sampling {
        match (self.event.as_deref(), self.wall) {
            (Some("wall"), _) | (None, Some(_)) => Sampling::Wall,
            (Some(_), Some(_)) => Sampling::EventAndWall,
            (_, None) => Sampling::Cpu,
        }
    }

    /// The event that was sampled, if it is no clock: a hardware counter, a tracepoint or a function.
    pub fn counter(&self) -> Option<&str> {
        let is_clock = |event: &&str| matches!(*event, "cpu" | "cpu-clock" | "itimer" | "ctimer" | "wall");
        self.event.as_deref().filter(|event| !is_clock(event))
    }

    /// In nanoseconds, or in the counter's events.
    pub fn period(&self) -> Option<u64> {
        match self.interval? {
            0 => self.counter().is_none().then_some(DEFAULT_CPU_INTERVAL),
            interval => Some(interval),
        }
    }

    pub fn wall_period(&self) -> Option<u64> {
        self.wall
            .or(self.interval)
            .map(|interval| if interval == 0 { DEFAULT_WALL_INTERVAL } else { interval })
    }
}

/// Each setting holds until a later chunk changes it.
#[derive(Debug, Default)]
pub(super) struct Settings {
    pub pid: Option<i64>,
    pub async_profiler: AsyncSettings,
    /// The time between the JDK's execution samples, in nanoseconds.
    pub jdk_period: Option<u64>,
    /// The periods that the current chunk had before, each with the tick at which it ended.
    pub earlier_periods: Vec<(u64, u64)>,
    is_period_stated: bool,
    has_borrowed_period: bool,
    chunks_without_period: u64,
    pub samples_execution: bool,
    pub samples_allocations: bool,
    lost_bytes: u64,
    pub lost_samples: u64,
}

impl Settings {
    /// Takes in an event of one of the [`DESCRIBING_TYPES`].
    pub fn learn(&mut self, type_name: &[u8], event: Value<'_>, pools: &Pools, writer: Writer) -> Option<()> {
        match type_name {
            b"jdk.JVMInformation" => self.pid = Some(event.integer_of("pid")?.cast_signed()),
            b"jdk.DataLoss" => self.lost_bytes = self.lost_bytes.saturating_add(event.integer_of("amount")?),
            b"jdk.CPUTimeSamplesLost" => {
                self.lost_samples = self.lost_samples.saturating_add(event.integer_of("lostSamples")?)
            }
            _ => {
                let (name, value) = (event.text_of("name")?, event.text_of("value").unwrap_or_default());
                match writer {
                    Writer::Jdk => {
                        let type_name = &pools.metadata.with_id(event.integer_of("id")?)?.name;
                        self.set_jdk(type_name, &name, &value, event.integer_of("startTime").unwrap_or(0))
                    }
                    Writer::AsyncProfiler => self.set_async_profiler(&name, &value),
                }
            }
        }
        Some(())
    }

    pub fn begin_chunk(&mut self) {
        self.earlier_periods.clear();
        self.is_period_stated = false;
        self.has_borrowed_period = false;
    }

    /// Each of the JDK's chunks states its period, unless its recording leaves the settings out.
    pub fn note_jdk_samples(&mut self) {
        if self.jdk_period.is_some() && !self.is_period_stated && !self.has_borrowed_period {
            self.has_borrowed_period = true;
            self.chunks_without_period += 1;
        }
    }

    fn set_jdk_period(&mut self, period: u64, ticks: u64) {
        let ended = self.jdk_period.replace(period).filter(|&old| old != period && self.is_period_stated);
        if self.earlier_periods.len() < MAX_PERIOD_CHANGES {
            self.earlier_periods.extend(ended.map(|old| (ticks, old)));
        }
        self.is_period_stated = true;
    }

    fn set_jdk(&mut self, type_name: &[u8], name: &[u8], value: &[u8], ticks: u64) {
        match (type_name, name) {
            (b"jdk.ExecutionSample", b"period") => {
                if let Some(period) = nanoseconds(value) {
                    self.set_jdk_period(period, ticks);
                }
            }
            (b"jdk.ExecutionSample", b"enabled") => self.samples_execution = value == b"true",
            (b"jdk.ObjectAllocationSample", b"enabled") => self.samples_allocations |= value == b"true",
            _ => {}
        }
    }

    fn set_async_profiler(&mut self, name: &[u8], value: &[u8]) {
        let settings = &mut self.async_profiler;
        match name {
            // The version comes first, and so another run starts here.
            b"version" => *settings = AsyncSettings::default(),
            b"event" => settings.event = (!value.is_empty()).then(|| value.to_str_lossy().into_owned()),
            b"interval" => settings.interval = number(value),
            b"wall" => settings.wall = number(value),
            _ => {}
        }
    }

    pub fn diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        let losses = [
            ("bytes of events that the JVM dropped because its buffers were full", self.lost_bytes),
            ("samples of `cpu-time` that the JVM dropped", self.lost_samples),
            (
                "chunks that state no period, so that their `cpu` is weighed by an earlier one's",
                self.chunks_without_period,
            ),
        ];
        let losses = losses.into_iter().filter(|&(_, count)| count > 0);
        losses.map(|(what, count)| Diagnostic::Counted { what: what.to_owned(), count })
    }
}

/// A period such as `20 ms`. The JDK's sampler counts in whole milliseconds, and takes one at least.
fn nanoseconds(period: &[u8]) -> Option<u64> {
    let (digits, unit) = period.split_at(period.find_not_byteset(b"0123456789")?);
    let scale: u64 = match unit.trim_ascii() {
        b"ns" => 1,
        b"us" => 1_000,
        b"ms" => 1_000_000,
        b"s" => 1_000_000_000,
        b"m" => 60_000_000_000,
        b"h" => 3_600_000_000_000,
        _ => return None,
    };
    let nanoseconds = number(digits)?.checked_mul(scale).filter(|&nanoseconds| nanoseconds > 0)?;
    Some((nanoseconds / 1_000_000).max(1) * 1_000_000)
}
