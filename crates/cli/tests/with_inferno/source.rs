//! The flags that only FlameGraph's script has. In `work.c`, `spin` on line 18 inlines `mix`, whose loop is line 16.

use std::process::Command;

use crate::perf::{Lab, output_of};
use crate::support::{stackmill, testdata};

pub fn build(lab: &Lab) {
    let mut compiler = Command::new("cc");
    compiler.args(["-O0", "-g", "-fno-omit-frame-pointer", "-pthread", "-o"]);
    output_of(compiler.arg(lab.path("work")).arg(testdata("logs/programs/work.c")));
}

#[test]
fn inline_context_and_srcline() {
    let lab = Lab::empty();
    build(&lab);
    lab.record("-e cpu-clock:u -F 499 -g ./work spin");
    let offsets =
        if lab.perf("script -F +dsoff").output().unwrap().status.success() { "-F +dsoff" } else { "" };
    // Where perf finds no line, it prints `work[ADDRESS]`.
    let has_lines =
        String::from_utf8_lossy(&output_of(&mut lab.perf("script -F +srcline"))).contains("work.c:16");
    let cases = [
        (offsets, "--inline", ";spin;mix "),
        (offsets, "--inline --context", ";spin:work.c:18;mix:work.c:16 "),
        ("-F +srcline", "--srcline", if has_lines { ";spin:work.c:16 " } else { ";spin:work " }),
    ];
    for (layout, flags, leaf) in cases {
        let text = output_of(&mut lab.perf(&format!("script --no-inline {layout}")));
        let folded = stackmill(&format!("collapse perf {flags}")).input(text).ok().text();
        assert!(
            folded.lines().any(|line| line.starts_with("work;") && line.contains(leaf)),
            "{flags}: {folded}"
        );
    }
}
