//! speedscope's sampled and evented profiles.

use serde_json::{Value, json};

use crate::{column, fold};

fn file(profiles: Value) -> Value {
    json!({"profiles": profiles, "shared": {"frames": [{"name": "a", "file": null}, {"name": "b", "file": "/b.py", "line": 3}]}})
}

fn sampled(unit: &str, weights: Value) -> Value {
    json!({"type": "sampled", "name": "one", "unit": unit, "samples": [[0, 1], [], [0]], "weights": weights})
}

fn evented(unit: &str, events: &[(&str, f64, u32)]) -> Value {
    let events = Vec::from_iter(
        events.iter().map(|(kind, at, frame)| json!({"type": kind, "at": at, "frame": frame})),
    );
    json!({"type": "evented", "name": "two", "unit": unit, "events": events})
}

#[test]
fn weights_are_scaled_before_they_are_rounded() {
    let cases = [
        ("seconds", "[unknown] 2000000000\na 1\na;b 10000000\n"),
        ("milliseconds", "[unknown] 2000000\na;b 10000\n"),
        ("none", "[unknown] 2\na 0.000000001\na;b 0.01\n"),
    ];
    for (unit, expected) in cases {
        let text = fold(&file(json!([sampled(unit, json!([0.01, 2, 1e-9]))])), "").ok().text();
        assert_eq!(text.replace("a 0\n", ""), expected, "{unit}");
    }
}

#[test]
fn time_in_which_nothing_is_open_belongs_to_no_stack() {
    let events = [("O", 1.0, 0), ("O", 1.0, 1), ("C", 2.5, 1), ("C", 3.0, 0), ("O", 9.0, 1), ("C", 10.0, 1)];
    let profile = file(json!([evented("microseconds", &events)]));
    assert_eq!(
        fold(&profile, "--lines --event wall").ok().text(),
        "a 500\na;b (b.py:3) 1500\nb (b.py:3) 1000\n"
    );
    assert_eq!(column(fold(&profile, ""), "time_ns"), json!([1000, 2500, 9000]));
    assert_eq!(fold(&file(json!([evented("none", &events)])), "").ok().text(), "a 0.5\na;b 1.5\nb 1\n");
}

#[test]
fn several_profiles_are_threads_and_their_units_never_add_up() {
    let profiles = file(json!([
        sampled("bytes", json!([1, 2, 3])),
        evented("nanoseconds", &[("O", 0.0, 0), ("C", 5.0, 0)])
    ]));
    assert_eq!(fold(&profiles, "").ok().says("others: time").text(), "one;[unknown] 2\none;a 3\none;a;b 1\n");
    assert_eq!(fold(&profiles, "--event time").ok().text(), "two;a 5\n");
}

#[test]
fn what_makes_no_sense_is_damage() {
    let cases = [
        (sampled("none", json!([1, -2, 3])), "weight is negative"),
        (evented("none", &[("O", 0.0, 0), ("C", 5.0, 0), ("O", 4.0, 1), ("C", 6.0, 1)]), "out of order"),
        (evented("none", &[("O", 0.0, 0), ("C", 5.0, 1)]), "not the innermost"),
        (
            evented("none", &[("O", 0.0, 0), ("O", 1.0, 7), ("C", 2.0, 7), ("C", 3.0, 0)]),
            "a frame that is missing",
        ),
    ];
    for (profile, cause) in cases {
        assert!(fold(&file(json!([profile])), "").exits(3).says(cause).text().starts_with("a "), "{cause}");
    }
}
