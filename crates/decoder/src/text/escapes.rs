//! The escapes by which a record of many lines is stored in one.

/// The length of a surrogate pair.
pub const MAX_ESCAPE: usize = 12;

fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// Appends what the escape at the start of `text` stands for, and returns its length. `None` if JSON has no such
/// escape.
#[inline]
pub fn push_escape(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let byte = match text.get(1) {
        Some(b'n') => b'\n',
        Some(b't') => b'\t',
        Some(b'r') => b'\r',
        Some(b'b') => 8,
        Some(b'f') => 12,
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte,
        _ => {
            let first = code_unit(text)?;
            let units = std::iter::once(first).chain(code_unit(&text[6..]));
            let decoded = char::decode_utf16(units).next().and_then(Result::ok);
            let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(6 * character.len_utf16());
        }
    };
    out.push(byte);
    Some(2)
}

/// Appends the string of JSON or logfmt whose opening quote came before `text`. Returns what follows its closing
/// quote, if it has one. Bytes need not be UTF-8, and an unknown escape stays as it is.
#[inline]
pub fn unquote<'a>(mut text: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    while let Some(at) = memchr::memchr2(b'\\', b'"', text) {
        out.extend_from_slice(&text[..at]);
        text = &text[at..];
        // Escapes come in runs, and one ends most lines.
        while text.first() == Some(&b'\\') {
            let len = push_escape(text, out).unwrap_or_else(|| {
                out.push(b'\\');
                1
            });
            text = &text[len..];
        }
        if let Some(rest) = text.strip_prefix(b"\"") {
            return Some(rest);
        }
    }
    out.extend_from_slice(text);
    None
}

/// Appends text that has the same escapes, but no quotes around it.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(rest) = unquote(text, out) {
        out.push(b'"');
        text = rest;
    }
}

/// Appends a message in which syslog wrote control characters as `#011` and `#012`.
pub fn unescape_syslog(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'#', text) {
        out.extend_from_slice(&text[..at]);
        let (byte, len) = match text[at..] {
            [_, b'0', high @ b'0'..=b'3', low @ b'0'..=b'7', ..] => ((high - b'0') * 8 + low - b'0', 4),
            _ => (b'#', 1),
        };
        out.push(byte);
        text = &text[at + len..];
    }
    out.extend_from_slice(text);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_string_is_read_as_it_was_written(text in r#"[a-z"\\/\x00-\x1fé😀]{0,20}"#) {
            let ascii = String::from_iter(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
            for quoted in [serde_json::to_string(&text).unwrap(), format!("\"{ascii}\"")] {
                let mut out = Vec::new();
                prop_assert_eq!(unquote(&quoted.as_bytes()[1..], &mut out), Some(&b""[..]));
                prop_assert_eq!(&out, text.as_bytes());
            }
        }
    }
}
