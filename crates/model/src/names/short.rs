//! The short form of a name: what its author would call the function.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::demangle::{NameForm, demangle_as};
use super::{compile, path, stable_name};
use crate::Text;

/// `linkage_name` is the mangled form, which tells exactly where a return type ends and parameters begin.
pub fn short_name(function: &[u8], linkage_name: Option<&[u8]>) -> Text {
    let qualified = linkage_name.and_then(|mangled| demangle_as(mangled, NameForm::Qualified));
    let stable = stable_name(qualified.as_ref().map_or(function, String::as_bytes));
    let Ok(name) = str::from_utf8(&stable) else { return stable };
    let (name, stub) = name.strip_suffix("@plt").map_or((name, ""), |name| (name, "@plt"));
    let is_rust = linkage_name.map(|mangled| mangled.starts_with(b"_R") || RUST_HASH.is_match(mangled));
    let short = match qualified {
        _ if function.starts_with(b"[") => return function.into(),
        Some(_) => of_path(name, is_rust),
        None => of_runtime(name).or_else(|| has_path(name).then(|| of_path(name, None))?),
    };
    short.filter(|short| !short.is_empty()).map_or(stable.clone(), |short| (short + stub).as_bytes().into())
}

static RUST_HASH: LazyLock<Regex> = LazyLock::new(|| compile("17h[0-9a-f]{16}E"));

/// Whether a name that came without its mangled form is one of C++ or Rust.
fn has_path(name: &str) -> bool {
    static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r"^[^(]*(?:::|\(anonymous )|^[\w *&]*[\w>](?:\[abi:\w+\])*[<(].*[>)]$|^(?:operator|decltype)\W",
        )
    });
    SIGNATURE.is_match(name.as_bytes())
}

/// C++ keeps its namespaces, which are few. Rust keeps a function's type, or else its module.
fn of_path(name: &str, is_rust: Option<bool>) -> Option<String> {
    let segments = path::segments(name);
    let looks_like_rust = || {
        let is_closure = |segment: &String| matches!(&**segment, "{closure}" | "{async}" | "{shim}");
        let is_from_std = matches!(&*segments[0], "core" | "alloc");
        name.starts_with('<')
            || segments.iter().any(is_closure)
            || !name.ends_with(')') && (is_from_std || segments.len() > 3 && !name.contains("operator"))
    };
    let function = segments.iter().rposition(|segment| !segment.starts_with('{'))?;
    let first = if is_rust.unwrap_or_else(looks_like_rust) { function.saturating_sub(1) } else { 0 };
    Some(segments[first..].join("::"))
}

