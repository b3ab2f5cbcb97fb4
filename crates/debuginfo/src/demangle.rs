//! Rust and C++ names as their authors wrote them.

use std::fmt::{self, Write};

/// Back-references let a short name expand without bound.
const MAX_DEMANGLED: usize = 1 << 20;
/// How deeply a C++ name may nest. The threads that demangle have the stack for it.
const MAX_NESTING: u32 = 256;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The readable form of a mangled name, without Rust's hashes. `None` for any other name.
pub fn demangle(name: &[u8]) -> Option<String> {
    // Without the prefix test, a C function `h` would come out as `unsigned char`.
    if !name.starts_with(b"_Z") && !name.starts_with(b"_R") {
        return None;
    }
    let name = str::from_utf8(name).ok()?;
    let (symbol, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let mut text = Bounded(String::with_capacity(name.len()));
    // A legacy Rust name is valid C++ too, so Rust goes first.
    match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => write!(text, "{rust:#}").ok()?,
        Err(_) => {
            let parsing = cpp_demangle::ParseOptions::default().recursion_limit(MAX_NESTING);
            let printing = cpp_demangle::DemangleOptions::new().recursion_limit(MAX_NESTING);
            let parsed = cpp_demangle::Symbol::new_with_options(symbol, &parsing).ok()?;
            parsed.structured_demangle(&mut text, &printing).ok()?;
        }
    }
    Some(text.0 + suffix)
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
            ("h", None),
            ("_Zoo", Some("operator||")),
            ("_Run", None),
        ];
        for (name, expected) in cases {
            assert_eq!(demangle(name.as_bytes()).as_deref(), expected, "{name}");
        }
    }
}
