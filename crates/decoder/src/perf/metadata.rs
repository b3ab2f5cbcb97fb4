//! What a recording says about itself: features, and the records that stand for them in a pipe.

use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::{BuildId, Clock, CpuMode, Host, LabelSet, Text};

use super::abi::{self, feature, misc, record};
use super::attr::Attr;
use super::events::{EventIndex, Events};
use super::tracepoint;
use crate::date::recorded_clock;
use crate::fields::{Endian, Fields, until_nul};
use crate::labels;

pub const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";
const UPDATE_NAME: u64 = 2;

#[derive(Debug, Default)]
pub struct Metadata {
    pub host: Arc<Host>,
    /// `None` for a path that was recorded with several IDs, which cannot be told apart.
    pub build_ids: HashMap<Text, Option<BuildId>>,
    /// Where `sched:sched_switch` keeps the id of the thread that runs next.
    pub next_pid_offset: Option<usize>,
    /// Where it keeps the state of the thread that stops.
    pub prev_state_offset: Option<usize>,
    /// Where `sched:sched_waking` keeps the id of the thread that is woken.
    pub woken_pid_offset: Option<usize>,
    pub tsc: Option<(u64, u64, u64)>,
    pub last_sample_time: Option<u64>,
    pub clock: Option<Clock>,
    pub labels: LabelSet,
    pub unknown_features: u64,
}

impl Metadata {
    /// Takes in one feature section. `None` means that it is damaged.
    pub fn feature(&mut self, bit: u64, content: &[u8], events: &mut Events) -> Option<()> {
        let mut fields = Fields::new(content, events.endian);
        let lossy = |text: &[u8]| Some(text.to_str_lossy().into_owned());
        match bit {
            _ if content.is_empty() => {}
            feature::TRACING_DATA => self.tracing_data(content, events),
            feature::BUILD_ID => {
                while !fields.rest.is_empty() {
                    let size = events.endian.u16(fields.rest, 6)?;
                    self.build_id(fields.take(size.into())?, events.endian)?;
                }
            }
            feature::HOSTNAME => self.labels = labels::of_host(string(&mut fields)?),
            feature::OSRELEASE => Arc::make_mut(&mut self.host).release = lossy(string(&mut fields)?),
            feature::ARCH => Arc::make_mut(&mut self.host).machine = lossy(string(&mut fields)?),
            feature::EVENT_DESC => event_names(fields, events)?,
            feature::SAMPLE_TIME => {
                let _first = fields.u64()?;
                let last = fields.u64()?;
                // perf leaves zeros unless it has read its own samples back.
                self.last_sample_time = (last > 0).then_some(last);
            }
            feature::CLOCK_DATA => {
                let version = fields.u32()?;
                let _clock_id = fields.u32()?;
                if version == 1 {
                    let unix_ns = fields.u64()?.cast_signed();
                    self.clock = Some(recorded_clock(fields.u64()?, unix_ns));
                }
            }
            feature::SIMPLEPERF_META => simpleperf_tracepoint_names(content, events),
            _ => self.unknown_features += u64::from(!feature::is_known(bit)),
        }
        Some(())
    }

    /// Whether [`Self::record`] wants records of this type.
    pub fn handles(kind: u32) -> bool {
        use record::{
            EVENT_UPDATE, HEADER_ATTR, HEADER_BUILD_ID, HEADER_FEATURE, HEADER_TRACING_DATA, TIME_CONV,
        };
        matches!(kind, HEADER_ATTR | HEADER_TRACING_DATA | HEADER_BUILD_ID | EVENT_UPDATE | TIME_CONV)
            || matches!(kind, HEADER_FEATURE | record::SIMPLEPERF_TRACING_DATA)
    }

