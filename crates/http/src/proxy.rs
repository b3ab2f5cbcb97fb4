//! Chooses the proxy for a URL as libcurl does, and so as elfutils does.

use std::env;
use std::net::IpAddr;

use hyper::Uri;
use ipnet::IpNet;
use reqwest::Url;

/// `None` for a direct connection. A proxy that cannot be used is an error, so that it is never bypassed.
pub fn proxy_for(url: &Url) -> Result<Option<Url>, String> {
    let variables: &[&str] = match url.scheme() {
        "https" => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        // Not HTTP_PROXY, which a client of a CGI program can set.
        _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
    };
    let Some((variable, value)) = first_set(variables) else { return Ok(None) };
    if let Some((_, list)) = first_set(&["no_proxy", "NO_PROXY"])
        && is_listed(url.host_str().unwrap_or_default(), &list)
    {
        return Ok(None);
    }
    match parse_proxy(&value) {
        Some(proxy) => Ok(Some(proxy)),
        None => Err(format!("{variable} is not the URL of a supported proxy")),
    }
}

fn first_set<'a>(variables: &[&'a str]) -> Option<(&'a str, String)> {
    for variable in variables {
        if let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) {
            return Some((variable, value.to_string_lossy().into_owned()));
        }
    }
    None
}

fn parse_proxy(text: &str) -> Option<Url> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let scheme = scheme.to_ascii_lowercase();
    let (scheme, default_port) = match &*scheme {
        "https" if cfg!(feature = "tls") => ("https", 443),
        "socks" => ("socks4", 1080),
        known @ ("http" | "socks4" | "socks4a" | "socks5" | "socks5h") => (known, 1080),
        _ => return None,
    };
    // Under `http`, the parser would not tell port 80 from no port.
    let port = Url::parse(&format!("proxy://{rest}")).ok()?.port().unwrap_or(default_port);
    let mut proxy = Url::parse(&format!("{scheme}://{rest}")).ok()?;
    proxy.set_port(Some(port)).ok()?;
    // reqwest would ignore a proxy that this stricter parser refuses.
    proxy.as_str().parse::<Uri>().ok()?;
    Some(proxy)
}

/// `list` is `*`, or domains, addresses and networks with commas or spaces between.
fn is_listed(host: &str, list: &str) -> bool {
    if list == "*" {
        return true;
    }
    let mut entries = list.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => entries.any(|entry| is_in_network(address, entry)),
        Err(_) => entries.any(|entry| is_in_domain(host, entry)),
    }
}

fn is_in_network(address: IpAddr, network: &str) -> bool {
    network.parse() == Ok(address) || network.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
}

fn is_in_domain(host: &str, domain: &str) -> bool {
    let (host, domain) = (host.trim_end_matches('.'), domain.trim_matches('.').to_ascii_lowercase());
    host == domain || host.ends_with(&format!(".{domain}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// By the manual of CURLOPT_NOPROXY.
    #[test]
    fn no_proxy_lists_domains_and_networks() {
        let cases = [
            ("example.com", "example.com", true),
            ("www.example.com", "other.org,Example.COM", true),
            ("example.com", ".example.com", true),
            ("www.example.com.", "example.com.", true),
            ("www.notanexample.com", "example.com", false),
            ("www.example.com", "*.example.com", false),
            ("example.com", ",", false),
            ("[::1]", "::1", true),
            ("[fd00::7]", "fd00::/8", true),
            ("192.168.3.4", "192.168.0.0/16", true),
            ("192.168.3.4", "3.4", false),
        ];
        for (host, list, expected) in cases {
            assert_eq!(is_listed(host, list), expected, "{host} in {list}");
        }
    }

    /// By the manual of CURLOPT_PROXY.
    #[test]
    fn a_proxy_has_curls_default_scheme_and_port() {
        let cases = [
            ("proxy", Some("http://proxy:1080/")),
            ("proxy:80", Some("http://proxy/")),
            ("HTTP://user:secret@[::1]:3128/", Some("http://user:secret@[::1]:3128/")),
            ("socks5h://proxy", Some("socks5h://proxy:1080")),
            ("ftp://proxy", None),
            ("http://proxy:port", None),
            ("http://pro{xy", None),
            ("socks5://", None),
        ];
        for (text, expected) in cases {
            assert_eq!(parse_proxy(text).as_ref().map(Url::as_str), expected, "{text}");
        }
    }
}
