//! `trend`, `outliers`, and `diff` between two parts of a store.

use serde_json::json;
use stackmill_testkit::{Folder, Random, testdata};

const LABELS: &str = "--path-labels {host}/{version}/{date}/*";

/// Eight hosts for 24 hours. From 15:00 on, version 2 spends twice as much in `encode`, and `h5` always compiles patterns.
fn history() -> Folder {
    let (folder, mut random) = (Folder::empty(), Random::new(4));
    for (host, hour) in (0..8).flat_map(|host| (0..24).map(move |hour| (host, hour))) {
        let version = if hour < 15 { 1 } else { 2 };
        let tier = if hour % 2 == 0 { '*' } else { '~' };
        let costs = [
            ("main;serve;query".to_owned(), 5000.0),
            ("main;serve;render".to_owned(), 3000.0),
            ("main;collect".to_owned(), 1700.0),
            (format!("main;serve;JS:{tier}encode /srv/app.js:{hour}:1"), 200.0 * f64::from(version)),
            ("main;serve;route;compile<&>".to_owned(), if host == 5 { 600.0 } else { 100.0 }),
        ];
        let line = |(stack, cost): (String, f64)| {
            let cost = cost * (0.03 * random.normal()).exp();
            format!("{stack} {}\n", random.poisson(cost))
        };
        folder.write(
            &format!("in/h{host}/{version}/2026-12-14T{hour:02}:10:00Z/cpu.folded"),
            costs.map(line).concat(),
        );
    }
    folder.stackmill(&format!("batch in {LABELS} --store history")).ok();
    folder
}

#[test]
fn a_function_that_changed_twice_has_two_lines_and_one_chart() {
    let folder = Folder::empty();
    for hour in 0..24 {
        let cost = [200, 4000, 1000][hour / 8];
        let text = format!("main;query 5000\nmain;render 4000\nmain;encode {cost}\n");
        folder.write(&format!("in/2026-12-14T{hour:02}:10:00Z/cpu.folded"), text);
    }
    let trend = folder.stackmill("trend in --path-labels {date}/* --step 1h --json -o trend.svg").ok().json();
    let changes = trend["changes"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(changes.map(|change| json!([change["name"], change["start"], change["gradual"]]))),
        [json!(["encode", "2026-12-14T08:00:00Z", false]), json!(["encode", "2026-12-14T16:00:00Z", false])]
    );
    let chart = folder.text("trend.svg");
    let counts = ["<title>encode<", "class=\"change\"", ">Changed<", ">No change stands out<"];
    assert_eq!(counts.map(|text| chart.matches(text).count()), [1, 2, 1, 1]);
}

#[test]
fn a_history_tells_what_changed_when_and_where() {
    let folder = history();
    let trend = folder.stackmill("trend history --step 1h --json").ok().json();
    assert_eq!(trend["steps"].as_array().unwrap().len(), 24);
    let [change] = &trend["changes"].as_array().unwrap()[..] else { panic!("{}", trend["changes"]) };
    assert_eq!(
        (&change["name"], &change["start"]),
        (&json!("encode /srv/app.js"), &json!("2026-12-14T15:00:00Z"))
    );
    let is_near = |value: &serde_json::Value, expected: f64| (value.as_f64().unwrap() - expected).abs() < 0.2;
    assert!(is_near(&change["before"], 2.0) && is_near(&change["after"], 3.9), "{change}");
    let table = folder.stackmill("trend history -o trend.svg").ok().text();
    assert!(table.contains("2026-12-14 15:00") && table.contains("█"), "{table}");
    assert!(
        folder
            .stackmill("trend history --until 2026-12-14T15:00:00Z")
            .ok()
            .text()
            .contains("Nothing stands out")
    );

    folder.stackmill("trend history --function compile -o trend.svg").ok();
    assert!(folder.text("trend.svg").contains(">compile&lt;&amp;&gt;<"));

    let table = folder
        .stackmill("trend history --step 1h --function ^absent")
        .ok()
        .says("no function matches")
        .text();
    assert!(table.contains("to 2026-12-15 00:00 UTC") && !table.contains("stands out"), "{table}");

    let outliers = folder.stackmill("outliers history --group host --json").ok().json();
    let [outlier] = &outliers["outliers"].as_array().unwrap()[..] else { panic!("{outliers}") };
    assert_eq!((&outlier["value"], &outlier["name"]), (&json!("h5"), &json!("compile<&>")));
    assert!(is_near(&outlier["share"], 5.7) && is_near(&outlier["usual"], 1.0), "{outlier}");
    assert!(
        folder
            .stackmill("outliers history --group host --where host!=h5")
            .ok()
            .text()
            .contains("Nothing stands out")
    );
    assert!(folder.stackmill("outliers history --group version").ok().text().contains("it takes three"));
    folder.stackmill("outliers history --group zone").exits(2).says("host, version");

    for parts in [
        "--before-where version=1 --after-where version=2",
        "--before-until 2026-12-14T15:00:00Z --after-since 2026-12-14T15:00:00Z",
    ] {
        let diff = folder
            .stackmill(&format!("diff history {parts} --where host=h1 --short-names --json"))
            .ok()
            .json();
        let first = &diff["functions"][0];
        assert!(first["name"] == "encode app.js" && is_near(&first["after"], 3.9), "{first}");
    }
    folder.stackmill("diff history").exits(2).says("--before-where");
    folder.stackmill("diff history --before-where version=0").exits(1).says("nothing to compare before");
}

#[test]
fn the_default_step_counts_the_samples_that_folded_lines_stand_for() {
    // The shop's new release, which escapes more, runs from the tenth day on.
    let folder = Folder::empty();
    let adding = folder.stackmill("batch --path-labels {host}/{date}.folded --store history");
    adding.arg(testdata("shop/fleet.tar.gz")).ok();
    let change = &folder.stackmill("trend history --json").ok().json()["changes"][0];
    assert_eq!((&change["name"], &change["start"]), (&json!("escape_html"), &json!("2026-12-10T00:00:00Z")));
}
