//! A `perf script` log with a sample each 10 ms from 5 s, and its windows of 100 ms.

use std::ops::Range;

use stackmill_testkit::Windows;

pub fn text(samples: Range<u64>) -> String {
    let sample = |index: u64| {
        let (seconds, hundredths, period, leaf) = (5 + index / 100, index % 100, index + 1, index % 7);
        format!(
            "app 7 {seconds}.{hundredths:02}0000: {period} cycles:\n\t20 f{leaf} (/app)\n\t10 main (/app)\n\n"
        )
    };
    samples.map(sample).collect()
}

pub fn windows(samples: Range<u64>) -> Windows {
    let mut windows = Windows::new();
    for index in samples {
        let window = windows.entry(format!("{:020}.folded", (50 + index / 10) * 100_000_000)).or_default();
        *window.entry(format!("app;main;f{}", index % 7)).or_default() += index + 1;
    }
    windows
}
