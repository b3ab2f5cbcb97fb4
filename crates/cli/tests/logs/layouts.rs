//! Layouts of the profilers' texts that other producers, spreadsheets and cuts bring about.

use stackmill_testkit::stackmill;

use crate::fixtures::{FIXTURES, log};

fn fold(text: &str) -> String {
    stackmill("fold -").input(text).ok().text()
}

#[test]
fn tabs_may_part_the_fields_of_a_perf_header() {
    let headers = [
        "Binder 2\t31/35 [001] 7.250000: 40 cpu-clock:",
        "Binder 2\t31/35 [001] 7.250000:\t\t40 cpu-clock:",
        "Binder 2\t31/35\t[001]\t7.250000:\t40\tcpu-clock:\t",
    ];
    for header in headers {
        let text = format!("{header}\n\t      7a10c4f360 draw (/lib/libui.so)\n\n").repeat(2);
        assert_eq!(fold(&text), "Binder 2;draw 80\n", "{header}");
        for sample in stackmill("fold - --format jsonl").input(text).ok().json_lines() {
            let found = ["pid", "tid", "cpu", "time_ns"].map(|key| sample[key].as_u64().unwrap());
            assert_eq!(found, [31, 35, 1, 7_250_000_000], "{header}");
        }
    }
}

#[test]
fn a_log_is_not_perf_script_for_a_line_that_looks_like_it() {
    let chatter = "INFO the layer was sent\n".repeat(20);
    let lines = [
        "the lookup took 0.001250: too slow",
        "the lookup took 0.001250:",
        "worker 7 retry 2 1.5: backoff: doubled",
        "worker 7 1767225600.000125: INFO: sent",
        "1767225600.000125: eth0: link is up",
        "200 GET /layers (12 ms)",
        "404 missing (/layers/night)",
        "    12 layers (cached)",
        "INFO 7 http: 200 GET /layers (12 ms)",
    ];
    for line in lines {
        for text in [
            format!("{line}\n{chatter}"),
            format!("{chatter}{line}\n"),
            format!("{chatter}{line}\n").repeat(3),
        ] {
            let outcome = stackmill("fold -").input(text).run();
            assert_eq!((outcome.code, outcome.text()), (Some(1), String::new()), "{line}");
        }
    }
    for line in &lines[3..] {
        let outcome = stackmill("fold -").input(format!("{line}\n").repeat(20)).run();
        assert_eq!((outcome.code, outcome.text()), (Some(1), String::new()), "only {line}");
    }
}

#[test]
fn perf_script_is_recognised_with_few_fields_and_under_a_banner() {
    let cases = [
        ("             app     7   454.247141: \n", "app;[unknown] 2\n"),
        ("  454.247141: \n", "[unknown] 2\n"),
        ("  454.247141: prev_comm=app prev_pid=7\n", "[unknown] 2\n"),
        ("             app   454.247141: prev_comm=app prev_pid=7\n", "app;[unknown] 2\n"),
        ("app 7 [001] 1767225600.000125: sched:sched_switch: prev_comm=app\n", "app;[unknown] 2\n"),
        ("app 7 454.247141: 3 cycles: 401000 spin (/app)\n", "app;spin 6\n"),
        ("app 7 454.247141: 3 cycles:\n\n", "app;[unknown] 6\n"),
        ("app \n\t            123e spin\n\n", "app;spin 2\n"),
        ("app 7 cycles:\n    123e spin (/app)\n\n", "app;spin 2\n"),
    ];
    for (sample, expected) in cases {
        for banner in ["", "$ perf script\nWarning:\nProcessed 9 events and lost 1 chunks!\n\n"] {
            assert_eq!(fold(&format!("{banner}{sample}{sample}")), expected, "{banner}{sample}");
        }
    }
}

#[test]
fn a_log_is_not_folded_text_for_a_last_line_that_ends_in_a_number() {
    let chatter = "INFO the layer was sent\n".repeat(20);
    let logs = [
        format!("{chatter}INFO done; layers sent 12\n"),
        format!("{chatter}retries 3\n"),
        "<3>app[0] failed: see Layers.cs:line 11\n".to_owned(),
        "KeyError: 1\n".to_owned(),
    ];
    for text in logs {
        assert_eq!(stackmill("fold -").input(text).exits(1).text(), "");
    }
    assert_eq!(fold(&format!("{chatter}main;draw 12\n")), "main;draw 12\n");
    assert_eq!(fold("Stacks of the last run\n\nmain 12\n"), "main 12\n");
}

#[test]
fn a_row_without_a_name_gives_its_callees_to_no_other() {
    let text = "Function Stack,CPU Time:Self,Module\nTotal,0,\n main,1,app\n ,2,app\n  read,3,c\n";
    assert_eq!(stackmill("fold -").input(text).exits(3).says("line 4:").text(), "main 1000000000\n");
}

#[test]
fn a_folded_stack_may_end_in_a_semicolon() {
    let text = "main (a.c);store (a.c); 4\nmain (a.c);store (a.c);grow (a.c); 2\nmain (a.c);store (a.c) 1\nmain (a.c);; 3\n";
    assert_eq!(fold(text), "main (a.c) 3\nmain (a.c);store (a.c) 5\nmain (a.c);store (a.c);grow (a.c) 2\n");
}

