//! Folded text as an input.

use stackmill_testkit::stackmill;

#[test]
fn fractional_counts_add_up_exactly() {
    let outcome = stackmill("fold -").input("a;b 0.1\na;b 0.2\na;c 3\na;d 1.5e3\na;e 0.25\na;e 0.75\n").ok();
    assert_eq!(outcome.text(), "a;b 0.3\na;c 3\na;d 1500\na;e 1\n");
}

#[test]
fn output_is_sorted_by_the_bytes_of_the_stack() {
    // Space, `!` and `:` sort before the `;` between frames, and `<` after it.
    let mut stacks =
        ["a;b", "a", "a b;c", "a:b", "a<b", "B;a", "é;a", "a;b;c", "a;b c", "a!", "a;b!;c", "a !"];
    let text = |stacks: &[&str]| stacks.iter().map(|stack| format!("{stack} 9\n")).collect::<String>();
    let unsorted = text(&stacks);
    stacks.sort_unstable();
    for command in ["fold -", "collapse recursive"] {
        assert_eq!(stackmill(command).input(&*unsorted).ok().text(), text(&stacks));
    }
}

#[test]
fn a_differential_file_is_not_misread() {
    let text = "main;a 1 2\nmain;b 3 4\n";
    stackmill("fold -").input(text).exits(1).says("--input-format folded");
    assert_eq!(stackmill("fold - --input-format folded").input(text).ok().text(), text);
}
