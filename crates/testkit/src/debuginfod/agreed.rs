//! What elfutils' client does, and so what ours has to. Each check is run on both.

use std::fs::{self, File, FileTimes};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use super::{Client, debug_file, debug_file_target, demo_build_id, sound_server};
use crate::folder::Folder;
use crate::http::{Reply, Server, head};
use crate::packing::gzip;

/// `user:secret` as a Basic credential.
const BASIC: &str = "Basic dXNlcjpzZWNyZXQ=";

pub fn chooses_proxies_as_curl_does(client: Client) {
    let (origin, proxy) = (sound_server(), sound_server());
    let (url, bare) = (&*proxy.url(), &*proxy.address.to_string());
    let cases: [(&[(&str, &str)], bool); 14] = [
        (&[("http_proxy", url)], true),
        (&[("http_proxy", bare)], true),
        (&[("all_proxy", url)], true),
        (&[("ALL_PROXY", url)], true),
        (&[("http_proxy", "")], false),
        (&[("HTTP_PROXY", url)], false),
        (&[("https_proxy", url), ("HTTPS_PROXY", url)], false),
        (&[("http_proxy", url), ("no_proxy", "127.0.0.1")], false),
        (&[("http_proxy", url), ("NO_PROXY", "127.0.0.1")], false),
        (&[("http_proxy", url), ("no_proxy", "*")], false),
        (&[("http_proxy", url), ("no_proxy", "127.0.0.0/8")], false),
        (&[("http_proxy", url), ("no_proxy", "a.invalid, 127.0.0.1 ,b.invalid")], false),
        (&[("http_proxy", url), ("no_proxy", "127.0.1.0/24")], true),
        (&[("http_proxy", url), ("no_proxy", "27.0.0.1,127.0.0.11")], true),
    ];
    for (variables, is_proxied) in cases {
        assert!(client.fetches(&origin.url(), variables), "{variables:?}");
        let (direct, proxied) = (origin.take_requests(), proxy.take_requests());
        assert_eq!((direct.len(), proxied.len()), if is_proxied { (0, 1) } else { (1, 0) }, "{variables:?}");
        for request in proxied {
            assert_eq!((&*request.method, request.target), ("GET", origin.url() + &debug_file_target()));
        }
    }
    assert!(client.fetches(&origin.url(), &[("http_proxy", &format!("http://user:secret@{bare}"))]));
    assert_eq!(proxy.take_requests()[0].header("Proxy-Authorization"), Some(BASIC));
}

pub fn never_bypasses_a_proxy(client: Client) {
    let origin = sound_server();
    let socks = Server::socks_proxy(origin.address);
    for (variable, scheme) in [("all_proxy", "socks5"), ("http_proxy", "socks5h")] {
        assert!(client.fetches(&origin.url(), &[(variable, &format!("{scheme}://{}", socks.address))]));
        assert_eq!(socks.take_requests()[0].target, origin.address.to_string());
    }
    origin.take_requests();
    for proxy in [format!("unknown://{}", socks.address), Server::http(|_| Reply::Status(407)).url()] {
        assert!(!client.fetches(&origin.url(), &[("http_proxy", &proxy)]), "{proxy}");
        assert_eq!(origin.take_requests().len(), 0, "{proxy}");
    }
}

