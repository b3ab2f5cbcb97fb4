//! `fold` keeps names whole, whatever they hold.

use stackmill_testkit::stackmill;

/// Logs in which `main` calls `NAME`.
const TEMPLATES: &[&str] = &[
    "app 7 1.000000: cycles:\n\t10 NAME+0x1 (/my dir/a (deleted))\n\t20 main+0x1 (/a)\n\n",
    "@[\n    NAME+1\n    main+2\n]: 1\n",
    "CPU     ID                    FUNCTION:NAME\n\n   a`NAME+0x1\n   a`main+0x1\n     1\n",
    "#0  0x0000000000001000 in NAME (text=0x1 \"a (b)\") at a.cc:1\n#1  0x0000000000002000 in main () at a.cc:2\n",
    "TID 7:\n#0  0x0000000000001000 NAME\n#1  0x0000000000002000 main\n",
    "==7== Invalid read of size 1\n==7==    at 0x10: NAME (a.cc:1)\n==7==    by 0x20: main (a.cc:2)\n==7== \n",
    " 0x10 : NAME+0x1/0x9 [/a]\n 0x20 : main+0x1/0x9 [/a]\n\t1\n",
    "    NAME\n    main\n    -                app (7)\n        1\n",
];

fn check(template: &str, name: &[u8]) {
    let (before, after) = template.rsplit_once("NAME").unwrap();
    let outcome =
        stackmill("fold - --by none").input([before.as_bytes(), name, after.as_bytes()].concat()).run();
    let name: Vec<u8> = name.iter().map(|&byte| if byte == b';' { b':' } else { byte }).collect();
    let is_whole = outcome.stdout == [b"main;", &name[..], b" 1\n"].concat();
    assert!(is_whole && outcome.code == Some(0), "{template}{:.300}{:.500}", outcome.text(), outcome.stderr);
}

#[test]
fn spaces_semicolons_brackets_and_odd_bytes() {
    let names: [&[u8]; 6] = [
        b"std::function<void (int)>::operator()(int) const",
        b"(anonymous namespace)::Pair::operator[](int)",
        b"<[u8; 4] as core::fmt::Debug>::fmt",
        b"Pointer::operator->",
        b"Grid<3 - 1>::operator+",
        b"caf\xe9\xff",
    ];
    for template in TEMPLATES {
        names.iter().for_each(|name| check(template, name));
    }
}

#[test]
fn megabytes_of_template_arguments() {
    let name = format!("Tuple<{}int>::get", "Pair<int, char>, ".repeat(130_000));
    check(TEMPLATES[0], name.as_bytes());
    for folded in [format!("main;{name} 1\n"), format!("a;b 2\nmain;{name} 1\n")] {
        assert!(stackmill("fold -").input(&*folded).ok().text() == folded);
    }
}
