//! Visual Studio's call tree summary as CSV. A row weighs its calls, or its exclusive samples.

use std::sync::Arc;

use stackmill_model::text::Decimal;
use stackmill_model::{Event, EventKind, Unit};

use super::builder::{SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::line_format;
use super::lines::Parser;
use super::syntax::{grouped_number, number};
use super::table::{Columns, CsvRow, CsvRows, TreePath};
use crate::{Dialect, Format};

pub const FORMAT: Format = Format {
    dialect: Some(Dialect::Vsprof),
    ..line_format!("vsprof", r#"(?i)^"?Level"? ?[,;\t] ?"?Function Name"#, VsProf)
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

pub type Rows = CsvRows<VsProfRow>;

impl CsvRow for VsProfRow {
    const FIRST_COLUMN: &str = "Level";

    fn parse(line: &[u8], columns: &Columns) -> Option<Self> {
        let fields =
            Some(columns.fields(line)).filter(|fields| fields.iter().any(|field| !field.is_empty()))?;
        let cell = |column: Option<usize>| fields.get(column?).map(<[u8]>::trim_ascii);
        let level = cell(Some(0)).and_then(number);
        let samples = columns.position("exclusive samples");
        Some(Self {
            level: level.map_or(usize::MAX, |level| level as usize),
            name: cell(Some(1)).unwrap_or_default().to_vec(),
            module: cell(columns.position("module name")).unwrap_or_default().to_vec(),
            count: cell(samples.or(columns.position("number of calls")))
                .filter(|_| level.is_some() && columns.is_whole(&fields))
                .and_then(grouped_number),
            counts_samples: samples.is_some(),
        })
    }
}

struct VsProf {
    rows: Rows,
    path: TreePath,
    process: SampleContext,
    samples: Arc<Event>,
    calls: Arc<Event>,
}

impl Default for VsProf {
    fn default() -> Self {
        Self {
            rows: Rows::default(),
            path: TreePath::default(),
            process: SampleContext::default(),
            samples: Arc::new(Event::new("samples", Unit::Samples).of_kind(EventKind::Cpu)),
            calls: Arc::new(Event { is_sampled: false, ..Event::new("calls", Unit::Events) }),
        }
    }
}

impl Parser for VsProf {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let Some(row) = self.rows.read(line) else { return self.rows.has_begun() };
        let Some(units) = row.count else {
            self.path.reject(
                row.level.saturating_sub(1),
                "the row has no level and count, or lacks columns",
                builder,
            );
            return true;
        };
        let Some(depth) = row.level.checked_sub(1) else {
            self.process.comm = Some(row.name.into());
            return true;
        };
        let frame = builder.frame(FrameText { module: &row.module, ..FrameText::named(&row.name) });
        if let Some(stack) = self.path.enter(depth, frame, builder).filter(|_| units > 0) {
            let event = if row.counts_samples { &self.samples } else { &self.calls };
            builder.add(event, &self.process, Decimal { units, decimals: 0 }, stack.to_vec());
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.path.clear();
    }

    fn end(&mut self, _: &mut SampleBuilder) {}
}
