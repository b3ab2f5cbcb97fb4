//! Tells formats apart by the keys near the start of a document.
//!
//! A service's log may be JSON too, and may mention any word. So only a key in its own place counts, and a value
//! that another one follows is a line of a log.

use bstr::ByteSlice;
use bytes::Bytes;

use super::parser::{Fault, Parsed, Parser};

/// How much text may stand above a document.
pub const MAX_BANNER: usize = 4096;
/// How many elements of an array are looked at.
const MAX_ELEMENTS: usize = 16;

/// The start of the first line that opens an object, or an array of objects.
pub fn document_start(head: &[u8]) -> Option<usize> {
    let mut start = 0;
    for line in head[..head.len().min(MAX_BANNER)].lines_with_terminator() {
        if let Some((bracket, rest)) = head[start..].trim_ascii_start().split_first()
            && matches!((bracket, rest.trim_ascii_start().first()), (b'{', Some(b'"')) | (b'[', Some(b'{')))
        {
            return Some(start);
        }
        if line.contains(&0) {
            break;
        }
        start += line.len();
    }
    None
}

/// Whether `head` starts one document that has any of the paths.
///
/// A path is keys with `/` between them. `*` is an array's element or any key, and a last part `=A|B` is one
/// of these strings.
pub fn has_any(head: &[u8], paths: &[&str]) -> bool {
    first_value_has(head, paths).is_some_and(|rest| document_start(rest).is_none())
}

/// What follows the first value of `head`, if that has any of the paths.
pub fn first_value_has<'a>(head: &'a [u8], paths: &[&str]) -> Option<&'a [u8]> {
    let text = &head[document_start(head)?..];
    let mut parser = Parser::of_bytes(Bytes::copy_from_slice(text));
    let mut is_found = false;
    let rest = match search(&mut parser, paths, &mut is_found) {
        Ok(()) => &text[parser.offset() as usize..],
        Err(Fault::Cut | Fault::Malformed | Fault::Limit(_)) => &[],
    };
    is_found.then_some(rest)
}

/// Passes one value. It recurses no deeper than the longest path.
fn search(parser: &mut Parser, paths: &[&str], is_found: &mut bool) -> Parsed {
    *is_found |= paths.contains(&"");
    if *is_found || paths.is_empty() {
        return parser.skip();
    }
    let below = |key: &[u8]| {
        let parts = paths.iter().map(|path| path.split_once('/').unwrap_or((path, "")));
        Vec::from_iter(
            parts.filter(|(first, _)| *first == "*" || first.as_bytes() == key).map(|(_, rest)| rest),
        )
    };
    match parser.peek()? {
        b'{' => parser.object(|parser, key| search(parser, &below(key), is_found)),
        b'[' => {
            let (paths, mut elements) = (below(b"*"), 0);
            parser.array(|parser| {
                elements += 1;
                search(parser, if elements <= MAX_ELEMENTS { &paths } else { &[] }, is_found)
            })
        }
        _ => {
            let text = parser.text()?;
            let mut wanted =
                paths.iter().filter_map(|path| path.strip_prefix('=')).flat_map(|texts| texts.split('|'));
            *is_found = wanted.any(|wanted| text == Some(wanted.as_bytes()));
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_key_in_its_place_counts() {
        let cases = [
            (r#"{"a":[1,{"b":2}]}"#, true),
            ("Wrote a file\r\n[INFO] done\r\n\r\n{\r\n \"z\": {}, \"a\": [{\"b\":", true),
            (r#"{"type":"x/y"}"#, true),
            (r#"{"type":"x"}"#, false),
            (r#"{"b":2,"a":[]}"#, false),
            (r#"{"z":{"a":[{"b":2}]}}"#, false),
            (r#"{"msg":"{\"a\":[{\"b\":2}]}"}"#, false),
            ("{\"a\":[{\"b\":2}]}\n{\"msg\":\"next\"}\n", false),
            ("{\"msg\":\"first\"}\n{\"a\":[{\"b\":2}]}\n", false),
        ];
        for (text, expected) in cases {
            assert_eq!(has_any(text.as_bytes(), &["a/*/b", "type/=x/y"]), expected, "{text}");
        }
    }
}
