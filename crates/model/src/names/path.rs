//! Takes a name of C++ or Rust apart into the segments of its path.

/// The longest first, since they are tried in order.
const OPERATORS: [&str; 44] = [
    " new[]",
    " delete[]",
    " new",
    " delete",
    "->*",
    "<<=",
    ">>=",
    "<=>",
    "()",
    "[]",
    "\"\"",
    "->",
    "<<",
    ">>",
    "<=",
    ">=",
    "==",
    "!=",
    "&&",
    "||",
    "++",
    "--",
    "+=",
    "-=",
    "*=",
    "/=",
    "%=",
    "&=",
    "|=",
    "^=",
    "<",
    ">",
    "=",
    "!",
    "~",
    "+",
    "-",
    "*",
    "/",
    "%",
    "&",
    "|",
    "^",
    ",",
];
const QUALIFIERS: [&str; 5] = [" const", " volatile", " restrict", " &&", " &"];
/// How deeply the types of Rust's `<T as Trait>` are looked into.
const MAX_NESTING: usize = 8;

/// The segments without return type, template arguments and parameters.
pub(super) fn segments(name: &str) -> Vec<String> {
    let name =
        QUALIFIERS.iter().rev().fold(name, |name, qualifier| name.strip_suffix(qualifier).unwrap_or(name));
    segments_at(name, 0)
}

fn segments_at(name: &str, nesting: usize) -> Vec<String> {
    let (mut segments, mut current, mut rest) = (Vec::new(), String::new(), name);
    while let Some(first) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix("::") {
            segments.push(std::mem::take(&mut current));
            rest = after;
        } else if let Some(len) = operator_len(rest).filter(|_| current.is_empty()) {
            current = rest[..len].to_owned();
            rest = &rest[len..];
            rest = rest.strip_prefix(' ').filter(|after| after.starts_with('<')).unwrap_or(rest);
        } else if let Some(after) = rest.strip_prefix("(anonymous namespace)") {
            rest = after;
        } else if matches!(first, '<' | '(' | '[' | '{') {
            let (inner, after) = split_group(rest);
            rest = after;
            match first {
                '{' => current += braced_name(inner),
                '<' if current.is_empty() && nesting < MAX_NESTING => {
                    if let Some(own) = self_type(inner, segments.is_empty()) {
                        let mut own_segments = segments_at(own, nesting + 1);
                        current = own_segments.pop().unwrap_or_else(|| own.to_owned());
                        segments = own_segments;
                    }
                }
                '(' => {
                    while let Some(after) =
                        QUALIFIERS.iter().find_map(|qualifier| rest.strip_prefix(qualifier))
                    {
                        rest = after;
                    }
                    if !rest.starts_with("::") && !current.is_empty() && !current.ends_with("decltype") {
                        break;
                    }
                }
                _ => {}
            }
        } else if first == ' ' && !current.starts_with("operator ") && current != "operator" {
            // What came before was a return type, or words such as `non-virtual thunk to`.
            if current != "decltype" || !rest.starts_with(" (") {
                segments = Vec::new();
                current = String::new();
            }
            rest = &rest[1..];
        } else {
            if !(current.is_empty() && matches!(first, '&' | '*')) {
                current.push(first);
            }
            rest = &rest[first.len_utf8()..];
        }
    }
    segments.push(current);
    for segment in &mut segments {
        if segment.starts_with("$_") || segment.starts_with("'lambda") {
            *segment = "{lambda}".to_owned();
        }
    }
    segments.retain(|segment| !matches!(&**segment, "" | "__cxx11" | "__1" | "__ndk1" | "_V2"));
    segments
}

/// The length of `operator` with its symbol, if the text starts with that.
fn operator_len(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("operator")?;
    let symbol = OPERATORS.iter().find(|symbol| rest.starts_with(**symbol))?;
    // In `operator<<char>`, the second bracket opens the arguments.
    let opens_arguments =
        *symbol == "<<" && rest[2..].starts_with(|next: char| next.is_alphabetic() || next == '_');
    Some("operator".len() + if opens_arguments { 1 } else { symbol.len() })
}

/// Splits off the bracket that the text starts with. Returns what is inside it, and what comes after it.
fn split_group(text: &str) -> (&str, &str) {
    let (bytes, mut open, mut index) = (text.as_bytes(), Vec::new(), 0);
    while let Some(&byte) = bytes.get(index) {
        // Within parentheses, an angle bracket may be a comparison.
        let counts_angles = open.last().is_none_or(|&last| last == b'<');
        match byte {
            b'o' => index += operator_len(&text[index..]).map_or(0, |len| len - 1),
            b'-' if bytes.get(index + 1) == Some(&b'>') => index += 1,
            b'<' if counts_angles => open.push(byte),
            b'(' | b'[' | b'{' => open.push(byte),
            b'>' if counts_angles => _ = open.pop(),
            b')' | b']' | b'}' => _ = open.pop(),
            _ => {}
        }
        index += 1;
        if open.is_empty() {
            return (&text[1..index - 1], &text[index..]);
        }
    }
    (&text[1..], "")
}

fn braced_name(inner: &str) -> &'static str {
    match inner.trim_start_matches('{') {
        inner if inner.starts_with("lambda") => "{lambda}",
        inner if inner.starts_with("closure") => "{closure}",
        inner if inner.starts_with("async") => "{async}",
        inner if inner.starts_with("unnamed") => "{unnamed}",
        inner if inner.contains("shim") => "{shim}",
        _ => "",
    }
}

/// The type in Rust's `<Type>`, `<Type as Trait>`, `<impl Type>` or `<impl Trait for Type>`. Past the start of a name, a
/// bracket without `impl` has only arguments.
fn self_type(inner: &str, is_at_start: bool) -> Option<&str> {
    match inner.strip_prefix("impl ") {
        Some(rest) => Some(split_at_word(rest, " for ").map_or(rest, |(_, own)| own)),
        None => is_at_start.then(|| split_at_word(inner, " as ").map_or(inner, |(own, _)| own)),
    }
}

/// Splits at the first place where the word stands outside all brackets.
fn split_at_word<'a>(text: &'a str, word: &str) -> Option<(&'a str, &'a str)> {
    let mut rest = text;
    loop {
        if let Some(after) = rest.strip_prefix(word) {
            return Some((&text[..text.len() - rest.len()], after));
        }
        let first = rest.chars().next()?;
        rest = if matches!(first, '<' | '(' | '[') { split_group(rest).1 } else { &rest[first.len_utf8()..] };
    }
}
