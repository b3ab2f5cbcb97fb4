//! What holds for the files of `testdata/json/record.sh`, whenever they were recorded.

use serde_json::Value;
use stackmill_testkit::{Folder, Stacks, weight_under};

pub fn stacks_of(folder: &Folder, words: &str) -> Stacks {
    folder.stackmill(&format!("fold {words}")).ok().stacks()
}

/// Stacks that another program has counted.
pub fn counted(folder: &Folder, name: &str) -> Stacks {
    let entry =
        |line: &str| line.rsplit_once(' ').map(|(stack, count)| (stack.to_owned(), count.parse().unwrap()));
    folder.text(name).lines().filter_map(entry).collect()
}

pub fn check_node(folder: &Folder) {
    for (profile, choice) in [("node.cpuprofile", ""), ("node-timeline.json", "--where profile=0x1")] {
        let mut expected = counted(folder, &format!("{profile}.txt"));
        let idle = expected.remove("(idle)").unwrap();
        assert_eq!(stacks_of(folder, &format!("{profile} {choice} --by none --weight samples")), expected);
        let idle_stacks =
            stacks_of(folder, &format!("{profile} {choice} --by none --weight samples --event idle"));
        assert_eq!(idle_stacks, Stacks::from([("(idle)".to_owned(), idle)]));
    }
    folder.stackmill("fold node-timeline.json").ok().says("its time counts twice");

    // The program spins for 150 ms by the clock, and one gap between samples lies at each end of that.
    let time = stacks_of(folder, "node.cpuprofile --event cpu --lines");
    let heavy = weight_under(&time, "main (known.js:35);heavy (known.js:12)");
    assert!((100_000_000..1_500_000_000).contains(&heavy), "{time:?}");
    let truncated = stacks_of(folder, "node.cpuprofile --where stack=truncated");
    assert!(!truncated.is_empty() && truncated.keys().all(|stack| stack.contains(&"descend;".repeat(200))));
    assert!(
        !stacks_of(folder, "node.cpuprofile --where stack=complete")
            .keys()
            .any(|stack| stack.starts_with("descend"))
    );

    let heap = stacks_of(folder, "node.heapprofile --event heap");
    assert_eq!(heap, counted(folder, "node.heapprofile.txt"));
    assert!(weight_under(&heap, "main;hoard") > 1_500_000, "{heap:?}");
}

/// clang's own total of a kind of span, in nanoseconds.
fn clang_total(trace: &Value, span: &str) -> u64 {
    let mut events = trace["traceEvents"].as_array().unwrap().iter();
    events.find(|event| event["name"] == format!("Total {span}")).unwrap()["dur"].as_u64().unwrap() * 1000
}

pub fn check_clang(folder: &Folder) {
    let traces = [folder.json("first.json"), folder.json("second.json")];
    let build =
        Folder::of(&["first.json", "second.json"].map(|name| (format!("build/{name}"), folder.read(name))));
    build.write(
        "build/compile_commands.json",
        r#"[{"directory": "/src", "file": "first.cpp", "command": "c++"}]"#,
    );
    let stacks = build.stackmill("batch build --event wall -o -").ok().stacks();
    for span in ["ExecuteCompiler", "Frontend", "Backend", "InstantiateClass"] {
        // clang rounds each span to microseconds, and its totals only once.
        let total: u64 = traces.iter().map(|trace| clang_total(trace, span)).sum();
        assert!(weight_under(&stacks, span).abs_diff(total) <= 6000, "{span}: {total} in {stacks:?}");
    }
    assert_eq!(weight_under(&stacks, "ExecuteCompiler"), stacks.values().sum::<u64>());
    for nesting in ["InstantiateClass Sum<3>;InstantiateClass Sum<2>", "second;InstantiateClass Sum<2>"] {
        assert!(weight_under(&stacks, nesting) > 0, "{nesting}");
    }

    let samples = folder.stackmill("fold first.json --format jsonl").ok().json_lines();
    let date =
        traces[0]["beginningOfTime"].as_u64().unwrap() * 1000 + samples[0]["time_ns"].as_u64().unwrap();
    assert_eq!(
        (&samples[0]["unix_ns"], &samples[0]["labels"]["span"]),
        (&date.into(), &"ExecuteCompiler".into())
    );
}

pub fn check_python(folder: &Folder) {
    let log = folder.text("python-speedscope.log");
    let samples: u64 = log.split("Samples: ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    let sampled = stacks_of(folder, "python-speedscope.json --event cpu");
    assert_eq!(sampled.values().sum::<u64>(), samples * 10_000_000);
    assert!(
        weight_under(&sampled, "helper;") > 0
            && weight_under(&sampled, "helper;") >= weight_under(&sampled, "assist")
    );

    for profile in ["python-speedscope.json", "python-chrometrace.json"] {
        let stacks = stacks_of(folder, &format!("{profile} --by none"));
        let [heavy, light, assist] =
            ["<module>;main;heavy;spin", "<module>;main;light;spin", "run;assist;spin"]
                .map(|frames| weight_under(&stacks, frames));
        assert!(heavy > 200_000_000 && light > 0 && assist > 0, "{stacks:?}");
        assert_eq!(weight_under(&stacks, "spin"), heavy + light + assist);
        let lines = stacks_of(folder, &format!("{profile} --lines"));
        assert!(weight_under(&lines, "main (known.py:26);heavy (known.py:14)") > 0, "{lines:?}");
        let threads = stacks_of(folder, &format!("{profile} --by tid --focus ^spin$"));
        let threads =
            std::collections::BTreeSet::from_iter(threads.keys().map(|stack| stack.split(';').next()));
        assert_eq!(threads.len(), 2);
    }
}

pub fn check_ruby(folder: &Folder) {
    let expected = counted(folder, "ruby.txt");
    assert!(weight_under(&expected, "Object#heavy;Object#spin") > 0);
    for profile in ["ruby.dump", "ruby.json"] {
        let time = stacks_of(folder, &format!("{profile} --event cpu --where service=shop --where build=7"));
        assert_eq!(time, expected.iter().map(|(stack, count)| (stack.clone(), count * 4_000_000)).collect());
    }
    let flat = folder.stackmill("fold ruby-flat.dump --event alloc --where stack=truncated").ok();
    assert_eq!(flat.says("only with `raw: true`").stacks()["Class#new"], 100);
}
