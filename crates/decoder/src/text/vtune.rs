//! VTune's top-down report as CSV: one space of indentation for each level, and self time.

use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_model::text::Decimal;
use stackmill_model::{Event, Unit};

use super::builder::{SampleBuilder, SampleContext};
use super::csv::{Columns, CsvParser, CsvRow, CsvTree};
use super::frame::FrameText;
use super::line_format;
use super::syntax::{LOST_INDENTATION, decimal, indent, nanoseconds};
use super::tree_path::TreePath;
use crate::{Dialect, Format};

pub const FORMAT: Format = Format {
    dialect: Some(Dialect::Vtune),
    ..line_format!(
        "vtune",
        r#"(?i)^"?Function Stack"? ?[,;\t]|[,;\t] ?"?Function Stack"? ?[,;\t].*:Self|:Self.*[,;\t] ?"?Function Stack"? ?([,;\t]|$)"#,
        CsvParser<VTune>
    )
};

pub struct VTuneRow {
    pub depth: usize,
    pub name: Vec<u8>,
    pub module: Vec<u8>,
    /// `None` if it is not a number.
    pub nanoseconds: Option<u64>,
}

impl CsvRow for VTuneRow {
    const KEY_COLUMN: &str = "Function Stack";

    fn parse(cells: &[Vec<u8>], is_whole: bool, columns: &Columns) -> Self {
        let cell = |column: Option<usize>| cells.get(column?).map(Vec::as_slice);
        let name = cell(columns.position(Self::KEY_COLUMN));
        let has_name = name.is_some_and(|name| !name.trim_ascii().is_empty());
        let time_column = columns.position("CPU Time:Self").or_else(|| columns.position(":Self"));
        let time_column = time_column.or_else(|| columns.first_without(&["function", "module", ":total"]));
        let time = cell(time_column).filter(|_| is_whole && has_name);
        let time =
            time.map(|time| if columns.separator == b',' { time.to_vec() } else { time.replace(",", ".") });
        Self {
            depth: name.map_or(0, indent),
            name: name.unwrap_or_default().trim_ascii().to_vec(),
            module: cell(columns.position("Module")).unwrap_or_default().to_vec(),
            nanoseconds: time.and_then(|time| nanoseconds(decimal(time.trim_ascii())?)),
        }
    }

    fn has_weight(&self) -> bool {
        self.nanoseconds.is_some()
    }
}

struct VTune {
    path: TreePath,
    time: Arc<Event>,
    /// Whether a row stands for the whole profile, so that all others have to lie under it.
    has_total: bool,
}

impl Default for VTune {
    fn default() -> Self {
        let time = Event { is_sampled: false, ..Event::new("cpu-time", Unit::Nanoseconds) };
        Self { path: TreePath::default(), time: Arc::new(time), has_total: false }
    }
}

impl CsvTree for VTune {
    type Row = VTuneRow;

    fn add(&mut self, row: VTuneRow, builder: &mut SampleBuilder) {
        let Some(units) = row.nanoseconds else {
            self.path.reject(row.depth, "the row has no self time in seconds, or lacks columns", builder);
            return;
        };
        if row.depth == 0 && row.name == b"Total" {
            self.has_total = true;
        } else if row.depth == 0 && self.has_total {
            self.path.reject(1, LOST_INDENTATION, builder);
            return;
        }
        let module = if row.module == b"[Unknown]" { &[][..] } else { &row.module };
        let frame = builder.frame(FrameText { module, ..FrameText::named(&row.name) });
        if let Some(stack) = self.path.enter(row.depth, frame, builder).filter(|_| units > 0) {
            builder.add(
                &self.time,
                &SampleContext::default(),
                Decimal { units, decimals: 0 },
                stack[self.has_total.into()..].to_vec(),
            );
        }
    }

    fn interrupt(&mut self) {
        self.path.clear();
    }
}
