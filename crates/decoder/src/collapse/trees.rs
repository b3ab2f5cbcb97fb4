//! inferno's collapsers for the formats that print a tree.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::GhcColumn;
use super::tidy::{count_folded, repair_rust};
use crate::text::builder::SampleBuilder;
use crate::text::csv::CsvTree;
use crate::text::lines::Parser;
use crate::text::tree_path::MISSING_CALLER;
use crate::text::{ghcprof, macos_sample, vsprof, vtune, xctrace};

const MALFORMED: &str = "the row lacks some of its columns";

/// Stacks in which a repeat takes the place of the earlier one.
#[derive(Default)]
struct LastWinsCounts(BTreeMap<String, u64>);

impl LastWinsCounts {
    fn set(&mut self, stack: String, count: u64, builder: &mut SampleBuilder) {
        let earlier = self.0.insert(stack, count).unwrap_or(0);
        builder.remark("weight left out because a later stack with the same names replaces it", earlier);
    }

    fn flush(&mut self, builder: &mut SampleBuilder) {
        for (stack, count) in std::mem::take(&mut self.0) {
            count_folded(&stack, count, builder);
        }
    }
}

fn with_module(module: &str, name: &str, no_modules: bool) -> String {
    if no_modules || module.is_empty() { name.to_owned() } else { format!("{module}`{name}") }
}

fn joined(path: &[(String, u64)]) -> String {
    path.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(";")
}

#[derive(Default)]
pub struct MacSample {
    no_modules: bool,
    is_in_graph: bool,
    /// The open frames, each with the count that no child has claimed.
    path: Vec<(String, u64)>,
    stacks: LastWinsCounts,
}

impl MacSample {
    const WAITING: &str = "__psynch_cvwait __select __semwait_signal __ulock_wait __wait4 __workq_kernreturn kevent \
                           mach_msg_trap read semaphore_wait_trap";

    pub fn new(no_modules: bool) -> Self {
        Self { no_modules, ..Self::default() }
    }

    fn close_to(&mut self, depth: usize, builder: &mut SampleBuilder) {
        let Some((name, count)) = self.path.last().filter(|_| depth < self.path.len()) else { return };
        if Self::WAITING.split(' ').any(|waiting| name.ends_with(waiting)) {
            builder.remark("samples left out because their function is taken to be waiting", *count);
        } else {
            self.stacks.set(joined(&self.path), *count, builder);
        }
        self.path.pop();
        for (_, own) in self.path.drain(depth..) {
            builder.remark("samples left out because their function also has callees", own);
        }
    }
}

impl Parser for MacSample {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        if line.starts_with(b"Call graph") || line.starts_with(b"Total number in stack") {
            self.close_to(0, builder);
            self.is_in_graph = line.starts_with(b"Call graph");
            return true;
        }
        if !self.is_in_graph || line.is_empty() {
            return self.is_in_graph || line.contains(&b':') || !self.stacks.0.is_empty();
        }
        let Some((depth, count, text)) =
            macos_sample::row(line).filter(|&(depth, ..)| depth <= self.path.len())
        else {
            builder.reject("the line is no node of the call graph");
            return true;
        };
        self.close_to(depth, builder);
        if let Some((_, unclaimed)) = self.path.last_mut() {
            *unclaimed = unclaimed.saturating_sub(count);
        }
        let text = text.trim_ascii_start().to_str_lossy();
        let name = text.split('(').next().unwrap_or_default().trim_end();
        let module =
            text.rsplit("(in ").next().and_then(|rest| rest.split_once(')')).map_or("", |(module, _)| module);
        self.path.push((
            with_module(module.strip_suffix(".dylib").unwrap_or(module), &repair_rust(name), self.no_modules),
            count,
        ));
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.path.clear();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.close_to(0, builder);
        self.stacks.flush(builder);
    }
}

#[derive(Default)]
pub struct VTune {
    no_modules: bool,
    path: Vec<String>,
    stacks: LastWinsCounts,
}

impl VTune {
    pub fn new(no_modules: bool) -> Self {
        Self { no_modules, ..Self::default() }
    }
}

impl CsvTree for VTune {
    type Row = vtune::VTuneRow;

