//! The layouts of the Firefox Profiler's formats.

use serde_json::{Value, json};

use crate::{column, fold};

const EXPECTED: &str = "app;main (m.c:9) 2000000\napp;main (m.c:9);step (m.c:3)_[i] 6000000\napp;main (m.c:9);libx.so+0x10 2000000\n";

fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().unwrap().remove(key).unwrap()
}

/// The same profile in the layout of any version.
fn processed(version: u32) -> Value {
    let mut thread = json!({
        "name": "app", "pid": "7.1", "tid": 8,
        "stringArray": ["main", "step", "m.c", "0x10"],
        "samples": {"stack": [1, 0, 2], "time": [1.5, 3, 9], "weight": [3, 1, 1], "weightType": "samples"},
        "stackTable": {"frame": [0, 1, 2], "prefix": [null, 0, 0]},
        "frameTable": {"func": [0, 1, 2], "address": [-1, -1, 16], "inlineDepth": [0, 1, 0], "line": [9, null, null], "category": [0, null, 1]},
        "funcTable": {"name": [0, 1, 3], "fileName": [2, 2, null], "resource": [-1, -1, 0], "lineNumber": [1, 3, null]},
        "resourceTable": {"lib": [0]},
    });
    let (mut shared, mut libs) = (json!({}), json!([{"path": "/libx.so", "breakpadId": "0"}]));
    if version < 41 {
        thread["libs"] = libs.take();
    }
    if version >= 50 {
        take(&mut thread["samples"], "time");
        thread["samples"]["timeDeltas"] = json!([1.5, 1.5, 6]);
    }
    if version >= 56 {
        shared["stringArray"] = take(&mut thread, "stringArray");
    }
    if version >= 58 {
        take(&mut thread["funcTable"], "fileName");
        (thread["funcTable"]["source"], shared["sources"]) = (json!([0, 0, null]), json!({"filename": [2]}));
    }
    if version >= 60 {
        for table in ["stackTable", "frameTable", "funcTable", "resourceTable"] {
            shared[table] = take(&mut thread, table);
        }
    }
    if version >= 66 {
        shared["stackTable"] = json!({"frame": [0, 1, 2], "prefixOffset": [0, 1, 2]});
    }
    if version >= 70 {
        (shared["resourceTable"], shared["frameTable"]["lib"]) = (json!({}), json!([-1, -1, 0]));
    }
    if version >= 71 {
        shared["frameTable"] = json!({
            "func": [0, 1, 2], "flags": [20, 1, 6], "address": [0, 0, 16], "lib": [0, 0, 0], "line": [9, 0, 0], "category": [0, 0, 1],
        });
    }
    if version >= 75 {
        shared["funcTable"] = json!({"name": [0, 1, 3], "flags": [24, 24, 4], "source": [0, 0, 0], "resource": [0, 0, 0], "lineNumber": [1, 3, 0]});
    }
    let categories = json!([{"name": "Layout"}, {"name": "Idle"}]);
    let meta = json!({"preprocessedProfileVersion": version, "interval": 2, "startTime": 1_700_000_000_000.25, "categories": categories});
    json!({"meta": meta, "libs": libs, "shared": shared, "threads": [thread]})
}

#[test]
fn every_version_of_the_processed_format_gives_the_same() {
    let mut expected = Vec::from_iter(EXPECTED.lines());
    expected.sort_unstable();
    for version in [30, 41, 50, 56, 58, 60, 66, 70, 71, 75] {
        let profile = processed(version);
        let text = fold(&profile, "--lines --annotate --addrs").ok().text();
        assert_eq!(Vec::from_iter(text.lines()), expected, "{version}");
        assert_eq!(
            fold(&profile, "--by pid,tid --weight samples --where category=Layout").ok().text(),
            "7;8;main 1\n7;8;main;step 3\n"
        );
        assert_eq!(column(fold(&profile, ""), "unix_ns")[2], 1_700_000_000_009_250_000u64, "{version}");
    }
    fold(&processed(76), "").exits(1).says("version 76, and the last that can be read is 75");
}

#[test]
fn measured_use_of_the_cpu_is_cpu_time_and_the_samples_are_wall_time() {
    let mut profile = processed(55);
    profile["meta"]["sampleUnits"] = json!({"threadCPUDelta": "µs"});
    profile["threads"][0]["samples"]["threadCPUDelta"] = json!([5, 1900, 7]);
    profile["threads"][0]["nativeAllocations"] =
        json!({"stack": [1, 1], "time": [1, 2], "weight": [64, -64]});
    let of = |event: &str| fold(&profile, &format!("--by none --focus ^step$ --event {event}")).ok().text();
    assert_eq!(
        [of("cpu"), of("wall"), of("alloc")],
        ["main;step 5000\n", "main;step 6000000\n", "main;step 64\n"]
    );
}

#[test]
fn samplys_times_since_the_boot_do_not_move_its_date() {
    let mut profile = processed(55);
    profile["meta"]["usesOnlyOneStackType"] = true.into();
    profile["threads"][0]["samples"]["timeDeltas"][0] = 75_000_000.into();
    assert_eq!(column(fold(&profile, ""), "unix_ns")[0], 1_700_000_000_000_250_000u64);
}

#[test]
fn gecko_has_rows_locations_as_text_and_nested_processes() {
    let process = |version: u32, start: u64, name: &str| {
        json!({
            "meta": {"version": version, "stackwalk": 1, "interval": 1, "startTime": start},
            "libs": [{"path": "/xul", "start": 4096, "end": 8192, "offset": 256}],
            "threads": [{
                "name": "GeckoMain", "processName": name,
                "samples": {"schema": {"time": 0, "stack": 1}, "data": [[1, 3], [2], [3, null]]},
                "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0], [0, 1], [1, 2], [2, 3]]},
                "frameTable": {"schema": {"location": 0, "line": 2}, "data": [[0], [1, false], [2, false, 12], [3]]},
                "stringTable": ["(root)", "run (in libc.so) + 4", "draw (file:///a (1).js:10:2)[3]", "0x1010"],
            }],
        })
    };
    let mut profile = process(30, 1000, "parent");
    profile["processes"] = json!([process(30, 1500, "child")]);
    let mut old = process(3, 1000, "parent");
    old["threads"].as_array_mut().unwrap().push(process(3, 1500, "child").to_string().into());
    for profile in [json!({"profile": profile}), profile, old] {
        let text = fold(&profile, "--lines --addrs --comm child").ok().text();
        assert_eq!(text, "child;(root);run;draw (a (1).js:12);xul+0x110 1000000\nchild;[unknown] 2000000\n");
        assert_eq!(column(fold(&profile, ""), "time_ns")[3], 501_000_000);
    }
}
