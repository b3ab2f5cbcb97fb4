//! The parts of a function's name.

use bstr::ByteSlice;

/// What compilers append to the symbol of a changed copy or a piece of a function.
const SUFFIXES: [&str; 8] =
    ["isra", "constprop", "lto_priv", "part", "cold", "llvm", "__uniq", "specialized"];

/// A plain name without its template arguments.
pub(crate) fn stem(plain: &[u8]) -> &[u8] {
    let is_operator =
        plain.strip_prefix(b"operator").and_then(<[u8]>::first).is_some_and(|&next| !is_word(next));
    let start = if !is_operator {
        plain.find_byteset(b"<[").filter(|&start| start > 0)
    } else if plain.ends_with(b">") && !plain.ends_with(b"<=>") {
        // Only a template's name ends in a `>` that is not the operator's own.
        let sign = &plain["operator".len()..];
        let is_shift = sign.starts_with(b"<<<") || sign.starts_with(b"<< ");
        let own = if is_shift { "operator<<".len() } else { "operator<".len() };
        plain[own..].find_byte(b'<').map(|start| own + start)
    } else {
        None
    };
    start.map_or(plain, |start| plain[..start].trim_ascii_end())
}

pub(crate) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Where each component of a qualified name starts. A `::` inside brackets separates none.
pub(crate) fn component_starts(name: &[u8]) -> impl Iterator<Item = usize> {
    let mut depth = 0usize;
    let later = (0..name.len()).filter_map(move |at| {
        match name[at] {
            b'<' | b'(' | b'[' => depth += 1,
            b'>' if name[..at].ends_with(b"-") => {}
            b'>' | b')' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (depth == 0 && name[at..].starts_with(b"::")).then_some(at + 2)
    });
    [0].into_iter().chain(later)
}

fn components(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = component_starts(name).skip(1).map(|start| start - 2).chain([name.len()]);
    component_starts(name).zip(ends).filter_map(|(start, end)| name.get(start..end))
}

/// The last component that is a name; Rust writes arguments as a component of their own.
pub(crate) fn last_component(name: &[u8]) -> &[u8] {
    components(name).filter(|part| !part.starts_with(b"<")).last().unwrap_or(name)
}

/// A qualified name as people type it: without template arguments and anonymous namespaces, and
/// with Rust's `<Type as Trait>::method` as `Type::method`.
pub(crate) fn simplified(name: &[u8]) -> Vec<u8> {
    let mut parts: Vec<_> = components(name).collect();
    if let Some(inner) = parts.first().and_then(|first| first.strip_prefix(b"<")?.strip_suffix(b">")) {
        parts.splice(..1, components(inner.rsplit_once_str(" as ").map_or(inner, |(own, _)| own)));
    }
    parts.retain(|part| !part.starts_with(b"<") && *part != b"(anonymous namespace)");
    bstr::join("::", parts.into_iter().map(stem))
}

/// A symbol's function, and the suffixes after it, such as `.isra.0`.
pub(crate) fn split_suffix(symbol: &[u8]) -> (&[u8], &[u8]) {
    let is_known = |word: &[u8]| SUFFIXES.iter().any(|suffix| suffix.as_bytes() == word);
    let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
    let mut end = symbol.len();
    while let Some((before, word)) = symbol[..end].rsplit_once_str(".")
        && (is_number(word) || word == b"cold" || end < symbol.len() && is_known(word))
    {
        end = before.len();
    }
    symbol.split_at(end)
}

/// Whether a symbol is the split-off part of a function, which runs after the function's head.
pub(crate) fn is_split_part(symbol: &[u8]) -> bool {
    split_suffix(symbol).1.contains_str(".part.")
}

/// Whether a symbol is only a second range of a function.
pub(crate) fn is_cold(symbol: &[u8]) -> bool {
    split_suffix(symbol).1.contains_str(".cold")
}

/// The number of edits between two names, if it is at most `limit`. Case is ignored.
pub(crate) fn distance(a: &[u8], b: &[u8], limit: usize) -> Option<usize> {
    if a.len().abs_diff(b.len()) > limit {
        return None;
    }
    let mut row: Vec<_> = (0..=b.len()).collect();
    for (done, own) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, other) in b.iter().enumerate() {
            let best =
                (diagonal + usize::from(!own.eq_ignore_ascii_case(other))).min(row[at].min(row[at + 1]) + 1);
            diagonal = std::mem::replace(&mut row[at + 1], best);
        }
    }
    row.last().copied().filter(|&edits| edits <= limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_what_people_leave_out() {
        let cases = [
            ("std::vector<a::b>::push_back", "std::vector::push_back"),
            ("n::(anonymous namespace)::f", "n::f"),
            ("name[abi:cxx11]", "name"),
            ("<m::List<T> as core::fmt::Debug>::fmt", "m::List::fmt"),
            ("m::pick::<fn() -> a::B>", "m::pick"),
            ("S::operator<", "S::operator<"),
            ("S::operator<=>", "S::operator<=>"),
            ("S::operator->", "S::operator->"),
            ("S::operator>>", "S::operator>>"),
            ("S::operator[]", "S::operator[]"),
            ("operator<< <char>", "operator<<"),
            ("operator< <char>", "operator<"),
            ("operator()<int>", "operator()"),
        ];
        for (name, expected) in cases {
            assert_eq!(simplified(name.as_bytes()).as_bstr(), expected);
        }
    }

    #[test]
    fn only_a_compilers_suffixes_are_split_off() {
        let cases = [
            ("f.part.0.isra.0", "f"),
            ("f.cold", "f"),
            ("f.3", "f"),
            ("main.part", "main.part"),
            ("a.part.B", "a.part.B"),
        ];
        for (symbol, expected) in cases {
            assert_eq!(split_suffix(symbol.as_bytes()).0.as_bstr(), expected);
        }
    }

    #[test]
    fn distance_counts_edits() {
        assert_eq!(distance(b"kitten", b"Sitting", 3), Some(3));
        assert_eq!(distance(b"kitten", b"sitting", 2), None);
    }
}
