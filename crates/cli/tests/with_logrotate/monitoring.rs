//! What `tail` tells other servers.

use std::env;
use std::process::Command;

use stackmill_testkit::http::{Reply, Server};
use stackmill_testkit::pyroscope::{Push, fields};
use stackmill_testkit::{Folder, Monitored, output_of, wait_until};

const SAMPLE: &str = "app 7 5.0: 1000 cpu-clock:\n\t10 main (/app)\n\n";

#[test]
fn promtool_finds_no_fault_in_the_metrics() {
    let folder = Folder::empty().with("log", SAMPLE);
    let tail = Monitored::start(folder.tail("log --window 100ms"));
    wait_until(|| tail.metric("windows_total") == 1.0);
    folder.write("metrics", tail.scrape());
    assert_eq!(folder.sh("promtool check metrics < metrics 2>&1"), "");
}

/// The names and units of a pprof profile's sample types or of its period, whose indexes each take one byte here.
fn value_types(pprof: &[u8], field: u64) -> Vec<[&[u8]; 2]> {
    let strings = fields(pprof, 6);
    fields(pprof, field)
        .into_iter()
        .map(|pair| [pair[1], pair[3]].map(|index| strings[usize::from(index)]))
        .collect()
}

#[test]
fn a_push_is_like_that_of_pyroscopes_own_client() {
    let (folder, server) =
        (Folder::empty().with("client.py", include_str!("client.py")), Server::http(|_| Reply::Status(200)));
    let url = format!("http://{}/base", server.address);
    let python = env::var_os("PYTHON").unwrap_or("python3".into());
    output_of(Command::new(python).arg(folder.path("client.py")).arg(&url).env("no_proxy", "*"));
    let theirs = server
        .take_requests()
        .into_iter()
        .find(|request| !fields(&Push::of(request).pprof, 2).is_empty())
        .unwrap();

    let run = folder
        .stackmill(&format!("tail - --spool spool --push {url} --label service=api"))
        .arg("--label=zone=a b");
    let run = run.env("PYROSCOPE_BASIC_AUTH_USER", "user").env("PYROSCOPE_BASIC_AUTH_PASSWORD", "secret");
    run.env("PYROSCOPE_TENANT_ID", "tenant").env("no_proxy", "*").input(SAMPLE).ok();
    let ours = server.take_requests().pop().unwrap();

    assert_eq!((&ours.method, &ours.target), (&theirs.method, &theirs.target));
    for name in ["authorization", "x-scope-orgid", "content-type", "content-encoding"] {
        assert_eq!(ours.header(name).unwrap(), theirs.header(name).unwrap(), "{name}");
    }
    let (ours, mut theirs) = (Push::of(&ours), Push::of(&theirs));
    // These describe the client itself.
    theirs.labels.retain(|name, _| !name.starts_with("otel.") && !name.starts_with("process."));
    assert_eq!(ours.labels, theirs.labels);
    let shape = |id: &str| Vec::from_iter(id.split('-').map(str::len));
    assert_eq!(shape(&ours.id), shape(&theirs.id));
    assert!(value_types(&ours.pprof, 1).ends_with(&value_types(&theirs.pprof, 1)));
    assert_eq!(value_types(&ours.pprof, 11), value_types(&theirs.pprof, 11));
}
