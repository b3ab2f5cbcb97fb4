//! The `DEBUGINFOD_*` variables, as elfutils defines them.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::Artifact;
use super::http::RequestOptions;
use crate::elf::hex;

const DEFAULT_TIMEOUT_S: u64 = 90;
const DEFAULT_RETRIES: u64 = 2;
/// Far below the number at which `HeaderMap` panics.
const MAX_HEADERS: usize = 1000;

pub(super) struct Settings {
    pub servers: Vec<ServerUrl>,
    pub cache: PathBuf,
    pub request: RequestOptions,
    pub retries: u64,
    /// A complaint for each setting that cannot be used.
    pub ignored: Vec<String>,
}

/// A server's URL, which is displayed without its user name and password.
pub(super) struct ServerUrl {
    text: String,
    /// Whether the server is listed after `ima:enforcing`.
    pub requires_signatures: bool,
}

impl Settings {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_env() -> Option<Self> {
        let servers = parse_urls(&env::var_os("DEBUGINFOD_URLS")?.to_string_lossy());
        if servers.is_empty() {
            return None;
        }
        let mut ignored = Vec::new();
        let mut number = |name| number_in(name, &mut ignored);
        let timeout = number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_S);
        let max_time = number("DEBUGINFOD_MAXTIME").unwrap_or(0);
        let max_size = number("DEBUGINFOD_MAXSIZE").unwrap_or(0);
        let retries = number("DEBUGINFOD_RETRY_LIMIT").unwrap_or(DEFAULT_RETRIES);
        let headers = path_in("DEBUGINFOD_HEADERS_FILE").map(|path| read_headers(&path, &mut ignored));
        let request = RequestOptions {
            timeout: time_limit(timeout),
            max_time: time_limit(max_time),
            max_size: if max_size > 0 { max_size } else { u64::MAX },
            headers: headers.unwrap_or_default(),
        };
        Some(Self { servers, cache: cache_folder(), request, retries, ignored })
    }
}

impl ServerUrl {
    pub fn of_file(&self, id: &[u8], artifact: Artifact<'_>) -> String {
        format!("{}/buildid/{}/{}", self.text, hex(id), artifact.in_url())
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Up to the last `@`, since a password may hold a `/` or an `@` that should have been escaped.
        let Some((before, host)) = self.text.rsplit_once('@') else { return f.write_str(&self.text) };
        match before.split_once("://") {
            Some(("file", _)) => f.write_str(&self.text),
            Some((scheme, _)) if !scheme.contains(':') => write!(f, "{scheme}://***@{host}"),
            _ => write!(f, "***@{host}"),
        }
    }
}

fn parse_urls(list: &str) -> Vec<ServerUrl> {
    let mut servers = Vec::<ServerUrl>::new();
    let mut requires_signatures = false;
    for word in list.split_whitespace() {
        let text = word.trim_end_matches('/');
        if let Some(policy) = word.strip_prefix("ima:") {
            requires_signatures = policy == "enforcing";
        } else if !servers.iter().any(|server| server.text == text) {
            servers.push(ServerUrl { text: text.to_owned(), requires_signatures });
        }
    }
    servers
}

/// A negative number counts as 0, which turns the setting off.
fn number_in(variable: &str, ignored: &mut Vec<String>) -> Option<u64> {
    let value = env::var_os(variable)?;
    let value = value.to_string_lossy();
    match value.trim().parse::<i64>() {
        Ok(number) => Some(u64::try_from(number).unwrap_or(0)),
        Err(_) if value.trim().is_empty() => None,
        Err(_) => {
            ignored.push(format!("{variable} was ignored: `{value}` is not a whole number"));
            None
        }
    }
}

fn time_limit(seconds: u64) -> Duration {
    match u32::try_from(seconds) {
        Ok(1..) => Duration::from_secs(seconds),
        _ => Duration::MAX,
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A complaint quotes no line, since the lines hold secrets.
fn read_headers(path: &Path, ignored: &mut Vec<String>) -> HeaderMap {
    let text = fs::read_to_string(path).unwrap_or_else(|cause| {
        ignored.push(format!("DEBUGINFOD_HEADERS_FILE was ignored: {}: {cause}", path.display()));
        String::new()
    });
    let mut headers = HeaderMap::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some((name, value)) = parse_header(line) else {
            ignored.push(format!("line {number} of {} was ignored: it is not `Name: value`", path.display()));
            continue;
        };
        if headers.len() == MAX_HEADERS {
            ignored.push(format!("only the first {MAX_HEADERS} headers of {} are sent", path.display()));
            break;
        }
        headers.append(name, value);
    }
    headers
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    if value.is_empty() {
        return None;
    }
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

fn cache_folder() -> PathBuf {
    if let Some(folder) = path_in("DEBUGINFOD_CACHE_PATH") {
        return folder;
    }
    let home = env::home_dir().unwrap_or_else(env::temp_dir);
    let old = home.join(".debuginfod_client_cache");
    if old.is_dir() {
        return old;
    }
    path_in("XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("debuginfod_client")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_displayed_without_credentials() {
        let cases = [
            ("https://host:8002/path/", "https://host:8002/path"),
            ("https://user:secret@host", "https://***@host"),
            ("https://secret@host", "https://***@host"),
            ("http://user:se/c@r#et@host/path", "http://***@host/path"),
            ("user:secret@host:8002", "***@host:8002"),
            ("user:sec://ret@host", "***@host"),
            ("file:///home/me@work", "file:///home/me@work"),
        ];
        for (url, shown) in cases {
            assert_eq!(parse_urls(url)[0].to_string(), shown);
        }
    }

    #[test]
    fn a_policy_holds_until_the_next() {
        let servers = parse_urls("a ima:enforcing b/\tc b\nima:ignore d");
        let found = Vec::from_iter(servers.iter().map(|server| (&*server.text, server.requires_signatures)));
        assert_eq!(found, [("a", false), ("b", true), ("c", true), ("d", false)]);
    }
}
