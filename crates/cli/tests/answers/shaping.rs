//! The options that give frames other names, or leave some out.

use stackmill_testkit::{Folder, stackmill};

fn shaped(options: &str, stacks: &str) -> String {
    stackmill(&format!("fold - {options}")).input(stacks).ok().text()
}

#[test]
fn names_change_only_when_asked() {
    let stacks = "main;void std::sort<int*>(int*, int*) 1\nmain;void std::sort<long*>(long*, long*) 2\n";
    assert_eq!(shaped("--by none", stacks), stacks);
    assert_eq!(shaped("--short-names", stacks), "main;std::sort 3\n");
    assert_eq!(
        shaped("--short-names --rename ^std::(.*)=stl_$1 --rename main=top", stacks),
        "top;stl_sort 3\n"
    );
    let table = stackmill("report -").input(stacks).ok().text();
    assert!(table.contains("std::sort ‹int›") && table.contains("std::sort ‹long›"), "{table}");
    stackmill("fold - --rename nothing").input(stacks).exits(2);
}

#[test]
fn cycles_merge_and_keep_the_leaf() {
    assert_eq!(
        shaped("--collapse-cycles", "main;even;odd;even;odd;even;add 1\nmain;even;add 2\n"),
        "main;even;add 3\n"
    );
    let deep = format!("main;{}add 1\n", "even;odd;".repeat(20));
    stackmill("report -").input(deep).ok().says("--collapse-cycles");
}

#[test]
fn modules_and_the_standard_library_go_by_where_the_code_lies() {
    let text = "app 1 1.0: 1 cycles:\n\t10 malloc+0x1 (/lib/libc.so.6)\n\t20 malloc+0x1 (/srv/app)\n\t30 main+0x1 (/srv/app)\n\t40 __libc_start_main+0x1 (/lib/libc.so.6)\n\n";
    assert_eq!(shaped("--hide-std", text), "app;main;malloc 1\n");
    assert_eq!(shaped("--modules", text), "app;libc.so.6;app;libc.so.6 1\n");
}

#[test]
fn pictures_and_trees_mark_cut_stacks_and_data_does_not() {
    let frame = serde_json::json!({ "function": "parse", "module": "/srv/app", "inlined": false });
    let line = |end: &str| serde_json::json!({ "event": "samples", "weight": 1, "labels": { "stack": end }, "frames": [frame] });
    let folder = Folder::empty().with("p.jsonl", format!("{}\n{}\n", line("truncated"), line("complete")));
    let is_marked =
        |words: &str| folder.stackmill(&format!("{words} p.jsonl")).ok().text().contains("[truncated stack]");
    assert!(is_marked("report --tree") && is_marked("fold --format svg"));
    assert!(
        !is_marked("report --tree --json") && !is_marked("fold") && !is_marked("fold --reverse --format svg")
    );
}
