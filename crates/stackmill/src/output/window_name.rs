//! The name of an output of `tail`, in which each window's start, date and labels take the place of words in braces.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};
use stackmill_engine::WindowKey;
use stackmill_model::LabelKey;

use crate::config::syntax;

/// Stands for a window's start.
pub(crate) const START: &str = "{start}";
const DEFAULT_DATE: &str = "%Y%m%dT%H%M%S%.fZ";
/// A longer value of a label is cut, so that a few of them fit in one name.
const MAX_VALUE_BYTES: usize = 96;

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Text(String),
    Start,
    /// A format of `strftime`.
    Date(String),
    Label(LabelKey),
    /// Where an extra file of the same window gets its mark.
    Mark,
}

#[derive(Clone, Debug)]
pub(crate) struct WindowName {
    tokens: Vec<Token>,
}

/// A window's path, on both sides of the place for a mark such as `.part1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct SplitPath {
    pub before: String,
    pub after: String,
}

impl SplitPath {
    pub fn with_part(&self, part: Option<u64>) -> PathBuf {
        let mark = part.map(|part| format!(".part{part}")).unwrap_or_default();
        format!("{}{mark}{}", self.before, self.after).into()
    }
}

impl WindowName {
    pub fn new(pattern: &Path) -> Result<Self, String> {
        let text = pattern.to_string_lossy();
        let (mut rest, mut tokens) = (&*text, Vec::new());
        while let Some((before, after)) = rest.split_once('}') {
            rest = after;
            let Some((literal, word)) = before.rsplit_once('{') else {
                tokens.push(Token::Text(format!("{before}}}")));
                continue;
            };
            tokens.push(Token::Text(literal.to_owned()));
            tokens.push(match word.split_once(':').unwrap_or((word, DEFAULT_DATE)) {
                ("start", _) if word == "start" => Token::Start,
                ("date", format) => {
                    let example = format_date(0, format)
                        .map_err(|cause| format!("`{format}` is no format of a date: {cause}"))?;
                    if example.is_empty() {
                        return Err("the format of the date is empty".to_owned());
                    }
                    Token::Date(format.to_owned())
                }
                _ if word.contains(['/', ':']) => {
                    return Err(format!("`{word}` is not start, date or the key of a label"));
                }
                _ => Token::Label(syntax::key(word)?),
            });
        }
        // The mark comes after `{start}`, or else before the extension.
        let name_start = rest.rfind('/').map_or(0, |slash| slash + 1);
        let dot = rest[name_start..].find('.').map_or(rest.len(), |dot| name_start + dot);
        tokens.extend([Token::Text(rest[..dot].to_owned()), Token::Text(rest[dot..].to_owned())]);
        let after_start = tokens.iter().rposition(|token| *token == Token::Start).map(|index| index + 1);
        tokens.insert(after_start.unwrap_or(tokens.len() - 1), Token::Mark);
        Ok(Self { tokens })
    }

    /// Whether it differs from window to window.
    pub fn has_time(&self) -> bool {
        self.has_date() || self.has_start()
    }

    pub fn has_start(&self) -> bool {
        self.tokens.contains(&Token::Start)
    }

