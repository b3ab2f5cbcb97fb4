//! What the stackprof of the recorded files does not write.

use serde_json::json;

use crate::{column, fold};

#[test]
fn runs_have_lines_and_times_and_a_full_buffer_is_a_cut_stack() {
    let frames =
        json!({"7": {"name": "a", "file": "a.rb", "line": 1, "total_samples": 3}, "8": {"file": "<cfunc>"}});
    let mut profile = json!({
        "mode": "wall", "interval": 500, "frames": frames,
        "raw": [2, 7, 8, 2, 1, 7, 1], "raw_lines": [2, 4, 0, 2, 1, 5, 1], "raw_timestamp_deltas": [10, 20, 30],
    });
    assert_eq!(
        fold(&profile, "--lines --event wall").ok().text(),
        "a (a.rb:4);(unknown) 1000000\na (a.rb:5) 500000\n"
    );
    assert_eq!(column(fold(&profile, ""), "time_ns"), json!([10_000, 30_000, 60_000]));

    profile["raw"] = [&[1, 8, 1, 2048][..], &[7; 2048], &[2]].concat().into();
    assert_eq!(
        column(fold(&profile, ""), "labels"),
        json!([{"stack": "complete"}, {"stack": "truncated"}, {"stack": "truncated"}])
    );
}

#[test]
fn a_timer_that_is_slower_than_its_interval_is_told_of() {
    for (delta, is_slow) in [(1010, false), (4000, true)] {
        let profile = json!({
            "mode": "cpu", "interval": 1000, "frames": {"7": {"name": "a", "total_samples": 20}},
            "raw": [1, 7, 20], "raw_timestamp_deltas": vec![delta; 20],
        });
        assert_eq!(fold(&profile, "").ok().stderr.contains("more slowly"), is_slow);
    }
}
