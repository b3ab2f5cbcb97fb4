//! The names that rotation gives to a file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const COMPRESSED: [&[u8]; 4] = [b".gz", b".zst", b".bz2", b".xz"];
/// A stamp with this many digits is a date, and not the number of a rotation or of a worker.
const DATE_DIGITS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RotatedName {
    /// The name under which the file was written.
    pub origin: OsString,
    /// The digits of its date, by which such names sort in the order of time.
    pub date: Option<Vec<u8>>,
}

/// Whether an extension, without its dot, is that of a compressed file.
pub fn is_compression_ending(extension: &OsStr) -> bool {
    COMPRESSED.iter().any(|ending| ending[1..] == *extension.as_bytes())
}

impl RotatedName {
    /// Knows `log.1`, `log-20261225`, `log.old`, `app.1.log` and `app-2026-12-25.log`, each also compressed.
    /// `None` for any other name.
    pub fn of(name: &OsStr) -> Option<Self> {
        let name = name.as_bytes();
        let plain = COMPRESSED.iter().find_map(|ending| name.strip_suffix(*ending)).unwrap_or(name);
        let of = |origin: &[u8], date| Some(Self { origin: OsStr::from_bytes(origin).to_owned(), date });
        if let Some(origin) = plain.strip_suffix(b".old") {
            return of(origin, None);
        }
        if let Some((origin, date)) = without_stamp(plain) {
            return of(origin, date);
        }
        if let Some(dot) = plain.iter().rposition(|&byte| byte == b'.')
            && let Some((stem, date)) = without_stamp(&plain[..dot])
        {
            return of(&[stem, &plain[dot..]].concat(), date);
        }
        if plain.len() < name.len() && !plain.is_empty() { of(plain, None) } else { None }
    }
}

/// Takes `.N`, or a date with the separator before it, from the end of a name.
fn without_stamp(name: &[u8]) -> Option<(&[u8], Option<Vec<u8>>)> {
    let is_separator = |byte: &u8| b".-_".contains(byte);
    let run = name.iter().rev().take_while(|byte| byte.is_ascii_digit() || b".-_:T".contains(byte)).count();
    // The longest stamp that starts with a year, or with the seconds since 1970.
    for start in (name.len() - run).max(1)..name.len() {
        let stamp = &name[start + 1..];
        let digits = Vec::from_iter(stamp.iter().copied().filter(u8::is_ascii_digit));
        let starts_like_date = stamp.len() >= 4 && stamp[..4].iter().all(u8::is_ascii_digit);
        if is_separator(&name[start]) && starts_like_date && digits.len() >= DATE_DIGITS {
            return Some((&name[..start], Some(digits)));
        }
    }
    let dot = name.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let number = &name[dot + 1..];
    (!number.is_empty() && number.iter().all(u8::is_ascii_digit)).then_some((&name[..dot], None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_tell_their_origin() {
        let cases = [
            ("app.log.1", Some("app.log")),
            ("app.log.12.gz", Some("app.log")),
            ("app.log-20261225.xz", Some("app.log")),
            ("app.log.2026-12-25_14", Some("app.log")),
            ("app.log-1798207500", Some("app.log")),
            ("0.log.20261225-140500.gz", Some("0.log")),
            ("perf.data.2026122514050000", Some("perf.data")),
            ("perf.data.old", Some("perf.data")),
            ("app.3.log.gz", Some("app.log")),
            ("app-2026-12-25T14-05-00.000.log", Some("app.log")),
            ("worker-1-20261225.log", Some("worker-1.log")),
            ("worker-1.2", Some("worker-1")),
            ("app.log.zst", Some("app.log")),
            ("app.log", None),
            ("worker-1.log", None),
            ("0.log", None),
            ("20261225", None),
        ];
        for (name, expected) in cases {
            let origin = RotatedName::of(name.as_ref()).map(|rotated| rotated.origin);
            assert_eq!(origin.as_deref(), expected.map(OsStr::new), "{name}");
        }
    }
}
