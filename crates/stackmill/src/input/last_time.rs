//! Finds where the samples of a text file end, by a look at its last lines.
//!
//! A file's time is that of its last sample, and dates have to be known before the first is filtered.

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use stackmill_decoder::{Format, Step, WINDOW};
use stackmill_model::{Place, Sample, SiteTable, Stack, Visitor};
use stackmill_reader::Input;

use super::open::decode;

#[derive(Default)]
struct LastTime {
    time: Option<u64>,
    sites: SiteTable,
}

impl Visitor for LastTime {
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        self.time = self.time.max(sample.time);
        false
    }

    fn keep(&mut self, _: &Sample<'_>, _: Stack<'_>) {}

    fn reject(&mut self, _: Place, _: &str) {}

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }
}

/// `None` if the end of the file cannot be read on its own, as that of a binary or compressed one cannot.
pub(crate) fn last_time(path: &Path) -> Option<u64> {
    let mut file = File::open(path).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(WINDOW as u64);
    let mut end = Vec::new();
    file.seek(SeekFrom::Start(start)).ok()?;
    file.take(WINDOW as u64).read_to_end(&mut end).ok()?;
    if start > 0 {
        end.drain(..=end.iter().position(|&byte| byte == b'\n')?);
    }
    let format = Format::of(&end)?;
    let input = Input::from_reader(Cursor::new(end), &Default::default()).ok()?;
    let mut decoder = decode(path, input, (format, 0), Default::default()).ok()?.decoder;
    let mut last = LastTime::default();
    while let Ok(Step::Batch(batch)) = decoder.step() {
        batch.decode(&mut last);
    }
    last.time
}
