//! The names that rotation gives to a file.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

const COMPRESSED: [&[u8]; 4] = [b".gz", b".zst", b".bz2", b".xz"];
/// After a stamp, these endings mean that a file is not ready or cannot be read, and are no added extension.
const UNREADABLE: [&str; 12] =
    ["tmp", "part", "partial", "lz4", "lzo", "lzma", "lz", "Z", "br", "zip", "7z", "gpg"];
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
        let plain = without_compression(name);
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

    /// Like [`Self::of`], but prefers an origin that `is_log` knows. For those it also knows the forms that would
    /// otherwise be guesses: an added extension, as in `app.log.1.bak`, and a date without a separator.
    pub fn among(name: &OsStr, is_log: impl Fn(&OsStr) -> bool) -> Option<Self> {
        let plain = without_compression(name.as_bytes());
        let is_stamp_end =
            |&end: &usize| plain[end - 1].is_ascii_digit() && plain.get(end).is_none_or(|&byte| byte == b'.');
        for end in (1..=plain.len()).rev().filter(is_stamp_end) {
            let (stamped, extension) = plain.split_at(end);
            let last = extension.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            let may_be_added = !UNREADABLE.iter().any(|ending| ending.as_bytes() == last);
            for (stem, date) in without_stamp(stamped).into_iter().chain(without_bare_date(stamped)) {
                let kept = [stem, extension].concat();
                let origins = [Some(&kept[..]), may_be_added.then_some(stem)];
                if let Some(origin) =
                    origins.into_iter().flatten().map(OsStr::from_bytes).find(|own| is_log(own))
                {
                    return Some(Self { origin: origin.to_owned(), date });
                }
            }
        }
        Self::of(name)
    }
}

fn without_compression(name: &[u8]) -> &[u8] {
    COMPRESSED.iter().find_map(|ending| name.strip_suffix(*ending)).unwrap_or(name)
}

/// Where a date at the end of a name can start, if something is to be left before it.
fn date_starts(name: &[u8]) -> Range<usize> {
    let run = name.iter().rev().take_while(|byte| byte.is_ascii_digit() || b".-_:T".contains(byte)).count();
    (name.len() - run).max(1)..name.len()
}

/// The digits of a stamp that starts with a year, or with the seconds since 1970.
fn date_of(stamp: &[u8]) -> Option<Vec<u8>> {
    if !stamp.get(..4)?.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let digits = Vec::from_iter(stamp.iter().copied().filter(u8::is_ascii_digit));
    (digits.len() >= DATE_DIGITS).then_some(digits)
}

/// Each way to take a date without a separator from the end of a name. A log's own name can end in digits, so the
/// longest rest comes first.
fn without_bare_date(name: &[u8]) -> impl Iterator<Item = (&[u8], Option<Vec<u8>>)> {
    date_starts(name).rev().filter_map(|start| Some((&name[..start], Some(date_of(&name[start..])?))))
}

/// Takes `.N`, or a date with the separator before it, from the end of a name.
fn without_stamp(name: &[u8]) -> Option<(&[u8], Option<Vec<u8>>)> {
    for start in date_starts(name).filter(|&start| b".-_".contains(&name[start])) {
        if let Some(digits) = date_of(&name[start + 1..]) {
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

    #[test]
    fn a_known_log_settles_a_doubtful_name() {
        let logs = ["catalina.out", "app.log", "web", "web.log", "w.log", "w1.log"];
        let cases = [
            ("catalina.out.1.log.gz", Some("catalina.out")),
            ("app.log.2.bak", Some("app.log")),
            ("app.log-20261225.old.txt", Some("app.log")),
            ("app.log1798207500.gz", Some("app.log")),
            ("app1798207500.log", Some("app.log")),
            ("w120261225.log", Some("w1.log")),
            ("web.1.log", Some("web.log")),
            ("app.log.20261225-140500.tmp", Some("app.log.tmp")),
            ("other.log1798207500", None),
            ("app.log2", None),
            ("", None),
        ];
        for (name, expected) in cases {
            let rotated = RotatedName::among(name.as_ref(), |origin| logs.iter().any(|log| origin == *log));
            assert_eq!(rotated.map(|own| own.origin).as_deref(), expected.map(OsStr::new), "{name}");
        }
    }
}
