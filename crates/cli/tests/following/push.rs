//! `--push`, to a stand-in for Pyroscope.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stackmill_testkit::http::{Reply, Server};
use stackmill_testkit::pyroscope::{Push, fields};
use stackmill_testkit::{
    Folder, Monitored, Run, Stacks, add_stacks, files_under, stackmill, sum_of, wait_until,
};

use crate::log;

/// It answers with the status that the test has set.
fn server(status: u32) -> (Server, Arc<AtomicU32>) {
    let status = Arc::new(AtomicU32::new(status));
    let own = status.clone();
    (Server::http(move |_| Reply::Status(own.load(Relaxed))), status)
}

fn tail(folder: &Folder, server: &Server, words: &str) -> Run {
    folder.stackmill(&format!("tail --window 100ms --push {} {words}", server.url())).env("no_proxy", "*")
}

fn stacks_of(pushes: &[Push]) -> Stacks {
    let mut sum = Stacks::new();
    for push in pushes {
        add_stacks(&mut sum, stackmill("fold -").input(push.pprof.clone()).ok().stacks());
    }
    sum
}

fn take_pushes(server: &Server) -> Vec<Push> {
    server.take_requests().iter().map(Push::of).collect()
}

#[test]
fn each_series_gets_its_windows_with_their_labels() {
    let (folder, (server, _)) = (Folder::empty(), server(200));
    folder.write("in/api/log", log::text(0..30).replace("cycles", "cpu-clock"));
    folder.write("in/db/log", log::text(30..40));
    let run = tail(
        &folder,
        &server,
        "in --path-labels {service}/* --label the-zone=a --idle-exit 100ms --spool spool",
    );
    let run = run.env("PYROSCOPE_BASIC_AUTH_USER", "u").env("PYROSCOPE_BASIC_AUTH_PASSWORD", "p");
    assert_eq!(run.env("PYROSCOPE_TENANT_ID", "t").ok().text(), "");

    let requests = server.take_requests();
    for request in &requests {
        assert_eq!((&*request.method, &*request.target), ("POST", "/push.v1.PusherService/Push"));
        let headers =
            ["authorization", "x-scope-orgid", "content-type"].map(|name| request.header(name).unwrap());
        assert_eq!(headers, ["Basic dTpw", "t", "application/proto"]);
    }
    let (api, db): (Vec<_>, Vec<_>) =
        requests.iter().map(Push::of).partition(|push| push.labels["service"] == "api");
    assert_eq!(
        [stacks_of(&api), stacks_of(&db)],
        [sum_of(log::windows(0..30)), sum_of(log::windows(30..40))]
    );
    let labels =
        [("__name__", "process_cpu"), ("service", "api"), ("service_name", "api"), ("the_zone", "a")];
    assert!(api.len() >= 3);
    assert_eq!(api[0].labels, labels.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
    assert!(!fields(&api[0].pprof, 6).contains(&&b"tid"[..]));
    assert!(files_under(&folder.path("spool")).is_empty());
}

#[test]
fn a_failed_push_is_repeated_until_the_server_takes_it() {
    let (folder, (server, status)) = (Folder::empty().with("log", log::text(0..30)), server(503));
    let tail = Monitored::start(tail(&folder, &server, "log --checkpoint state"));
    wait_until(|| tail.metric("push_failures_total") >= 2.0 && tail.metric("samples_kept_total") == 30.0);
    assert_eq!(tail.metric("pushes_total"), 0.0);
    status.store(200, Relaxed);
    wait_until(|| tail.metric("spool_profiles") == 0.0);
    tail.running.stops_on("TERM");

    let (mut pushes, mut ids) = (take_pushes(&server), BTreeSet::new());
    pushes.retain(|push| ids.insert(push.id.clone()));
    assert_eq!(stacks_of(&pushes), sum_of(log::windows(0..30)));
}

#[test]
fn the_spool_outlives_the_run() {
    for words in ["log --checkpoint state --idle-exit 100ms", "-"] {
        let (folder, (server, status)) = (Folder::empty().with("log", log::text(0..30)), server(401));
        let run = |input| {
            tail(&folder, &server, words).env("XDG_STATE_HOME", folder.path("home")).input(input).ok()
        };
        run(log::text(0..30)).says("PYROSCOPE_BASIC_AUTH_USER").says("the next run will push");
        server.take_requests();
        status.store(200, Relaxed);
        run(String::new());
        assert_eq!(stacks_of(&take_pushes(&server)), sum_of(log::windows(0..30)), "{words}");
    }
}

#[test]
fn what_is_refused_or_does_not_fit_is_reported() {
    let (folder, (server, status)) = (Folder::empty().with("spool/notes.txt", "mine"), server(400));
    let run = || tail(&folder, &server, "- --spool spool").input(log::text(0..1));
    run().exits(3).says("1 profile could not be pushed: the server answered 400");
    assert_eq!(server.take_requests().len(), 1);

    status.store(200, Relaxed);
    File::create(folder.path("spool/00000000000000000001.push-v1.gz")).unwrap().set_len(257 << 20).unwrap();
    run().exits(3).says("the spool is full");
    assert_eq!(stacks_of(&take_pushes(&server)), sum_of(log::windows(0..1)));
    assert_eq!(files_under(&folder.path("spool")), [folder.path("spool/notes.txt")]);
}

#[test]
fn a_password_in_the_url_is_used_and_never_shown() {
    let (folder, (server, _)) = (Folder::empty(), server(500));
    let words = format!("tail - --spool spool --push http://u:secret@{}/base/", server.address);
    let outcome = folder.stackmill(&words).env("no_proxy", "*").input(log::text(0..1)).ok().says("500");
    assert!(!outcome.stderr.contains("secret"));
    let request = &server.take_requests()[0];
    assert_eq!(request.target, "/base/push.v1.PusherService/Push");
    assert_eq!(request.header("authorization"), Some("Basic dTpzZWNyZXQ="));
    folder.stackmill("tail - --push localhost:4040").exits(2).says("starts with http://");
}
