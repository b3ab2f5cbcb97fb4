//! `collapse` gives the bytes that inferno gives.

use std::fs;
use std::path::Path;
use std::process::Command;

use stackmill_testkit::{Folder, output_of, stackmill, testdata};

const PERF_FLAGS: &[&str] = &[
    "",
    "--pid",
    "--tid",
    "--kernel",
    "--jit",
    "--all --tid",
    "--addrs",
    "--event-filter=page-faults",
    "--skip-after spin --skip-after f",
];

#[track_caller]
pub fn compare(format: &str, flags: &str, file: &Path) {
    let mut inferno = Command::new(format!("inferno-collapse-{format}"));
    let expected = output_of(inferno.args(flags.split_whitespace()).arg(file));
    let found = stackmill(&format!("collapse {format} {flags}")).arg(file).ok();
    let context = format!("{format} {flags} {}", file.display());
    assert_eq!(found.text(), String::from_utf8_lossy(&expected), "{context}");
    assert_eq!(found.stdout, expected, "{context}");
}

fn compare_text(format: &str, flag_sets: &[&str], text: impl AsRef<[u8]>) {
    let folder = Folder::empty();
    fs::write(folder.path("log"), text).unwrap();
    flag_sets.iter().for_each(|flags| compare(format, flags, &folder.path("log")));
}

#[test]
fn every_format_and_flag() {
    let cases: [(&str, &str, &[&str]); 9] = [
        ("perf", "recorded/perf-script.txt", PERF_FLAGS),
        ("perf", "written/perf-script.txt", PERF_FLAGS),
        ("dtrace", "written/dtrace.txt", &["", "--includeoffset"]),
        ("sample", "written/sample.txt", &["", "--no-modules"]),
        ("vtune", "written/vtune.csv", &["", "--no-modules"]),
        ("vsprof", "written/vsprof.csv", &[""]),
        ("xctrace", "written/xctrace.xml", &[""]),
        ("ghcprof", "written/ghcprof.txt", &["", "--time", "--ticks", "--bytes"]),
        ("recursive", "written/folded.txt", &["", "-n 1"]),
    ];
    for (format, file, flag_sets) in cases {
        let file = testdata("logs").join(file);
        flag_sets.iter().for_each(|flags| compare(format, flags, &file));
        if format != "recursive" {
            compare("guess", "", &file);
        }
    }
}

const NAMES: &[&str] = &[
    "std::function<void (int)>::operator()(int) const",
    "(anonymous namespace)::f(int)",
    "a::(anonymous namespace)::f(int)",
    "Pointer::operator->",
    "operator<<(std::ostream&, int)",
    "main::{lambda(int)#1}::operator()",
    "net/http.(*Server).Serve",
    "Ljava/util/Map;::get",
    "Lapp/A;::f->Lapp/B;::g->Lapp/C;::h_[i]",
    "LLoud/One;.run(Ljava/lang/String;)V",
    "_$LT$a..B$u20$as$u20$c..D$GT$::f::h0123456789abcdef",
    "a::$u7b$$u7b$closure$u7d$$u7d$$x$::h0123456789abcdef",
    "<[u8; 4] as core::fmt::Debug>::fmt",
    "_ZN1a1f17h0123456789abcdefE",
    "RegExp:[\"'] (a|b)",
    "a_[j]b->c_[i]d_[k]",
    "größe",
    "[unknown]",
    "f",
    "",
];

#[test]
fn awkward_names_in_perf_text() {
    let modules = "/a [unknown] [vdso] [kernel.kallsyms] /m/x.ko /boot/vmlinux-6.1 /tmp/perf-7.map /j/jitted-7-1.so inlined";
    let mut text = String::new();
    for (comm, name) in ["app", "java"].iter().flat_map(|comm| NAMES.iter().map(move |name| (comm, name))) {
        for module in modules.split(' ').chain(["/my dir/a", "/a (deleted)"]) {
            for offset in ["", "+0x1f"] {
                text += &format!(
                    "{comm} 7/8 1.000000: 3 cycles:\n\t 1f {name}{offset} ({module})\n\t 20 main (/a)\n\n"
                );
            }
        }
    }
    compare_text("perf", PERF_FLAGS, &text);
}

#[test]
fn awkward_names_in_dtrace_text() {
    let stack = |name| format!("\n  a`{name}+0x1\n  {name}\n  Lib`{name}+0x2\n  3\n\n  {name}+0x4\n  5\n");
    compare_text("dtrace", &["", "--includeoffset"], NAMES.iter().map(stack).collect::<String>());
}

#[test]
fn awkward_headers_in_perf_text() {
    let headers = [
        "pool 1 io 7/8 [001] 1.000000: 3 cycles:u: ",
        "7 7 1.000000: 3 cycles:k: ",
        "x 7/0 1.000000: 0 cycles: ",
        "#a;b 7 1.000000: 3 cycles: ",
        "a;b 7 1.000000: cycles: ",
        ":-1 -1 [000] 1.000000: 3 cycles: ",
        "kworker/0:1 9 [000] 1.000000: 3 cycles: ",
        "app 7 1.000000: 3 page-faults: ",
        "app 7 1.000000: 3 cpu_core/cycles/: ",
        "app 7 [000] 1.000000: sched:sched_switch: prev_comm=app prev_pid=7 ==> next_pid=0",
        "app 7 [000] 1.000000: syscalls:sys_enter_read: ",
        "app 7 [000] 1.000000: probe:f: (ffffffff81000000)",
        "     app 7 1.000000: 3 cycles:  401000 own+0x1 (/a)",
    ];
    for chain in ["\n\t10 f+0x1 (/a)\n\t20 main (/a)\n\n", "\n\n", "\n"] {
        // inferno panics if the first sample is taken for a comment.
        for first in (0..headers.len()).filter(|&first| !headers[first].starts_with('#')) {
            let rotated = headers.iter().cycle().skip(first).take(headers.len());
            let text: String = rotated.flat_map(|header| [header, chain]).chain(["\n"]).collect();
            compare_text("perf", &["-n 1", "-n 1 --tid"], text);
        }
    }
}

#[test]
fn bytes_that_are_not_utf8() {
    compare_text("perf", &[""], b"caf\xe9 7 1.000000: 3 cycles:\n\t10 f\xff\xfe+0x1 (/a)\n\n");
}
