//! The viewer's page in a browser: served, followed, and as a file.

use std::thread;

use serde_json::{Value, json};
use stackmill_testkit::viewer::{MARKUP, PERIOD, Served, phases};
use stackmill_testkit::{Folder, binary};

use crate::consumers::{BROWSERS, node, node_with, output};

/// Runs a command that the page showed.
fn shell(folder: &Folder, command: &Value) -> String {
    let program =
        format!("stackmill() {{ '{}' \"$@\"; }}; {}", binary().display(), command.as_str().unwrap());
    output(folder, &mut folder.shell(&program))
}

fn ticks_of(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum::<u64>() / PERIOD
}

#[test]
fn the_served_page_and_the_file_show_what_the_log_holds() {
    let folder = Folder::demo().with("my log", phases(0..1000)).with("log", phases(0..1000));
    folder.stackmill("fold -o page.html").arg("my log").ok();
    let served = Served::new(&folder, "log");
    for (url, trace) in
        [(served.url.clone(), "log"), (format!("file://{}", folder.path("page.html").display()), "'my log'")]
    {
        let mut seen = node(&folder, "viewer.mjs", &url);
        let commands = seen["commands"].take();
        let expected = json!({
            "commands": null,
            "whole": "12,500,000,000 nanoseconds",
            "accounts": "1,250 samples read: 1,250 kept, 0 filtered, 0 rejected · 3,500 frames: 100% named",
            "threads": ["worker 10 · 2 threads100.00%", "worker 1180.00%", format!("{MARKUP} 1220.00%")],
            "dragged": "3,750,000,000 nanoseconds",
            "functions": [["53.33%", "53.33%", "fill"], ["26.67%", "26.67%", "lex"], ["20.00%", "20.00%", MARKUP], ["0.00%", "100.00%", "main"], ["0.00%", "53.33%", "draw"], ["0.00%", "26.67%", "parse"]],
            "reloaded": "3,750,000,000 nanoseconds",
            "byTotal": "main",
            "tooltip": ["draw", "Total: 2 s (53.33%)", "Self: 0 ns (0.00%)", "/bin/app"],
            "zoomed": "Zoomed to 53.33%",
            "underZoom": "fill",
            "neighbours": [["0.00%", "53.33%", "main"], ["53.33%", "53.33%", "fill"]],
            "focused": "2,000,000,000 nanoseconds",
            "matched": ["80.00% matched", ["fill", "parse"]],
            "badPattern": "true",
            "picked": "750,000,000 nanoseconds",
            "inverted": MARKUP,
            "byKeys": "2,500,000,000 nanoseconds",
            "compared": [["+53.33", "+53.33", "fill"], ["−53.33", "−53.33", "lex"]],
            "hasRun": false,
            "requests": [],
            "errors": [],
        });
        assert_eq!(seen, expected, "{url}");

        assert_eq!(commands["dragged"], format!("stackmill fold {trace} --time 4..7"));
        assert_eq!(
            ["dragged", "focused", "picked"].map(|step| ticks_of(&shell(&folder, &commands[step]))),
            [375, 200, 75]
        );
        assert!(shell(&folder, &commands["compared"]).contains("fill"));
    }
}

#[test]
fn names_are_short_and_the_whole_one_is_a_click_away() {
    let whole = "std::vector<int, std::allocator<int> >::push_back(int const&)";
    let folder = Folder::demo().with("log", format!("main;{whole} 3\nmain;draw(Shape*) 1.5\n"));
    folder.stackmill("fold log -o page.html -o graph.svg").ok();
    let served = Served::new(&folder, "log");
    let page = json!({
        "rows": ["std::vector::push_back", "draw", "main"],
        "hasHeat": false,
        "total": "4.5 samples",
        "whole": whole,
        "pasted": whole,
    });
    let expected = json!({
        "pages": [page, page],
        "labels": ["all", "main", "draw", "std::vector::push_back"],
        "tooltip": format!("{whole} (3 samples, 66.67%)"),
    });
    for browser in BROWSERS {
        assert_eq!(node_with(&folder, "names.mjs", &[&served.url, browser]), expected, "{browser}");
    }
}

