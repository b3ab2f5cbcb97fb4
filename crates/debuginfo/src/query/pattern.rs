//! `GLOB[@FILE[:LINE]]`: which functions a question is about.

use bstr::ByteSlice;
use stackmill_model::names::{self, NameForm};
use stackmill_model::text::base_name;

use super::glob::Glob;
use super::spelling::{component_starts, is_word, last_component, simplified, stem};

#[derive(Clone, Debug)]
pub struct Pattern {
    name: Glob,
    /// The stem of the plain name, or else the linkage name, of everything that matches.
    leaf: Option<Vec<u8>>,
    pub(crate) file: Option<FilePattern>,
    /// A line that the function's source spans.
    pub(crate) line: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct FilePattern(Glob);

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let Some((name, location)) = text.trim().split_once('@') else {
            return Ok(Self::new(text.trim(), None));
        };
        let (file, line) = match location.rsplit_once(':') {
            Some((file, line)) => {
                let line = line.parse().ok().filter(|&line| line > 0);
                (file, Some(line.ok_or("a line number has to follow the colon, as in `*@main.c:42`")?))
            }
            None => (location, None),
        };
        if file.is_empty() {
            return Err("a source file has to follow the @".to_owned());
        }
        Ok(Self { line, ..Self::new(name, Some(file)) })
    }

    pub(crate) fn new(name: &str, file: Option<&str>) -> Self {
        let name = Glob::new(if name.is_empty() { b"*" } else { name.as_bytes() });
        Self { leaf: leaf(&name), name, file: file.map(FilePattern::new), line: None }
    }

    /// This pattern, with wildcards as ordinary characters.
    pub(crate) fn literally(&self) -> Self {
        let name = self.name.literally();
        Self { leaf: leaf(&name), name, ..self.clone() }
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.name.text
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.name.is_literal()
    }

    pub(crate) fn leaf(&self) -> Option<&[u8]> {
        self.leaf.as_deref()
    }

    pub(crate) fn admits_file(&self, path: Option<&[u8]>) -> bool {
        self.file.as_ref().is_none_or(|file| path.is_some_and(|path| file.matches(path)))
    }

    /// `scoped` gives the qualified name of a function that has no mangled one.
    pub(crate) fn admits_name(
        &self,
        plain: &[u8],
        linkage: Option<&[u8]>,
        scoped: impl FnOnce() -> Option<Vec<u8>>,
    ) -> bool {
        if self.leaf().is_some_and(|leaf| stem(plain) != leaf && linkage != Some(leaf)) {
            return false;
        }
        let glob = &self.name;
        if glob.is_everything()
            || [plain, stem(plain)].into_iter().chain(linkage).any(|name| glob.matches(name))
        {
            return true;
        }
        let has_scope = glob.text.contains_str("::");
        let has_signature = glob.text.find_byteset(b"( ").is_some();
        if glob.is_literal() && !has_scope && !has_signature {
            return false;
        }
        // Outer scopes may be left out, unless the pattern starts at the root with `::`.
        let fits = |name: &[u8]| {
            if glob.text.starts_with(b"::") {
                glob.matches(&[b"::", name].concat())
            } else if has_scope || has_signature {
                component_starts(name).any(|start| glob.matches(&name[start..]))
            } else {
                glob.matches(name)
            }
        };
        let demangled = |form| names::demangle_as(linkage?, form).map(String::into_bytes);
        let Some(qualified) = demangled(NameForm::Qualified).or_else(scoped) else { return fits(plain) };
        // Rust's older mangling has no arguments, while the plain name has them.
        let arguments = if qualified.ends_with(b">") { &[] } else { &plain[stem(plain).len()..] };
        fits(&qualified)
            || fits(&simplified(&qualified))
            || !arguments.is_empty() && fits(&[&qualified, arguments].concat())
            || has_signature
                && [NameForm::Signature, NameForm::Full]
                    .into_iter()
                    .filter_map(demangled)
                    .any(|name| fits(&name))
    }
}

fn leaf(name: &Glob) -> Option<Vec<u8>> {
    let leaf = stem(last_component(&name.text));
    let is_simple = name.is_literal() && name.text.find_byteset(b"( ").is_none() && !leaf.is_empty();
    (is_simple && leaf.iter().all(|&byte| is_word(byte) || b"$.".contains(&byte))).then(|| leaf.to_vec())
}

impl FilePattern {
    pub fn new(text: &str) -> Self {
        Self(Glob::new(text.strip_prefix("./").unwrap_or(text).as_bytes()))
    }

    /// Whether a path with this end can match, which spares putting most paths together.
    pub fn may_end_with(&self, end: &[u8]) -> bool {
        !self.0.is_literal() || base_name(end) == base_name(&self.0.text)
    }

    /// Whether the pattern is the whole path, or its last components.
    pub fn matches(&self, path: &[u8]) -> bool {
        let fits = |path: &[u8]| {
            self.0.matches(path) || path.find_iter("/").any(|slash| self.0.matches(&path[slash + 1..]))
        };
        fits(path) || path.contains_str("./") && fits(&normal_path(path))
    }
}

/// A path without `.` and, where they can be undone, `..`.
pub(crate) fn normal_path(path: &[u8]) -> Vec<u8> {
    let mut parts: Vec<&[u8]> = Vec::new();
    for part in path.split_str("/") {
        match part {
            b"." => {}
            b".." if parts.pop_if(|last| !matches!(*last, b"" | b"..")).is_some() => {}
            _ => parts.push(part),
        }
    }
    bstr::join("/", parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_answers_to_each_of_its_names() {
        let template = ("big<int>", "_ZN2ns1a3bigIiEET_S2_");
        let generic = ("pick<u8>", "_ZN1r4pick17h0123456789abcdefE");
        let cases = [
            (
                template,
                &["big", "big<int>", "a::big", "ns::a::big<int>", "::ns::a::big", "big<int>(int)"][..],
                true,
            ),
            (template, &["int ns::a::big<int>(int)", "_ZN2ns1a3bigIiEET_S2_", "ns*", "a::*", "b?g"], true),
            (
                template,
                &["bi", "big<long>", "s::a::big", "::a::big", "ns::big", "int*", "a*", "big<int>(char)"],
                false,
            ),
            (generic, &["pick", "r::pick", "pick<u8>", "r::pick<u8>"], true),
            (generic, &["pick<u64>", "r::pick<u64>", "r"], false),
        ];
        for ((plain, linkage), patterns, expected) in cases {
            for pattern in patterns {
                let admits = Pattern::new(pattern, None).admits_name(
                    plain.as_bytes(),
                    Some(linkage.as_bytes()),
                    || None,
                );
                assert_eq!(admits, expected, "{pattern}");
            }
        }
    }

    #[test]
    fn a_file_matches_by_whole_components_from_the_end() {
        let cases = [
            ("a.c", true),
            ("./a.c", true),
            ("src/a.c", true),
            ("/p/src/a.c", true),
            ("s*/*.c", true),
            ("c/a.c", false),
        ];
        for (pattern, expected) in cases {
            assert_eq!(FilePattern::new(pattern).matches(b"/p/build/../src/a.c"), expected, "{pattern}");
        }
    }
}
