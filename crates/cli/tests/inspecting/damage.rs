use std::fs;

use stackmill_testkit::{Folder, Random, Run, stackmill, testdata};

use crate::{DEMO, MODULE};

/// Runs each command on a changed copy of a binary.
fn on_copy(bytes: &[u8], function: &str, check: impl Fn(Run)) {
    let folder = Folder::empty();
    let path = folder.path("copy.ko");
    fs::write(&path, bytes).unwrap();
    let specs = ["", "+4", ":2"].map(|spot| format!("{function}{spot}"));
    check(stackmill("functions --json").arg(&path));
    check(specs.iter().fold(stackmill("probe --json").arg(&path), Run::arg));
    check(stackmill("symbolize --json").arg(&path).input("30\n4014c9\n401180\n"));
}

fn position(bytes: &[u8], wanted: &[u8]) -> usize {
    bytes.windows(wanted.len()).position(|window| window == wanted).unwrap()
}

#[test]
fn no_change_to_a_binary_causes_a_crash() {
    for (binary, function) in [(DEMO, "insert_word"), (MODULE, "write_block")] {
        let whole = fs::read(testdata(binary)).unwrap();
        let mut random = Random::new(1);
        for _ in 0..40 {
            let mut bytes = whole.clone();
            for _ in 0..12 {
                // The debug information, the symbols and the section headers lie at the end.
                bytes[whole.len() - 1 - random.index(whole.len() * 2 / 3)] = random.below(256) as u8;
            }
            on_copy(&bytes, function, |run| {
                let outcome = run.run();
                assert!(matches!(outcome.code, Some(0 | 1 | 3)), "{outcome:?}");
                assert!(outcome.json_lines().iter().all(serde_json::Value::is_object));
            });
        }
    }
}

#[test]
fn an_unreadable_unit_is_reported_and_symbols_still_answer() {
    let mut bytes = fs::read(testdata(DEMO)).unwrap();
    // The version, kind, address size and abbreviation offset of the unit's header.
    let header = position(&bytes, &[5, 0, 1, 8, 0, 0, 0, 0]);
    bytes[header + 100..header + 200].fill(0xff);
    let folder = Folder::empty();
    fs::write(folder.path("demo"), bytes).unwrap();
    let outcome =
        stackmill("functions").arg(folder.path("demo")).exits(3).says(".debug_info cannot be read at byte 1");
    assert!(outcome.text().contains("0x4014c0\tcall\tanalyse"));
}

#[test]
fn a_name_stays_text() {
    let mut bytes = fs::read(testdata(DEMO)).unwrap();
    let name = position(&bytes, b"insert_word\0");
    bytes[name..name + 6].copy_from_slice(b"\x1b\"\\\n\xff\t");
    on_copy(&bytes, "?*_word@demo.c", |run| {
        let text = String::from_utf8(run.run().stdout).unwrap();
        assert!(text.contains("\u{fffd}\\\"\\\\\u{fffd}\u{fffd}\u{fffd}_word"), "{text}");
    });
}
