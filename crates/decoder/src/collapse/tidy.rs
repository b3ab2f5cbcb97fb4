//! How the other tools rewrite names.

use std::borrow::Cow;

use crate::text::builder::{SampleBuilder, SampleContext};

const RUST_HASH_LEN: usize = 17;

/// Finishes a Rust name that a C++ demangler has left half done, and drops its hash.
pub fn repair_rust(name: &str) -> Cow<'_, str> {
    let is_hash = |hash: &str| {
        hash.strip_prefix('h').is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let split = name.len().checked_sub(RUST_HASH_LEN).and_then(|at| name.split_at_checked(at));
    let Some((path, _)) = split.filter(|(_, hash)| is_hash(hash)) else { return Cow::Borrowed(name) };
    let path = path.strip_suffix("::").unwrap_or(path);
    let mut rest = if path.starts_with("_$") { &path[1..] } else { path };
    let mut repaired = String::new();
    while let Some(at) = rest.find(['$', '.']) {
        repaired.push_str(&rest[..at]);
        rest = &rest[at..];
        let (text, len) = match rest.as_bytes() {
            [b'.', b'.', ..] => (Cow::Borrowed("::"), 2),
            [b'.', ..] => (Cow::Borrowed("."), 1),
            _ => match rest[1..].split_once('$').and_then(|(code, _)| Some((escaped(code)?, code.len() + 2)))
            {
                Some((character, len)) => (Cow::Owned(character.into()), len),
                None => break,
            },
        };
        repaired.push_str(&text);
        rest = &rest[len..];
    }
    Cow::Owned(repaired + rest)
}

fn escaped(code: &str) -> Option<char> {
    let named = ["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"]
        .iter()
        .zip("@*&<>(),".chars())
        .find(|(name, _)| **name == code);
    let numbered = || " !\"'+;=[]{}~".chars().find(|&character| code == format!("u{:02x}", character as u32));
    named.map(|(_, character)| character).or_else(numbered)
}

/// The name before its parameter list.
pub fn without_parameters(name: &str) -> &str {
    let mut depth = 0i64;
    for (at, byte) in name.bytes().enumerate() {
        let is_receiver = at > 0 && name.as_bytes()[at - 1] == b'.';
        if byte == b'(' && depth == 0 && !is_receiver && !name[at..].starts_with("(anonymous namespace)") {
            return &name[..at];
        }
        depth += i64::from(b"<{[(".contains(&byte)) - i64::from(b">}])".contains(&byte));
    }
    name
}

/// Counts a stack that is given as folded text, root first.
pub fn count_folded(stack: &str, count: u64, builder: &mut SampleBuilder) {
    let mut frames = stack.rsplit(';').map(|name| builder.literal(name.as_bytes())).collect();
    builder.count(&SampleContext::default(), count, &mut frames);
}
