//! The labels of traces and of their samples.

use stackmill_model::LabelKey;

use crate::support::{decode, fixture, text_fixture};

#[test]
fn a_recording_and_its_text_name_the_host_that_perf_prints() {
    let text = text_fixture("recordings/dated.txt");
    let host = text.lines().find_map(|line| line.strip_prefix("# hostname : ")).unwrap();
    for name in ["recordings/dated.data", "recordings/dated.txt"] {
        let labels = decode(fixture(name)).header.labels;
        assert_eq!(labels.get(&LabelKey::named(b"host")).unwrap().text(), host.as_bytes(), "{name}");
    }
    assert!(decode(fixture("logs/recorded/perf-script.txt")).header.labels.is_empty());
}

#[test]
fn a_java_thread_has_its_state_and_those_of_the_vm_have_none() {
    let dump = decode(fixture("logs/recorded/jstack.txt"));
    let states = dump.values_of("state");
    assert_eq!(states[..3], ["TIMED_WAITING", "RUNNABLE", "WAITING"]);
    assert_eq!(states[11..], ["RUNNABLE", "", ""]);
}

#[test]
fn a_goroutine_has_its_state_without_the_details() {
    assert_eq!(
        decode(fixture("logs/recorded/go.txt")).values_of("state"),
        ["running", "chan receive", "chan receive"]
    );
    let cases = [
        ("goroutine 5 [select, 12 minutes, locked to thread]:", "select"),
        ("goroutine 2 gp=0xc000002700 m=nil [force gc (idle)]:", "force gc (idle)"),
        ("goroutine 7 [sleep labels:{\"job\": \"a\"}]:", "sleep"),
    ];
    for (header, state) in cases {
        assert_eq!(decode(format!("{header}\nmain.main()\n\t./a.go:3 +0x1\n")).values_of("state"), [state]);
    }
}

#[test]
fn a_goroutine_profile_keeps_the_labels_of_each_record() {
    let profile = text_fixture("logs/recorded/go-profile.txt").replacen(
        "\n#",
        "\n# labels: {\"job\":\"sync\", \"user\":\"a\"}\n#",
        1,
    );
    let decoded = decode(profile);
    assert_eq!(decoded.values_of("job"), ["sync", ""]);
    assert_eq!(decoded.values_of("user"), ["a", ""]);
}

#[test]
fn a_traceback_has_the_type_of_its_exception() {
    let group = decode(fixture("logs/recorded/traceback.txt"));
    assert_eq!(
        [group.values_of("exception"), group.values_of("cause")],
        [["ExceptionGroup"], ["ZeroDivisionError"]]
    );
    let cases = [
        ("KeyboardInterrupt", "KeyboardInterrupt"),
        ("json.decoder.JSONDecodeError: Expecting value: line 1", "json.decoder.JSONDecodeError"),
        ("main.<locals>.Refused: no", "main.<locals>.Refused"),
        ("INFO: the next line of the log", ""),
        ("serving on port 80", ""),
    ];
    for (last, exception) in cases {
        let log =
            format!("Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\n{last}\n");
        assert_eq!(decode(log).values_of("exception"), [exception]);
    }
}

#[test]
fn an_error_of_valgrind_has_its_title_without_the_details() {
    assert_eq!(
        decode(fixture("logs/recorded/valgrind.txt")).values_of("exception"),
        ["Invalid read", "", ""]
    );
    let cases = [
        ("Thread 2 worker:\n==7== Invalid write of size 8", "Invalid write"),
        ("2 errors in context 1 of 1:\n==7== Invalid free() / delete / delete[] / realloc()", "Invalid free"),
        (
            "Source and destination overlap in memcpy(0x1ffe, 0x1fff, 4)",
            "Source and destination overlap in memcpy",
        ),
        (
            "Possible data race during read of size 4 at 0x10C by thread #1\n==7== Locks held: none",
            "Possible data race during read",
        ),
    ];
    for (title, exception) in cases {
        assert_eq!(
            decode(format!("==7== {title}\n==7==    at 0x1: main (a.c:1)\n==7== \n")).values_of("exception"),
            [exception]
        );
    }
}
