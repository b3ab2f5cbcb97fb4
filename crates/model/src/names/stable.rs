//! Names without what differs from one build or run to the next.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;
use crate::Text;

/// A name without hashes, clone suffixes and addresses.
pub fn without_build_marks(name: &[u8]) -> Text {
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
        compile(&marks.join("|"))
    });
    MARKS.replace_all(name, b"${1}${2}${3}").into()
}

/// A name without build marks, JIT tiers, the numbers of lambdas, and line numbers.
pub fn stable_name(name: &[u8]) -> Text {
    // Each alternative has one group, for the part that stays.
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let marks = [
            // The tiers of V8, of async-profiler and of .NET.
            r"^(?:JS|LazyCompile|Function|InterpretedFunction|Baseline):[*~^+]?'?()",
            r"()_\[[0-9ji]\]$",
            r"(\))\[(?:QuickJitted|Optimized|OptimizedTier1|OptimizedTier1OSR|MinOptJitted|PreJIT|InstrumentedTier|InstrumentedTierOptimized|Tier-?[01][A-Za-z]*|ReadyToRun)\]",
            // The lambdas of GCC, Rust, clang, Java, Go and C#.
            r"(\)|closure|shim:vtable|unnamed type)#\d+\b",
            r"('lambda)\d+",
            r"(::\$_)\d+",
            r"(lambda\$[\w$]*?)\$\d+\b",
            r"(\.(?:func|gowrap|deferwrap))\d+(?:\.\d+)*\b",
            r"(>b__|>d__|__DisplayClass)\d+(?:_\d+)*",
            // A line and a column after a file's name.
            r"(\.[A-Za-z]{1,5}|node:[\w/]+|>):\d+(?::\d+)?(?-u:\b)",
        ];
        compile(&marks.join("|"))
    });
    MARKS.replace_all(&without_build_marks(name), b"${1}${2}${3}${4}${5}${6}${7}${8}${9}${10}").into()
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
