//! The pipeline files in `pipelines/services`, on a machine in a folder.

use std::fs;
use std::path::Path;

use stackmill_testkit::{Folder, Running, files_under, testdata};

/// Runs one of them until it is idle, and returns its first window's path below `windows`.
fn first_window(folder: &Folder, name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../pipelines/services").join(name);
    let text = fs::read_to_string(path).unwrap().replace("\"/var/", "\"var/");
    let text = String::from_iter(text.split_inclusive('\n').filter(|line| !line.starts_with("metrics")));
    folder.write("p.toml", text + "idle-exit = 0.2\n");
    Running(folder.stackmill("run p.toml").command.spawn().unwrap()).succeeds();
    files_under(&folder.path("windows"))[0]
        .strip_prefix(folder.path("windows"))
        .unwrap()
        .display()
        .to_string()
}

#[test]
fn the_errors_of_all_containers_are_filed_by_container() {
    let traceback = "Traceback (most recent call last):\n  File \"app.py\", line 3, in main\n    fail()\nValueError: no\n";
    let folder = Folder::empty().with("var/log/pods/shop_api-7d9_0a1b/web/0.log", traceback);
    let window = first_window(&folder, "container-errors.toml");
    assert!(window.starts_with("shop/web/") && window.ends_with("00.pb.gz"), "{window}");
    assert_eq!(folder.stackmill(&format!("fold --by pod windows/{window}")).ok().text(), "api-7d9;main 1\n");
}

#[test]
fn an_always_on_recording_is_filed_by_date() {
    let recording = fs::read(testdata("demo/perf.data")).unwrap();
    let folder = Folder::empty().with("var/lib/stackmill-perf/perf.data.2026122514050000", &recording);
    let window = first_window(&folder, "always-on-perf.toml");
    assert!(window.ends_with("00.pb.gz"), "{window}");
}
