//! Profiles as users save them, and JSON that is no profile.

use stackmill_testkit::packing::gzip;
use stackmill_testkit::{Folder, stackmill};

use crate::{PROFILES, recorded};

#[test]
fn the_way_in_which_a_profile_was_saved_changes_nothing() {
    let folder = recorded();
    for (profile, _) in PROFILES.into_iter().filter(|(profile, _)| !profile.ends_with(".dump")) {
        let expected = folder.stackmill(&format!("fold {profile}")).ok().stacks();
        // This also sorts the keys.
        let pretty = format!("{:#}\n\n", folder.json(profile)).replace('\n', "\r\n");
        let utf16 =
            format!("\u{feff}{}", folder.text(profile)).encode_utf16().flat_map(u16::to_le_bytes).collect();
        let banner = format!("\u{feff}\n[INFO] Saved the profile:\n{}", folder.text(profile));
        for saved in [gzip(pretty.as_bytes()), utf16, banner.into_bytes()] {
            folder.write("saved.txt", saved);
            assert_eq!(folder.stackmill("fold saved.txt").ok().stacks(), expected, "{profile}");
        }
    }
}

#[test]
fn a_log_that_mentions_our_keys_is_no_profile() {
    let lines = [
        r#"{"level":30,"msg":"{\"nodes\":[{\"callFrame\":{}}]} \"traceEvents\":[{\"ph\":\"X\"}]"}"#,
        r#"{"level":30,"profile":{"nodes":["a"]},"meta":{"version":3},"threads":[{"name":"a"}],"head":"abc"}"#,
        r#"{"level":30,"weight":5,"frames":[]}"#,
        r#"{"level":30,"weight":5,"frames":[{"function":"a"}]}"#,
        r#"{"level":30,"request":{"traceEvents":[{"ph":"X"}]}}"#,
        r#"{"sample":{"ph":"X"}}"#,
    ];
    let whole = r#"{"level":30,"traceEvents":[{"ph":"X","name":"a","ts":0,"dur":1}]}"#;
    let logs = lines.map(|line| format!("{line}\n")).into_iter().chain([format!("{whole}\n{}\n", lines[0])]);
    for log in logs {
        let folder = Folder::empty().with("in/app.log", &log).with("in/real.folded", "main 1\n");
        folder.stackmill("batch in -o - --manifest manifest").ok();
        assert!(folder.text("manifest").lines().next().unwrap().contains("\"skipped\""), "{log}");
    }
}

#[test]
fn a_profile_without_samples_is_still_one() {
    let profiles = [
        r#"{"traceEvents": []}"#,
        r#"{"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}}], "samples": [], "timeDeltas": []}"#,
        r#"{"mode": "cpu", "samples": 0, "gc_samples": 0, "missed_samples": 0, "frames": {}}"#,
    ];
    for profile in profiles {
        assert_eq!(stackmill("fold -").input(profile).ok().says("there are no samples").text(), "");
    }
}

#[test]
fn a_named_format_refuses_what_is_no_json_and_tail_refuses_a_document() {
    stackmill("fold - --input-format cpuprofile").input("main 1\n").exits(1).says("it is no JSON");
    recorded().stackmill("tail python-speedscope.json --idle-exit 1s").exits(1).says("does not grow");
}
