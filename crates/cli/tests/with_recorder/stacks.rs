//! The stacks and times of a program whose structure and clock are known.

use serde_json::Value;

use crate::support::{Bench, User, messages, weight_under};

#[test]
fn stacks_are_whole_without_frame_pointers_and_beyond_the_kernels_copy() {
    let bench = Bench::new("-O2");
    for (user, kilobytes) in [(User::Plain, 0), (User::Root, 150), (User::Plain, 150), (User::Root, 2000)] {
        bench.record(user, "-F 199", &["./states", "30", &kilobytes.to_string()]);
        let stacks = bench.stacks("--weight samples");
        let whole = format!(";main;{}work", "descend;".repeat(kilobytes + 1));
        let (right, all) = (weight_under(&stacks, &whole), weight_under(&stacks, ";work"));
        // Other tests can keep a user's reader from its CPU.
        assert!(all > 20.0 && right >= all * if user == User::Root { 0.98 } else { 0.5 }, "{right} of {all}");
        let complete = bench.stacks("--weight samples --where stack=complete");
        assert_eq!(weight_under(&complete, ";work"), right, "{user:?} at {kilobytes} KB");
    }
}

#[test]
fn waits_have_their_stacks_and_lengths_with_and_without_frame_pointers() {
    for flags in ["-O2", "-O0", "-O2 -fno-omit-frame-pointer"] {
        let bench = Bench::new(flags);
        for user in [User::Root, User::Plain] {
            let output = bench.record(user, "--wall", &["./states"]);
            let own_clock: Value = serde_json::from_slice(&output.stdout).unwrap();
            let stacks = bench.stacks("--comm states");
            for function in ["wait_for_lock", "take_a_nap", "read_answer"] {
                let (shown, elapsed) = (
                    weight_under(&stacks, &format!(";main;{function};")),
                    own_clock[function].as_f64().unwrap(),
                );
                assert!(
                    (shown / elapsed - 1.0).abs() < 0.1,
                    "{flags}, {user:?}: {function} {shown} for {elapsed}\n{stacks:#?}"
                );
            }
            let table =
                bench.folder.stackmill("report out.parquet --top 4 --where state=blocked").ok().text();
            assert!(table.contains("take_a_nap") && table.contains(" blocked"), "{table}");
            let elapsed: f64 = own_clock.as_object().unwrap().values().filter_map(Value::as_f64).sum();
            assert!(weight_under(&stacks, "") >= elapsed, "{}", messages(&output));
            assert_eq!(weight_under(&bench.stacks("--where state=blocked"), ";work"), 0.0);
        }
    }
}

#[test]
fn a_user_sees_system_time_as_one_frame_and_root_sees_its_stacks() {
    let bench = Bench::new("-O2");
    for (user, frames) in [(User::Plain, "dd;[kernel]"), (User::Root, ";vfs_read;")] {
        bench.record(user, "", &["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=10000"]);
        let stacks = bench.stacks("");
        assert!(weight_under(&stacks, frames) > 0.8 * weight_under(&stacks, ""), "{stacks:#?}");
    }
}

#[test]
fn windows_and_a_store_share_out_a_long_wait() {
    let bench = Bench::new("-O2");
    let options = "--wall --window 200ms -o w/{date:%T%.3f}.folded --store history --label service=nap";
    assert!(bench.recorder(User::Plain, options, &["sleep", "1"]).output().unwrap().status.success());
    let windows = stackmill_testkit::files_under(&bench.folder.path("w"));
    assert!(windows.len() >= 5, "{windows:?}");
    let of_windows = weight_under(&bench.folder.stackmill("batch w").ok().stacks(), "");
    assert_eq!(
        of_windows,
        weight_under(&bench.folder.stackmill("fold history --where service=nap").ok().stacks(), "")
    );
    assert!((1e9..1.2e9).contains(&of_windows), "{of_windows}");
}

#[test]
fn processes_that_end_before_their_first_sample_still_count() {
    let bench = Bench::new("-O2");
    let script = "TIMEFORMAT='%3U %3S'; time for i in $(seq 300); do /bin/true; done";
    for user in [User::Root, User::Plain] {
        let printed = messages(&bench.record(user, "-F 99", &["bash", "-c", script]));
        let seconds: f64 =
            printed.lines().next().unwrap().split(' ').map(|time| time.parse::<f64>().unwrap()).sum();
        // The kernel stops recording a process before it frees its memory.
        let shown = weight_under(&bench.stacks(""), "") / 1e9;
        assert!((0.5 * seconds..1.5 * seconds).contains(&shown), "{shown} s for {seconds}");
    }
}
