//! Our debuginfod client beside elfutils', on loopback. It needs debuginfod-find, openssl, socat, unshare and
//! mount.

mod tls;

use std::time::Duration;

use stackmill_testkit::debuginfod::agreed::set_age;
use stackmill_testkit::debuginfod::{Client, demo_build_id, sound_server};
use stackmill_testkit::http::{Reply, Server};
use stackmill_testkit::{Folder, agreed_debuginfod_tests};

agreed_debuginfod_tests!(Client::Elfutils);

#[test]
fn each_takes_the_files_and_misses_that_the_other_cached() {
    let (server, lacking) = (sound_server(), Server::http(|_| Reply::Status(404)));
    for (first, second) in [(Client::Stackmill, Client::Elfutils), (Client::Elfutils, Client::Stackmill)] {
        for (used, unused, is_found) in [(&server, &lacking, true), (&lacking, &server, false)] {
            let folder = Folder::stripped_demo();
            assert_eq!(first.fetches_in(&folder, &used.url(), &[]), is_found);
            unused.take_requests();
            assert_eq!(second.fetches_in(&folder, &unused.url(), &[]), is_found);
            assert_eq!(unused.take_requests().len(), 0, "{second:?}");
        }
    }
}

#[test]
fn elfutils_cleans_our_unverified_files_and_does_not_use_them() {
    let (folder, lacking) = (Folder::stripped_demo(), Server::http(|_| Reply::Status(404)));
    assert!(Client::Stackmill.fetches_in(&folder, &format!("ima:enforcing {}", sound_server().url()), &[]));
    assert!(!Client::Elfutils.fetches_in(&folder, &lacking.url(), &[]));

    let file = format!("cache/unverified/{}/debuginfo", demo_build_id());
    for name in [&file, "cache/cache_clean_interval_s"] {
        set_age(&folder, name, Duration::from_secs(8 * 24 * 60 * 60));
    }
    Client::Elfutils.fetches_in(&folder, &lacking.url(), &[]);
    assert!(!folder.path(file).exists());
}
