//! Shapes of services' logs that the recorded ones lack, and logs that must not pass for something else.

use stackmill_testkit::{Folder, stackmill};

const JAVA: &str = "java.lang.IllegalStateException: bad\n\tat a.B.leaf(B.java:3)\n\tat a.B.main(B.java:9)\n";

fn by_types(text: &str) -> String {
    stackmill("fold - --by exception,cause").input(text).ok().text()
}

#[test]
fn each_shape_is_one_error_with_its_types() {
    let cases = [
        (
            "2026-01-05 10:00:00 ERROR a.Oops: outer | \tat a.B.main(B.java:9) | Caused by: a.Inner: bad | \
             \tat a.B.leaf(B.java:3) | \t... 1 more |\n"
                .replace("a.Oops", "a.OuterException"),
            "a.OuterException;a.Inner;a.B.main;a.B.leaf",
        ),
        (format!("a.Oops: no frames\nCaused by: {JAVA}"), "a.Oops;java.lang.IllegalStateException;a.B.main;a.B.leaf"),
        (
            "a.Oops: bad\n\tat a.B.leaf(B.java:3)\n10:00:00 INFO served /\n\tat a.B.main(B.java:9)\n".to_owned(),
            "a.Oops;a.Oops;a.B.main;a.B.leaf",
        ),
        (
            "<3>app[0] System.Exception: outer  ---> System.FormatException: bad    at P.Leaf() in N.cs:line 2    \
             at P.Wrap() in N.cs:line 3    --- End of inner exception stack trace ---    at P.Wrap() in N.cs:line 4    \
             at P.Main() in N.cs:line 11\n"
                .to_owned(),
            "System.Exception;System.FormatException;P.Main;P.Wrap;P.Leaf",
        ),
        (
            "[AggregateError: none] {\n  [errors]: [\n    TypeError: bad\n        at leaf (/a.js:2:3)\n        \
             at main (/a.js:7:1),\n    RangeError: worse\n        at other (/a.js:4:3)\n  ]\n}\n"
                .to_owned(),
            "AggregateError;TypeError;main;leaf",
        ),
        (
            "Error: in use\n    at listen (node:net:1:2)\nEmitted 'error' event on Server instance at:\n    \
             at emit (node:net:3:4) {\n  code: 'EADDRINUSE'\n}\n"
                .to_owned(),
            "Error;Error;listen",
        ),
        (
            "2026-01-05T10:00:00.000Z\tid\tERROR\t{\"stack\":[\"TypeError: bad\",\"    at leaf (/a.js:2:3)\"]}\n".to_owned(),
            "TypeError;TypeError;leaf",
        ),
        (
            "ValueError: never raised\n\nThe above exception was the direct cause of the following exception:\n\n\
             Traceback (most recent call last):\n  File \"a.py\", line 1, in main\nRuntimeError: x\n"
                .to_owned(),
            "RuntimeError;ValueError;main",
        ),
        (
            "a.rb:3:in 'Api#wrap': outer (RuntimeError)\n\tfrom a.rb:6:in '<main>'\na.rb:2:in 'Api#leaf': bad (IOError)\n\
             \tfrom a.rb:3:in 'Api#wrap'\n\tfrom a.rb:6:in '<main>'\n"
                .to_owned(),
            "RuntimeError;IOError;<main>;Api#wrap;Api#leaf",
        ),
        (
            ["PHP Fatal error:  ", "\nFatal error: "]
                .map(|start| {
                    format!("{start}Uncaught Oops: bad in /a.php:2\nStack trace:\n#0 /a.php(5): leaf()\n#1 {{main}}\n  thrown in /a.php on line 2\n")
                })
                .concat(),
            "Oops;Oops;{main};leaf",
        ),
        (
            "Native frames: (J=compiled Java code)\nC  [libc.so.6+0x1f]  strlen+0x4\nj  a.B.main([Ljava/lang/String;)V+11\n\n\
             Java frames: (J=compiled Java code)\nj  a.B.main([Ljava/lang/String;)V+11\n"
                .to_owned(),
            "crash;crash;a.B.main;strlen",
        ),
    ];
    for (text, stack) in cases {
        assert_eq!(by_types(&text), format!("{stack} 1\n"), "{text}");
    }
}

#[test]
fn a_first_frame_can_follow_a_loggers_prefix() {
    let ruby = "E, [2026-01-05T10:00:00.1 #7] ERROR -- : a.rb:2:in 'leaf'\na.rb:9:in 'main'\n";
    let rust =
        "ERROR failed    0: leaf\n             at ./a.rs:2:3\n   1: main\n             at ./a.rs:9:1\n";
    for text in [ruby, rust] {
        assert_eq!(stackmill("fold -").input(text).ok().text(), "main;leaf 1\n");
    }
}

#[test]
fn frames_that_were_not_read_are_told_of_and_are_no_errors() {
    let wrappers: [fn(&str) -> String; 2] = [
        |line| format!("2026-01-05 10:00:00 stderr of child: {line}\n"),
        |line| format!("{}\n", serde_json::json!({"message": line})),
    ];
    for wrap in wrappers {
        let unread = String::from_iter(JAVA.lines().map(wrap));
        stackmill("fold -").input(&*unread).exits(1).says("no stacks").says("line 2").says("a.B.leaf");
        let outcome = stackmill("fold -").input(format!("{JAVA}{unread}")).ok();
        assert_eq!(outcome.says("2 lines").says("line 5").says("a.B.leaf").text(), "a.B.main;a.B.leaf 1\n");
    }
}

