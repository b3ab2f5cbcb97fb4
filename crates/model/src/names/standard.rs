//! Whether a frame belongs to a language's runtime or standard library. That goes by where its code lies, since a
//! program can give its own functions any name.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;
use crate::text::base_name;
use crate::{Frame, Location, Origin};

/// The folders under Go's `src`.
const GO_PACKAGES: &str = "archive|bufio|bytes|cmp|compress|container|context|crypto|database|debug|embed|encoding|errors|\
    expvar|flag|fmt|go|hash|html|image|index|internal|io|iter|log|maps|math|mime|net|os|path|plugin|reflect|regexp|\
    runtime|slices|sort|strconv|strings|structs|sync|syscall|testing|text|time|unicode|unique|vendor|weak";

static MODULES: LazyLock<Regex> = LazyLock::new(|| {
    let libraries = "c|m|dl|rt|pthread|mvec|gcc_s|gomp|stdc\\+\\+|c\\+\\+|c\\+\\+abi|unwind|std-[0-9a-f]+|\
        python[0-9.]*t?|jvm|java|jli|nio|net|coreclr|clrjit|hostfxr|hostpolicy|System\\.\\w+|node|ruby[-0-9.]*|monosgen[-0-9.]*";
    compile(&format!(
        r"^(?:lib(?:{libraries})(?:-[0-9.]+)?\.so[.0-9]*|ld-(?:linux|musl|2).*|\[vdso\]|python[0-9.]*|node|java|dotnet|mono-sgen|System\.[\w.]+\.dll|mscorlib\.dll)$"
    ))
});

static SOURCES: LazyLock<Regex> = LazyLock::new(|| {
    let places = [
        r"^/rustc/[0-9a-f]+/|^/rust/deps/|/lib/rustlib/|^library/(?:std|core|alloc)/src/",
        r"/include/c\+\+/|/include/[\w-]+/(?:c\+\+|bits)/|/libstdc\+\+-v3/|/lib/(?:gcc|clang)/.*/include/|(?:^|/)sysdeps/",
        &format!(r"(?:^|(?:^|/)(?:go[-0-9.]*|golang|toolchain@[^/]+)/src/)(?:{GO_PACKAGES})/.*\.(?:go|s)$"),
        r"/lib(?:64)?/python3[.0-9]*t?/|^<frozen |^node:|/lib/ruby/[0-9]",
    ];
    compile(&places.join("|"))
});

/// The profilers of interpreters put the source's path into the name. A JVM's package is its path, and the JDK reserves these.
static SOURCE_IN_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?:^py::[^:]+:| \(?)(?:file://)?((?:/|node:|<frozen )[^()]*)\)?$"));
static JDK_PACKAGES: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^(?:[\w.$\[\]]+ )?L?(?:java|javax|jdk|sun|com[./]sun)[./][a-z][\w$./]*[A-Z]"));
static THIRD_PARTY: LazyLock<Regex> = LazyLock::new(|| compile("/(?:site|dist)-packages/"));

/// Whether a module is Python's interpreter.
pub fn is_interpreter(path: &[u8]) -> bool {
    let name = base_name(path);
    name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"python")
}

pub fn is_standard(location: &Location, frame: &Frame) -> bool {
    if location.origin == Origin::Kernel {
        return false;
    }
    if location.module.as_ref().is_some_and(|module| MODULES.is_match(base_name(&module.path))) {
        return true;
    }
    let in_name = || Some(SOURCE_IN_NAME.captures(&frame.function)?.get(1)?.as_bytes());
    let is_standard_source = |path: &[u8]| SOURCES.is_match(path) && !THIRD_PARTY.is_match(path);
    frame.file.as_deref().or_else(in_name).is_some_and(is_standard_source)
        || JDK_PACKAGES.is_match(&frame.function)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::ModuleName;

    #[test]
    fn the_place_of_a_frames_code_decides() {
        let cases = [
            ("malloc", "/lib/x86_64-linux-gnu/libc.so.6", "", true),
            ("malloc", "/srv/app", "/srv/src/alloc.c", false),
            ("std::sort", "/srv/app", "/usr/include/c++/12/bits/stl_algo.h", true),
            ("std::mine", "/srv/app", "/srv/src/std.cc", false),
            ("crc32", "/lib/libcrypto.so.3", "", false),
            ("Vec::push", "/srv/app", "/rustc/59807616e/library/alloc/src/vec/mod.rs", true),
            ("runtime.mallocgc", "/srv/app", "/usr/local/go/src/runtime/malloc.go", true),
            ("sort.Ints", "/srv/app", "sort/sort.go", true),
            ("log.Write", "/srv/app", "/home/ada/shop/src/log/log.go", false),
            ("x.Run", "/srv/app", "/home/ada/go/src/github.com/acme/x/run.go", false),
            ("loads (/usr/lib/python3.11/json/__init__.py:346)", "", "", true),
            ("get (/usr/lib/python3/dist-packages/requests/api.py:73)", "", "", false),
            ("JS:*emit node:events:465:44", "", "", true),
            ("java/util/HashMap.get", "", "", true),
            ("com/acme/HashMap.get", "", "", false),
        ];
        for (function, module, file, expected) in cases {
            let given = |text: &str| (!text.is_empty()).then(|| text.as_bytes().into());
            let module = given(module).map(|path| Arc::new(ModuleName { path, build_id: None }));
            let frame = Frame { file: given(file), ..Frame::named(function.as_bytes()) };
            assert_eq!(
                is_standard(&Location { module, ..Location::default() }, &frame),
                expected,
                "{function}"
            );
        }
    }
}