pub fn keeps_credentials_on_a_redirect_to_the_same_server_only(client: Client) {
    let folder = Folder::empty().with("headers", format!("\nAuthorization: {BASIC}\nX-Team: a:b\n"));
    let headers = folder.path("headers");
    let (other, same) = (
        sound_server(),
        Server::http(|request| match &*request.target {
            "/moved" => Reply::Body(debug_file()),
            _ => Reply::Redirect("/moved".to_owned()),
        }),
    );
    let other_url = other.url();
    let away = Server::http(move |_| Reply::Redirect(other_url.clone()));
    let from_file = [("DEBUGINFOD_HEADERS_FILE", headers.to_str().unwrap())];
    for (user, variables) in [("", &from_file[..]), ("user:s%65cret@", &[])] {
        assert!(client.fetches(&format!("http://{user}{}", same.address), variables));
        let requests = same.take_requests();
        let sent = Vec::from_iter(requests.iter().map(|request| request.header("Authorization")));
        assert_eq!(sent, [Some(BASIC); 2], "{user}");
        assert_eq!(requests[1].header("X-Team"), user.is_empty().then_some("a:b"));

        assert!(client.fetches(&format!("http://{user}{}", away.address), variables));
        assert_eq!(other.take_requests()[0].header("Authorization"), None, "{user}");
    }
}

pub fn chooses_the_proxy_anew_after_a_redirect(client: Client) {
    let proxy = sound_server();
    let target = format!("http://localhost:{}/moved", proxy.address.port());
    let location = target.clone();
    let origin = Server::http(move |_| Reply::Redirect(location.clone()));
    let proxy_url = format!("http://user:secret@{}", proxy.address);
    assert!(client.fetches(&origin.url(), &[("http_proxy", &proxy_url), ("no_proxy", "127.0.0.1")]));
    assert_eq!(origin.take_requests()[0].header("Proxy-Authorization"), None);
    let request = &proxy.take_requests()[0];
    assert_eq!((&request.target, request.header("Proxy-Authorization")), (&target, Some(BASIC)));
}

pub fn follows_no_redirect_to_a_file_or_in_a_circle(client: Client) {
    let folder = Folder::empty().with("debug", debug_file());
    for location in [format!("file://{}", folder.path("debug").display()), "/again".to_owned()] {
        let server = Server::http(move |_| Reply::Redirect(location.clone()));
        assert!(
            !client.fetches(&server.url(), &[("DEBUGINFOD_MAXTIME", "1"), ("DEBUGINFOD_RETRY_LIMIT", "0")])
        );
    }
}

pub fn takes_each_form_of_url(client: Client) {
    let (server, lacking) = (sound_server(), Server::http(|_| Reply::Status(404)));
    let folder = Folder::empty().with(&format!("my files{}", debug_file_target()), debug_file());
    let (url, root) = (server.url(), folder.root().display());
    let lists = [
        format!("{url}/"),
        server.address.to_string(),
        format!("  {}  {url} ", lacking.url()),
        format!("ima:enforcing {url}/ ima:ignore"),
        format!("file://{root}/none file://{root}/my%20files"),
    ];
    for urls in lists {
        assert!(client.fetches(&urls, &[]), "{urls}");
    }
    assert!(server.take_requests().iter().all(|request| request.target == debug_file_target()));
}

pub fn takes_each_form_of_body(client: Client) {
    let file = debug_file();
    let chunk = format!("{:x}\r\n", file.len()).into_bytes();
    let responses = [
        [head(200, ""), file.clone()].concat(),
        [head(200, "Content-Encoding: gzip\r\n"), gzip(&file)].concat(),
        [head(200, "Transfer-Encoding: chunked\r\n"), chunk, file, b"\r\n0\r\n\r\n".to_vec()].concat(),
    ];
    for response in responses {
        assert!(client.fetches(&Server::http(move |_| Reply::Raw(response.clone())).url(), &[]));
    }
}

pub fn keeps_to_the_largest_size(client: Client) {
    let (server, size) = (sound_server(), debug_file().len());
    for limit in [size - 1, size] {
        let text = limit.to_string();
        assert_eq!(client.fetches(&server.url(), &[("DEBUGINFOD_MAXSIZE", &text)]), limit == size);
        assert_eq!(server.take_requests()[0].header("X-DEBUGINFOD-MAXSIZE"), Some(&*text));
    }
}

