//! What pprof files and batch states keep besides stacks.

use serde_json::json;
use stackmill_testkit::packing::gzip;
use stackmill_testkit::{Folder, stackmill, testdata};

use crate::inputs::{FLEET_LABELS, PPROF_DATE, cpu_sample, fleet, go_profile, script_sample};

#[test]
fn labels_and_the_date_survive_a_pprof_file() {
    let folder =
        Folder::empty().with("go.pb", go_profile(&[(1, &[("route", "/a")]), (2, &[("route", "/b")])]));
    folder.stackmill("fold go.pb --label host=h1 --by file -o once.pb.gz").ok();
    folder.stackmill("fold once.pb.gz -o twice.pb.gz").ok();
    assert_eq!(
        folder.stackmill("fold twice.pb.gz --by file,host,route").ok().text(),
        "go.pb;h1;/a;work 1\ngo.pb;h1;/b;work 2\n"
    );
    let info = folder.stackmill("info twice.pb.gz --json").ok().json();
    assert_eq!((&info["start_unix_ns"], &info["is_date_estimated"]), (&json!(PPROF_DATE), &json!(false)));
}

#[test]
fn two_events_keep_their_units() {
    let folder = Folder::empty()
        .with("a", cpu_sample(1000, "main") + &script_sample("app", 1000, "3", "page-faults", "main"));
    folder.stackmill("fold a --event cpu-clock,page-faults --by event -o a.pb.gz").ok();
    for (event, unit, total) in [("cpu-clock", "nanoseconds", 1000), ("page-faults", "events", 3)] {
        let report = folder.stackmill(&format!("report a.pb.gz --json --event {event}")).ok().json();
        assert_eq!((&report["unit"], &report["total"]), (&json!(unit), &json!(total)));
    }
}

#[test]
fn version_2_opens_whole() {
    let fold = |event: &str| {
        let run = stackmill(&format!("fold --by service,comm --event {event}"))
            .arg(testdata("profiles/version-2.pb.gz"));
        run.ok().says("when this profile was made: no names for /usr/lib/libc.so.6").text()
    };
    let of_trace = |event: &str| {
        let run = stackmill(&format!("fold --label service=demo --by service,comm --event {event}"));
        run.arg(testdata("logs/written/perf-script.txt")).ok().text()
    };
    for event in ["cycles:u", "page-faults"] {
        assert_eq!(fold(event), of_trace(event));
    }
}

#[test]
fn warnings_travel_into_pictures_and_back_out_of_pprof() {
    let whole = gzip(cpu_sample(1, "main;work").repeat(50).as_bytes());
    let cut = &whole[..whole.len() - 6];
    let folder = Folder::empty().with("private/cut.txt", cut);
    let damage = folder.stackmill("fold private/cut.txt -o a.pb.gz -o a.svg").exits(3).stderr;
    let cause = damage.lines().find_map(|line| line.strip_prefix("error: private/")).unwrap();
    let svg = folder.text("a.svg");
    assert!(svg.contains(cause) && !svg.contains("private"), "{cause}");
    // The stored file itself is sound.
    folder.stackmill("fold a.pb.gz").ok().says(&format!("when this profile was made: {cause}"));
}

#[test]
fn a_stored_profile_warns_of_missing_names_once() {
    let folder = Folder::empty()
        .with("a", "app 7 1.000000: 1 cycles:\n\t20 [unknown] (/lib/libz.so)\n\t30 main (/app)\n\n");
    for stored in ["a.pb.gz", "a.parquet"] {
        folder.stackmill(&format!("fold a -o {stored}")).ok().says("no names for /lib/libz.so");
        let again =
            folder.stackmill(&format!("fold {stored}")).ok().says("when this profile was made: no names");
        assert_eq!(again.stderr.matches("no names for /lib/libz.so").count(), 1, "{}", again.stderr);
    }
}

#[test]
fn a_state_serves_other_roots_but_not_other_labels() {
    let folder = fleet();
    let batch = |options: &str| {
        folder.stackmill(&format!("batch fleet --state state --hide gzip|parse|scan {options}")).ok()
    };
    batch(FLEET_LABELS);
    let by_host = batch(&format!("{FLEET_LABELS} --by host")).says("3 known from the state");
    assert_eq!(by_host.text(), "h1;main 103\nh2;main 10\n");
    assert_eq!(batch("--path-labels {host}/*/*/* --by host").text(), "api;main 13\ndb;main 100\n");
    assert_eq!(batch(&format!("{FLEET_LABELS} --by none --where host=h2")).text(), "main 10\n");
}

#[test]
fn a_state_does_not_keep_a_lack_of_names_once_there_is_a_server_to_ask() {
    let folder = Folder::empty().with_fixture("in/perf.data", "demo/perf.data");
    let is_reused = |servers: &str| {
        let run = folder.stackmill("batch in --state state").env("DEBUGINFOD_URLS", servers);
        run.env("DEBUGINFOD_CACHE_PATH", folder.path("cache")).ok().stderr.contains("known from the state")
    };
    let server = format!("file://{}", folder.path("server").display());
    assert_eq!(
        [is_reused(""), is_reused(""), is_reused(&server), is_reused(&server)],
        [false, true, false, true]
    );
}

#[test]
fn a_state_knows_the_labels_that_its_first_run_did_not_ask_for() {
    let folder = Folder::empty().with("in/go.pb", go_profile(&[(1, &[("route", "/a")])]));
    folder.stackmill("batch in --state state").ok();
    assert_eq!(
        folder.stackmill("batch in --state state --by route").ok().says("1 known").text(),
        "/a;work 1\n"
    );
}