#[test]
fn a_call_graph_that_is_cut_anywhere_says_so_and_invents_nothing() {
    let fixture = FIXTURES.iter().find(|fixture| fixture.format == "sample").unwrap();
    let (text, whole) = (log(fixture.file), fixture.stacks());
    let graph_end = text.find("\n\nTotal").unwrap() + 2;
    let is_at_margin = |&len: &usize| len % 7 == 0 || text[len - 6..len].contains('\n');
    for len in (text.find("    10 Thread").unwrap()..text.len()).filter(is_at_margin) {
        let outcome = stackmill("fold -").input(&text[..len]).run();
        let context = format!("cut at {len}: {}{}", outcome.text(), outcome.stderr);
        if len >= graph_end {
            assert_eq!((outcome.code, outcome.stacks()), (Some(0), whole.clone()), "{context}");
            continue;
        }
        assert!(matches!(outcome.code, Some(1 | 3)) && outcome.stderr.contains("cut off"), "{context}");
        // After a whole line, nothing tells whether its function has callees.
        if !text[..len].trim_end().ends_with(']') {
            assert!(
                outcome.stacks().iter().all(|(stack, count)| whole.get(stack) == Some(count)),
                "{context}"
            );
        }
    }
}

#[test]
fn an_excerpt_of_a_call_graph_needs_no_end() {
    let text = log("written/sample.txt");
    let excerpt = &text[text.find("Call graph").unwrap()..text.find("\n\nTotal").unwrap()];
    assert_eq!(fold(excerpt), fold(&text));
    stackmill("fold -").input(&excerpt[..excerpt.len() - 25]).exits(3).says("cut off");
}

#[test]
fn a_cell_may_hold_line_breaks() {
    let vtune = "Function Stack,\"CPU Time:\nSelf\",Module\nTotal,0,\n main,1,\"my\n\napp\"\n  \"swap<int,\r\n\"\"a\"\">\",2,app\n   read,3,c\n";
    assert_eq!(
        fold(vtune),
        "main 1000000000\nmain;swap<int, \"a\"> 2000000000\nmain;swap<int, \"a\">;read 3000000000\n"
    );
    let collapsed = stackmill("collapse vtune --no-modules").input(vtune).ok().stacks();
    assert_eq!(collapsed["Total;main;swap<int, \"a\">;read"], 3000);
    let vsprof = "Level,Function Name,Number of Calls\n0,App,0\n1,\"Main(int,\nint)\",2\n2,Parse,5\n";
    assert_eq!(fold(vsprof), "App;Main(int, int) 2\nApp;Main(int, int);Parse 5\n");
}

#[test]
fn a_quote_that_never_closes_costs_only_its_row_and_those_under_it() {
    let start = "Function Stack,CPU Time:Self,Module\nTotal,0,\n main,1,app\n  \"swap<int,2,app\n";
    let outcome = stackmill("fold -").input(format!("{start}   copy,4,app\n  \"read, all\",3,c\n")).exits(3);
    assert_eq!(outcome.text(), "main 1000000000\nmain;read, all 3000000000\n");
    assert_eq!(stackmill("fold -").input(start).exits(3).says("line 4:").text(), "main 1000000000\n");
}

#[test]
fn a_vtune_report_without_its_indentation_is_named() {
    let text = log("written/vtune.csv");
    let flat = String::from_iter(text.lines().map(|line| format!("{}\n", line.trim_start())));
    stackmill("fold -").input(flat).exits(1).says("lost its indentation");
    let outcome = stackmill("fold -").input(text.replace("  read", "read")).exits(3).says("line 5:");
    assert_eq!(outcome.text(), "main 10000000\nmain;pair<int, int>::swap 1250000000\n");
}

/// Every rotation of a table's columns, forwards and backwards, with each separator.
fn reorderings(rows: &[&[&str]]) -> Vec<String> {
    let mut tables = Vec::new();
    for (shift, separator) in (0..2 * rows[0].len()).zip([",", ";", "\t"].iter().cycle()) {
        let line = |row: &&[&str]| {
            let mut cells = row.to_vec();
            cells.rotate_left(shift / 2);
            if shift % 2 == 1 {
                cells.reverse();
            }
            cells.join(separator) + "\n"
        };
        tables.push(rows.iter().map(line).collect());
    }
    tables
}

#[test]
fn columns_may_come_in_any_order() {
    let vtune = reorderings(&[
        &["Function Stack", "CPU Time:Total", "Spin Time:Self", "CPU Time:Self", "Module"],
        &["Total", "3", "0", "0", "[Unknown]"],
        &[" main", "3", "0.5", "1", "app"],
        &["  \"swap<int, int>\"", "2", "0.25", "2", "app"],
    ]);
    for table in vtune {
        assert_eq!(fold(&table), "main 1000000000\nmain;swap<int, int> 2000000000\n", "{table}");
    }
    let vsprof = reorderings(&[
        &["Level", "Function Name", "Exclusive Samples", "Exclusive Samples %", "Module Name"],
        &["0", "App", "0", "0", ""],
        &["1", "Main", "300", "20", "App"],
        &["2", "\"Parse(int, int)\"", "\"1,200\"", "80", "App"],
    ]);
    for table in vsprof {
        assert_eq!(fold(&table), "App;Main 300\nApp;Main;Parse(int, int) 1200\n", "{table}");
    }
}

#[test]
fn times_that_include_callees_are_not_taken_for_self_times() {
    let text = "Function Stack,CPU Time:Total,Module\nTotal,3,\n main,3,app\n  read,2,c\n";
    stackmill("fold -").input(text).exits(1).says("no self time");
}
