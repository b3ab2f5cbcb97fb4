//! pprof's older formats.

use stackmill_testkit::profilers::{check_go, check_native_totals, recorded};
use stackmill_testkit::{Folder, stackmill, testdata};

use crate::{is_part_of, stacks};

const NAMES: &str = "\n 0x01 shop.Till.load (Till.java:4)\n 0x02 read (/lib/libc.so.6)\n 0x03 shop.Till.main (Till.java:-1)\n";
const MAP: &str = "1000-2000 r-xp 00000000 00:00 0 /none/app\n2000-3000 r-xp 00000000 00:00 0 /none/libpthread.so.0\n\
                   3000-4000 r-xp 00000000 00:00 0 /none/libjemalloc.so.2\n";

/// A CPU profile with a period of 1 ms, whose records are a count and a stack.
fn cpu_profile(word: fn(u64) -> Vec<u8>, is_java: bool, records: &[(u64, &[u64])], text: &str) -> Vec<u8> {
    let mut words = vec![0, 3, is_java.into(), 1000, 0];
    for (count, stack) in records.iter().chain(&[(0, &[0][..])]) {
        words.extend([&[*count, stack.len() as u64], *stack].concat());
    }
    words.into_iter().flat_map(word).chain(text.bytes()).collect()
}

fn little(word: u64) -> Vec<u8> {
    word.to_le_bytes().to_vec()
}

#[test]
fn gos_texts_agree_with_its_pprof_files() {
    check_go(&recorded());
}

#[test]
fn gperftools_and_jemalloc_have_the_programs_totals() {
    check_native_totals(&recorded());
}

#[test]
fn a_cpu_profile_is_read_in_every_word_size_and_byte_order() {
    let layouts: [fn(u64) -> Vec<u8>; 4] = [
        little,
        |word| word.to_be_bytes().to_vec(),
        |word| (word as u32).to_le_bytes().to_vec(),
        |word| (word as u32).to_be_bytes().to_vec(),
    ];
    for word in layouts {
        let bytes = cpu_profile(word, true, &[(0, &[2]), (2, &[1, 3]), (1, &[2, 3]), (3, &[1, 3])], NAMES);
        let expected =
            stacks(&[("shop.Till.main;read", 1_000_000), ("shop.Till.main;shop.Till.load", 5_000_000)]);
        assert_eq!(stackmill("fold -").input(&bytes[..]).ok().stacks(), expected);
        assert_eq!(Folder::empty().with("file", bytes).stackmill("fold file").ok().stacks(), expected);
    }
}

#[test]
fn a_shared_second_frame_goes_only_if_it_is_the_signal_handlers() {
    let fold = |second| {
        let bytes = cpu_profile(
            little,
            false,
            &[(1, &[0x1010, second, 0x1030]), (1, &[0x1011, second, 0x1030])],
            MAP,
        );
        stackmill("fold - --addrs --weight samples").input(bytes).ok().text()
    };
    assert_eq!(fold(0x2020), "app+0x30;app+0x10 1\napp+0x30;app+0x11 1\n");
    assert_eq!(fold(0x1020), "app+0x30;app+0x20;app+0x10 1\napp+0x30;app+0x20;app+0x11 1\n");
}

/// One sampled block of the rate's size stands for 1 / (1 - 1 / e) of them, which is 1.5819767.
#[test]
fn each_text_is_scaled_by_its_own_rule() {
    let heap = |kind| {
        format!(
            "heap profile: 1: 1000 [1: 1000] @ {kind}\n1: 1000 [1: 1000] @ 0x1010\nMAPPED_LIBRARIES:\n{MAP}"
        )
    };
    let waits = |title, delay| {
        format!("--- {title}\ncycles/second=2000000000\nsampling period=5\n{delay} 10 @ 0x1010\n")
    };
    let java = |title, rest| format!("--- {title} 1 ---\nformat = java\n{rest} @ 0x01 0x03\n{NAMES}");
    let cases = [
        (heap("heap_v2/1000"), 1581),
        (heap("heap/2000"), 1581),
        (heap("heapprofile"), 1000),
        (heap("growthz"), 1000),
        (java("heapz", "resolution = bytes\n 524288 1"), 829_411),
        (java("contentionz", "resolution = microseconds\nsampling period = 100\n 3 1"), 300_000),
        (waits("contentionz 1 ---", 1000), 2500),
        (waits("mutex:", 1002), 2505),
        // A newer Go has multiplied by the period already.
        (waits("mutex:", 1000), 500),
    ];
    for (text, expected) in cases {
        assert_eq!(stackmill("report - --json").input(&*text).ok().json()["total"], expected, "{text}");
    }
}

