//! The text of the frames in a tree of names.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::LazyLock;

use regex::bytes::Regex;
use stackmill_model::text::{base_name, foldable};
use stackmill_model::{Frame, FrameName, LabelKey, Location, Origin, ProfileHeader, Text};

use crate::frozen_trie::Root;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// The labels whose values are the root frames.
    pub roots: Vec<LabelKey>,
    pub lines: bool,
    pub annotate: bool,
    /// Replace what folded text cannot hold. Names that then read the same are one.
    pub foldable: bool,
    /// Remove what differs from one build or run to the next.
    pub build_independent: bool,
}

impl Naming {
    /// The same naming for lists of functions, where the values of labels do not belong.
    pub fn without_roots(&self) -> Self {
        Self { roots: Vec::new(), ..self.clone() }
    }

    pub(crate) fn roots_of(&self, root: &Root, header: &ProfileHeader) -> Vec<FrameName> {
        let text_of = |key: &LabelKey| match root.labels.get(key) {
            _ if *key == LabelKey::Event => Some(header.title_of(&root.event).as_bytes().into()),
            Some(value) => Some(Text::from(value.text())),
            None if key.is_standard() => None,
            None => Some(key.placeholder()),
        };
        let name = |text| FrameName {
            text: self.escape(text),
            origin: None,
            is_always_inlined: false,
            is_unnamed: false,
        };
        self.roots.iter().filter_map(text_of).map(name).collect()
    }

    /// A key that is equal only for frames that get the same name. It is valid while the frame lives.
    pub(crate) fn cache_key(&self, location: &Location, frame: &Frame) -> impl Hash + Eq + use<> {
        let position = frame.file.as_ref().filter(|_| self.lines).map(|file| (file.as_ptr(), frame.line));
        (frame.function.as_ptr(), position, frame.inlined, location.origin, location.is_unnamed)
    }

    pub(crate) fn name_of(&self, location: &Location, frame: &Frame) -> FrameName {
        let mut text = if self.build_independent {
            without_build_marks(&frame.function)
        } else {
            frame.function.clone()
        };
        if let Some(file) = frame.file.as_ref().filter(|_| self.lines) {
            let line = if frame.line == 0 { String::new() } else { format!(":{}", frame.line) };
            text = [&text, &b" ("[..], base_name(file), line.as_bytes(), b")"].concat().into();
        }
        let mark: &[u8] = match location.origin {
            _ if !self.annotate => b"",
            _ if frame.inlined => b"_[i]",
            Origin::Kernel => b"_[k]",
            Origin::Jit => b"_[j]",
            Origin::User => b"",
        };
        if !text.ends_with(mark) {
            text = [&text, mark].concat().into();
        }
        FrameName {
            text: self.escape(text),
            origin: Some(location.origin),
            is_always_inlined: frame.inlined,
            is_unnamed: location.is_unnamed,
        }
    }

    fn escape(&self, text: Text) -> Text {
        if self.foldable
            && let Cow::Owned(changed) = foldable(&text)
        {
            return changed.into();
        }
        text
    }
}

/// A name without hashes, clone suffixes and addresses.
fn without_build_marks(name: &[u8]) -> Text {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let clone = r"(?:\.(?:cold|isra|constprop|part|lto_priv|llvm|localalias|abi0|__uniq|specialized)(?:\.(?:\d+|cold|isra|constprop|part|lto_priv|llvm))*)";
        let marks = [
            // Rust's hashes: demangled, mangled, and those of crates.
            r"::h[0-9a-f]{16}\b|17h[0-9a-f]{16}|\[[0-9a-f]{12,16}\]".to_owned(),
            format!(r" \[clone [^\]]*\]| \({clone}\)|{clone}(_\[[kji]\])?$"),
            // Java's lambdas, then offsets and addresses.
            r"(\$\$Lambda)(?:\$\d+)?(?:[/.](?:0x)?[0-9a-f]+\b)?|\+0x[0-9a-f]+\b|\b(0x)[0-9a-f]{4,}\b"
                .to_owned(),
        ];
        Regex::new(&format!("(?-u){}", marks.join("|"))).expect("the pattern is a valid literal")
    });
    MARKS.replace_all(name, b"${1}${2}${3}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_match_across_builds() {
        let cases = [
            ("app::run::h0123456789abcdef", "app::run"),
            ("app::run::h0123456789abcdef (.llvm.77)", "app::run"),
            ("core[1a2b3c4d5e6f7a8b]::ptr::read", "core::ptr::read"),
            ("parse.isra.0.cold", "parse"),
            ("tcp_ack.constprop.3_[k]", "tcp_ack_[k]"),
            ("f(int) [clone .part.0] [clone .cold]", "f(int)"),
            ("App$$Lambda$12/0x00007f9f1d000a08.run", "App$$Lambda.run"),
            ("libfoo.so+0x1a2b", "libfoo.so"),
            ("0x7f00deadbeef", "0x"),
            ("main.(*Pool).Wait.func1", "main.(*Pool).Wait.func1"),
            ("strings.partition", "strings.partition"),
        ];
        for (name, expected) in cases {
            assert_eq!(str::from_utf8(&without_build_marks(name.as_bytes())), Ok(expected), "{name}");
        }
    }
}
