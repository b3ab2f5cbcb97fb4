//! The help, the manual pages, the completions, and the manual in `docs/`.

mod examples;
mod links;
mod pages;
mod shell;

use stackmill_testkit::{Folder, stackmill};

const COMMANDS: &str = "record annotate fold info collapse tail batch run report diff trend outliers compact view functions probe symbolize completions man";

#[test]
fn each_command_has_examples_a_page_and_completions() {
    let folder = Folder::empty();
    stackmill("man").arg(folder.root()).ok();
    let (index, script) = (stackmill("man").ok().text(), stackmill("completions fish").ok().text());
    for command in COMMANDS.split(' ') {
        let help = stackmill(&format!("{command} --help")).ok().text();
        let examples = help.split_once("Example").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("stackmill {command}")), "{help}");
        let page = std::fs::read_to_string(folder.path(format!("stackmill-{command}.1"))).unwrap();
        assert!(
            page.contains(".SH SYNOPSIS")
                && page.contains(".SH NOTES\n.nf\n")
                && index.contains(&format!("stackmill\\-{command}(1)")),
            "{command}"
        );
        assert!(script.contains(&format!("-a \"{command}\"")), "{command}");
    }
}

#[test]
fn shells_are_offered_the_formats() {
    let script = stackmill("completions bash").ok().text();
    assert!(
        script.contains("compgen -W \"folded svg jsonl") && script.contains("compgen -W \"event samples\"")
    );
}