/// The names of Python, JavaScript, .NET, Java and Go.
fn of_runtime(name: &str) -> Option<String> {
    static FORMS: LazyLock<[(Regex, &str); 7]> = LazyLock::new(|| {
        [
            // CPython's perf map, py-spy and V8.
            (r"^py::([^:]+):(?:.*/)?([^/]+)$", "$1 ($2)"),
            (r"^(.* \((?:[^()]*\.py|<[^()]*>)\))$", "$1"),
            (r"^(.*?) ?(?:file://)?(?:[^ ]*/)([^ /]+\.[cm]?[jt]sx?)$", "$1 $2"),
            // .NET's perf map, and Mono's.
            (r"^.* \[[\w.]+\] (?:[\w]+\.)*([^ (\[:]+)(?:\[.*\])?::([^(]+)\(.*\)$", "$1::$2"),
            (r"^(?:\(wrapper [\w-]+\) )?(?:\w+\.)*([\w`/<>]+):([^:( ]+) \(.*\)$", "$1:$2"),
            // A JVM's method, with or without its types.
            (r"^(?:[\w.$\[\]]+ )?(?:[a-zL][a-z0-9_]*[./])+([A-Z$][\w$]*)(?:\.|;::|::|;\.)([\w$<>]+)(?:\(.*)?$", "$1.$2"),
            // Go's import path.
            (r"^(?:[\w.~-]+/)*([\w%-]+\.[^ :/\[]*)(?:\[.*\]([^ :/\[\]]*))?$", "$1$2"),
        ]
        .map(|(pattern, short)| (compile(pattern), short))
    });
    FORMS.iter().find_map(|(pattern, template)| {
        let mut short = Vec::new();
        pattern.captures(name.as_bytes())?.expand(template.as_bytes(), &mut short);
        String::from_utf8(short).ok().map(|short| short.trim().to_owned())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::names::demangle;

    fn short(name: &str) -> String {
        String::from_utf8(short_name(name.as_bytes(), None).to_vec()).unwrap()
    }

    #[test]
    fn a_mangled_name_and_its_text_give_the_functions_own_name() {
        let cases = [
            ("_Z11sort_pricesi", "sort_prices"),
            ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"),
            ("_ZSt4sortIN9__gnu_cxx17__normal_iteratorIPiSt6vectorIiSaIiEEEEEvT_S7_", "std::sort"),
            ("_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE4sizeEv", "std::basic_string::size"),
            ("_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<<"),
            ("_ZNK5OrderltERKS_", "Order::operator<"),
            ("_ZN6MatrixixEm", "Matrix::operator[]"),
            ("_ZNK3FoocvmEv", "Foo::operator unsigned long"),
            ("_Znwm", "operator new"),
            ("_ZN3FooD2Ev", "Foo::~Foo"),
            ("_ZZ4mainENKUliE0_clEi", "main::{lambda}::operator()"),
            ("_ZN12_GLOBAL__N_14workEv", "work"),
            ("_Z4nameB5cxx11v", "name"),
            ("_Z4worki.constprop.0", "work"),
            ("_ZN5alloc3vec16Vec$LT$T$C$A$GT$4push17h0123456789abcdefE", "Vec::push"),
            (
                "_ZN70_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$core..ops..drop..Drop$GT$4drop17h0123456789abcdefE",
                "Vec::drop",
            ),
            (
                "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h0123456789abcdefE",
                "ptr::drop_in_place",
            ),
            ("_ZN2rg6search3run28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", "search::run::{closure}"),
            ("_RINvNtC3std3mem8align_ofdE", "mem::align_of"),
        ];
        for (mangled, expected) in cases {
            let whole = demangle(mangled.as_bytes()).unwrap();
            assert_eq!(
                &*short_name(whole.as_bytes(), Some(mangled.as_bytes())),
                expected.as_bytes(),
                "{whole}"
            );
            assert!(short(&whole).ends_with(expected), "{whole}: {}", short(&whole));
        }
    }

    #[test]
    fn the_names_of_each_language_lose_what_says_least() {
        let cases = [
            ("main", "main"),
            ("memcpy@plt", "memcpy@plt"),
            ("inflate_fast.isra.0", "inflate_fast"),
            ("[libstdc++.so.6]", "[libstdc++.so.6]"),
            ("[liblzma.so.5+0x15ae0]", "[liblzma.so.5+0x15ae0]"),
            ("GET /orders (slow)", "GET /orders (slow)"),
            ("std::operator<< <std::char_traits<char> >", "std::operator<<"),
            ("std::operator<<char>", "std::operator<"),
            ("decltype ({parm#1}<{parm#2}) less<int>(int, int)", "less"),
            ("std::enable_if<((1)>(0)), void>::type ns::run<int>(int) const", "ns::run"),
            ("non-virtual thunk to Shape::draw()", "Shape::draw"),
            ("core::slice::<impl [T]>::sort_by", "[T]::sort_by"),
            ("<&mut F as core::ops::function::FnMut<A>>::call_mut", "F::call_mut"),
            ("github.com/acme/shop/cart.(*Cart).Total", "cart.(*Cart).Total"),
            ("slices.SortFunc[go.shape.[]int,go.shape.int]", "slices.SortFunc"),
            ("net/http.(*Server).Serve.func3.1", "http.(*Server).Serve.func"),
            ("runtime.mallocgc", "runtime.mallocgc"),
            ("java/util/HashMap.get_[j]", "HashMap.get"),
            ("int java.util.HashMap.hash(java.lang.Object)", "HashMap.hash"),
            ("Ljava/util/HashMap;::get", "HashMap.get"),
            ("com.acme.Orders.lambda$total$3", "Orders.lambda$total"),
            ("com.acme.Orders$$Lambda$14/0x00007f31c4001a00.apply", "Orders$$Lambda.apply"),
            ("JS:*render /srv/app/view.js:12:20", "render view.js"),
            ("LazyCompile:~render /srv/app/view.js:12", "render view.js"),
            ("parse (shop/orders.py:41)", "parse (shop/orders.py)"),
            ("<module> (app.py:3)", "<module> (app.py)"),
            ("py::parse:/srv/shop/orders.py", "parse (orders.py)"),
            ("instance int32 [Shop] Acme.Cart::Total(int32)[OptimizedTier1]", "Cart::Total"),
            ("Acme.Cart:Total (int,string)", "Cart:Total"),
        ];
        for (name, expected) in cases {
            assert_eq!(short(name), expected, "{name}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_has_a_short_one(name in r"(operator|::|impl | as |é|[a<>(){}\[\] .:-]){1,12}") {
            prop_assert!(!short(&name).is_empty());
        }
    }
}