#[test]
fn one_search_has_one_answer_in_the_page_the_file_and_the_graph() {
    let functions = [
        ("sort_prices(int)", 1, 40),
        ("Iterator::operator++()", 1, 20),
        ("Cart<int>::add(int)", 1, 15),
        ("[libstdc++.so.6]", 1, 15),
        ("Prices::operator[](int)", 2, 10),
    ];
    let line = |(name, tid, weight)| {
        let frames = [name, "main"].map(|name| json!({ "function": name, "inlined": false }));
        format!(
            "{}\n",
            json!({ "comm": "shop", "pid": 1, "tid": tid, "event": "samples", "unit": "samples", "weight": weight, "frames": frames })
        )
    };
    let folder = Folder::empty().with("log", functions.map(line).concat());
    folder.stackmill("fold log -o page.html -o graph.svg").ok();
    let served = Served::new(&folder, "log");
    for browser in BROWSERS {
        let seen = node_with(&folder, "search.mjs", &[&served.url, browser]);
        let shares = [40, 20, 15, 10, 15, 0, 75, 0, -1];
        assert_eq!(seen["shares"], json!([shares, shares, shares]), "{browser}");
        let unharmed = json!(["10 samples", "search: unclosed character class", 2]);
        assert_eq!(seen["afterBadPattern"], json!([unharmed, unharmed]), "{browser}");
        for command in seen["commands"].as_array().unwrap() {
            assert_eq!(shell(&folder, command), "shop;main;Cart<int>::add(int) 15\n");
        }
    }
}

#[test]
fn steps_are_undone_one_by_one_and_the_keyboard_and_a_narrow_window_suffice() {
    let many: String = (0..60)
        .map(|leaf| format!("worker 10/11 110.000000: 1 cpu-clock:\n\t1000 leaf{leaf} (/bin/app)\n\n"))
        .collect();
    let folder = Folder::demo().with("log", phases(0..1000) + &many);
    let served = Served::new(&folder, "log");
    let expected = json!({
        "back": ["find=lex&inverted=1", "lex"],
        "escaped": ["inverted=1", ""],
        "comparedTwice": "time=0..1000000000",
        "tabs": 6,
        "chosen": "lex",
        "chips": ["× focus lex", "× focus parse"],
        "afterHide": "functions",
        "faults": [],
        "warningsAreOpen": false,
        "scrollAfterSort": 0,
        "theme": "dark",
        "narrow": { "chipsAreWhole": [true, true], "callersAreInView": true, "scrollsSideways": false },
    });
    for browser in BROWSERS {
        assert_eq!(node_with(&folder, "habits.mjs", &[&served.url, browser]), expected, "{browser}");
    }
}

#[test]
fn a_live_page_says_its_state_loses_no_click_and_reconnects() {
    // Both mostly wait.
    thread::scope(|scope| {
        for browser in BROWSERS {
            scope.spawn(move || watch_live_page(browser));
        }
    });
}

fn watch_live_page(browser: &str) {
    let folder = Folder::demo().with("all", phases(0..1000));
    let served = Served::new(&folder, "--follow --retention 4s log");
    let mut seen =
        node_with(&folder, "states.mjs", &[&served.url, browser, &served.running.0.id().to_string()]);
    let total = seen["total"].take().as_str().unwrap().replace(|letter: char| !letter.is_ascii_digit(), "");
    assert_eq!((ticks_of(&shell(&folder, &seen["command"].take())) * PERIOD).to_string(), total);
    let expected = json!({
        "missing": "Waiting for log, which does not exist yet",
        "flowing": "Live, keeps the last 4 s",
        "clicks": ["lex", "main", "parse"],
        "dropped": "Not connected",
        "agedOut": "This range is older than what is kept. Select another, or press All times.",
        "hasProblem": false,
        "quiet": "No samples for N s: the program is idle, or the recorder has stopped",
        "closed": "No samples for N s: no recorder has the file open",
        "command": null,
        "total": null,
        "stopped": "stackmill has stopped, or cannot be reached. What is shown stays, and the page keeps trying. ",
    });
    assert_eq!(seen, expected, "{browser}");
}
