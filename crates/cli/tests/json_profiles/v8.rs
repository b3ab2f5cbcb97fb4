//! The forms and the quirks of V8's profiles.

use serde_json::{Value, json};

use crate::{column, fold};

fn node(id: u32, name: &str, links: Value) -> Value {
    let mut node = json!({"id": id, "callFrame": {"functionName": name, "url": "http://h/app.js?v=2", "lineNumber": id}});
    node.as_object_mut().unwrap().append(&mut links.as_object().unwrap().clone());
    node
}

fn nodes() -> Value {
    json!([
        node(7, "", json!({"parent": 30})),
        node(1, "(root)", json!({"children": [30, 4]})),
        node(30, "main", json!({"hitCount": 9})),
        node(4, "(idle)", json!({"hitCount": 5})),
    ])
}

#[test]
fn a_sample_weighs_the_time_until_the_next_in_the_order_of_their_times() {
    let profile = json!({"nodes": nodes(), "samples": [30, 7, 30, 4, 7], "timeDeltas": [10, 30, -20, 60, 100], "startTime": 1000, "endTime": 1185});
    assert_eq!(fold(&profile, "").ok().text(), "main 30000\nmain;(anonymous app.js:8) 45000\n");
    assert_eq!(fold(&json!({"profile": profile}), "--event idle").ok().text(), "(idle) 100000\n");
    assert_eq!(column(fold(&profile, ""), "time_ns"), json!([1_010_000, 1_020_000, 1_040_000, 1_180_000]));
}

#[test]
fn hits_count_only_where_there_are_no_samples() {
    assert_eq!(fold(&json!({"nodes": nodes()}), "--event cpu").ok().text(), "main 9\n");
    assert_eq!(fold(&json!({"nodes": nodes(), "samples": [30, 30]}), "").ok().text(), "main 2\n");
}

#[test]
fn a_thread_that_only_idles_has_no_cpu_time() {
    let profile = json!({"nodes": nodes(), "samples": [4, 4], "timeDeltas": [1, 1]});
    assert_eq!(fold(&profile, "").ok().text(), "");
}

#[test]
fn the_nested_form_has_timestamps_and_a_calendar_clock_gives_dates() {
    let head = json!({"functionName": "(root)", "id": 1, "children": [{"functionName": "a", "id": 2, "children": []}]});
    let times = [1_798_718_100_000_000u64, 1_798_718_100_000_250];
    let profile = json!({"head": head, "samples": [2, 2], "timestamps": times, "startTime": 1_798_718_100});
    assert_eq!(fold(&profile, "").ok().text(), "a 500000\n");
    assert_eq!(column(fold(&profile, ""), "unix_ns"), json!(times.map(|time| time * 1000)));
}

#[test]
fn a_cycle_costs_only_its_own_samples() {
    let nodes =
        [node(1, "a", json!({"parent": 2})), node(2, "b", json!({"parent": 1})), node(3, "c", json!({}))];
    let outcome = fold(&json!({"nodes": nodes, "samples": [1, 3, 9]}), "").exits(3);
    assert_eq!(outcome.says("does not define their node: 1").text(), "[unknown] 1\nc 1\n");
}

#[test]
fn a_timelines_chunks_are_joined_by_process_and_id() {
    let event = |name: &str, pid: u32, tid: u32, data: Value| json!({"ph": "P", "name": name, "id": 1, "pid": pid, "tid": tid, "ts": 5, "args": {"data": data}});
    let chunk = |pid, nodes: Value, samples: Value| {
        event(
            "ProfileChunk",
            pid,
            99,
            json!({"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": [2, 2]}),
        )
    };
    let timeline = json!([
        event("Profile", 1, 11, json!({"startTime": 0})),
        event("Profile", 2, 22, json!(null)),
        chunk(1, json!([node(1, "(root)", json!({})), node(2, "a", json!({"parent": 1}))]), json!([2, 3])),
        chunk(2, json!([node(2, "orphan", json!({"parent": 1}))]), json!([2, 2])),
        chunk(1, json!([node(3, "b", json!({"parent": 2}))]), json!([3, 3])),
        {"ph": "X", "name": "RunTask", "pid": 1, "tid": 11, "ts": 0, "dur": 9},
    ]);
    assert_eq!(
        fold(&timeline, "--by tid,stack").ok().text(),
        "11;complete;a 2000\n11;complete;a;b 6000\n22;truncated;orphan 4000\n"
    );
    assert_eq!(fold(&timeline, "--event wall").ok().text(), "RunTask 9000\n");
}
