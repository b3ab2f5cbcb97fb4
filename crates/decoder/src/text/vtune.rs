//! VTune's top-down report as CSV: one space of indentation for each level, and self time.

use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_model::text::Decimal;
use stackmill_model::{Event, Unit};

use super::builder::{SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::line_format;
use super::lines::Parser;
use super::syntax::{decimal, nanoseconds};
use super::table::{Columns, CsvRow, CsvRows, TreePath};
use crate::{Dialect, Format};

pub const FORMAT: Format = Format {
    dialect: Some(Dialect::Vtune),
    ..line_format!("vtune", r#"(?i)^"?Function Stack"? ?[,;\t]"#, VTune)
};

pub struct VTuneRow {
    pub depth: usize,
    pub name: Vec<u8>,
    pub module: Vec<u8>,
    /// `None` if it is not a number.
    pub nanoseconds: Option<u64>,
}

pub type Rows = CsvRows<VTuneRow>;

impl CsvRow for VTuneRow {
    const FIRST_COLUMN: &str = "Function Stack";

    fn parse(line: &[u8], columns: &Columns) -> Option<Self> {
        // VTune indents outside the quotes, and a spreadsheet moves the spaces inside.
        let unindented = &line[line.iter().take_while(|&&byte| byte == b' ').count()..];
        let fields = columns.fields(unindented);
        let cell = fields.get(0).filter(|cell| !cell.trim_ascii().is_empty())?;
        let time = fields.get(columns.position(":self").unwrap_or(1)).filter(|_| columns.is_whole(&fields));
        let time =
            time.map(|time| if columns.separator == b',' { time.to_vec() } else { time.replace(",", ".") });
        Some(Self {
            depth: line.len() - unindented.len() + cell.len() - cell.trim_ascii_start().len(),
            name: cell.trim_ascii().to_vec(),
            module: columns
                .position("module")
                .and_then(|column| fields.get(column))
                .unwrap_or_default()
                .to_vec(),
            nanoseconds: time.and_then(|time| nanoseconds(decimal(time.trim_ascii())?)),
        })
    }
}

struct VTune {
    rows: Rows,
    path: TreePath,
    time: Arc<Event>,
}

impl Default for VTune {
    fn default() -> Self {
        let time = Event { is_sampled: false, ..Event::new("cpu-time", Unit::Nanoseconds) };
        Self { rows: Rows::default(), path: TreePath::default(), time: Arc::new(time) }
    }
}

impl Parser for VTune {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let Some(row) = self.rows.read(line) else { return self.rows.has_begun() };
        let Some(units) = row.nanoseconds else {
            self.path.reject(row.depth, "the row has no self time in seconds, or lacks columns", builder);
            return true;
        };
        let module = if row.module == b"[Unknown]" { &[][..] } else { &row.module };
        let frame = builder.frame(FrameText { module, ..FrameText::named(&row.name) });
        if let Some(stack) = self.path.enter(row.depth, frame, builder).filter(|_| units > 0) {
            // The first row stands for the whole profile.
            let is_total = *stack[0].location.frames[0].function == *b"Total";
            builder.add(
                &self.time,
                &SampleContext::default(),
                Decimal { units, decimals: 0 },
                stack[is_total.into()..].to_vec(),
            );
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.path.clear();
    }

    fn end(&mut self, _: &mut SampleBuilder) {}
}
