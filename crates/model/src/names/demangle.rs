//! Rust and C++ names as their authors wrote them.

use std::fmt::{self, Write};

/// Back-references let a short name expand without bound.
const MAX_DEMANGLED: usize = 1 << 20;
/// How deeply a C++ name may nest. The threads that demangle have the stack for it.
const MAX_NESTING: u32 = 256;
/// Each place where a name might end costs a parse.
const MAX_NAME_ENDS: usize = 128;

struct BoundedString(String);

impl Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

/// How much of a C++ name is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameForm {
    Full,
    /// Without the return type.
    Signature,
    /// Without the parameters too.
    Qualified,
}

/// The readable form of a mangled name, without Rust's hashes. `None` for any other name.
pub fn demangle(name: &[u8]) -> Option<String> {
    demangle_as(name, NameForm::Full)
}

pub fn demangle_as(name: &[u8], form: NameForm) -> Option<String> {
    // Without the prefix test, a C function `h` would come out as `unsigned char`.
    if !name.starts_with(b"_Z") && !name.starts_with(b"_R") {
        return None;
    }
    let name = str::from_utf8(name).ok()?;
    let (symbol, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let mut text = BoundedString(String::with_capacity(name.len()));
    // A legacy Rust name is valid C++ too, so Rust goes first.
    match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => write!(text, "{rust:#}").ok()?,
        Err(_) => text.0 = cpp(symbol, form).or_else(|| cpp_template_name(symbol))?,
    }
    Some(text.0 + suffix)
}

fn cpp(symbol: &str, form: NameForm) -> Option<String> {
    let parsing = cpp_demangle::ParseOptions::default().recursion_limit(MAX_NESTING);
    let printing = cpp_demangle::DemangleOptions::new().recursion_limit(MAX_NESTING);
    let printing = match form {
        NameForm::Full => printing,
        NameForm::Signature => printing.no_return_type(),
        NameForm::Qualified => printing.no_return_type().no_params(),
    };
    let mut text = BoundedString(String::with_capacity(symbol.len()));
    let parsed = cpp_demangle::Symbol::new_with_options(symbol, &parsing).ok()?;
    parsed.structured_demangle(&mut text, &printing).ok()?;
    Some(text.0)
}

/// A template's name and arguments, without a signature that cannot be read. GCC has its own
/// mangling for the `enable_if` return types that are all over libstdc++.
fn cpp_template_name(symbol: &str) -> Option<String> {
    let mut ends = symbol.match_indices('E').take(MAX_NAME_ENDS);
    ends.find_map(|(end, _)| cpp(&symbol[..=end], NameForm::Full))
        .filter(|name| name.trim_end_matches(" const").ends_with('>'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected names are those of `llvm-cxxfilt`, less Rust's hashes.
    #[test]
    fn demangles_only_what_is_mangled() {
        let cases = [
            ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", Some("core::ptr::drop_in_place")),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", Some("mycrate::example")),
            (
                "_ZNSt6vectorIiSaIiEE9push_backERKi",
                Some("std::vector<int, std::allocator<int> >::push_back(int const&)"),
            ),
            ("_Znwm@plt", Some("operator new(unsigned long)@plt")),
            // Of this one, only the part between the return type and the parameters.
            (
                "_ZSt9__fill_a1IPiiEN9__gnu_cxx11__enable_ifIXsrSt11__is_scalarIT0_E7__valueEvE6__typeET_S8_RKS4_",
                Some("std::__fill_a1<int*, int>"),
            ),
            ("_Z3fooPN1a1bE?", None),
            ("h", None),
            ("_Zoo", Some("operator||")),
            ("_Run", None),
        ];
        for (name, expected) in cases {
            assert_eq!(demangle(name.as_bytes()).as_deref(), expected, "{name}");
        }
    }
}
