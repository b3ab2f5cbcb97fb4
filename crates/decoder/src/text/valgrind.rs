//! Valgrind's error reports. Errors are counted, and leaks are weighed in bytes: two events.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackmill_model::{Event, EventKind, Unit};

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::syntax::{group, grouped_number, hex, indent, name_and_group, number};
use super::{line_format, pattern};
use crate::{Format, labels};

pub const FORMAT: Format = line_format!("valgrind", r"^==([\d:.]+ )?\d+== +(at 0x|Using Valgrind)", Valgrind);

/// The report that one process is in the middle of. Processes interleave.
#[derive(Default)]
struct Report {
    context: SampleContext,
    is_leak: bool,
    weight: Option<u64>,
    /// The number of stacks so far. Those after the first only explain the error.
    stacks: u32,
    stack: Vec<FrameRef>,
}

struct Valgrind {
    errors: Arc<Event>,
    leaks: Arc<Event>,
    open: BTreeMap<u64, Report>,
    /// The process of the last line.
    latest: u64,
}

impl Default for Valgrind {
    fn default() -> Self {
        Self {
            errors: Arc::new(Event::new("errors", Unit::Samples).of_kind(EventKind::Errors)),
            leaks: Arc::new(Event {
                rank: 1,
                is_sampled: false,
                ..Event::new("leaks", Unit::Bytes).of_kind(EventKind::Heap)
            }),
            open: BTreeMap::new(),
            latest: 0,
        }
    }
}

impl Valgrind {
    fn close(&self, mut report: Report, builder: &mut SampleBuilder) {
        if report.stacks > 0 && report.weight != Some(0) {
            let event = if report.is_leak { &self.leaks } else { &self.errors };
            builder.add_weighted(event, &report.context, report.weight.unwrap_or(1), &mut report.stack);
        }
    }
}

impl Parser for Valgrind {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let Some(prefix) = pattern!(r"^==(?:(\d+):(\d+):(\d+):(\d+)\.(\d{3}) )?(\d+)== ?").captures(line)
        else {
            return false;
        };
        let text = &line[group(&prefix, 0).len()..];
        let pid = number(group(&prefix, 6)).unwrap_or(0);
        if text.is_empty() {
            if let Some(report) = self.open.remove(&pid) {
                self.close(report, builder);
            }
            return true;
        }
        let milliseconds = [1, 24, 60, 60, 1000].iter().zip(1..).try_fold(0u64, |sum, (&per, index)| {
            sum.checked_mul(per)?.checked_add(number(group(&prefix, index))?)
        });
        let context = SampleContext {
            pid: Some(pid.cast_signed()),
            time: milliseconds.and_then(|ms| ms.checked_mul(1_000_000)),
            ..SampleContext::default()
        };
        self.latest = pid;
        let report = self.open.entry(pid).or_insert_with(|| Report { context, ..Report::default() });
        let frame = pattern!(r"^ +(at|by) (0x[0-9A-Fa-f]+): (.+)").captures(text);
        let is_cut = builder.ends_abruptly && !text.ends_with(b")") && !text.ends_with(b"???");
        if (frame.is_none() || is_cut) && pattern!(r"^   (at|by) 0x").is_match(text) {
            let is_counted = report.stacks + u32::from(text.starts_with(b"   at")) <= 1;
            report.stacks = 2;
            if is_counted && report.weight.replace(0) != Some(0) {
                let event = if report.is_leak { &self.leaks } else { &self.errors };
                builder.reject_from(event, "the frame is cut off, or lacks its address and name");
            }
        } else if let Some(found) = frame {
            report.stacks += u32::from(group(&found, 1) == b"at");
            if report.stacks == 1 {
                push_frame(&mut report.stack, hex(group(&found, 2)), group(&found, 3), builder);
            }
        } else if let Some(leak) =
            pattern!(r"^([\d,]+)(?: \(([\d,]+) direct, [\d,]+ indirect\))? bytes in .* loss record")
                .captures(text)
        {
            // The indirect bytes were allocated by other stacks, which have their own records.
            report.weight = grouped_number(group(&leak, 2)).or(grouped_number(group(&leak, 1)));
            report.is_leak = true;
        } else if let Some(repeat) = pattern!(r"^(\d+) errors in context").captures(text) {
            // The first of these was counted when it was reported.
            report.weight = number(group(&repeat, 1)).map(|count| count.saturating_sub(1));
        } else if indent(text) > 0 && report.stacks == 0 && text.ends_with(b" at") {
            report.stacks = 2;
            report.weight = Some(0);
        } else if report.stacks == 0 && !report.is_leak {
            report.context.add_label(labels::EXCEPTION, error_type(text));
        }
        true
    }

    fn depth(&self) -> usize {
        self.open.get(&self.latest).map_or(0, |report| report.stack.len())
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        // A report of weight 0 is not counted, and takes the lines up to the next blank one.
        self.open.clear();
        self.open.insert(self.latest, Report { weight: Some(0), ..Report::default() });
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        for report in std::mem::take(&mut self.open).into_values() {
            self.close(report, builder);
        }
    }
}

/// A report's title up to its first detail: `Invalid read` for `Invalid read of size 4`. Empty for other lines.
fn error_type(line: &[u8]) -> &[u8] {
    let title = pattern!(
        r"^(?:Thread #\d+:? )?([A-Za-z][^\d(:'\x22]*?)(?: of size| at| by thread)? *(?:[\d(:'\x22]|$)"
    );
    match title.captures(line) {
        // `Thread 2:` comes before the title.
        Some(found) if group(&found, 1) != b"Thread" => group(&found, 1),
        _ => b"",
    }
}

/// Adds the caller `NAME (FILE:LINE)` or `NAME (in OBJECT)`. Inlined frames repeat its address.
pub fn push_frame(stack: &mut Vec<FrameRef>, address: Option<u64>, text: &[u8], builder: &mut SampleBuilder) {
    let (name, place) = name_and_group(text);
    let frame = FrameText { address, ..FrameText::named(name) };
    let frame = match place {
        Some([b'i', b'n', b' ', module @ ..]) => FrameText { module, ..frame },
        Some(_) if name.is_empty() => FrameText { function: text, ..frame },
        _ => frame.at(place.unwrap_or_default()),
    };
    let is_host_of = |callee: &&mut FrameRef| {
        callee.text().address == address && address.is_some() && callee.text().function != name
    };
    if let Some(callee) = stack.last_mut().filter(is_host_of) {
        *callee = builder.inlined(callee);
    }
    stack.push(builder.frame(frame));
}
