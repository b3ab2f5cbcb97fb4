//! `collapse`. The first byte picks the dialect, and the second the flags.

#![no_main]

use std::sync::Arc;

use stackmill_decoder::Dialect::{Dtrace, Ghcprof, Perf, Recursive, Sample, Vsprof, Vtune, Xctrace};
use stackmill_decoder::{Collapse, GhcColumn, Inliner};
use stackmill_fuzz::{Choices, drain};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[dialect, flags, ref text @ ..] = data else { return };
    let has = |bit: u8| flags >> bit & 1 == 1;
    let inliner: Inliner = Arc::new(|module, offset| (offset % 2 == 0).then(|| vec![module.to_vec(); 2]));
    let collapse = Collapse {
        dialect: [Perf, Dtrace, Sample, Vtune, Vsprof, Xctrace, Ghcprof, Recursive][usize::from(dialect % 8)],
        pid: has(0),
        tid: has(1),
        kernel: has(2),
        jit: has(2),
        addrs: has(3),
        srcline: has(4),
        event_filter: has(5).then(|| "cycles".to_owned()),
        skip_after: Vec::from_iter(has(6).then(|| "main".to_owned())),
        inline: has(7).then_some(inliner),
        include_offset: has(0),
        no_modules: has(0),
        ghc_column: [GhcColumn::Time, GhcColumn::Ticks, GhcColumn::Bytes][usize::from(flags % 3)],
    };
    let choices = Choices((dialect / 8) & Choices::SMALL_READS);
    drain(collapse.open(choices.source(text)), choices);
});
