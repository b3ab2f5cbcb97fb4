use std::io;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use stackmill_model::{Fill, Source};

use super::*;

/// Hands out its bytes a few at a time.
struct Pieces {
    rest: Bytes,
    len: usize,
}

impl Source for Pieces {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        let piece = self.rest.split_to(self.len.min(self.rest.len()));
        Ok(if piece.is_empty() { Fill::End } else { Fill::More([unread, &piece].concat().into()) })
    }
}

fn in_pieces(text: &[u8], len: usize) -> Parser {
    Parser::new(Cursor::new(Box::new(Pieces { rest: Bytes::copy_from_slice(text), len })))
}

fn read(parser: &mut Parser) -> Parsed<Value> {
    let string = |text: &[u8]| String::from_utf8(text.to_vec()).unwrap();
    let (mut members, mut elements) = (serde_json::Map::new(), Vec::new());
    Ok(match parser.peek()? {
        b'{' => {
            parser
                .object(|parser, key| read(parser).map(|value| drop(members.insert(string(key), value))))?;
            members.into()
        }
        b'[' => {
            parser.array(|parser| read(parser).map(|value| elements.push(value)))?;
            elements.into()
        }
        b'"' => parser.text()?.map(string).into(),
        b't' | b'f' => parser.boolean()?.into(),
        _ => parser.integer::<i64>()?.into(),
    })
}

fn documents() -> impl Strategy<Value = Value> {
    let text = || any::<Vec<char>>().prop_map(|text| String::from_iter(text.into_iter().take(24)));
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (0..999).prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    prop::collection::vec(value, 1..4).prop_map(Value::from)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn any_chunking_gives_what_serde_wrote_and_any_cut_shows(document in documents(), len in 1..40usize, is_pretty: bool) {
        let text = if is_pretty { format!("{document:#}") } else { document.to_string() }.into_bytes();
        prop_assert_eq!(read(&mut in_pieces(&text, len)), Ok(document));
        let mut skipping = in_pieces(&text, len);
        prop_assert_eq!((skipping.skip(), skipping.offset()), (Ok(()), text.len() as u64));
        for end in (0..text.len()).step_by(7) {
            prop_assert_eq!(read(&mut in_pieces(&text[..end], len)), Err(Fault::Cut));
            prop_assert_eq!(in_pieces(&text[..end], len).skip(), Err(Fault::Cut));
        }
    }
}

#[test]
fn surrogates_pair_up_or_are_replaced() {
    let text = br#"["\ud83d\ude00\u00e9\/", "\ud83d\u0041", "\ude00"]"#;
    assert_eq!(read(&mut in_pieces(text, 1)), Ok(serde_json::json!(["😀é/", "\u{fffd}A", "\u{fffd}"])));
}

#[test]
fn damage_is_no_value() {
    for text in [&b"[1 2]"[..], b"[1,,2]", b"[12\0\0]", b"[\"a\0\"]", b"{1:2}", b"{\"a\" 2}", b"[1x]", b"[1}"]
    {
        assert_eq!(read(&mut in_pieces(text, 3)), Err(Fault::Malformed), "{}", text.escape_ascii());
    }
}