    /// Takes in one of perf's own records. `None` means that it is damaged.
    pub fn record(&mut self, kind: u32, bytes: &[u8], events: &mut Events) -> Option<()> {
        let mut fields = Fields::new(bytes.get(8..)?, events.endian);
        match kind {
            record::HEADER_ATTR => {
                let (attr, size) = Attr::parse(fields.rest, events.endian)?;
                events.add(attr, fields.rest.get(size..)?.as_chunks().0)?;
            }
            record::HEADER_BUILD_ID => self.build_id(bytes, events.endian)?,
            record::HEADER_FEATURE => self.feature(fields.u64()?, fields.rest, events)?,
            record::EVENT_UPDATE => {
                let what = fields.u64()?;
                let id = fields.u64()?;
                if what == UPDATE_NAME
                    && let Some(index) = events.by_id(id)
                {
                    events.rename(index, until_nul(fields.rest));
                }
            }
            record::TIME_CONV => self.tsc = Some((fields.u64()?, fields.u64()?, fields.u64()?)),
            _ => self.tracing_data(fields.rest, events),
        }
        Some(())
    }

    fn build_id(&mut self, entry: &[u8], endian: Endian) -> Option<()> {
        let flags = endian.u16(entry, 4)?;
        let id = entry.get(12..36)?;
        let path = until_nul(entry.get(36..)?);
        let len = if flags & misc::BUILD_ID_SIZE == 0 { 20 } else { usize::from(id[20]).min(20) };
        let Some(id) = build_id(&id[..len]) else { return Some(()) };

        match abi::mode(flags) {
            CpuMode::Kernel if path.starts_with(KERNEL_NAME) || !is_kernel_module(path) => {
                Arc::make_mut(&mut self.host).kernel_build_id = Some(id);
            }
            CpuMode::Kernel | CpuMode::User => {
                let known = self.build_ids.entry(path.into()).or_insert_with(|| Some(id.clone()));
                if known.as_ref() != Some(&id) {
                    *known = None;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn tracing_data(&mut self, data: &[u8], events: &mut Events) {
        let mut names = HashMap::default();
        for format in tracepoint::formats(data).unwrap_or_default() {
            if format.name == "sched:sched_switch" {
                self.next_pid_offset = format.offset_of("next_pid");
                self.prev_state_offset = format.offset_of("prev_state");
            } else if format.name == "sched:sched_waking" {
                self.woken_pid_offset = format.offset_of("pid");
            }
            names.insert(format.id, format.name);
        }
        name_tracepoints(&names, events);
    }
}

/// Whether a path in the kernel's space names a module: `[name]`, or a file that may be compressed.
pub fn is_kernel_module(path: &[u8]) -> bool {
    path.starts_with(b"[") || stackmill_model::uncompressed_module_path(path).is_some()
}

/// A recorded build ID; all zeros means none.
pub fn build_id(bytes: &[u8]) -> Option<BuildId> {
    bytes.iter().any(|&byte| byte != 0).then(|| BuildId(bytes.into()))
}

fn string<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let len = fields.u32()?;
    fields.take(len.into()).map(until_nul)
}

fn event_names(mut fields: Fields<'_>, events: &mut Events) -> Option<()> {
    let count = fields.u32()?;
    let attr_size = fields.u32()?;
    for position in 0..count {
        fields.take(attr_size.into())?;
        let id_count = fields.u32()?;
        let name = string(&mut fields)?;
        let by_id =
            fields.words(id_count.into())?.first().and_then(|&id| events.by_id(events.endian.word(id)));
        events.rename(by_id.or(EventIndex::try_from(position).ok())?, name);
    }
    Some(())
}

/// simpleperf lists its events as lines of `name,type,config` under one key.
fn simpleperf_tracepoint_names(meta: &[u8], events: &mut Events) {
    let list = meta.split_str("\0").skip_while(|&key| key != b"event_type_info").nth(1).unwrap_or_default();
    let names = list.lines().filter_map(|line| {
        let (name, id) = line.to_str().ok()?.rsplit_once(",2,")?;
        Some((id.parse().ok()?, name.to_owned()))
    });
    name_tracepoints(&names.collect(), events);
}

fn name_tracepoints(names: &HashMap<u64, String>, events: &mut Events) {
    for index in (0..=EventIndex::MAX).take(events.all().len()) {
        let desc = events.get(index);
        if !desc.has_name
            && let Some(name) = desc.attr.tracepoint_id().and_then(|id| names.get(&id))
        {
            events.rename(index, name.as_bytes());
        }
    }
}