    fn add(&mut self, row: Self::Row, builder: &mut SampleBuilder) {
        self.path.truncate(row.depth);
        let Some(nanoseconds) = row.nanoseconds.filter(|_| row.depth == self.path.len()) else {
            builder.reject(if row.nanoseconds.is_none() { MALFORMED } else { MISSING_CALLER });
            return;
        };
        self.path.push(with_module(&row.module.to_str_lossy(), &row.name.to_str_lossy(), self.no_modules));
        match (nanoseconds as f64 / 1e9 * 1e3).round() as u64 {
            0 => builder.remark("rows left out because they round to 0 ms", (nanoseconds > 0).into()),
            milliseconds => self.stacks.set(self.path.join(";"), milliseconds, builder),
        }
    }

    fn interrupt(&mut self) {
        self.path.clear();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.stacks.flush(builder);
    }
}

#[derive(Default)]
pub struct VsProf {
    path: Vec<(String, u64)>,
    stacks: LastWinsCounts,
}

impl VsProf {
    fn emit_top(&mut self, builder: &mut SampleBuilder) {
        if let Some(&(_, calls @ 1..)) = self.path.last() {
            self.stacks.set(joined(&self.path), calls, builder);
        }
    }
}

impl CsvTree for VsProf {
    type Row = vsprof::VsProfRow;

    fn add(&mut self, row: Self::Row, builder: &mut SampleBuilder) {
        let Some(calls) = row.count.filter(|_| row.level <= self.path.len() + 1) else {
            builder.reject(if row.count.is_none() { MALFORMED } else { MISSING_CALLER });
            return;
        };
        let climbs = row.level < self.path.len();
        let mut popped = 0;
        while self.path.len() >= row.level.max(1) {
            let (_, own) = self.path[self.path.len() - 1];
            if own != popped {
                self.emit_top(builder);
            }
            self.path.pop();
            popped = own;
            if let Some((_, parent)) = self.path.last_mut().filter(|(_, parent)| climbs && own < *parent) {
                *parent -= own;
            }
        }
        if row.level > 0 {
            self.path.push((row.name.to_str_lossy().into_owned(), calls));
        }
    }

    fn interrupt(&mut self) {
        self.path.clear();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.emit_top(builder);
        builder.remark(
            "rows left out because they are still open at the end of the file",
            self.path.len().saturating_sub(1) as u64,
        );
        self.stacks.flush(builder);
    }
}

#[derive(Default)]
pub struct XcTrace(xctrace::Rows);

impl Parser for XcTrace {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        self.0.read(line, builder, |row, builder| {
            match row.names().rev().map(repair_rust).collect::<Vec<_>>() {
                names if names.is_empty() => {
                    builder.remark("samples left out because they have no backtrace", 1)
                }
                names => count_folded(&names.join(";"), 1, builder),
            }
        });
        line.contains(&b'<')
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.0.interrupt();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.0.end(builder);
    }

    fn split_point(text: &[u8]) -> usize {
        xctrace::Rows::split_point(text)
    }

    fn resume_point(text: &[u8]) -> Option<usize> {
        xctrace::Rows::resume_point(text)
    }
}

#[derive(Default)]
pub struct GhcProf {
    column: GhcColumn,
    rows: ghcprof::Rows,
    path: Vec<String>,
}

impl GhcProf {
    pub fn new(column: GhcColumn) -> Self {
        Self { column, ..Self::default() }
    }
}

impl Parser for GhcProf {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        match self.rows.read(line) {
            Some(Ok(row)) if row.depth <= self.path.len() => {
                self.path.truncate(row.depth);
                self.path.push(row.name.to_str_lossy().into_owned());
                let cost = match self.column {
                    GhcColumn::Time => row.costs.first().map(|percent| (percent.to_f64() * 10.0) as u64),
                    GhcColumn::Ticks => row.costs.get(2).map(|ticks| ticks.units),
                    GhcColumn::Bytes => row.costs.get(3).map(|bytes| bytes.units),
                };
                match cost {
                    Some(cost) => count_folded(&self.path.join(";"), cost, builder),
                    None => {
                        builder.reject("the report has no ticks and bytes; run the program with `+RTS -P`")
                    }
                }
            }
            Some(row) => builder.reject(if row.is_ok() { MISSING_CALLER } else { MALFORMED }),
            None => {}
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.path.clear();
    }

    fn end(&mut self, _: &mut SampleBuilder) {}
}
