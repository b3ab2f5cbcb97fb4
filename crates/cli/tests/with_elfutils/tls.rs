//! Servers and proxies whose certificates come from a private CA.

use std::net::SocketAddr;

use stackmill_testkit::debuginfod::{Client, demo_build_id, sound_server};
use stackmill_testkit::http::{Reply, Request, Server};
use stackmill_testkit::{Folder, Running, binary, wait_until};

/// The stripped demo, with `ca.pem`, and a certificate and key for each of `issued`, `other` and `self`.
fn folder_with_certificates() -> Folder {
    let folder = Folder::stripped_demo();
    folder.sh("new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \\
                       -subj /CN=$1 -keyout $1.key -out $1.pem \"${@:2}\"; }
               issue() { new $1 -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=$2; }
               new ca
               issue issued IP:127.0.0.1
               issue other DNS:other.invalid
               new self -addext subjectAltName=IP:127.0.0.1
               mkdir store; cp ca.pem store/ca-certificates.crt; openssl rehash store");
    folder
}

/// Puts TLS in front of `server`.
fn secure(folder: &Folder, certificate: &str, server: &Server) -> (Running, SocketAddr) {
    let log = format!("socat-{}.log", server.address.port());
    let listen =
        format!("OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert={certificate}.pem,key={certificate}.key");
    folder.write(&log, "");
    let script = format!("exec socat -d -d {listen} TCP:{} 2>{log}", server.address);
    let process = Running(folder.shell(&script).spawn().unwrap());
    let address = || folder.text(&log).split_once("listening on AF=2 ")?.1.split_once('\n')?.0.parse().ok();
    wait_until(|| address().is_some());
    (process, address().unwrap())
}

/// Whether each of stackmill and elfutils gets the file on a system whose CA store is `store`.
fn fetch_with_system_store(folder: &Folder, variables: &str) -> [bool; 2] {
    let stackmill = format!("'{}' fold perf.data", binary().display());
    [stackmill, format!("debuginfod-find debuginfo {}", demo_build_id())].map(|command| {
        folder.sh(&format!(
            "rm -rf cache
             unshare --map-root-user --mount sh -ec \"mount --bind store /etc/ssl/certs
                 env -i DEBUGINFOD_CACHE_PATH=cache {variables} {command} || true\""
        ));
        folder
            .path(format!("cache/{}/debuginfo", demo_build_id()))
            .metadata()
            .is_ok_and(|file| file.len() > 0)
    })
}

#[test]
fn the_systems_store_decides_which_servers_are_trusted() {
    let folder = folder_with_certificates();
    for (certificate, is_trusted) in [("issued", true), ("other", false), ("self", false)] {
        let (_process, address) = secure(&folder, certificate, &sound_server());
        let fetched = fetch_with_system_store(&folder, &format!("DEBUGINFOD_URLS=https://{address}"));
        assert_eq!(fetched, [is_trusted; 2], "{certificate}");
    }
}

#[test]
fn https_goes_through_a_tunnel_of_its_own_proxy() {
    let folder = folder_with_certificates();
    let (_process, address) = secure(&folder, "issued", &sound_server());
    let proxy = Server::connect_proxy(address);
    let (_proxy_process, secure_proxy) = secure(&folder, "issued", &proxy);
    let cases = [
        (format!("https_proxy={}", proxy.url()), 2),
        (format!("HTTPS_PROXY=https://{secure_proxy}"), 2),
        (format!("http_proxy={}", proxy.url()), 0),
    ];
    for (variable, tunnels) in cases {
        let fetched =
            fetch_with_system_store(&folder, &format!("DEBUGINFOD_URLS=https://{address} {variable}"));
        assert_eq!(fetched, [true; 2], "{variable}");
        let asked = proxy.take_requests().into_iter().map(|request| request.method + " " + &request.target);
        assert_eq!(Vec::from_iter(asked), vec![format!("CONNECT {address}"); tunnels], "{variable}");
    }
    let refusing = Server::http(|_| Reply::Status(407));
    let run = Folder::stripped_demo();
    let fold = run.fold_with_servers(&format!("https://{address}")).env("https_proxy", refusing.url());
    fold.ok().says("the proxy refused a tunnel with HTTP status 407");
}

/// Only ours is tried, since Debian's elfutils uses GnuTLS.
#[test]
fn the_variables_of_openssl_add_a_ca() {
    let folder = folder_with_certificates();
    let cases = [
        ("issued", "SSL_CERT_FILE", "ca.pem"),
        ("issued", "SSL_CERT_DIR", "store"),
        ("self", "SSL_CERT_FILE", "self.pem"),
    ];
    for (certificate, variable, name) in cases {
        let (_process, address) = secure(&folder, certificate, &sound_server());
        let (url, path) = (format!("https://{address}"), folder.path(name));
        Folder::stripped_demo().fold_with_servers(&url).ok().says("name its certificate in SSL_CERT_FILE");
        assert!(Client::Stackmill.fetches(&url, &[(variable, path.to_str().unwrap())]), "{variable}={name}");
    }
}

#[test]
fn a_trusted_self_signed_certificate_has_to_be_current_and_for_the_host() {
    let folder = folder_with_certificates();
    folder.sh("openssl x509 -in self.pem -signkey self.key -days -1 -out old.pem; cp self.key old.key");
    for (certificate, cause) in [("old", "invalid peer certificate"), ("ca", "not valid for name")] {
        let server = sound_server();
        let (_process, address) = secure(&folder, certificate, &server);
        let fold = folder.fold_with_servers(&format!("https://{address}"));
        fold.env("SSL_CERT_FILE", format!("{certificate}.pem")).ok().says(cause);
        assert_eq!(server.take_requests().len(), 0, "{certificate}");
    }
}

#[test]
fn only_the_proxy_gets_the_credentials_for_a_tunnel() {
    let (folder, server) = (folder_with_certificates(), sound_server());
    let (_process, address) = secure(&folder, "issued", &server);
    let proxy = Server::connect_proxy(address);
    let variables = format!("DEBUGINFOD_URLS=https://{address} https_proxy=user:secret@{}", proxy.address);
    assert_eq!(fetch_with_system_store(&folder, &variables), [true; 2]);
    let has_credentials = |request: &Request| request.header("Proxy-Authorization").is_some();
    assert_eq!(Vec::from_iter(proxy.take_requests().iter().map(has_credentials)), [true; 2]);
    assert_eq!(Vec::from_iter(server.take_requests().iter().map(has_credentials)), [false; 2]);
}