    pub fn has_date(&self) -> bool {
        self.tokens.iter().any(|token| matches!(token, Token::Date(_)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &LabelKey> {
        self.tokens.iter().filter_map(|token| if let Token::Label(key) = token { Some(key) } else { None })
    }

    /// The folder under which all windows lie.
    pub fn folder(&self) -> PathBuf {
        let texts = self
            .tokens
            .iter()
            .map_while(|token| if let Token::Text(text) = token { Some(&**text) } else { None });
        let start = String::from_iter(texts);
        start.rfind('/').map_or(".", |slash| &start[..=slash]).into()
    }

    /// If the name has a date, the window's start has to be one.
    pub fn path_of(&self, window: &WindowKey) -> SplitPath {
        let mut path = SplitPath::default();
        for token in &self.tokens {
            match token {
                Token::Text(text) => path.after.push_str(text),
                Token::Start => _ = write!(path.after, "{:020}", window.start_on_clock),
                Token::Date(format) => {
                    path.after.push_str(&format_date(window.start, format).unwrap_or_default())
                }
                Token::Label(key) => {
                    let value =
                        window.labels.get(key).map(|value| value.text()).filter(|text| !text.is_empty());
                    path.after.push_str(&as_file_name(value.as_deref().unwrap_or(&key.placeholder())));
                }
                Token::Mark => path.before = std::mem::take(&mut path.after),
            }
        }
        path
    }

    /// A regular expression for all paths that it can give.
    pub fn to_regex(&self) -> String {
        let mut regex = "^".to_owned();
        for token in &self.tokens {
            match token {
                Token::Text(text) => regex.push_str(&regex::escape(text)),
                Token::Start => regex.push_str("[0-9]{20}"),
                Token::Date(format) => {
                    let example = format_date(0, format).unwrap_or_default();
                    let words = example.split(|letter: char| !letter.is_ascii_alphanumeric()).count();
                    _ = write!(regex, "[0-9A-Za-z]+([^0-9A-Za-z]+[0-9A-Za-z]*){{0,{words}}}");
                }
                Token::Label(_) => regex.push_str("[^/]+"),
                Token::Mark => regex.push_str(r"(\.[^/]+)?"),
            }
        }
        regex + "$"
    }
}

fn format_date(unix_ns: u64, format: &str) -> Result<String, jiff::Error> {
    let date = Timestamp::from_nanosecond(unix_ns.into())?.to_zoned_datetime(TimeZone::UTC);
    jiff::fmt::strtime::format(format, &date)
}

/// A label's text as one name that leads nowhere else, is not hidden, and differs for different texts.
pub(crate) fn as_file_name(text: &[u8]) -> String {
    let mut name = String::new();
    let escape =
        |name: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| _ = write!(name, "%{byte:02X}"));
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control()
                || matches!(letter, '/' | '%' | '~')
                || name.is_empty() && matches!(letter, '.' | '-')
            {
                escape(&mut name, letter.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                name.push(letter);
            }
        }
        escape(&mut name, chunk.invalid());
    }
    if name.len() > MAX_VALUE_BYTES {
        name.truncate(name.floor_char_boundary(MAX_VALUE_BYTES - 17));
        name.push('~');
        Sha256::digest(text)[..8].iter().for_each(|byte| _ = write!(name, "{byte:02x}"));
    }
    name
}

#[cfg(test)]
mod tests {
    use stackmill_model::LabelValue;

    use super::*;

    /// `date -u -d 2026-12-25T14:05:00Z +%s`
    const DATE: u64 = 1_798_207_500 * 1_000_000_000;

    #[test]
    fn a_window_gets_its_name_and_its_extra_parts() {
        let labels = [(LabelKey::named(b"service"), LabelValue::Text(b"api".as_slice().into()))];
        let window =
            WindowKey { start: DATE, start_on_clock: 7, event: None, labels: labels.into_iter().collect() };
        let cases = [
            ("out/{start}.folded", "out/00000000000000000007.part2.folded", "out/"),
            ("{start}/all.svg", "00000000000000000007.part2/all.svg", "."),
            ("out/{service}/{date:%F/%H%M%S}.pb.gz", "out/api/2026-12-25/140500.part2.pb.gz", "out/"),
            ("a.b/x{date}-{host}-cpu.svg", "a.b/x20261225T140500Z-[no host]-cpu.part2.svg", "a.b/"),
            ("/o/{date:%F}/all.pb.gz", "/o/2026-12-25/all.part2.pb.gz", "/o/"),
        ];
        for (pattern, expected, folder) in cases {
            let name = WindowName::new(pattern.as_ref()).unwrap();
            assert_eq!(name.path_of(&window).with_part(Some(2)), Path::new(expected));
            assert_eq!(name.folder(), Path::new(folder));
            assert!(regex::Regex::new(&name.to_regex()).unwrap().is_match(expected), "{pattern}");
        }
        for pattern in ["{date:%Q%}", "{date:}", "{}", "{start:%F}", "{a/b}"] {
            assert!(WindowName::new(pattern.as_ref()).is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_value_stays_one_name() {
        let cases: [(&[u8], &str); 5] = [
            (b"..", "%2E."),
            (b"../../etc", "%2E.%2F..%2Fetc"),
            (b"/a\0\n\x1b%\xff", "%2Fa%00%0A%1B%25%FF"),
            (b"-rf", "%2Drf"),
            ("größe 1.2".as_bytes(), "größe 1.2"),
        ];
        for (text, expected) in cases {
            assert_eq!(as_file_name(text), expected);
        }
        let [a, b] = ["a", "b"].map(|last| as_file_name(("é".repeat(200) + last).as_bytes()));
        assert!(a != b && a.len() <= MAX_VALUE_BYTES);
    }
}
