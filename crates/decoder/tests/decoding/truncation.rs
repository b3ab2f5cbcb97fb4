//! A mapped log that is cut short after its decoder has finished, while its batches wait for a worker.

use std::io;

use bytes::Bytes;
use stackmill_decoder::{Format, Step, Trace};
use stackmill_model::{Fill, Place, Sample, SiteTable, Source, Stack, Visitor};
use stackmill_testkit::Folder;

/// Brings all its bytes at once.
struct Whole(Option<Bytes>);

impl Source for Whole {
    fn refill(&mut self, _: &[u8]) -> io::Result<Fill> {
        Ok(self.0.take().map_or(Fill::End, Fill::More))
    }
}

#[derive(Default)]
struct Outcome {
    kept: usize,
    causes: Vec<String>,
    sites: SiteTable,
}

impl Visitor for Outcome {
    fn admit(&mut self, _: &mut Sample<'_>) -> bool {
        true
    }

    fn keep(&mut self, _: &Sample<'_>, _: Stack<'_>) {
        self.kept += 1;
    }

    fn reject(&mut self, _: Place, cause: &str) {
        self.causes.push(cause.to_owned());
    }

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }
}

#[test]
fn the_batches_keep_what_is_left_and_tell_of_the_cut() {
    for record in ["main;leaf 1\n", "app 7 1.000000: cycles:\n\t10 leaf (/a)\n\n"] {
        let folder = Folder::empty();
        let text = record.repeat(10_000);
        folder.write("log", &text);
        let file = std::fs::File::options().read(true).write(true).open(folder.path("log")).unwrap();
        let bytes = stackmill_sys::map(&file, 0, text.len()).unwrap();
        let format = Format::of(&bytes).unwrap();
        let source = Box::new(Whole(Some(bytes)));
        let trace =
            Trace { source, parts: Vec::new(), perf: Default::default(), is_live: false, inherited: None };
        let mut decoder = (format.open)(trace).unwrap();
        let mut batches = Vec::new();
        while let Step::Batch(batch) = decoder.step().unwrap() {
            batches.push(batch);
        }
        assert_eq!(decoder.finish().diagnostics, []);

        file.set_len(100 * record.len() as u64).unwrap();
        let mut outcome = Outcome::default();
        for batch in batches {
            batch.decode(&mut outcome);
        }
        assert_eq!(outcome.kept, 100, "{record}");
        assert!(outcome.causes.iter().any(|cause| cause.contains("shrank")), "{:?}", outcome.causes);
    }
}
