//! The debuginfod client, against servers and proxies on loopback. `with_elfutils` holds elfutils to the
//! agreed checks, and tries TLS.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use stackmill_testkit::debuginfod::agreed::set_age;
use stackmill_testkit::debuginfod::{Client, debug_file, demo_build_id, sound_server};
use stackmill_testkit::demo::demo_stacks;
use stackmill_testkit::http::{Reply, Server, head};
use stackmill_testkit::packing::gzip;
use stackmill_testkit::{Folder, Outcome, Run, agreed_debuginfod_tests, files_under, testdata};

agreed_debuginfod_tests!(Client::Stackmill);

fn fold(urls: &str, variables: &[(&str, &str)]) -> Outcome {
    let folder = Folder::stripped_demo();
    let mut run = folder.fold_with_servers(urls);
    run.command.envs(variables.iter().copied());
    run.ok()
}

/// Without its binary, the demo has the executable sought first, and then the debug file.
fn fold_without_binary(folder: &Folder, urls: &str) -> Run {
    fs::remove_file(folder.path("demo")).unwrap();
    folder.fold_with_servers(urls)
}

#[test]
fn a_download_without_faults_gives_no_warning() {
    let outcome = fold(&sound_server().url(), &[]);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}

#[test]
fn trouble_with_one_file_leaves_the_server_in_use() {
    let not_http = Server::http(|_| Reply::Raw(b"nonsense\r\n\r\n".to_vec())).url();
    let begun = [head(200, "Content-Length: 20000\r\n"), vec![0; 100]].concat();
    let (max_time, timeout) = (("DEBUGINFOD_MAXTIME", "3"), ("DEBUGINFOD_TIMEOUT", "3"));
    let (max_size, no_limit) = (("DEBUGINFOD_MAXSIZE", "10000"), ("DEBUGINFOD_MAXSIZE", "0"));
    let large = [head(200, "Content-Encoding: gzip\r\n"), gzip(&[0; 20000])].concat();
    let rebuilt = fs::read(testdata("demo/variants/rebuilt")).unwrap();
    let cases = [
        (Reply::Stall(Vec::new()), max_time, "longer than DEBUGINFOD_MAXTIME"),
        (Reply::Stall(begun.clone()), max_time, "longer than DEBUGINFOD_MAXTIME"),
        (Reply::Stall(Vec::new()), timeout, "did not answer within DEBUGINFOD_TIMEOUT"),
        (Reply::Stall(begun.clone()), timeout, "too slow for DEBUGINFOD_TIMEOUT"),
        (Reply::Stall(begun.clone()), max_size, "larger than DEBUGINFOD_MAXSIZE"),
        (Reply::Raw(large), max_size, "larger than DEBUGINFOD_MAXSIZE"),
        (Reply::Status(406), max_size, "larger than DEBUGINFOD_MAXSIZE"),
        (Reply::Raw(begun), no_limit, "broke off"),
        (Reply::Status(500), no_limit, "HTTP status 500"),
        (Reply::Status(304), no_limit, "HTTP status 304"),
        (Reply::Status(401), no_limit, "give credentials"),
        (Reply::Redirect(not_http), no_limit, "debuginfod: http://"),
        (Reply::Redirect("/executable".to_owned()), no_limit, "redirects"),
        (Reply::Body(rebuilt), no_limit, "not an ELF file with that build ID"),
        (Reply::Body(b"<html>Sign in</html>".to_vec()), no_limit, "not an ELF file with that build ID"),
    ];
    thread::scope(|scope| {
        for (reply, (variable, value), cause) in cases {
            scope.spawn(move || {
                let server = Server::http(move |request| match request.target.ends_with("/executable") {
                    true => reply.clone(),
                    false => Reply::Body(debug_file()),
                });
                let folder = Folder::stripped_demo();
                let outcome =
                    fold_without_binary(&folder, &server.url()).env(variable, value).ok().says(cause);
                assert!(!outcome.stderr.contains("not asked again"), "{}", outcome.stderr);
                let entry = folder.path("cache").join(demo_build_id());
                assert_eq!(files_under(&entry), [entry.join("debuginfo")], "{cause}");
            });
        }
    });
}

