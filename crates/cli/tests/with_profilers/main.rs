//! Files that the JDK, heaptrack, massif, gperftools, jemalloc and Go have just written.

use std::process::{Command, Stdio};

use stackmill_testkit::profilers::{
    assert_stacks, check_go, check_heaptrack, check_jfr, check_massif, check_native_totals, total,
};
use stackmill_testkit::{Folder, Running, files_under, output_of, testdata, wait_until};

#[test]
fn fresh_files_agree_with_their_own_tools_and_with_the_programs() {
    let folder = Folder::empty();
    output_of(Command::new(testdata("profilers/record.sh")).arg(folder.root()));
    check_jfr(&folder);
    check_heaptrack(&folder);
    check_massif(&folder);
    check_go(&folder);
    check_native_totals(&folder);

    // These hold only addresses, and get their names from the program.
    assert_stacks(&folder, "gperftools.heap", &[("main;leak;fill", 600_000)]);
    let calls = [
        ("main;cache;fill", 100),
        ("main;churn", 1000),
        ("main;descend", 1),
        ("main;leak;fill", 30),
        ("main;spike", 1),
    ];
    assert_stacks(&folder, "jemalloc.heap --event alloc --weight samples", &calls);
    assert!(
        folder
            .stackmill("fold gperftools.heap --lines")
            .ok()
            .text()
            .contains("leak (heap.c:37);fill (heap.c:17)")
    );
    let [heavy, light] =
        ["heavy", "light"].map(|name| total(&folder, &format!("gperftools.cpu --focus ^{name}$")));
    assert!(light > 0 && (2 * light..=5 * light).contains(&heavy), "{heavy} {light}");
}

#[test]
fn a_sample_of_the_jdk_weighs_the_period_of_its_time() {
    let folder = Folder::empty().with_fixture("Periods.java", "profilers/Periods.java");
    folder.sh("javac Periods.java && java Periods && cat changed.jfr unstated.jfr >joined.jfr");
    for (function, period) in [("often", 10_000_000), ("seldom", 50_000_000)] {
        let [time, samples] = ["", "--weight samples"]
            .map(|weight| total(&folder, &format!("changed.jfr --focus {function} {weight}")));
        // One sample can fall between the change and the event that tells of it.
        assert!(
            samples > 2 && time.abs_diff(samples * period) <= 40_000_000,
            "{function}: {time} for {samples}"
        );
    }
    folder.stackmill("fold joined.jfr").ok().says("state no period");
}

#[test]
fn callgrinds_profile_is_converted_by_the_command_that_the_message_gives() {
    let folder = Folder::empty().with_fixture("heap.c", "profilers/heap.c");
    folder.sh("gcc -g heap.c -o heap; valgrind -q --tool=callgrind --callgrind-out-file=FILE ./heap");
    let message = folder.stackmill("fold FILE").exits(1).stderr;
    folder.sh(&format!("{} >folded", message.split('`').nth(1).unwrap()));
    assert!(folder.text("FILE").contains(&format!("\nsummary: {}\n", total(&folder, "folded"))));
}

#[test]
fn tail_on_a_running_jvm_gives_what_the_jvm_saves_at_its_end() {
    let folder = Folder::empty()
        .with_fixture("Shop.java", "profilers/Shop.java")
        .with_fixture("shop.jfc", "profilers/shop.jfc");
    folder.sh("javac -encoding UTF-8 Shop.java");
    let mut java = Command::new("java");
    java.args([
        "-XX:FlightRecorderOptions:repository=repository",
        "-XX:StartFlightRecording=settings=shop.jfc,filename=all.jfr",
    ]);
    let mut jvm = Running(
        java.args(["Shop", "6000"]).current_dir(folder.root()).stdout(Stdio::null()).spawn().unwrap(),
    );
    wait_until(|| !files_under(&folder.path("repository")).is_empty());
    let chunk = files_under(&folder.path("repository")).remove(0);
    let tail = folder.start_tail(&format!("{} --window 500ms --idle-exit 10s", chunk.display()));
    wait_until(|| !folder.windows().is_empty());
    assert_eq!(jvm.0.try_wait().unwrap(), None, "no window came while the JVM ran");
    jvm.succeeds();
    tail.succeeds();
    assert_eq!(folder.sum_of_windows(), folder.stackmill("fold all.jfr").ok().stacks());
}
