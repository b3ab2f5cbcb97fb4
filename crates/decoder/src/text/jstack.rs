//! Java thread dumps. Each thread of each dump is one sample, whatever its state.

use bstr::ByteSlice;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use stackmill_model::EventKind;

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::syntax::{BLANK_AFTER_HEADER, first_word, group, hex, last_group, number};
use super::{line_format, pattern};
use crate::date::local_date;
use crate::{Format, labels};

pub const FORMAT: Format = line_format!("jstack", r#"^Full thread dump |^".*" .* nid=\w"#, JStack);

#[derive(Default)]
struct JStack {
    /// The date of the dump that is about to start.
    next_date: Option<DateTime>,
    /// What the threads of the current dump share.
    dump: SampleContext,
    thread: Option<SampleContext>,
    /// Whether the line before closed a thread without frames.
    is_after_frameless: bool,
    stack: Vec<FrameRef>,
}

fn date(line: &[u8]) -> Option<DateTime> {
    pattern!(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$").find(line)?.as_bytes().to_str().ok()?.parse().ok()
}

/// The log's own clock shows its dates as if they were in UTC, so that times are the same in every zone.
fn time_of(date: DateTime) -> Option<u64> {
    Offset::UTC.to_timestamp(date).ok()?.as_nanosecond().try_into().ok()
}

impl Parser for JStack {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let text = line.trim_ascii();
        let is_after_frameless = std::mem::take(&mut self.is_after_frameless);
        if let Some(call) = text.strip_prefix(b"at ").filter(|_| self.thread.is_some()) {
            let Some((method, source)) = last_group(call) else {
                self.thread = None;
                self.stack.clear();
                builder.reject("the frame does not end in its source in parentheses");
                return true;
            };
            let (module, position) = source.rsplit_once_str("/").unwrap_or((b"", source));
            let frame = FrameText { module, ..FrameText::named(method) };
            self.stack.push(builder.frame(if position.contains(&b':') { frame.at(position) } else { frame }));
        } else if let Some(header) =
            pattern!(r#"^"(.*)" (?:.*\bnid=(\w+)|#\d+|.*\b(?:prio|tid|Id)=)"#).captures(line)
        {
            self.end(builder);
            let id = group(&header, 2);
            let tid = if id.starts_with(b"0x") { hex(id) } else { number(id) }.map(u64::cast_signed);
            self.thread =
                Some(SampleContext { tid, comm: Some(group(&header, 1).into()), ..self.dump.clone() });
        } else if line.starts_with(b"Full thread dump") {
            self.end(builder);
            let date = self.next_date.take();
            self.dump.time = date.and_then(time_of);
            self.dump.unix_ns = date.and_then(local_date);
            if let Some((time, unix_ns)) = self.dump.time.zip(self.dump.unix_ns) {
                builder.note_date(time, unix_ns);
            }
        } else if let Some(date) = date(line) {
            self.next_date = Some(date);
        } else if line.is_empty() {
            self.is_after_frameless = self.thread.is_some() && self.stack.is_empty();
            self.end(builder);
        } else if is_after_frameless && text.starts_with(b"java.lang.Thread.State") {
            builder.reject(BLANK_AFTER_HEADER);
        } else if let Some(thread) = &mut self.thread
            && let Some(state) = text.strip_prefix(b"java.lang.Thread.State:")
        {
            thread.add_label(labels::STATE, first_word(state).0);
        } else {
            return pattern!(r"^\s+(java\.lang\.Thread\.State|- |Locked ownable|No compile|Compiling)|^(Threads class|_java_thread|0x|\}|JNI global)").is_match(line);
        }
        true
    }

    fn depth(&self) -> usize {
        self.stack.len()
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.thread = None;
        self.stack.clear();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        if let Some(thread) = self.thread.take() {
            builder.set_kind(EventKind::Threads);
            builder.count(&thread, 1, &mut self.stack);
        }
    }
}
