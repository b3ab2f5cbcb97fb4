//! The logs of real runtimes, collectors and tracers, against what their programs noted while they ran.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use stackmill_testkit::{stackmill, testdata};

const NANOSECONDS_PER_MS: u64 = 1_000_000;

fn expectations() -> BTreeMap<String, Value> {
    serde_json::from_slice(&fs::read(testdata("service-logs/expected.json")).unwrap()).unwrap()
}

/// Checks each log that has entries under `key`, and reports all that fail at once.
fn check_all(key: &str, options: fn(&Value) -> &str, check: fn(&[Value], &[Value]) -> Result<(), String>) {
    let (mut checked, mut failures) = (0, Vec::new());
    for (file, log) in expectations() {
        let Some(expected) = log[key].as_array() else { continue };
        let command = format!("fold --format jsonl {}", options(&log));
        let outcome = stackmill(&command).arg(testdata("service-logs").join(&file)).run();
        let samples = outcome.json_lines();
        let warns =
            outcome.stderr.lines().any(|line| line.starts_with("warning") && !line.contains("no names for"));
        let result = if outcome.code == Some(0) && !warns {
            check(expected, &samples).and_then(|()| check_labels(&log["labels"], &samples))
        } else {
            Err(format!("exit {:?}: {}", outcome.code, outcome.stderr))
        };
        failures.extend(result.err().map(|failure| format!("{file}: {failure}")));
        checked += 1;
    }
    assert!(checked > 0 && failures.is_empty(), "{}", failures.join("\n\n"));
}

fn check_labels(labels: &Value, samples: &[Value]) -> Result<(), String> {
    for (key, value) in labels.as_object().into_iter().flatten() {
        if let Some(sample) = samples.iter().find(|sample| sample["labels"][key] != *value) {
            return Err(format!("{key} is not {value} in {sample}"));
        }
    }
    Ok(())
}

/// The program's own functions in a sample, root first, without their classes, packages and parameters.
fn own_functions(sample: &Value) -> String {
    let names = sample["frames"].as_array().unwrap().iter().rev().filter_map(|frame| {
        // Rust and Go name a closure after the function that it stands in.
        let name = frame["function"]
            .as_str()
            .filter(|name| !name.contains("{{closure}}") && !name.contains(".gowrap"))?;
        let mut words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.find(|word| word.contains("Tile") || word.contains("_tile"))
    });
    Vec::from_iter(names).join(";")
}

fn weight(sample: &Value) -> u64 {
    sample["weight"].as_u64().unwrap()
}

/// An entry's `null` is a value that is not known.
fn agrees(expected: &Value, found: &Value) -> bool {
    expected.is_null() || expected == found
}

fn describe(samples: &[Value]) -> String {
    let line = |sample| {
        format!("\n  {} {} {} {}", own_functions(sample), weight(sample), sample["comm"], sample["labels"])
    };
    samples.iter().map(line).collect()
}

fn check_errors(errors: &[Value], samples: &[Value]) -> Result<(), String> {
    for error in errors {
        // An error outside a chain is its own root cause.
        let cause = if error["cause"].is_null() { &error["exception"] } else { &error["cause"] };
        let matching = Vec::from_iter(samples.iter().filter(|sample| {
            error["functions"] == own_functions(sample)
                && agrees(&error["exception"], &sample["labels"]["exception"])
                && agrees(cause, &sample["labels"]["cause"])
        }));
        if error["count"] != matching.iter().copied().map(weight).sum::<u64>() {
            return Err(format!("expected {error} among{}", describe(samples)));
        }
        if let (Some(first), Some(last)) = (error["first_unix_ms"].as_u64(), error["last_unix_ms"].as_u64()) {
            let dates = Vec::from_iter(matching.iter().map(|sample| sample["unix_ns"].as_u64()));
            if !dates
                .iter()
                .all(|date| date.is_some_and(|ns| (first..=last).contains(&(ns / NANOSECONDS_PER_MS))))
            {
                return Err(format!("expected {error}, but the dates are {dates:?}"));
            }
        }
    }
    let total: u64 = errors.iter().filter_map(|error| error["count"].as_u64()).sum();
    if samples.iter().map(weight).sum::<u64>() != total {
        return Err(format!("expected {total} errors, not{}", describe(samples)));
    }
    Ok(())
}

fn check_threads(threads: &[Value], samples: &[Value]) -> Result<(), String> {
    let mut unmatched = Vec::from_iter(samples.iter().filter(|sample| !own_functions(sample).is_empty()));
    for thread in threads {
        let place = unmatched.iter().position(|sample| {
            thread["functions"] == own_functions(sample)
                && weight(sample) == 1
                && agrees(&thread["name"], &sample["comm"])
                && agrees(&thread["state"], &sample["labels"]["state"])
        });
        unmatched.remove(place.ok_or_else(|| format!("expected {thread} among{}", describe(samples)))?);
    }
    unmatched.first().map_or(Ok(()), |sample| Err(format!("the program has no thread like {sample}")))
}

fn check_stacks(stacks: &[Value], samples: &[Value]) -> Result<(), String> {
    let total: u64 = samples.iter().map(weight).sum();
    let weight_of = |stack: &Value| -> u64 {
        samples.iter().filter(|sample| stack["functions"] == own_functions(sample)).map(weight).sum()
    };
    // A sampling tracer also catches the program while it waits to begin.
    let is_right = |stack: &Value| match stack["count"].as_u64() {
        Some(count) => weight_of(stack) == count && stacks.iter().map(weight_of).sum::<u64>() == total,
        None => 2 * weight_of(stack) > total,
    };
    match stacks.iter().find(|stack| !is_right(stack)) {
        Some(stack) => Err(format!("expected {stack} among{}", describe(samples))),
        None => Ok(()),
    }
}

#[test]
fn every_error_is_one_sample_with_its_root_cause_and_its_date() {
    check_all("errors", |_| "", check_errors);
}

#[test]
fn every_thread_of_a_dump_is_one_sample_with_its_state() {
    check_all("threads", |log| if log["errors"].is_null() { "" } else { "--event threads" }, check_threads);
}

#[test]
fn tracers_give_the_calls_that_the_program_made() {
    check_all("stacks", |_| "", check_stacks);
}

#[test]
fn every_log_has_expectations() {
    let expectations = expectations();
    for folder in ["recorded", "written"] {
        for entry in fs::read_dir(testdata("service-logs").join(folder)).unwrap() {
            let file = format!("{folder}/{}", entry.unwrap().file_name().display());
            assert!(
                ["errors", "threads", "stacks"].iter().any(|key| expectations[&file][key].is_array()),
                "{file}"
            );
        }
    }
}
