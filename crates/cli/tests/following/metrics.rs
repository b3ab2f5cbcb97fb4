//! `--metrics`.

use std::fs;
use std::net::TcpListener;

use stackmill_testkit::{Folder, Monitored, wait_until};

use crate::log;

#[test]
fn the_figures_are_those_of_the_files() {
    let folder = Folder::empty().with("in/gone.log", log::text(0..1));
    let options = "in --window 100ms --checkpoint state --ignore f3";
    folder.tail(options).arg("--idle-exit=100ms").ok();
    fs::remove_file(folder.path("in/gone.log")).unwrap();
    folder.write("in/a.log", log::text(70..140));
    folder.write(
        "in/b.log",
        log::text(140..147) + "app 7 6.5: 1 cycles:\n\t10 ma\0\0\n\n" + &log::text(147..154),
    );

    let tail = Monitored::start(folder.tail(options));
    let expected = [
        ("samples_read_total", 85),
        ("samples_kept_total", 72),
        ("samples_filtered_total", 12),
        ("samples_rejected_total", 1),
        ("samples_lost_total", 0),
        ("gaps_total", 1),
        ("files", 2),
        ("lag_bytes", 0),
        ("windows_total", 9),
    ];
    wait_until(|| tail.metric("windows_total") >= 9.0);
    assert_eq!(expected.map(|(name, _)| (name, tail.metric(name) as u64)), expected);
    tail.running.signal("TERM");
    tail.running.exits(3);
}

#[test]
fn an_address_that_cannot_be_used_is_refused() {
    let (folder, taken) = (Folder::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    folder.tail("log --metrics localhost").exits(2).says("PORT or HOST:PORT");
    folder.tail(&format!("log --metrics {}", taken.local_addr().unwrap())).exits(1).says("cannot listen");
}