#[test]
fn a_server_error_or_a_cut_is_retried_up_to_the_limit() {
    let cut = [head(200, "Content-Length: 9000\r\n"), vec![0; 100]].concat();
    for failure in [head(503, ""), cut, Vec::new()] {
        for (limit, is_enough) in [("1", false), ("2", true)] {
            let (failure, count) = (failure.clone(), AtomicU32::new(0));
            let server = Server::http(move |_| match count.fetch_add(1, Ordering::Relaxed) {
                0 | 1 => Reply::Raw(failure.clone()),
                _ => Reply::Body(debug_file()),
            });
            let is_fetched = Client::Stackmill.fetches(&server.url(), &[("DEBUGINFOD_RETRY_LIMIT", limit)]);
            assert_eq!(is_fetched, is_enough, "{limit} retries, {} requests", server.take_requests().len());
        }
    }
}

#[test]
fn a_server_that_stays_silent_is_given_up() {
    let (folder, server) = (Folder::stripped_demo(), Server::http(|_| Reply::Stall(Vec::new())));
    fold_without_binary(&folder, &server.url()).env("DEBUGINFOD_TIMEOUT", "1").ok().says("not asked again");
    assert_eq!(server.take_requests().len(), 2);
}

#[test]
fn a_server_that_does_not_speak_http_is_asked_once_and_the_next_is_used() {
    let broken = Server::http(|_| Reply::Raw(b"nonsense\r\n\r\n".to_vec()));
    let sound = Server::http(|request| match request.target.ends_with("/executable") {
        true => Reply::Body(fs::read(testdata("demo/variants/stripped")).unwrap()),
        false => Reply::Body(debug_file()),
    });
    let (folder, urls) = (Folder::stripped_demo(), format!("{} {}", broken.url(), sound.url()));
    assert_eq!(fold_without_binary(&folder, &urls).ok().says("not asked again").stacks(), demo_stacks());
    assert_eq!((broken.take_requests().len(), sound.take_requests().len()), (1, 2));
}

#[test]
fn a_failure_is_told_even_if_the_binary_has_symbols() {
    let folder = Folder::stripped_demo().with_fixture("demo", "demo/variants/symbols-only");
    folder.fold_with_servers(&Server::http(|_| Reply::Status(403)).url()).ok().says("HTTP status 403");
}

#[test]
fn no_password_is_printed() {
    let refusing = Server::http(|_| Reply::Status(401)).address;
    let wrong = Server::http(|_| Reply::Body(vec![0; 100])).address;
    let cases = [
        (format!("http://user:secret@{refusing}"), String::new()),
        (format!("user:secret@{wrong}"), String::new()),
        (format!("http://secret@{refusing}"), String::new()),
        (format!("ftp://user:secret@{refusing}"), String::new()),
        (format!("ima:enforcing http://user:secret@{}", sound_server().address), String::new()),
        (format!("http://{refusing}"), format!("unknown://user:secret@{wrong}")),
        (format!("http://{refusing}"), format!("http://user:secret@{wrong}port")),
    ];
    for (urls, proxy) in cases {
        let folder = Folder::stripped_demo();
        fold(&urls, &[("http_proxy", &proxy)]).says("debuginfod: ");
        for words in ["fold perf.data", "info --json perf.data", "functions demo main"] {
            let run = folder.stackmill(words).env("DEBUGINFOD_URLS", &urls).env("http_proxy", &proxy);
            let outcome = run.env("DEBUGINFOD_CACHE_PATH", folder.path(words)).run();
            let printed = outcome.text() + &outcome.stderr;
            assert!(!printed.contains("secret"), "{words}: {printed}");
        }
    }
}

