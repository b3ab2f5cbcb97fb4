//! The viewer's server, asked as its page asks it. The page itself is tested in `with_consumers`.

mod details;
mod limits;

use std::io::Write;

use serde_json::{Value, json};
use stackmill_testkit::Folder;
use stackmill_testkit::demo::{DEMO_PERIOD, Figures, demo_stacks, figures_of};
use stackmill_testkit::viewer::{PERIOD, Served, phases};

fn figures(answer: &Value, list: &Value) -> Figures {
    let weight = |figure: &Value| figure.as_f64().unwrap() as u64;
    let name = |index: &Value| answer["names"][index.to_string()]["text"].as_str().unwrap().to_owned();
    list["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (name(&row[0]), (weight(&row[1]), weight(&row[2]))))
        .collect()
}

fn base36(key: u64) -> String {
    String::from_iter(
        (0..7).rev().filter_map(|place| char::from_digit((key / 36u64.pow(place) % 36) as u32, 36)),
    )
}

fn ticks(answer: &Value) -> u64 {
    answer["total"].as_f64().unwrap() as u64 / PERIOD
}

#[test]
fn only_the_own_page_with_the_token_is_answered() {
    let folder = Folder::demo();
    let (served, other) = (Served::new(&folder, ""), Served::new(&folder, ""));
    assert!(served.url.starts_with("http://127.0.0.1:") && served.token().len() >= 32, "{}", served.url);
    let (own, token) = (format!("Host: {}\r\n", served.host()), served.token());
    let cases = [
        (format!("GET /?{token}"), own.clone(), 200),
        (
            format!("GET /?{token}"),
            "Host: localhost:8040\r\nOrigin: http://localhost:8040\r\n".to_owned(),
            200,
        ),
        ("GET /".to_owned(), own.clone(), 403),
        (format!("GET /api/selection?{}", other.token()), own.clone(), 403),
        (format!("GET /?{token}"), String::new(), 403),
        (format!("GET /?{token}"), "Host: 127.0.0.1.example.org\r\n".to_owned(), 403),
        (format!("GET /api/overview?{token}"), format!("{own}Origin: http://example.org\r\n"), 403),
        (format!("GET /api/overview?{token}"), format!("{own}Origin: http://{}\r\n", other.host()), 403),
        (format!("GET /api/overview?{token}"), format!("{own}Origin: null\r\n"), 403),
        (format!("POST /?{token}"), own.clone(), 405),
        (format!("GET /perf.data?{token}"), own.clone(), 404),
        (format!("GET /../demo?{token}"), own.clone(), 404),
    ];
    for (head, headers, status) in cases {
        assert_eq!(served.request(&head, &headers).0, status, "{head} {headers}");
    }
}

#[test]
fn the_table_of_a_recording_is_what_perf_counted() {
    let folder = Folder::demo();
    let served = Served::new(&folder, "");
    let answer = served.selection("");
    let (found, expected) = (figures(&answer, &answer["functions"]), figures_of(&demo_stacks(), DEMO_PERIOD));
    for name in ["main", "merge_sort", "compare_text"] {
        assert_eq!(found[name], expected[name], "{name}");
    }
    let main = answer["names"].as_object().unwrap().values().find(|name| name["text"] == "main").unwrap();
    assert!(
        main["module"].as_str().unwrap().ends_with("/demo")
            && main["source"].as_str().unwrap().contains("demo.c:"),
        "{main}"
    );
}

#[test]
fn a_selection_holds_just_its_samples() {
    let folder = Folder::demo().with("log", phases(0..1000));
    let served = Served::new(&folder, "log");
    let cases = [
        ("", 1250),
        ("time=4000000000..6000000000", 250),
        ("time=4000000001..6000000001&tid=11", 200),
        ("time=0..1", 2),
        ("tid=12", 250),
        ("pid=10&focus=^draw$&focus=^lex$&time=4500000000..5100000000", 60),
        ("pid=9", 0),
    ];
    for (question, expected) in cases {
        assert_eq!(ticks(&served.selection(question)), expected, "{question}");
    }

    let answer = served.selection("tid=11&hide=^(lex|main)$&search=parse|fill&time=4000000000..8000000000");
    let expected =
        [("fill", 300), ("parse", 100)].map(|(name, own)| (name.to_owned(), (own * PERIOD, own * PERIOD)));
    assert_eq!((figures(&answer, &answer["functions"]), &answer["matched"]), (expected.into(), &json!(4e9)));
    let cells = answer["heat"]["cells"].as_array().unwrap();
    assert_eq!((cells.len(), &answer["heat"]["cell"]), (500, &json!(20_000_000)));
    assert!(cells.iter().all(|cell| *cell == json!(2e7)), "{cells:?}");

    assert_eq!(served.get("/api/selection", "search=("), (400, "search: unclosed group\n".to_owned()));
    assert_eq!(served.get("/api/selection", "time=1").0, 400);
}

#[test]
fn the_pipelines_own_filters_and_transforms_come_first() {
    let folder = Folder::demo().with("log", phases(0..1000));
    let answer = Served::new(&folder, "log --time 4..8 --ignore ^lex$ --hide ^fill$ --weight samples")
        .selection("time=0..6000000000&tid=11");
    let expected =
        [("draw", (100, 100)), ("main", (0, 100))].map(|(name, figures)| (name.to_owned(), figures));
    assert_eq!(figures(&answer, &answer["functions"]), expected.into());
}

#[test]
fn only_bars_that_are_wide_enough_are_sent_and_zooming_brings_the_rest() {
    let narrow: String = (0..500).map(|leaf| format!("main;narrow;leaf{leaf} 1\n")).collect();
    let folder = Folder::demo().with("log", format!("main;wide 99500\n{narrow}"));
    let served = Served::new(&folder, "log");
    let whole = served.selection("pixels=1000");
    assert_eq!((whole["bars"].as_array().unwrap().len(), &whole["heat"]), (4, &Value::Null));

    let key = |bar: usize| base36(whole["names"][whole["bars"][bar][0].to_string()]["key"].as_u64().unwrap());
    let zoomed = served.selection(&format!("pixels=1000&zoom={}.{}", key(1), key(2)));
    assert_eq!((zoomed["bars"].as_array().unwrap().len(), &zoomed["zoomed"]), (503, &json!(2)));
}

#[test]
fn a_stack_100_000_frames_deep_is_served_and_written() {
    let folder = Folder::demo().with("log", format!("{}leaf 1\n", "f;g;".repeat(50_000)));
    let served = Served::new(&folder, "log");
    for question in ["", "inverted=1", "hide=g&focus=leaf"] {
        assert_eq!(served.selection(question)["total"], json!(1.0), "{question}");
    }
    folder.stackmill("fold log -o deep.html").ok();
}

#[test]
fn a_followed_trace_grows_and_keeps_only_its_retention() {
    let folder = Folder::demo().with("log", phases(0..200));
    let served = Served::new(&folder, "--follow --retention 3s log");
    let once = |is_it: &dyn Fn(&Value) -> bool| {
        let mut answers = (0..1200)
            .map(|_| served.selection("tid=11"))
            .inspect(|_| std::thread::sleep(std::time::Duration::from_millis(50)));
        answers.find(is_it).expect("the page never caught up")
    };
    once(&|answer| ticks(answer) == 200);
    std::fs::File::options()
        .append(true)
        .open(folder.path("log"))
        .unwrap()
        .write_all(phases(200..1000).as_bytes())
        .unwrap();
    let answer = once(&|answer| answer["heat"]["from"].as_u64() > Some(6_000_000_000));
    // The past goes in slices of a tenth.
    assert!((300..=332).contains(&ticks(&answer)), "{}", ticks(&answer));
    assert_eq!(Vec::from_iter(figures(&answer, &answer["functions"]).into_keys()), ["draw", "fill", "main"]);
}

#[test]
fn it_fails_before_any_address_and_ends_well_on_a_signal() {
    let folder = Folder::demo().with("notes", "nothing here\n");
    for (words, code) in [("missing", 1), ("notes", 1), ("--retention 1m", 2)] {
        assert_eq!(folder.stackmill(&format!("view --no-open {words}")).exits(code).text(), "");
    }
    let served = Served::new(&folder, "");
    let port = served.host().rsplit(':').next().unwrap();
    folder.stackmill(&format!("view --no-open --port {port}")).exits(1).says("cannot listen on port");
    served.selection("");
    served.running.stops_on("TERM");
}

#[test]
fn the_offline_page_does_not_depend_on_the_workers() {
    let folder = Folder::demo().with("log", phases(0..60_000));
    let [one, many] = [1, 8]
        .map(|jobs| folder.stackmill(&format!("fold log perf.data --format html --jobs {jobs}")).ok().stdout);
    assert!(one == many && one.starts_with(b"<!doctype html>"));
}

#[test]
fn a_finished_recording_says_so_and_its_replacement_is_followed() {
    let folder = Folder::demo();
    let served = Served::new(&folder, "--follow perf.data");
    let once = |route: &str, words: &str| {
        let mut bodies = (0..1200)
            .map(|_| served.get(route, "").1)
            .inspect(|_| std::thread::sleep(std::time::Duration::from_millis(50)));
        assert!(bodies.any(|body| body.contains(words)), "{route} never said {words}");
    };
    once("/api/overview", "The recording has ended");
    std::fs::rename(folder.path("perf.data"), folder.path("perf.data.old")).unwrap();
    folder.write("perf.data", phases(0..100));
    once("/api/selection", "\"lex\"");
    assert_eq!(ticks(&served.selection("")), 125);
}

#[test]
fn a_stack_without_any_frame_left_is_unknown() {
    let folder = Folder::demo().with("log", "main;a 1\nb 2\n");
    let answer = Served::new(&folder, "log").selection("hide=main|a");
    let expected = [("[unknown]", (1, 1)), ("b", (2, 2))].map(|(name, figures)| (name.to_owned(), figures));
    assert_eq!(figures(&answer, &answer["functions"]), expected.into());
}

#[test]
fn samples_of_one_moment_have_no_heat_map() {
    let folder = Folder::demo().with("log", phases(0..1));
    assert_eq!(Served::new(&folder, "log").selection("")["heat"], Value::Null);
}

#[test]
fn a_request_can_name_only_what_the_profile_has() {
    let folder = Folder::demo();
    let served = Served::new(&folder, "");
    served.selection("");
    for (route, question) in [
        ("/api/source", "function=demo.c&file=demo.c"),
        ("/api/outliers", "label=host"),
        ("/api/overview", "event=cycles"),
    ] {
        let (status, body) = served.get(route, question);
        assert!(status == 400 && body.contains("there is no such"), "{route}: {status} {body}");
    }
}
