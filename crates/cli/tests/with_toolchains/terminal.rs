//! Output to a terminal, which util-linux's `script` provides.

use stackmill_testkit::{Folder, binary};

#[test]
fn names_cannot_steer_a_terminal_but_reach_a_file_unchanged() {
    let folded = "main;a\x1b]0;title\x07b\u{9b}2J 1\n";
    let folder = Folder::empty().with("a.folded", folded);
    for command in
        ["fold", "fold --format jsonl", "fold --format callgrind", "report --json", "collapse recursive"]
    {
        let shown = folder.sh(&format!(
            "script -qec '{} {command} a.folded 2>/dev/null' /dev/null </dev/null",
            binary().display()
        ));
        assert!(
            shown.contains("title") && !shown.contains(['\x1b', '\x07', '\u{9b}']),
            "{command}: {shown:?}"
        );
    }
    assert_eq!(folder.stackmill("fold a.folded").ok().text(), folded);
}