#[test]
fn further_collectors_name_their_service() {
    for prefix in
        ["Mar 04 05:06:07 api[7]: ", "api.1.x9y8z7@node1    | ", "<14>1 2026-03-04T05:06:07Z web api 7 - - "]
    {
        let text = String::from_iter(JAVA.lines().map(|line| format!("{prefix}{line}\n")));
        assert_eq!(stackmill("fold - --by service").input(text).ok().text(), "api;a.B.main;a.B.leaf 1\n");
    }
}

#[test]
fn a_table_of_frames_is_no_stack() {
    let table = serde_json::json!({"frames": [{"name": "a", "file": "a.py", "line": 1}, {"name": "b", "file": "a.py", "line": 2}]});
    stackmill("fold -").input(format!("{table}\n{table}\n")).exits(1);
}

#[test]
fn each_record_of_an_exported_list_counts() {
    let record = serde_json::json!({"textPayload": JAVA});
    assert_eq!(
        stackmill("fold -").input(format!("[{record},{record}]\n")).ok().text(),
        "a.B.main;a.B.leaf 2\n"
    );
}

#[test]
fn a_tools_text_is_found_late_and_tells_of_the_errors_beside_it() {
    let chatter = "2026-01-05 10:00:00 INFO served /\n".repeat(20_000);
    let text = format!("{chatter}{JAVA}#0  sum (n=3) at a.c:4\n#1  0x0000555555556410 in main () at a.c:9\n");
    assert_eq!(stackmill("fold -").input(text).ok().says("line 20002").text(), "main;sum 1\n");
}

#[test]
fn a_log_without_stacks_says_so_and_a_batch_skips_it() {
    let chatter = "2026-01-05 10:00:00 INFO retrying after TimeoutException (attempt 2)\n  at 10:30:00\n\
                   \"GET /\" id=5\n  app/models/a.rb:12:in 'all'\n";
    stackmill("fold -").input(chatter).exits(1).says("no stacks");
    stackmill("fold - --input-format log").input(chatter).exits(1).says("no stacks");
    let folder =
        Folder::of(&[("in/quiet.log".to_owned(), chatter.into()), ("in/app.log".to_owned(), JAVA.into())]);
    assert_eq!(folder.stackmill("batch in").ok().says("1 skipped").text(), "a.B.main;a.B.leaf 1\n");
}

#[test]
fn a_cut_record_is_reported_with_its_line_and_the_others_are_kept() {
    let docker = |line: &str| {
        let text = serde_json::to_string(&format!("{line}\n")).unwrap();
        format!("{{\"log\":{text},\"stream\":\"stderr\",\"time\":\"2026-01-05T10:00:00Z\"}}\n")
    };
    let wrapped = String::from_iter(JAVA.lines().map(docker));
    let structured = format!("{}\n", serde_json::json!({"stack": JAVA}));
    let cases = [
        (format!("{JAVA}{}", &JAVA[..JAVA.len() - 5]), 6),
        (format!("\tat a.B.main(B.java:9)\n{JAVA}"), 1),
        (format!("{wrapped}{}", &wrapped[..wrapped.len() - 20]), 6),
        (format!("{}\n{structured}", &structured[..structured.len() - 9]), 1),
        (format!("{JAVA}Traceback (most recent call last):\n  File \"a.py\", line 1, in main\n"), 5),
    ];
    for (text, line) in cases {
        let outcome = stackmill("fold -").input(&*text).exits(3).says(&format!("line {line}:"));
        assert_eq!(outcome.text(), "a.B.main;a.B.leaf 1\n", "{text}");
    }
}

#[test]
fn a_stack_is_found_after_a_line_that_is_longer_than_any_window() {
    let record = serde_json::json!({"body": "x".repeat(600_000), "stack": JAVA});
    let text = format!("{}{record}\n", "2026-01-05 10:00:00 INFO started\n".repeat(100));
    assert_eq!(stackmill("fold -").input(text).ok().text(), "a.B.main;a.B.leaf 1\n");
}

#[test]
fn workers_and_pipes_change_no_byte_of_a_log_with_many_streams() {
    let mut text = String::new();
    for round in 0..3000 {
        for line in JAVA.replace("bad", &"x".repeat(400)).lines() {
            text.extend([round % 7, 7 + round].map(|job| format!("job-{job}  | {line}\n")));
        }
    }
    let folder = Folder::of(&[("log".to_owned(), text.clone().into())]);
    let rows = |run: stackmill_testkit::Run| {
        Vec::from_iter(
            run.ok().json_lines().into_iter().map(|row| (row["labels"].clone(), row["frames"].clone())),
        )
    };
    let from_file = rows(folder.stackmill("fold log --format jsonl --jobs 1"));
    assert_eq!(from_file.len(), 6000);
    assert_eq!(from_file[0].0["service"], "job");
    assert!(from_file == rows(stackmill("fold - --format jsonl --jobs 4").input(text)));
}
