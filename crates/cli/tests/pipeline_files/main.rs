//! Pipeline files and the library, on a log of three samples whose weights are known.

use std::path::Path;
use std::{fs, io};

use stackmill::{Config, Pipeline, Profile};
use stackmill_testkit::{Folder, stackmill, testdata};

const APP: &str = "my app;main;spin;mix 1000\n";

fn scratch(pipeline: &str) -> Folder {
    let log = "logs/written/perf-script.txt";
    Folder::empty().with_fixture("perf.data", log).with_fixture("stacks.log", log).with("p.toml", pipeline)
}

fn weight(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

#[test]
fn every_example_works() {
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../pipelines")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let folder = scratch(&text);
        fs::create_dir(folder.path("traces")).unwrap();
        for name in ["traces/a", "traces/b"] {
            fs::copy(folder.path("stacks.log"), folder.path(name)).unwrap();
        }
        // A finished recording ends a tail, which a log file would not.
        if text.contains("\"tail\"") {
            fs::copy(testdata("demo/perf.data"), folder.path("perf.data")).unwrap();
        }
        let outcome = folder.stackmill("run p.toml").ok();
        let whole = || weight(&folder.stackmill("fold").ok().text());
        match path.file_name().unwrap().to_str().unwrap() {
            "convert-log.toml" => assert_eq!(weight(&folder.text("stacks.folded")), 1300),
            "follow-recording.toml" => assert_eq!(weight(&outcome.text()), whole()),
            "rolling-windows.toml" => {
                let files = fs::read_dir(folder.path("windows")).unwrap().map(|file| file.unwrap().path());
                let folded = files.filter(|file| file.extension().unwrap() == "folded");
                assert_eq!(
                    folded.map(|file| weight(&fs::read_to_string(file).unwrap())).sum::<u64>(),
                    whole()
                );
            }
            "per-service.toml" => {
                assert_eq!(weight(&folder.stackmill("fold everything.pb.gz").ok().text()), 1300);
                let has = |word| ["java.svg", "app.svg"].map(|name| folder.text(name).contains(word));
                assert_eq!([has("vfs_read"), has("my app")], [[true, false], [false, true]]);
            }
            "nightly-batch.toml" => {
                folder.stackmill("run p.toml").ok().says("2 known from the state");
                let total = |name| weight(&folder.stackmill("fold").arg(name).ok().text());
                assert_eq!(["all.pb.gz", "profiles/a.pb.gz"].map(total), [2600, 1300]);
                assert_eq!(folder.text("manifest.jsonl").lines().count(), 2);
            }
            other => panic!("{other} has no test"),
        }
    }
}

#[test]
fn a_branch_equals_fold_with_the_same_options() {
    for (keys, options) in [
        ("pid = 7", "--pid 7"),
        ("cpu = [0, 1]\nby = ['pid', 'tid']", "--cpu 0,1 --by pid,tid"),
        ("event = 'page-faults'", "--event page-faults"),
        ("time = '0.3..'\nannotate = true", "--time 0.3.. --annotate"),
        ("weight = 'samples'\nhide = 'spin'\nreverse = true", "--weight samples --hide spin --reverse"),
    ] {
        let folder = scratch(&format!("[[branch]]\n{keys}\noutput = ['a.folded', 'a.jsonl']"));
        folder.stackmill("run p.toml").ok();
        folder.stackmill(&format!("fold {options} -o b.folded -o b.jsonl")).ok();
        assert_eq!(folder.text("a.folded"), folder.text("b.folded"), "{keys}");
        assert_eq!(folder.text("a.jsonl"), folder.text("b.jsonl"), "{keys}");
    }
}

#[test]
fn a_branch_of_an_unknown_event_is_an_error() {
    let folder = scratch("[[branch]]\nevent = 'nope'\noutput = 'a.folded'");
    folder.stackmill("run p.toml").exits(2).says("no event `nope`");
    assert!(!folder.path("a.folded").exists());
}

#[test]
fn tail_has_branches_and_takes_seconds() {
    let folder = scratch(
        "command = 'tail'\ninput = '-'\nwindow = 0.5\n[[branch]]\npid = 7\noutput = '{start}.folded'",
    );
    folder.stackmill("run p.toml").input(folder.text("stacks.log")).ok();
    assert_eq!(folder.text("00000000010000000000.folded"), APP);
}

#[test]
fn mistakes_name_their_line() {
    for mistake in ["colour = 1", "focus = '('", "by = 'a=b'", "window = 1", "jobs = 0", "time = 'x'"] {
        scratch(&format!("# A comment\n{mistake}")).stackmill("run p.toml").exits(2).says("line 2");
    }
    scratch("\njobs\u{a0}= 1").stackmill("run p.toml").exits(2).says("line 2").says("no-break space");
}

#[test]
fn check_touches_nothing() {
    let folder = scratch("\u{feff}input = 'missing'\r\noutput = 'a.svg'\r\nstats = 's.json'\r\n");
    folder.stackmill("run --check p.toml").ok();
    assert_eq!(fs::read_dir(folder.root()).unwrap().count(), 3);
}

#[test]
fn a_sink_gets_the_stacks_and_its_error_ends_the_run() {
    let (sender, weights) = std::sync::mpsc::channel();
    let sink = move |profile: &Profile<'_>| {
        profile.for_each_stack(|_, weight| sender.send(weight.as_u64()).map_err(io::Error::other))
    };
    let pipeline = |name| {
        let mut config = Config::new([testdata(name)]);
        // This process has the user's own home.
        config.no_cache = true;
        Pipeline::new(config).unwrap()
    };
    pipeline("logs/written/perf-script.txt").sink(sink).fold().unwrap();
    assert_eq!(weights.iter().flatten().sum::<u64>(), 1300);
    for run in [Pipeline::fold, Pipeline::tail] {
        let failing = pipeline("demo/perf.data").sink(|_: &Profile<'_>| Err(io::Error::other("no room")));
        assert!(run(failing).unwrap_err().to_string().contains("no room"));
    }
}

#[test]
fn a_branch_exports_what_fold_does() {
    let folder = scratch("[[branch]]\noutput = ['a.svg', 'a.pprof']");
    fs::copy(testdata("demo/perf.data"), folder.path("perf.data")).unwrap();
    fs::copy(testdata("demo/demo"), folder.path("demo")).unwrap();
    folder.stackmill("run p.toml").ok();
    folder.stackmill("fold -o b.svg -o b.pprof").ok();
    let bytes = |name| fs::read(folder.path(name)).unwrap();
    assert!(bytes("a.svg") == bytes("b.svg") && bytes("a.pprof") == bytes("b.pprof"));
}

#[test]
fn every_option_is_a_key() {
    let help =
        ["fold --help", "tail --help", "batch --help"].map(|words| stackmill(words).ok().text()).concat();
    let keys = scratch("unknown = 1").stackmill("run p.toml").exits(2).stderr;
    let lines = help
        .lines()
        .map(str::trim_start)
        .filter(|line| line.starts_with('-') && !line.contains("--switch-output"));
    let options = Vec::from_iter(lines.filter_map(|line| line.split_once("--")?.1.split(' ').next()));
    assert!(options.contains(&"idle-exit"));
    for option in options.into_iter().filter(|option| !["help", "quiet"].contains(option)) {
        assert!(keys.contains(&format!("`{option}`")), "{option} is no key");
    }
}
