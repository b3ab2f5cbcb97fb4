//! Telling logs from other text, and finding stacks among it.

use stackmill_testkit::stackmill;

use crate::fixtures::{FIXTURES, log};

#[test]
fn other_text_is_refused_with_what_it_looks_like() {
    let scrambled = |len: u32, alphabet: u32, first: u8| -> Vec<u8> {
        (1..len)
            .map(|n| first + ((n.wrapping_mul(n).wrapping_mul(2_654_435_761) >> 13) % alphabet) as u8)
            .collect()
    };
    let cases: [Vec<u8>; 9] = [
        "It was late; nobody came.\nThe meeting moved to room 12\nWe met again in 2026\n".into(),
        "The release took 1.5: too long, and version 2.0: never.\n".into(),
        "name,age\nAda,36\nAlan,41\n".into(),
        "{\"level\": \"info\", \"took\": 12}\n".into(),
        "int main(void) {\n    int a = 1; return 0;\n}\n".into(),
        "2026-01-05 10:00:01.123456: served / in 12\n2026-01-05 10:00:02.123456: served /a in 7\n".into(),
        scrambled(5000, 256, 0),
        scrambled(5000, 117, b'\n'),
        scrambled(300_000, 26, b'a'),
    ];
    for text in cases {
        let outcome = stackmill("fold -").input(&*text).run();
        assert_eq!(outcome.code, Some(1), "{}: {}", String::from_utf8_lossy(&text[..20]), outcome.stderr);
        assert!(outcome.stdout.is_empty());
        outcome.says("no known format: it ");
    }
    for (start, words) in [
        (
            &b"It was late; nobody came.\n"[..],
            "begins with `It was late; nobody came.`; if it does hold stacks",
        ),
        (b"<!DOCTYPE HTML>\n<title>404</title>\n", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "perf record"),
        (b"\x01\x02\0\x03", "the bytes 01 02 00 03"),
    ] {
        stackmill("fold -").input(start).exits(1).says(words);
    }
    let help = stackmill("fold --help").ok().text();
    assert!(FIXTURES.iter().all(|fixture| help.contains(fixture.format)), "{help}");
}

#[test]
fn a_log_of_another_format_than_was_asked_for_is_no_result() {
    for format in ["jstack", "go", "python", "valgrind", "perf-script", "ghcprof", "sample", "vtune"] {
        let outcome =
            stackmill(&format!("fold - --input-format {format}")).input(log("written/folded.txt")).run();
        assert_eq!(outcome.code, Some(1), "{format}: {}", outcome.stderr);
    }
}

#[test]
fn a_dump_is_found_megabytes_into_a_services_log() {
    let chatter = format!("2026-01-05 10:00:01.123 INFO [http-7] served /{} in 12 ms\n", "a".repeat(200));
    for file in ["recorded/jstack.txt", "recorded/go.txt"] {
        let fixture = FIXTURES.iter().find(|fixture| fixture.file == file).unwrap();
        let text = [chatter.repeat(8500), log(file), chatter.repeat(10)].concat();
        assert_eq!(fixture.fold().input(text).ok().stacks(), fixture.stacks(), "{file}");
    }
}
