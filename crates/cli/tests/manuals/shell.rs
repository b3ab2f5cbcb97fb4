//! Finds the calls of stackmill in shell text, so that the examples need no shell.

use std::mem;

/// The arguments of each call. Quotes are taken off. Globs stay, since stackmill expands them itself.
pub fn calls(script: &str) -> Vec<Vec<String>> {
    commands(script).iter().filter_map(|words| arguments(words)).collect()
}

fn arguments(words: &[String]) -> Option<Vec<String>> {
    let is_prefix = |word: &&String| word.contains('=') || ["sudo", "time", "do"].contains(&word.as_str());
    let words = Vec::from_iter(words.iter().skip_while(is_prefix).map(String::as_str));
    let arguments = match words.as_slice() {
        ["stackmill", arguments @ ..] => arguments,
        ["cargo", "run", rest @ ..] => &rest[rest.iter().position(|&word| word == "--")? + 1..],
        _ => return None,
    };
    Some(arguments.iter().map(|&word| word.to_owned()).collect())
}

/// The words of each simple command. The file of a redirection comes out as a command of its own.
fn commands(script: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let script = script.replace("\\\n", "") + "\n";
    let mut chars = script.chars().peekable();
    while let Some(next) = chars.next() {
        match next {
            '\'' | '"' => word.get_or_insert_default().extend(chars.by_ref().take_while(|&c| c != next)),
            '#' if word.is_none() => while chars.next_if(|&c| c != '\n').is_some() {},
            ' ' => words.extend(word.take()),
            '\n' | ';' | '|' | '&' | '<' | '>' => {
                words.extend(word.take());
                commands.push(mem::take(&mut words));
            }
            _ => word.get_or_insert_default().push(next),
        }
    }
    commands
}

#[test]
fn calls_are_found_as_a_shell_would() {
    let cases: [(&str, &[&[&str]]); 7] = [
        ("stackmill fold 'a b|c' \"d\"e ''", &[&["fold", "a b|c", "de", ""]]),
        ("stackmill fold a#b # it's stackmill\nstackmill man", &[&["fold", "a#b"], &["man"]]),
        ("stackmill fold \\\n  -q", &[&["fold", "-q"]]),
        ("perf script | stackmill fold - >out && stackmill man &", &[&["fold", "-"], &["man"]]),
        ("for run in 1 2; do TZ=UTC stackmill info; done", &[&["info"]]),
        ("cargo run --release -- fold a", &[&["fold", "a"]]),
        ("cargo install stackmill-cli; ls stackmill", &[]),
    ];
    for (script, expected) in cases {
        assert_eq!(calls(script), expected, "{script}");
    }
}
