//! Visual Studio's call tree summary as CSV. A row weighs its calls, or its exclusive samples.

use std::sync::Arc;

use stackmill_model::text::Decimal;
use stackmill_model::{Event, EventKind, Unit};

use super::builder::{SampleBuilder, SampleContext};
use super::csv::{Columns, CsvParser, CsvRow, CsvTree};
use super::frame::FrameText;
use super::line_format;
use super::syntax::{grouped_number, number};
use super::tree_path::TreePath;
use crate::{Dialect, Format};

/// In any other order than Visual Studio's, it takes three known columns to tell the table from a log in CSV.
pub const FORMAT: Format = Format {
    dialect: Some(Dialect::Vsprof),
    ..line_format!(
        "vsprof",
        r#"(?i)^"?Level"? ?[,;\t] ?"?Function Name|^((.*[,;\t])? ?"?(Level|Function Name|Number of Calls|Exclusive Samples)"? ?([,;\t]|$)){3}"#,
        CsvParser<VsProf>
    )
};

pub struct VsProfRow {
    /// Level 0 is the process.
    pub level: usize,
    pub name: Vec<u8>,
    pub module: Vec<u8>,
    /// `None` if it is not a number.
    pub count: Option<u64>,
    pub counts_samples: bool,
}

impl CsvRow for VsProfRow {
    const KEY_COLUMN: &str = "Level";

    fn parse(cells: &[Vec<u8>], is_whole: bool, columns: &Columns) -> Self {
        let cell = |name: &str| cells.get(columns.position(name)?).map(|cell| cell.trim_ascii());
        let level = cell(Self::KEY_COLUMN).and_then(number);
        let counts_samples = columns.position("Exclusive Samples").is_some();
        Self {
            level: level.map_or(usize::MAX, |level| level as usize),
            name: cell("Function Name").unwrap_or_default().to_vec(),
            module: cell("Module Name").unwrap_or_default().to_vec(),
            count: cell(if counts_samples { "Exclusive Samples" } else { "Number of Calls" })
                .filter(|_| level.is_some() && is_whole)
                .and_then(grouped_number),
            counts_samples,
        }
    }

    fn has_weight(&self) -> bool {
        self.count.is_some()
    }
}

struct VsProf {
    path: TreePath,
    process: SampleContext,
    samples: Arc<Event>,
    calls: Arc<Event>,
}

impl Default for VsProf {
    fn default() -> Self {
        Self {
            path: TreePath::default(),
            process: SampleContext::default(),
            samples: Arc::new(Event::new("samples", Unit::Samples).of_kind(EventKind::Cpu)),
            calls: Arc::new(Event { is_sampled: false, ..Event::new("calls", Unit::Events) }),
        }
    }
}

impl CsvTree for VsProf {
    type Row = VsProfRow;

    fn add(&mut self, row: VsProfRow, builder: &mut SampleBuilder) {
        let Some(units) = row.count else {
            self.path.reject(
                row.level.saturating_sub(1),
                "the row has no level and count, or lacks columns",
                builder,
            );
            return;
        };
        let Some(depth) = row.level.checked_sub(1) else {
            self.process.comm = Some(row.name.into());
            return;
        };
        let frame = builder.frame(FrameText { module: &row.module, ..FrameText::named(&row.name) });
        if let Some(stack) = self.path.enter(depth, frame, builder).filter(|_| units > 0) {
            let event = if row.counts_samples { &self.samples } else { &self.calls };
            builder.add(event, &self.process, Decimal { units, decimals: 0 }, stack.to_vec());
        }
    }

    fn interrupt(&mut self) {
        self.path.clear();
    }
}
