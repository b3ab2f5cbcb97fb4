//! The lines after a text profile's title.

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::{Diagnostic, EventKind, Text, Unit};

use super::ending::{JavaNames, MemoryMap, starts_memory_map};
use super::go_names::{self, GoFrame};
use super::profile::{Column, Profile, Record, StoredFrame};
use super::scaling::{Objects, divide};
use super::title::{MAX_BANNER_LINES, Title};
use crate::cursor::Cursor;
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::line_cursor::LineCursor;
use crate::text::pattern;
use crate::text::syntax::{group, hex, number, prefixed_hex, words};
use crate::{DecodeError, Decoder, Trace};

const JAVA_HEAP_RATE: u64 = 512 << 10;
/// The depths at which the recorders cut a stack.
const GPERFTOOLS_FRAMES: usize = 32;
const JEMALLOC_FRAMES: usize = 128;
/// The limit on the lines that name one stack.
const MAX_NAME_BYTES: usize = 128 << 20;
const MALFORMED: &str = "the line is no part of the profile";
const CUT: &str = "the profile is cut off here";

pub(super) fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let mut lines = LineCursor::new(Cursor::new(trace.source));
    let mut body = loop {
        let is_near_start = lines.number <= MAX_BANNER_LINES as u64;
        let Some((line, _)) = lines.next().filter(|_| is_near_start) else {
            return Err(DecodeError::Unreadable("it does not start with the title of a profile".to_owned()));
        };
        if let Some(title) = Title::parse(line) {
            let mut body = Body::new(title);
            if body.title == (Title::Threads { is_first_thread: true }) {
                body.read_thread_line(line.trim_ascii());
            }
            break body;
        }
    };
    let mut has_map = false;
    while !has_map && let Some((line, has_end)) = lines.next() {
        let line = line.trim_ascii();
        has_map = starts_memory_map(line);
        let outcome = if has_map {
            Ok(())
        } else if has_end || body.is_whole(line) {
            body.read_line(line)
        } else {
            body.cut_at(line);
            Err(CUT)
        };
        if let Err(cause) = outcome {
            body.profile.damage.add(lines.damage_here(cause));
        }
        body.profile.check_size()?;
    }
    if let Err(cause) = body.end(has_map)
        && body.profile.damage.is_empty()
    {
        body.profile.damage.add(lines.damage_here(cause));
    }
    let Body { mut profile, java_names, is_java, .. } = body;
    let map_start = lines.number;
    let map = MemoryMap::read(&mut lines, &mut profile)?;
    if has_map && lines.number == map_start && !profile.records.is_empty() {
        profile
            .damage
            .add(lines.damage_here("the profile is cut off before its memory map, so frames lack names"));
    }
    profile.add_damage_of(lines);
    Ok(if is_java { java_names.into_decoder(profile) } else { map.into_decoder(profile) })
}

/// A record whose later lines may still come.
#[derive(Default)]
struct OpenRecord {
    /// The numbers before the `@`, or on jemalloc's line for all threads.
    numbers: Vec<u64>,
    addresses: Vec<u64>,
    go_frames: Vec<GoFrame>,
    name_bytes: usize,
    /// jemalloc's numbers for each thread.
    threads: Vec<(u64, [u64; 4])>,
    tid: Option<i64>,
    comm: Option<Text>,
}

struct Body {
    title: Title,
    profile: Profile,
    open: Option<OpenRecord>,
    is_java: bool,
    java_names: JavaNames,
    has_go_names: bool,
    has_go_statistics: bool,
    is_after_blank: bool,
    /// The names of jemalloc's threads, by its own numbers for them.
    thread_names: HashMap<u64, Text>,
    /// The sum of the counts, as the title states it.
    count: u64,
    stackless_records: u64,
    discarded_samples: u64,
    period: u64,
    /// The units of a contention profile's delays in a second.
    units_per_second: Option<u64>,
}

impl Body {
    fn new(title: Title) -> Self {
        Self {
            is_java: title == Title::JavaHeap,
            title,
            profile: Profile::default(),
            open: None,
            java_names: JavaNames::default(),
            has_go_names: false,
            has_go_statistics: false,
            is_after_blank: false,
            thread_names: HashMap::default(),
            count: 0,
            stackless_records: 0,
            discarded_samples: 0,
            period: 1,
            units_per_second: None,
        }
    }

    /// Whether a last line without a newline has all that it needs, as when an editor has dropped that.
    fn is_whole(&self, line: &[u8]) -> bool {
        line.is_empty()
            || self.has_go_statistics
            || line.ends_with(b")")
            || GoFrame::parse(line).is_some_and(|frame| frame.has_position())
    }

    /// The open record is lost if the line that is cut belongs to it.
    fn cut_at(&mut self, line: &[u8]) {
        if line.starts_with(b"#") || line.starts_with(b"t") || matches!(self.title, Title::Threads { .. }) {
            self.open = None;
        }
    }

