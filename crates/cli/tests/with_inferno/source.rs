//! The flags that only FlameGraph's script has. In `work.c`, `spin` on line 18 inlines `mix`, whose loop is line 16.

use std::process::Command;

use stackmill_testkit::{Folder, output_of, stackmill, testdata, text_of};

pub fn build(folder: &Folder, options: &[&str]) {
    let mut compiler = Command::new("cc");
    compiler.args(["-O0", "-g", "-fno-omit-frame-pointer", "-pthread"]).args(options);
    output_of(compiler.arg("-o").arg(folder.path("work")).arg(testdata("logs/programs/work.c")));
}

fn record(compiler_options: &[&str]) -> Folder {
    let folder = Folder::empty();
    build(&folder, compiler_options);
    folder.perf_record("-e cpu-clock:u -F 499 -g ./work spin");
    folder
}

#[track_caller]
fn assert_has_leaf(script: &str, flags: &str, leaf: &str) {
    let folded = stackmill(&format!("collapse perf {flags}")).input(script).ok().text();
    assert!(folded.lines().any(|line| line.starts_with("work;") && line.contains(leaf)), "{flags}: {folded}");
}

#[test]
fn inline_context_and_srcline() {
    let folder = record(&[]);
    // A perf without this field prints offsets in place of addresses.
    let has_dsoff = folder.perf("script -F +dsoff").output().unwrap().status.success();
    let layout = if has_dsoff { "-F +dsoff" } else { "" };
    let script = text_of(&mut folder.perf(&format!("script --no-inline {layout}")));
    assert_has_leaf(&script, "--inline", ";spin;mix ");
    assert_has_leaf(&script, "--inline --context", ";spin:work.c:18;mix:work.c:16 ");

    // perf 7 finds no lines in this program if it is position-independent.
    let folder = record(&["-no-pie"]);
    let script = text_of(&mut folder.perf("script --no-inline -F +srcline"));
    assert!(script.contains("work.c:16"), "perf printed no lines:\n{script:.2000}");
    assert_has_leaf(&script, "--srcline", ";spin:work.c:16 ");

    // Where perf finds no line, it prints `work[ADDRESS]`.
    let folder = record(&["-g0"]);
    let script = text_of(&mut folder.perf("script --no-inline -F +srcline"));
    assert_has_leaf(&script, "--srcline", ";spin:work ");
}
