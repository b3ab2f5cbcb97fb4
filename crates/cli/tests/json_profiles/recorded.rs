//! The files that real profilers have written.

use stackmill_testkit::weight_under;

use crate::checks::{check_clang, check_node, check_python, check_ruby, counted, stacks_of};
use crate::{PROFILES, recorded};

#[test]
fn nodes_profiles_and_its_timeline_have_their_own_counts() {
    check_node(&recorded());
}

#[test]
fn a_build_of_clang_has_its_own_totals() {
    check_clang(&recorded());
}

#[test]
fn py_spys_profiles_have_its_count_and_the_programs_calls() {
    check_python(&recorded());
}

#[test]
fn stackprofs_dump_has_the_stacks_that_it_collapses() {
    check_ruby(&recorded());
}

#[test]
fn samplys_addresses_are_named_from_the_binary_as_perf_names_them() {
    let folder = recorded();
    let from_main = |stack: &str| stack[stack.find(";main;").unwrap()..].to_owned();
    let in_main = |stacks: stackmill_testkit::Stacks| {
        Vec::from_iter(
            stacks
                .iter()
                .filter(|(stack, _)| stack.contains(";main;"))
                .map(|(stack, &count)| (from_main(stack), count)),
        )
    };
    let expected = in_main(counted(&folder, "samply.txt"));
    assert_eq!(
        (in_main(stacks_of(&folder, "samply.json --weight samples")), 2),
        (expected.clone(), expected.len())
    );
    assert!(
        weight_under(&stacks_of(&folder, "samply.json --lines"), "heavy (known.c:11);spin (known.c:7)") > 0
    );

    std::fs::remove_file(folder.path("known")).unwrap();
    let bare = folder.stackmill("fold samply.json").ok().says("no names for /tmp/stackmill-json/known");
    assert!(bare.text().contains(";[known];[known];[known] "));
}

#[test]
fn the_cpu_time_of_four_runtimes_adds_up() {
    let folder = recorded().with_fixture("go.pb.gz", "profiles/go-cpu.pb.gz");
    let total = |traces: &str| {
        folder.stackmill(&format!("report {traces} --event cpu --json")).ok().json()["total"]
            .as_u64()
            .unwrap()
    };
    let traces = ["go.pb.gz", "node.cpuprofile", "python-speedscope.json", "ruby.dump"];
    let sum: u64 = traces.map(total).iter().sum();
    assert_eq!(total(&traces.join(" ")), sum);

    // py-spy's event has another name than the others.
    let merged = ["all.parquet", "all.jsonl", "all.speedscope.json", "all.firefox.json"];
    for command in ["fold", "batch"] {
        folder.stackmill(&format!("{command} {} -o {}", traces.join(" "), merged.join(" -o "))).ok();
        assert_eq!(merged.map(total), [sum; 4], "{command}");
    }
}

#[test]
fn sums_are_those_of_the_single_samples_and_times_divide_them() {
    let folder = recorded();
    for (profile, format) in PROFILES {
        assert_eq!(folder.stackmill(&format!("info {profile} --json")).ok().json()["format"], format);
        let whole = stacks_of(&folder, profile);
        // Beside a row for each sample, the decoder cannot sum them itself.
        assert_eq!(stacks_of(&folder, &format!("{profile} -o rows.jsonl -o -")), whole, "{profile}");
        if !folder.text("rows.jsonl").contains("\"time_ns\"") {
            continue;
        }
        let mut parts = stacks_of(&folder, &format!("{profile} --time ..0.004"));
        assert!(parts.values().sum::<u64>() < whole.values().sum(), "{profile}");
        stackmill_testkit::add_stacks(&mut parts, stacks_of(&folder, &format!("{profile} --time 0.004..")));
        assert_eq!(parts, whole, "{profile}");
    }
}

#[test]
fn every_output_and_a_comparison_take_them() {
    let folder = recorded();
    for (profile, _) in PROFILES {
        let endings = ["pb.gz", "jsonl", "parquet", "speedscope.json", "firefox.json"];
        let outputs =
            endings.iter().chain(&["svg", "html", "callgrind"]).map(|ending| format!("-o out.{ending}"));
        let mut expected =
            stacks_of(&folder, &format!("{profile} -o - {}", Vec::from_iter(outputs).join(" ")));
        expected.retain(|_, weight| *weight > 0);
        for ending in endings {
            let mut found = stacks_of(&folder, &format!("out.{ending}"));
            found.retain(|_, weight| *weight > 0);
            assert_eq!(found, expected, "{profile} as {ending}");
        }
        folder.stackmill(&format!("diff {profile} out.parquet --json")).ok();
    }
}