    fn read_line(&mut self, line: &[u8]) -> Result<(), &'static str> {
        self.is_after_blank = line.is_empty();
        match line {
            // Go ends each record with a blank line, but a text can also have gained some.
            [] => Ok(()),
            [b'#', ..] => self.read_comment(line),
            _ if matches!(self.title, Title::Threads { .. }) => {
                self.read_thread_line(line);
                Ok(())
            }
            [b'0', b'x', ..] if self.is_java => self.java_names.add(line, &mut self.profile).ok_or(MALFORMED),
            [b't', b'*' | b'0'..=b'9', ..] => self.read_jemalloc_counts(line).ok_or(MALFORMED),
            _ if line.contains(&b'@') => self.read_record(line),
            _ => self.read_attribute(line).ok_or(MALFORMED),
        }
    }

    fn read_comment(&mut self, line: &[u8]) -> Result<(), &'static str> {
        self.has_go_statistics |= line == b"# runtime.MemStats";
        if let Some(open) = &mut self.open
            && let Some(frame) = GoFrame::parse(line)
        {
            self.has_go_names = true;
            open.go_frames.push(frame);
            open.name_bytes += line.len();
            if open.go_frames.len() > MAX_FRAMES || open.name_bytes > MAX_NAME_BYTES {
                self.open = None;
                return Err(TOO_DEEP);
            }
        }
        Ok(())
    }

    fn read_record(&mut self, line: &[u8]) -> Result<(), &'static str> {
        self.close();
        let (values, stack) = line.split_once_str("@").ok_or(MALFORMED)?;
        let wanted = match self.title {
            Title::Heap { .. } => 4,
            Title::JavaHeap | Title::Contention { .. } => 2,
            Title::Count { .. } => 1,
            Title::Jemalloc { .. } | Title::Threads { .. } => 0,
        };
        let numbers = numbers_in(values).filter(|numbers| numbers.len() == wanted).ok_or(MALFORMED)?;
        let addresses: Vec<u64> =
            words(stack).take(MAX_FRAMES + 1).map(hex).collect::<Option<_>>().ok_or(MALFORMED)?;
        if addresses.len() > MAX_FRAMES {
            return Err(TOO_DEEP);
        }
        self.open = Some(OpenRecord { numbers, addresses, ..OpenRecord::default() });
        Ok(())
    }

    /// Reads `tTHREAD: COUNT: BYTES [COUNT: BYTES]`. Those before the first stack are sums, and can end in a name.
    fn read_jemalloc_counts(&mut self, line: &[u8]) -> Option<()> {
        let (thread, rest) =
            line[1..].split_once_str(":").filter(|_| matches!(self.title, Title::Jemalloc { .. }))?;
        let (values, name) = rest.split_once_str("]")?;
        let numbers: [u64; 4] = numbers_in(values)?.try_into().ok()?;
        match (&mut self.open, number(thread)) {
            (Some(open), None) => open.numbers = numbers.to_vec(),
            (Some(open), Some(thread)) if open.threads.len() < MAX_FRAMES => {
                open.threads.push((thread, numbers))
            }
            (None, Some(thread)) if !name.is_empty() => {
                self.profile.bytes += 128 + name.len();
                self.thread_names.insert(thread, name.trim_ascii().into());
            }
            _ => {}
        }
        Some(())
    }

    fn read_attribute(&mut self, line: &[u8]) -> Option<()> {
        let (key, value) = line.split_once_str("=")?;
        match (key.trim_ascii(), value.trim_ascii()) {
            (b"format", b"java") => self.is_java = true,
            (b"sampling period", period) => self.period = number(period)?.max(1),
            (b"cycles/second", cycles) => self.units_per_second = number(cycles).filter(|&cycles| cycles > 0),
            (b"resolution", b"nanoseconds") => self.units_per_second = Some(1_000_000_000),
            (b"resolution", b"microseconds") => self.units_per_second = Some(1_000_000),
            (b"resolution", b"milliseconds") => self.units_per_second = Some(1000),
            (b"resolution", b"seconds") => self.units_per_second = Some(1),
            (b"ms since reset", length) => self.profile.duration = number(length)?.checked_mul(1_000_000),
            (b"discarded samples", count) => self.discarded_samples = number(count)?,
            _ => {}
        }
        Some(())
    }

    /// A thread has a title and then its addresses, a few on a line, or each with its name.
    fn read_thread_line(&mut self, line: &[u8]) {
        if let Some(thread) =
            pattern!(r"^--- Thread [[:xdigit:]]+ \(name: (.*)/(\d+)\) stack: ---").captures(line)
        {
            self.close();
            let (comm, tid) =
                (Some(group(&thread, 1).into()), number(group(&thread, 2)).map(u64::cast_signed));
            self.profile.bytes += line.len();
            self.open = Some(OpenRecord { comm, tid, ..OpenRecord::default() });
        } else if line.starts_with(b"---") && !line.contains_str("same as previous")
            || line.starts_with(b"creator:")
        {
            self.close();
        } else if let Some(open) = &mut self.open {
            let words = words(line.strip_prefix(b"PC:").unwrap_or(line));
            let addresses = words.map_while(|word| prefixed_hex(word.strip_suffix(b":").unwrap_or(word)));
            open.addresses.extend(addresses.take(MAX_FRAMES - open.addresses.len()));
        }
    }

    fn close(&mut self) {
        let Some(mut open) = self.open.take() else { return };
        if matches!(self.title, Title::Heap { .. }) && open.addresses.is_empty() && open.go_frames.is_empty()
        {
            self.count = self.count.saturating_add(open.numbers[0]);
            self.stackless_records += 1;
            return;
        }
        let record = self.record_of(&mut open);
        let objects = |at: usize| Objects { count: open.numbers[at], bytes: open.numbers[at + 1] };
        match self.title {
            Title::Heap { rate, has_allocated, is_go, .. } => {
                self.count = self.count.saturating_add(open.numbers[0]);
                let columns = [(Column::First, objects(0)), (Column::Allocated, objects(2))];
                for (column, sampled) in columns.into_iter().take(1 + usize::from(has_allocated)) {
                    let Objects { count, bytes } = sampled.unsampled(rate);
                    // Go keeps the objects of each size apart, and labels them in its own pprof files.
                    let size = sampled.bytes.checked_div(sampled.count).filter(|_| is_go);
                    let label = size.map(|size| ("bytes", size.cast_signed()));
                    self.profile.add(Record { column, weight: bytes, count, label, ..record.clone() });
                }
            }
            Title::Jemalloc { .. } if open.numbers.is_empty() => {}
            Title::Jemalloc { rate } => {
                for (column, at) in [(Column::First, 0), (Column::Allocated, 2)] {
                    let of_thread = |&(thread, numbers): &(u64, [u64; 4])| {
                        (thread, Objects { count: numbers[at], bytes: numbers[at + 1] }.unsampled(rate))
                    };
                    let threads =
                        Vec::from_iter(open.threads.iter().map(of_thread).filter(|(_, own)| own.bytes > 0));
                    self.add_by_thread(
                        Record { column, ..record.clone() },
                        objects(at).unsampled(rate),
                        &threads,
                    );
                }
            }
            Title::JavaHeap => {
                let Objects { count, bytes } =
                    Objects { bytes: open.numbers[0], count: open.numbers[1] }.unsampled(JAVA_HEAP_RATE);
                self.profile.add(Record { weight: bytes, count, ..record });
            }
            Title::Contention { .. } => {
                self.profile.add(Record { weight: open.numbers[0], count: open.numbers[1], ..record })
            }
            Title::Count { .. } => {
                self.count = self.count.saturating_add(open.numbers[0]);
                self.profile.add(Record { weight: open.numbers[0], count: open.numbers[0], ..record });
            }
            Title::Threads { .. } => {
                self.profile.add(Record { weight: 1, count: 1, tid: open.tid, comm: open.comm, ..record })
            }
        }
    }

    /// A record that has only its stack yet.
    fn record_of(&mut self, open: &mut OpenRecord) -> Record {
        let (addresses, go_frames) = (&mut open.addresses, std::mem::take(&mut open.go_frames));
        if !go_frames.is_empty() {
            let is_truncated = Some(go_names::is_truncated(&go_frames, addresses));
            return Record {
                stack: self.profile.add_stack(go_names::stored_frames(go_frames)),
                is_truncated,
                ..Record::default()
            };
        }
        let limit = match self.title {
            Title::Heap { is_go: false, .. } => Some(GPERFTOOLS_FRAMES),
            Title::Jemalloc { .. } => Some(JEMALLOC_FRAMES),
            _ => None,
        };
        let stack = match (&self.title, self.profile.records.last()) {
            // A thread without addresses has the stack of the thread before.
            (Title::Threads { .. }, Some(previous)) if addresses.is_empty() => previous.stack,
            (Title::Threads { .. }, _) => {
                // The first address is where the thread was stopped, and can be there twice.
                if addresses.len() > 1 && addresses[0] == addresses[1] {
                    addresses.remove(1);
                }
                let frames = addresses.iter().enumerate();
                self.profile.add_stack(
                    frames.map(|(index, &address)| StoredFrame::Address { address, is_return: index > 0 }),
                )
            }
            _ => self.profile.add_callers(addresses),
        };
        Record { stack, is_truncated: limit.map(|limit| addresses.len() == limit), ..Record::default() }
    }

    /// Scaling is not linear, so the threads share the estimate for all of them, which is the one that jeprof gives.
    fn add_by_thread(&mut self, record: Record, all: Objects, threads: &[(u64, Objects)]) {
        if threads.is_empty() {
            return self.profile.add(Record { weight: all.bytes, count: all.count, ..record });
        }
        let weights = divide(all.bytes, &Vec::from_iter(threads.iter().map(|(_, own)| own.bytes)));
        let counts = divide(all.count, &Vec::from_iter(threads.iter().map(|(_, own)| own.count)));
        for ((&(thread, _), weight), count) in threads.iter().zip(weights).zip(counts) {
            let (comm, label) =
                (self.thread_names.get(&thread).cloned(), Some(("thread", thread.cast_signed())));
            self.profile.add(Record { weight, count, comm, label, ..record.clone() });
        }
    }

    /// Closes the last record and declares the events. Fails if the text evidently lacks its end.
    fn end(&mut self, has_map: bool) -> Result<(), &'static str> {
        let lacks_names = |open: &mut OpenRecord| !go_names::are_all_named(&open.go_frames, &open.addresses);
        let may_lack_names = self.has_go_names && !self.has_go_statistics && !self.is_after_blank;
        let has_record = self.open.is_some();
        let mut is_cut = self.open.take_if(|open| may_lack_names && lacks_names(open)).is_some();
        self.close();
        match self.title.clone() {
            Title::Heap { live_objects, has_allocated, is_go, .. } => {
                self.declare_heap(has_allocated);
                is_cut |= !has_map
                    && !self.has_go_statistics
                    && (self.count < live_objects || !is_go && !self.profile.records.is_empty());
            }
            Title::Jemalloc { .. } => {
                self.declare_heap(
                    self.profile.records.iter().any(|record| matches!(record.column, Column::Allocated)),
                );
                is_cut |= !has_map && (has_record || !self.profile.records.is_empty());
            }
            Title::JavaHeap => self.declare_heap(false),
            Title::Contention { is_go_mutex } => self.scale_delays(is_go_mutex),
            Title::Count { name, total } => {
                let name = if name == "threadcreate" { "threads" } else { &name };
                self.profile.declare(
                    name,
                    Unit::Samples,
                    matches!(name, "threads" | "goroutineleak").then_some(EventKind::Threads),
                );
                is_cut |= self.count < total;
            }
            Title::Threads { .. } => self.profile.declare("threads", Unit::Samples, Some(EventKind::Threads)),
        }
        let remarks = [
            ("records without a stack, which were left out as pprof does", self.stackless_records),
            ("samples that the profiler discarded", self.discarded_samples),
        ];
        for (what, count) in remarks.into_iter().filter(|&(_, count)| count > 0) {
            self.profile.warnings.push(Diagnostic::Counted { what: what.to_owned(), count });
        }
        if is_cut { Err("the profile lacks its end") } else { Ok(()) }
    }

    fn declare_heap(&mut self, has_allocated: bool) {
        self.profile.declare("heap", Unit::Bytes, Some(EventKind::Heap));
        if has_allocated {
            self.profile.declare("alloc", Unit::Bytes, Some(EventKind::Alloc));
        }
    }

    fn scale_delays(&mut self, is_go_mutex: bool) {
        // Newer releases of Go scale each wait as they record it, and still state the period. Nothing tells the release,
        // but all their numbers are multiples of the period.
        let is_multiple = |record: &Record| {
            [record.weight, record.count].iter().all(|value| value.is_multiple_of(self.period))
        };
        let period =
            if is_go_mutex && self.profile.records.iter().all(is_multiple) { 1 } else { self.period };
        let numbers = u32::try_from(2 * self.profile.records.len()).unwrap_or(u32::MAX);
        if period != self.period && numbers > 0 && self.period.saturating_pow(numbers) < 10_000 {
            let what = "records too few to show that Go has already scaled them, so times may be too low by the \
                        sampling period (the protobuf profile has no such doubt)";
            self.profile
                .warnings
                .push(Diagnostic::Counted { what: what.to_owned(), count: (numbers / 2).into() });
        }
        let scale = period as f64 * self.units_per_second.map_or(1.0, |units| 1e9 / units as f64);
        for record in &mut self.profile.records {
            record.weight = (record.weight as f64 * scale) as u64;
            record.count = record.count.saturating_mul(period);
        }
        let unit = if self.units_per_second.is_some() { Unit::Nanoseconds } else { Unit::Events };
        self.profile.declare("lock", unit, Some(EventKind::Lock));
    }
}

/// The first few numbers in a text such as `1: 2 [3: 4]`.
fn numbers_in(text: &[u8]) -> Option<Vec<u64>> {
    let words = text.split(|byte| b" \t:[]".contains(byte)).filter(|word| !word.is_empty());
    words.take(5).map(number).collect()
}