pub fn remembers_files_and_misses_in_private_folders(client: Client) {
    let (server, lacking) = (sound_server(), Server::http(|_| Reply::Status(404)));
    let folder = Folder::stripped_demo();
    assert!(!client.fetches_in(&folder, &lacking.url(), &[]));
    assert!(!client.fetches_in(&folder, &server.url(), &[]));
    assert_eq!(server.take_requests().len(), 0);

    set_age(&folder, &format!("cache/{}/debuginfo", demo_build_id()), Duration::from_secs(700));
    for _ in 0..2 {
        assert!(client.fetches_in(&folder, &server.url(), &[]));
    }
    assert_eq!(server.take_requests().len(), 1);
    let entry = folder.path("cache").join(demo_build_id());
    let modes = [entry.join("debuginfo"), entry].map(|path| path.metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777), [0o400, 0o700]);
    assert_eq!(folder.text("cache/cache_clean_interval_s").trim(), "86400");
}

pub fn cleans_the_cache_when_that_is_due(client: Client) {
    const HOUR: Duration = Duration::from_secs(60 * 60);
    // Each file, its age in days, and whether it outlasts a week's limit.
    let files = [
        ("aa11/debuginfo", 8, false),
        ("aa11/source##main.c", 8, false),
        ("aa11/executable", 6, true),
        ("bb22/executable", 8, false),
        ("bb22/notes", 8, true),
        ("mine/debuginfo", 8, true),
    ];
    // Hours since the last cleaning, the limit, and whether anything goes.
    let cases = [(25, None, true), (23, None, false), (25, Some("1000000\n"), false)];
    for (hours, max_age, is_cleaned) in cases {
        let folder = Folder::stripped_demo().with("cache/cache_clean_interval_s", "86400");
        set_age(&folder, "cache/cache_clean_interval_s", HOUR * hours);
        if let Some(seconds) = max_age {
            folder.write("cache/max_unused_age_s", seconds);
        }
        for (name, days, _) in files {
            folder.write(&format!("cache/{name}"), "content");
            set_age(&folder, &format!("cache/{name}"), HOUR * 24 * days);
        }
        fs::create_dir(folder.path("cache/cc33")).unwrap();
        set_age(&folder, "cache/cc33", HOUR * 24 * 8);

        assert!(client.fetches_in(&folder, &sound_server().url(), &[]));
        for (name, _, outlasts) in files {
            let is_kept = folder.path("cache").join(name).exists();
            assert_eq!(is_kept, outlasts || !is_cleaned, "{name} after {hours} hours, with {max_age:?}");
        }
        assert_eq!(folder.path("cache/cc33").exists(), !is_cleaned);
        let stamp = folder.path("cache/cache_clean_interval_s").metadata().unwrap().modified().unwrap();
        assert_eq!(stamp.elapsed().unwrap() < HOUR, hours > 24);
    }
}

/// Sets the times of access and of modification.
pub fn set_age(folder: &Folder, name: &str, age: Duration) {
    let time = SystemTime::now() - age;
    let times = FileTimes::new().set_accessed(time).set_modified(time);
    File::open(folder.path(name)).unwrap().set_times(times).unwrap();
}

/// Defines a test of `$client` for each check of this module.
#[macro_export]
macro_rules! agreed_debuginfod_tests {
    ($client:expr) => {
        $crate::agreed_debuginfod_tests!($client =>
            chooses_proxies_as_curl_does
            never_bypasses_a_proxy
            keeps_credentials_on_a_redirect_to_the_same_server_only
            chooses_the_proxy_anew_after_a_redirect
            follows_no_redirect_to_a_file_or_in_a_circle
            takes_each_form_of_url
            takes_each_form_of_body
            keeps_to_the_largest_size
            remembers_files_and_misses_in_private_folders
            cleans_the_cache_when_that_is_due
        );
    };
    ($client:expr => $($check:ident)*) => {
        $(
            #[test]
            fn $check() {
                $crate::debuginfod::agreed::$check($client);
            }
        )*
    };
}
