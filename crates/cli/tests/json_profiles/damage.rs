//! A file that is cut gives what was whole.

use stackmill_testkit::packing::gzip;
use stackmill_testkit::stackmill;

use crate::{PROFILES, recorded};

#[test]
fn no_cut_passes_in_silence_or_invents_a_stack() {
    let folder = recorded();
    for (profile, format) in PROFILES {
        let words = format!("fold --by none --input-format {format}");
        let bytes = folder.read(profile);
        let whole = folder.stackmill(&words).arg(profile).ok().stacks();
        let mut results = 0;
        let lengths = (1..8).map(|eighth| bytes.len() * eighth / 8).chain([bytes.trim_ascii_end().len() - 3]);
        for len in lengths {
            folder.write("cut", &bytes[..len]);
            let outcome = folder.stackmill(&words).arg("cut").run();
            let is_at_event =
                bytes.starts_with(b"[") && matches!(bytes[len - 1], b'}' | b',') && outcome.code == Some(0);
            assert!(
                is_at_event || outcome.stderr.contains("is cut off"),
                "{profile} at {len}: {}",
                outcome.stderr
            );
            assert!(is_at_event || matches!(outcome.code, Some(1 | 3)), "{profile} at {len}");
            results += usize::from(outcome.code == Some(3));
            // clang writes a span's callers after it, and stackprof its stacks after their functions.
            let is_known =
                |stack: &String| whole.keys().any(|known| known.contains(stack)) || profile == "first.json";
            assert!(outcome.stacks().keys().all(is_known), "{profile} at {len}: {}", outcome.text());
        }
        assert!(results > 0, "{profile}");
    }
}

#[test]
fn a_cpuprofile_that_is_cut_among_its_times_keeps_every_sample() {
    let folder = recorded();
    let text = folder.text("node.cpuprofile");
    let whole = folder.stackmill("fold node.cpuprofile --weight samples").ok().stacks();
    for len in [text.find("\"timeDeltas\"").unwrap(), text.len() - 100] {
        assert_eq!(stackmill("fold - --weight samples").input(&text[..len]).exits(3).stacks(), whole);
    }
}

#[test]
fn a_bare_array_in_gzip_that_is_cut_is_damage() {
    let events = (0..5000).map(|time| format!("{{\"ph\":\"X\",\"name\":\"a\",\"ts\":{time},\"dur\":1}},\n"));
    let packed = gzip(format!("[{}", String::from_iter(events)).as_bytes());
    let outcome = stackmill("fold -").input(&packed[..packed.len() / 2]).exits(3).says("reading failed");
    assert!(outcome.stacks()["a"] > 1_000_000);
}

#[test]
fn text_after_the_end_and_nuls_within_are_damage() {
    let mut bytes = recorded().read("first.json");
    stackmill("fold -").input([&bytes[..], b"\ndone\n"].concat()).exits(3).says("more text follows");
    let middle = bytes.len() / 2;
    bytes[middle..middle + 64].fill(0);
    stackmill("fold -").input(bytes).exits(3).says("is damaged; reading stopped");
}

#[test]
fn a_bad_line_of_ours_costs_only_itself() {
    let good = r#"{"weight":2,"frames":[{"function":"a","inlined":false}]}"#;
    for bad in [&good[..30], &good[12..], r#"{"weight":-1,"frames":[]}"#, r#"{"weight":1,"frames":[{}]}"#] {
        let outcome = stackmill("fold -").input(format!("{good}\r\n\r\n{bad}\n{good}")).exits(3);
        assert_eq!(outcome.says("line 3: ").text(), "a 4\n", "{bad}");
    }
}
