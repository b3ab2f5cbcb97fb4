//! The pattern of `--path-labels`, which takes labels and a date from the end of a path.

use std::path::Path;

use regex::bytes::Regex;
use stackmill_filter::{is_date_format, parse_date, parse_date_as};
use stackmill_model::{LabelKey, LabelValue, Text};

use super::syntax;

/// The shape of the usual spellings. It lets a date be told from a label beside it that also holds dashes.
const ANY_DATE: &str =
    r"\d{4}-?\d\d-?\d\d(?:[Tt_ -]?\d\d(?:[:-]?\d\d){0,3}(?:\.\d+)?)?(?:[Zz]|[+-]\d\d:?\d\d)?";

#[derive(Clone, Debug)]
enum Capture {
    Label(LabelKey),
    /// With a format of `strftime`, if one was given.
    Date(Option<String>),
}

#[derive(Clone, Debug)]
pub(crate) struct PathPattern {
    regex: Regex,
    captures: Vec<Capture>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct PathMatch {
    pub labels: Vec<(LabelKey, LabelValue<Text>)>,
    pub date: Option<i64>,
}

impl PathPattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let mut regex = String::from(if pattern.starts_with('/') { "(?s-u)^" } else { "(?s-u)(?:^|/)" });
        let mut captures = Vec::new();
        let mut rest = pattern.trim_start_matches("./");
        while let Some(letter) = rest.chars().next() {
            let mut len = letter.len_utf8();
            match letter {
                '{' => {
                    len = 1 + rest
                        .find('}')
                        .ok_or_else(|| format!("`{pattern}` has a `{{` without its `}}`"))?;
                    let capture = Capture::new(&rest[1..len - 1], &captures)?;
                    regex += &format!("({})", capture.regex());
                    captures.push(capture);
                }
                '}' => return Err(format!("`{pattern}` has a `}}` without its `{{`")),
                '*' if rest.starts_with("**/") => {
                    regex += "(?:.*/)?";
                    len = 3;
                }
                '*' if rest.starts_with("**") => {
                    regex += ".*";
                    len = 2;
                }
                '*' => regex += "[^/]*",
                '?' => regex += "(?u:[^/])",
                _ => regex += &format!("(?u:{})", regex::escape(&rest[..len])),
            }
            rest = &rest[len..];
        }
        if captures.is_empty() {
            return Err(format!("`{pattern}` names no label; write a key in braces, as in `{{service}}/*`"));
        }
        // A pattern that ends in a folder is meant for the files in it.
        regex += if pattern.ends_with('/') { "[^/]+$" } else { "$" };
        Ok(Self { regex: Regex::new(&regex).map_err(|_| "the pattern is too long".to_owned())?, captures })
    }

    pub fn keys(&self) -> impl Iterator<Item = &LabelKey> {
        self.captures
            .iter()
            .filter_map(|capture| if let Capture::Label(key) = capture { Some(key) } else { None })
    }

    pub fn match_path(&self, path: &Path) -> Option<PathMatch> {
        let groups = self.regex.captures(path.as_os_str().as_encoded_bytes())?;
        let mut found = PathMatch::default();
        for (capture, group) in self.captures.iter().zip(groups.iter().skip(1)) {
            let text = group?.as_bytes();
            match capture {
                Capture::Label(key) => found.labels.push(syntax::labelled(key.clone(), text)?),
                Capture::Date(None) => found.date = Some(parse_date(str::from_utf8(text).ok()?)?),
                Capture::Date(Some(format)) => {
                    found.date = Some(parse_date_as(str::from_utf8(text).ok()?, format)?)
                }
            }
        }
        Some(found)
    }
}

impl Capture {
    fn new(text: &str, earlier: &[Self]) -> Result<Self, String> {
        let capture = match text.split_once(':') {
            Some(("date", format)) if is_date_format(format) => Self::Date(Some(format.to_owned())),
            Some(("date", format)) => {
                return Err(format!("`{format}` is no format of a date, such as `%Y%m%d`"));
            }
            None if text == "date" => Self::Date(None),
            _ if text.contains(['{', '/']) => {
                return Err(format!("`{{{text}}}` is not the key of a label in braces"));
            }
            _ => Self::Label(syntax::new_key(text)?),
        };
        let is_repeat = earlier.iter().any(|other| match (other, &capture) {
            (Self::Label(a), Self::Label(b)) => a == b,
            (Self::Date(_), Self::Date(_)) => true,
            _ => false,
        });
        if is_repeat { Err(format!("`{{{text}}}` stands twice in the pattern")) } else { Ok(capture) }
    }

    fn regex(&self) -> String {
        let format = match self {
            Self::Label(_) => return "[^/]+?".to_owned(),
            Self::Date(None) => return ANY_DATE.to_owned(),
            Self::Date(Some(format)) => format,
        };
        let (mut regex, mut letters) = (String::new(), format.chars());
        while let Some(letter) = letters.next() {
            if letter != '%' {
                regex += &format!("(?u:{})", regex::escape(&letter.to_string()));
                continue;
            }
            regex += match letters.find(|letter| letter.is_ascii_alphabetic() || *letter == '%') {
                Some('Y') => r"\d{4}",
                Some('y' | 'm' | 'd' | 'H' | 'M' | 'S') => r"\d\d?",
                Some('F') => r"\d{4}-\d\d-\d\d",
                Some('s') => r"\d+",
                _ => "[^/]+?",
            };
        }
        regex
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(pattern: &str, path: &str) -> Option<String> {
        let found = PathPattern::new(pattern).unwrap().match_path(Path::new(path))?;
        let texts = found
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={}", bstr::BStr::new(&value.borrowed().text())));
        Some(
            texts
                .chain(found.date.map(|date| (date / 1_000_000_000).to_string()))
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    #[test]
    fn a_pattern_matches_the_end_of_a_path() {
        let cases = [
            ("{service}/{host}/*", "/a/api/h1/perf.data", Some("service=api host=h1")),
            ("{service}/{host}/", "/a/api/h1/perf.data", Some("service=api host=h1")),
            ("{service}/{host}/*", "h1/perf.data", None),
            ("traces/{service}/**", "/traces/api/x/y/z", Some("service=api")),
            ("traces/{service}/**/*.data", "/traces/api/perf.data", Some("service=api")),
            ("{service}-{date}.log", "/a/api-v2-2026-12-25T14:05:00Z.log", Some("service=api-v2 1798207500")),
            ("{host}/{date:%s}.pb", "/é/hé/1798207500.pb", Some("host=hé 1798207500")),
            ("perf.data.{date}", "/perf.data.2026122514050099Z", Some("1798207500")),
            ("{date}/*", "/2026-13-45/a", None),
            ("jit-{pid}.txt", "/jit-x.txt", None),
            ("a.b/{x}", "/aXb/1", None),
        ];
        for (pattern, path, expected) in cases {
            assert_eq!(labels(pattern, path).as_deref(), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn a_bad_pattern_is_refused() {
        for pattern in
            ["", "*", "{a", "a}", "{}", "{a}/{a}", "{a/{b}", "{event}", "{date:x}", "{date}/{date:%H}"]
        {
            assert!(PathPattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
