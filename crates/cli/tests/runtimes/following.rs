//! `tail` on logs and captures that grow.

use stackmill_testkit::mono::Event::*;
use stackmill_testkit::mono::{FIRST, Log, MS, SECOND, in_ms};
use stackmill_testkit::{Folder, Random, wait_until};

use crate::generated::{Generated, THREADS};
use crate::{Trace, stacks};

#[test]
fn windows_add_up_and_have_the_names_that_lie_ahead() {
    let cases = [
        (Generated::log(&mut Random::new(1), 12, 6), "calls", "10ms"),
        (Generated::capture(&mut Random::new(1), 300), "samples", "100ns"),
    ];
    for (generated, event, window) in cases {
        let folder = Folder::empty();
        folder.append("trace", &generated.bytes);
        folder.tail(&format!("trace --by none --event {event} --window {window} --idle-exit 50ms")).ok();
        let mut sum = folder.sum_of_windows();
        sum.retain(|_, weight| *weight > 0);
        assert_eq!(sum, generated.stacks(event, (0, u64::MAX), &THREADS));
        assert!(folder.window_names().len() > 2);
    }
}

#[test]
fn a_call_that_crosses_an_edge_survives_a_kill() {
    let mut log = Log::new(17);
    in_ms(&mut log, FIRST, vec![(0, Jit(0)), (0, Jit(1)), (50, Enter(0)), (350, Leave(0))]);
    in_ms(
        &mut log,
        SECOND,
        vec![(60, Enter(1)), (70, Leave(1)), (210, Enter(1)), (220, Leave(1)), (220, SyncPoint)],
    );
    let (folder, options) = (Folder::empty(), "trace --by none --window 100ms --checkpoint checkpoint");
    folder.append("trace", &log.bytes[..log.ends[1] + 10]);
    let killed = folder.start_tail(options);
    folder.append("trace", &log.bytes[log.ends[1] + 10..]);
    wait_until(|| folder.windows().len() >= 2);
    drop(killed);
    folder.tail(&format!("{options} --idle-exit 50ms")).ok();
    assert_eq!(folder.sum_of_windows(), stacks([("M0", 300 * MS), ("M1", 20 * MS)]));
    assert_eq!(Vec::from_iter(folder.windows().values().map(|window| window["M0"] / MS)), [50, 100, 100, 50]);
}

#[test]
fn each_of_many_threads_with_one_id_keeps_its_name() {
    let mut log = Log::new(17);
    in_ms(&mut log, SECOND, vec![(0, Jit(0))]);
    for life in 0..100 {
        let events = [Start, Name(format!("job{life}")), Enter(0), Leave(0), End, SyncPoint];
        in_ms(&mut log, FIRST, (life * 2000..).zip(events).collect());
    }
    let trace = Trace::new(log.bytes);
    trace.0.tail("trace --window 1h --idle-exit 50ms").ok();
    assert_eq!(trace.0.sum_of_windows(), (0..100).map(|life| (format!("job{life};M0"), MS)).collect());
}
