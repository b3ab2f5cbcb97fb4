//! Input past the limits of docs/limits.md, under a cap of 1 GB.

use stackmill_testkit::{Run, stackmill};

fn capped(input: impl Into<Vec<u8>>) -> Run {
    stackmill("fold -j1 -").confined("true").input(input)
}

/// `start` and then `piece` so many times, as zstd frames.
fn repeated(start: &str, piece: &str, times: usize) -> Vec<u8> {
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    [frame(start), frame(piece).repeat(times)].concat()
}

#[test]
fn each_limit_is_named() {
    let name = "a".repeat(1 << 20);
    let marshal = |rest: &[u8]| [b"\x04\x08{\x08:\x09modei\x00:\x0dintervali\x00:\x06x", rest].concat();
    let cases = [
        (repeated(r#"{"shared":{"stringArray":["#, &format!("\"{name}\","), 3000), "limit of 384 MiB"),
        (
            repeated(r#"{"meta":{"stackwalk":1},"threads":["#, &"{},".repeat(1 << 16), 9000),
            "limit of 384 MiB",
        ),
        (repeated(r#"[{"ph":"X","name":""#, &name, 3000), "limit of 16 MiB"),
        (repeated(r#"[{"ph":"X","args":"#, &"[".repeat(1 << 20), 3000), "limit of 2,097,152 levels"),
        (
            repeated(r#"{"head":{"selfSize":0,"#, &r#""children":[{"#.repeat(1 << 16), 3000),
            "limit of 2,097,152 levels",
        ),
        (repeated(r#"{"meta":{"stackwalk":1},"#, r#""processes":[{"#, 3000), "limit of 16"),
        (marshal(&b"[\x06".repeat(3000)), "64 levels"),
        (marshal(b"\"\x04\xff\xff\xff\x3f"), "128 MiB"),
    ];
    for (input, limit) in cases {
        capped(input).exits(1).says(limit);
    }
}

#[test]
fn a_value_that_is_not_needed_may_have_any_length() {
    let start = r#"[{"ph":"X","name":"a","ts":0,"dur":1,"args":{"snapshot":""#;
    let input = [repeated(start, &"a".repeat(1 << 20), 40), repeated("\"}}]", "", 0)].concat();
    assert_eq!(capped(input).ok().text(), "a 1000\n");
}

#[test]
fn a_nested_tree_may_be_as_deep_as_any_stack() {
    let node = r#"{"callFrame":{"functionName":"f"},"selfSize":0,"children":["#;
    let leaf = r#"{"callFrame":{"functionName":"g"},"selfSize":8}"#;
    let profile = format!("{{\"head\":{}{leaf}{}}}", node.repeat(50_000), "]}".repeat(50_000));
    assert_eq!(capped(profile).ok().text(), format!("{}g 8\n", "f;".repeat(50_000)));
}