#[test]
fn jemallocs_threads_share_a_stack_which_starts_outside_the_allocator() {
    let text = format!(
        "heap_v2/1\n  t*: 3: 300 [0: 0]\n  t0: 1: 100 [0: 0] main\n  t7: 2: 200 [0: 0] pool\n\
         @ 0x3010 0x3020 0x1010\n  t*: 3: 300 [0: 0]\n  t0: 1: 100 [0: 0]\n  t7: 2: 200 [0: 0]\n\nMAPPED_LIBRARIES:\n{MAP}"
    );
    let outcome = stackmill("fold - --by comm,thread").input(text).ok();
    assert_eq!(outcome.stacks(), stacks(&[("main;0;[app]", 100), ("pool;7;[app]", 200)]));
}

#[test]
fn a_thread_can_repeat_the_stack_before_it() {
    let text = "--- threadz 1 ---\n\n--- Thread 7f01 (name: main/10) stack: ---\n  PC:  0x1010: wait\n  0x1020: main\n  \
                creator: 0x1030\n--- Thread 7f02 (name: pool/11) stack: ---\n  [same as previous thread]\n\
                --- Memory map: ---\n  bin=/none\n  1000-2000: $bin/app (@100) abcd\n";
    let outcome = stackmill("fold - --addrs").input(text).ok().says("/none/app");
    assert_eq!(outcome.stacks(), stacks(&[("main;app+0x120;app+0x110", 1), ("pool;app+0x120;app+0x110", 1)]));
}

#[test]
fn a_text_reads_the_same_however_it_was_saved() {
    let text = recorded().text("go-block.txt");
    let expected = stackmill("fold -").input(&*text).ok().stacks();
    let variants = [
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        format!("$ curl -i localhost/debug/pprof/block?debug=1\nHTTP/1.1 200 OK\n\n{text}"),
        text.replace('\n', "\n\n"),
        text.replace("\n\n", "\n"),
        text.replace('\t', "    "),
        text.trim_end().to_owned(),
    ];
    for variant in variants {
        assert_eq!(stackmill("fold -").input(&*variant).ok().stacks(), expected, "{variant}");
    }
}

#[test]
fn a_log_that_holds_a_profile_stays_a_log() {
    let log = std::fs::read_to_string(testdata("logs/recorded/traceback.txt")).unwrap();
    let format = |text: String| stackmill("info - --json").input(text).ok().json()["format"].clone();
    let profile = recorded().text("go-mutex.txt");
    assert_eq!(format(format!("{log}{profile}")), format(log.clone()));
    assert_eq!(format(format!("starting\n{profile}{log}")), format(log.clone()));
    assert_eq!(format(format!("cpu profile: total 3\n{log}")), format(log));
}

#[test]
fn a_cut_profile_gives_its_whole_records() {
    let folder = recorded();
    let text = folder.text("go-heap.txt");
    let whole = folder.stackmill("fold go-heap.txt").ok().stacks();
    let (first_end, last_start) = (text.find("\n\n").unwrap() + 2, text.find("main.discard").unwrap());
    for len in (first_end..last_start).step_by(37).filter(|&len| !text[..len].ends_with("\n\n")) {
        let outcome = stackmill("fold -").input(&text[..len]).exits(3);
        assert!(is_part_of(&outcome.stacks(), &whole), "{len}");
    }
    for (file, len) in [("gperftools.cpu", 500), ("gperftools.heap", 400), ("jemalloc.heap", 700)] {
        let outcome = stackmill("fold -").input(&folder.read(file)[..len]).exits(3).says("cut off");
        assert!(!outcome.stacks().is_empty());
    }
    let jemalloc = folder.text("jemalloc.heap");
    let after = |words: &str| {
        let at = jemalloc.find(words).unwrap();
        &jemalloc[..=at + jemalloc[at..].find('\n').unwrap()]
    };
    stackmill("fold -").input(after("@ 0x")).exits(1).says("lacks its end");
    stackmill("fold -").input(after("MAPPED_LIBRARIES")).exits(3).says("before its memory map");
    let java = format!("--- heapz 1 ---\nformat = java\n8 1 @ 0x01 0x03\n{}", &NAMES[..35]);
    stackmill("fold -").input(java).exits(3).says("table of names");
}

#[test]
fn a_stack_over_the_limit_is_refused() {
    let text = format!("x profile: total 2\n1 @ 0x1\n1 @{}\n", " 0x1".repeat((1 << 20) + 1));
    stackmill("fold -").input(text).exits(3).says("limit of 1,048,576 frames");
    let words = [0, 3, 0, 1000, 0, 1, 1, 7, 1, 1 << 40];
    stackmill("fold -").input(words.map(little).concat()).exits(3).says("limit of 1,048,576 frames");
}

#[test]
fn a_mutex_profile_that_may_only_seem_scaled_is_told_of() {
    for (cycles, is_in_doubt) in [(300, true), (301, false)] {
        let text = format!("--- mutex:\ncycles/second=1000\nsampling period=3\n{cycles} 6 @ 0x10 0x20\n");
        assert_eq!(stackmill("fold -").input(text).ok().stderr.contains("too few to show"), is_in_doubt);
    }
}
