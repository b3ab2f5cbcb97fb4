//! Different events never add up.

use stackmill_testkit::Folder;
use stackmill_testkit::packing::tar;

use crate::manifest::{Batch, file};

fn script(samples: &[(&str, u64)]) -> String {
    samples
        .iter()
        .map(|(event, weight)| format!("app 1 1.0: {weight} {event}:\n\t10 main (/a)\n\n"))
        .collect()
}

fn folder() -> Folder {
    let members = [
        file("1", script(&[("page-faults", 1)])),
        file("2", script(&[("cycles:P", 10)])),
        file("3", script(&[("instructions", 100), ("cycles", 1000)])),
        file("4", script(&[("cycles:ppp", 10_000)])),
        file("5", "main 100000\n"),
    ];
    Folder::of(&[file("a", tar(&members))])
}

#[test]
fn the_event_of_most_traces_is_merged_from_all_that_have_it() {
    let folder = folder();
    for options in ["", "--state state", "--state state", "--event cycles"] {
        let outcome =
            folder.batch(&format!("a --each each {options}")).ok().says("merged cycles:P").says("(3 traces)");
        assert_eq!(outcome.says("page-faults").text(), "app;main 11010\n");
        assert_eq!(folder.column("status"), ["skipped", "ok", "ok", "ok", "skipped"]);
        assert_eq!(folder.column("samples"), ["0", "1", "1", "1", "0"]);
        assert_eq!(folder.column("events")[2], r#"["instructions","cycles"]"#);
        assert_eq!(folder.read("each/a_3.folded"), b"app;main 1000\n");
    }
    let rows = folder.batch("a --format jsonl").ok().json_lines();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["weight"].as_u64().unwrap())), [10, 1000, 10_000]);
}

#[test]
fn the_earliest_wins_a_tie() {
    let folder = Folder::of(&[file("a", script(&[("page-faults", 1)])), file("b", script(&[("cycles", 2)]))]);
    assert_eq!(
        ["a b", "b a"].map(|inputs| folder.batch(inputs).ok().text()),
        ["app;main 1\n", "app;main 2\n"]
    );
}

#[test]
fn several_events_need_roots_or_samples() {
    let (folder, both) = (folder(), "a --event instructions,cycles");
    let expected = "cycles:P;main 10\ncycles:ppp;main 10000\ncycles;main 1000\ninstructions;main 100\n";
    for _ in 0..2 {
        assert_eq!(folder.batch(&format!("{both} --by event --state state")).ok().text(), expected);
    }
    assert_eq!(folder.batch(&format!("{both} --format jsonl")).ok().json_lines().len(), 4);
    folder.batch(both).exits(2).says("do not add up");
    folder.batch(&format!("{both} -o all.jsonl --each each")).exits(2).says("do not add up");
    folder.batch("a --event nope").exits(2).says("no event `nope`");
}
