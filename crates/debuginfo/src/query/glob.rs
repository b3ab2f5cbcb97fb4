//! Shell patterns over names and paths: `*`, `?`, `[…]`, and `\` before a literal character.

use bstr::ByteSlice;

#[derive(Clone, Debug, PartialEq, Eq)]
enum GlobToken {
    Byte(u8),
    Any,
    Star,
    Set { ranges: Vec<(u8, u8)>, is_negated: bool },
}

/// Text that is spelled like the pattern matches too, since names hold brackets and stars.
#[derive(Clone, Debug)]
pub(super) struct Glob {
    /// The pattern without its backslashes.
    pub text: Vec<u8>,
    /// The tokens are empty if there is no wildcard.
    tokens: Vec<GlobToken>,
}

impl Glob {
    pub fn new(pattern: &[u8]) -> Self {
        let mut text = Vec::new();
        let mut tokens = Vec::new();
        let mut rest = pattern;
        while let [first, after @ ..] = rest {
            let (token, after) = match (first, after) {
                (b'\\', [escaped, after @ ..]) => (GlobToken::Byte(*escaped), after),
                (b'*', _) => (GlobToken::Star, after),
                (b'?', _) => (GlobToken::Any, after),
                (b'[', _) => set(after).unwrap_or((GlobToken::Byte(b'['), after)),
                _ => (GlobToken::Byte(*first), after),
            };
            match token {
                GlobToken::Byte(byte) => text.push(byte),
                _ => text.extend(&rest[..rest.len() - after.len()]),
            }
            tokens.push(token);
            rest = after;
        }
        if tokens.iter().all(|token| matches!(token, GlobToken::Byte(_))) {
            tokens.clear();
        }
        Self { text, tokens }
    }

    pub fn literally(&self) -> Self {
        Self { text: self.text.clone(), tokens: Vec::new() }
    }

    pub fn is_literal(&self) -> bool {
        self.tokens.is_empty()
    }

    pub fn is_everything(&self) -> bool {
        self.tokens == [GlobToken::Star]
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        text == self.text || !self.is_literal() && self.matches_tokens(text)
    }

    /// Only the last star is ever tried again, which keeps the time quadratic at worst.
    fn matches_tokens(&self, text: &[u8]) -> bool {
        let mut token = 0;
        let mut position = 0;
        let mut retry = None;
        while let Some(&byte) = text.get(position) {
            let fits = match self.tokens.get(token) {
                Some(GlobToken::Star) => {
                    token += 1;
                    retry = Some((token, position));
                    continue;
                }
                Some(GlobToken::Byte(own)) => *own == byte,
                Some(GlobToken::Any) => true,
                Some(GlobToken::Set { ranges, is_negated }) => {
                    ranges.iter().any(|&(low, high)| (low..=high).contains(&byte)) != *is_negated
                }
                None => false,
            };
            if fits {
                token += 1;
                position += 1;
            } else if let Some((after_star, start)) = &mut retry {
                *start += 1;
                token = *after_star;
                position = *start;
            } else {
                return false;
            }
        }
        self.tokens[token..].iter().all(|token| *token == GlobToken::Star)
    }
}

/// The set that follows a `[`, and the rest. The empty brackets of `operator[]` are none.
fn set(text: &[u8]) -> Option<(GlobToken, &[u8])> {
    let (inside, rest) = text.split_once_str("]")?;
    let is_negated = matches!(inside, [b'!' | b'^', ..]);
    let mut members = &inside[usize::from(is_negated)..];
    let mut ranges = Vec::new();
    while let [low, b'-', high, after @ ..] | [low @ high, after @ ..] = members {
        ranges.push((*low, *high));
        members = after;
    }
    (!ranges.is_empty()).then_some((GlobToken::Set { ranges, is_negated }, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_a_shell_does() {
        let cases = [
            ("vfs_*", "vfs_read", true),
            ("vfs_*", "do_vfs_read", false),
            ("*a*b", "xaxbab", true),
            ("*a*b", "xaxba", false),
            ("r?n", "run", true),
            ("r?n", "rn", false),
            ("f[0-9x]", "f7", true),
            ("f[!0-9]", "f7", false),
            ("operator[]", "operator[]", true),
            ("op*[]", "operator[]", true),
            ("sum<[u8; 4]>", "sum<[u8; 4]>", true),
            (r"operator\*", "operator*", true),
            (r"operator\*", "operator+", false),
            (r"a\:\:run", "a::run", true),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(
                Glob::new(pattern.as_bytes()).matches(text.as_bytes()),
                expected,
                "{pattern} on {text}"
            );
        }
    }
}
