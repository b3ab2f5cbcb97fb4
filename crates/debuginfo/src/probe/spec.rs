//! `[EVENT=]FUNC[@FILE][+OFFSET|:LINE|%return]` and `[EVENT=]FILE:LINE`.

use crate::query::Pattern;
use crate::query::spelling::is_word;

/// The kernel's limit for the name of an event or a group.
pub(super) const MAX_NAME: usize = 63;

#[derive(Clone, Debug)]
pub struct ProbeSpec {
    pub text: String,
    pub(super) group: Option<String>,
    pub(super) event: Option<String>,
    pub(super) name: String,
    pub(super) file: Option<String>,
    pub(super) location: ProbeLocation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProbeLocation {
    Entry,
    Return,
    Offset(u64),
    /// Counted from a function's declaration, or from the start of a file.
    Line(u32),
}

impl ProbeSpec {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (label, point) = match text.trim().split_once('=') {
            Some((label, point)) if is_label(label) => (Some(label), point),
            _ => (None, text.trim()),
        };
        let (group, event) = match label.and_then(|label| label.split_once([':', '/'])) {
            Some((group, event)) => (Some(group), Some(event)),
            None => (None, label),
        };
        if !group.into_iter().chain(event).all(is_identifier) {
            return Err(format!(
                "the name of an event or a group is a C identifier of up to {MAX_NAME} bytes"
            ));
        }
        let (name, file) = point.split_once('@').map_or((point, None), |(name, file)| (name, Some(file)));
        // perf takes the file on either side of the rest.
        let (name, first) = split_location(name)?;
        let (file, last) = file.map(split_location).transpose()?.unzip();
        let has_more = |rest| split_location(rest).map(|(_, location)| location != ProbeLocation::Entry);
        let location = match (first, last.unwrap_or(ProbeLocation::Entry)) {
            _ if has_more(name)? || has_more(file.unwrap_or_default())? => None,
            (ProbeLocation::Entry, location) | (location, ProbeLocation::Entry) => Some(location),
            _ => None,
        };
        let location = location.ok_or("only one of +OFFSET, :LINE and %return can be given")?;
        if file == Some("") {
            return Err("a source file has to follow the @".to_owned());
        }
        if name.is_empty() && !(file.is_some() && matches!(location, ProbeLocation::Line(_))) {
            return Err("write FUNC, FUNC+OFFSET, FUNC:LINE, FUNC%return, FUNC@FILE or FILE:LINE".to_owned());
        }
        let [group, event, file] = [group, event, file].map(|part| part.map(str::to_owned));
        Ok(Self { text: text.to_owned(), group, event, name: name.to_owned(), file, location })
    }

    pub(super) fn pattern(&self) -> Pattern {
        Pattern::new(&self.name, self.file.as_deref())
    }
}

/// Whether what precedes an `=` names an event, and not an operator.
fn is_label(text: &str) -> bool {
    !text.trim_end_matches(['/', '-']).ends_with("operator")
        && text.bytes().all(|byte| is_word(byte) || b":/.-".contains(&byte))
}

fn is_identifier(text: &str) -> bool {
    text.len() <= MAX_NAME && text.bytes().all(is_word) && text.starts_with(|c: char| !c.is_ascii_digit())
}

/// Takes an offset, a line or `%return` off the end. Operators' names hold the same signs.
fn split_location(text: &str) -> Result<(&str, ProbeLocation), String> {
    let Some(at) = text.rfind(['+', ':', '%']) else { return Ok((text, ProbeLocation::Entry)) };
    let (before, rest) = text.split_at(at);
    let (sign, after) = rest.split_at(1);
    let is_number = after.starts_with(|c: char| c.is_ascii_digit()) && after.bytes().all(is_word);
    let location = match sign {
        "%" if after == "return" => ProbeLocation::Return,
        "%" if !before.ends_with("operator") => return Err("only `return` can follow a %".to_owned()),
        "+" if is_number => {
            let hexadecimal = after.strip_prefix("0x").or(after.strip_prefix("0X"));
            let offset = hexadecimal.map_or_else(|| after.parse(), |digits| u64::from_str_radix(digits, 16));
            ProbeLocation::Offset(
                offset.map_err(|_| "an offset is a decimal number, or a hexadecimal one after 0x")?,
            )
        }
        ":" if is_number => ProbeLocation::Line(after.parse().map_err(|_| "a line is a decimal number")?),
        ":" if !before.ends_with([':', '\\']) && !after.contains(']') => {
            return Err("a line number has to follow the colon".to_owned());
        }
        _ => return Ok((text, ProbeLocation::Entry)),
    };
    Ok((before, location))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn specs_come_apart_as_perf_documents() {
        let cases = [
            ("f", None, "f", None, ProbeLocation::Entry),
            ("f+0x1F", None, "f", None, ProbeLocation::Offset(31)),
            ("f@c++/a.c+4", None, "f", Some("c++/a.c"), ProbeLocation::Offset(4)),
            ("f%return@a.c", None, "f", Some("a.c"), ProbeLocation::Return),
            ("a::f:2", None, "a::f", None, ProbeLocation::Line(2)),
            (r"x=a\:\:f", Some("x"), r"a\:\:f", None, ProbeLocation::Entry),
            ("g:x=a.c:7", Some("x"), "a.c", None, ProbeLocation::Line(7)),
            ("operator==", None, "operator==", None, ProbeLocation::Entry),
            ("S::operator+=", None, "S::operator+=", None, ProbeLocation::Entry),
            ("operator%%return", None, "operator%", None, ProbeLocation::Return),
            ("name[abi:cxx11]", None, "name[abi:cxx11]", None, ProbeLocation::Entry),
        ];
        for (text, event, name, file, location) in cases {
            let spec = ProbeSpec::parse(text).unwrap();
            assert_eq!(
                (spec.event.as_deref(), &*spec.name, spec.file.as_deref(), spec.location),
                (event, name, file, location)
            );
        }
        for text in [
            "",
            "f@",
            "f%ret",
            "f+4%return",
            "f@a.c:2+4",
            "f+4x",
            "a.c:",
            "a.c:x",
            "1x=f",
            ":3",
            "f:99999999999",
        ] {
            assert!(ProbeSpec::parse(text).is_err(), "{text}");
        }
    }
}