#[test]
fn a_file_whose_signature_was_not_checked_is_kept_from_elfutils() {
    let (folder, server) = (Folder::stripped_demo(), sound_server());
    let urls = format!("ima:enforcing {}/ ima:ignore", server.url());
    folder.fold_with_servers(&urls).ok().says("does not verify the signatures");
    assert!(Client::Stackmill.fetches_in(&folder, &urls, &[]));
    assert_eq!(server.take_requests().len(), 1);
    assert!(!folder.path("cache").join(demo_build_id()).exists());
}

#[test]
fn every_new_folder_of_the_cache_is_private() {
    let folder = Folder::stripped_demo();
    let run = folder.stackmill("fold perf.data").env("DEBUGINFOD_URLS", sound_server().url());
    run.env("HOME", folder.root()).ok();
    for name in [".cache", ".cache/debuginfod_client"] {
        assert_eq!(folder.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o700, "{name}");
    }
}

#[test]
fn cleaning_takes_unfinished_and_unverified_files_and_follows_no_link() {
    let folder = Folder::stripped_demo().with("cache/cache_clean_interval_s", "0");
    let files = ["cache/aa11/debuginfo.x7Tq2b", "cache/unverified/aa11/debuginfo", "elsewhere/debuginfo"];
    for name in files {
        folder.write(name, "content");
        set_age(&folder, name, Duration::from_secs(8 * 24 * 60 * 60));
    }
    std::os::unix::fs::symlink("../elsewhere", folder.path("cache/bb22")).unwrap();
    assert!(Client::Stackmill.fetches_in(&folder, &sound_server().url(), &[]));
    assert_eq!(files.map(|name| folder.path(name).exists()), [false, false, true]);
}

#[test]
fn a_cache_that_cannot_be_written_is_named() {
    let folder = Folder::stripped_demo().with("cache", "a file");
    folder.fold_with_servers(&sound_server().url()).ok().says("set DEBUGINFOD_CACHE_PATH");
}

#[test]
fn a_setting_that_cannot_be_used_is_named() {
    let url = sound_server().url();
    fold(&url, &[("DEBUGINFOD_MAXSIZE", "10M")]).says("DEBUGINFOD_MAXSIZE was ignored: `10M`");
    fold(&url, &[("DEBUGINFOD_HEADERS_FILE", "none")]).says("DEBUGINFOD_HEADERS_FILE was ignored: none");
    for value in ["0", "-1", " ", "9223372036854775807"] {
        let names =
            ["DEBUGINFOD_TIMEOUT", "DEBUGINFOD_MAXTIME", "DEBUGINFOD_MAXSIZE", "DEBUGINFOD_RETRY_LIMIT"];
        assert_eq!(fold(&url, &names.map(|name| (name, value))).stacks(), demo_stacks(), "{value}");
    }
}

#[test]
fn a_file_of_headers_is_read_as_editors_save_it() {
    let text = "\u{feff}X-First: 1\r\n\r\n# note: none\r\nBearer secret\r\n X-Last : 2";
    let (folder, server) = (Folder::stripped_demo().with("headers", text), sound_server());
    let outcome = folder.fold_with_servers(&server.url()).env("DEBUGINFOD_HEADERS_FILE", "headers").ok();
    assert!(!outcome.says("line 4 of headers was ignored").stderr.contains("secret"));
    let request = &server.take_requests()[0];
    assert_eq!(
        ["X-First", "X-Last", "# note"].map(|name| request.header(name)),
        [Some("1"), Some("2"), None]
    );
}

#[test]
fn an_https_server_is_greeted_with_tls() {
    const HANDSHAKE: u8 = 22;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, first_bytes)) = (format!("https://{}", listener.local_addr().unwrap()), channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut first = [0];
            let _ = stream.read_exact(&mut first).map(|()| sender.send(first));
        }
    });
    fold(&url, &[]).says("no names for");
    assert_eq!(first_bytes.try_recv(), Ok([HANDSHAKE]));
}
