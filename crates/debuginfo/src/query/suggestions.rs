//! What to tell someone whose pattern matched nothing.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use bstr::ByteSlice;

use super::spelling::{distance, last_component, stem};
use super::{FunctionCopy, FunctionQuery, Goal, Kinds, Pattern};

const MAX_SUGGESTIONS: usize = 5;
/// A shorter name is a part of too many others.
const MIN_FRAGMENT: usize = 4;

impl FunctionQuery<'_> {
    /// Why nothing matches, with the closest things that would.
    pub fn explain_absence(self, pattern: &Pattern) -> String {
        let name = pattern.text().as_bstr();
        if pattern.file.is_some() {
            if self.binary.dwarf().is_none() {
                return "source files are unknown without debug information".to_owned();
            }
            let mut anywhere = pattern.clone();
            anywhere.file = None;
            anywhere.line = None;
            let copies = if pattern.is_literal() {
                self.collect(&anywhere, Goal::Entries(Kinds::All))
            } else {
                Vec::new()
            };
            let positions = copies.iter().filter_map(|copy| copy.function.declared.as_ref());
            let positions: BTreeSet<_> =
                positions.map(|at| format!("{}:{}", at.file.as_bstr(), at.line)).collect();
            if !positions.is_empty() {
                return format!("`{name}` is not there, but at {}", listed(positions));
            }
            if !pattern.is_literal() {
                return format!("no function with code there matches `{name}`");
            }
        }
        let stub = [pattern.text(), b"@plt"].concat();
        if self.symbols().any(|symbol| symbol.name == stub) {
            return format!("`{name}` is only called here; ask the library that defines it");
        }
        match self.similar_names(stem(last_component(pattern.text())).trim_with(|c| c == '*')) {
            similar if similar.is_empty() => format!("there is no function `{name}`"),
            similar => format!("there is no function `{name}`; did you mean {}?", listed(similar)),
        }
    }

    /// The functions whose plain name is a few edits from `wanted`, or holds it; the closest first.
    fn similar_names(self, wanted: &[u8]) -> Vec<String> {
        let limit = (wanted.len() / 3).clamp(1, 3) + usize::from(matches!(wanted.len(), 4 | 5));
        let rank = |copy: &FunctionCopy| {
            let plain = stem(&copy.function.plain_name);
            let is_part = || wanted.len() >= MIN_FRAGMENT && plain.contains_str(wanted);
            let edits = distance(wanted, plain, limit).or_else(|| is_part().then(|| limit + plain.len()))?;
            // With the right name, it is the scope or the arguments that were wrong.
            let shown = if plain == wanted { &copy.function.name } else { plain };
            Some((edits, format!("`{}`", shown.as_bstr())))
        };
        let mut similar = BTreeSet::new();
        let ranked = |copies: Vec<FunctionCopy>| Vec::from_iter(copies.iter().filter_map(rank));
        self.list(&Pattern::new("*", None), Kinds::All, ranked, |ranked| {
            similar.extend(ranked);
            ControlFlow::Continue(())
        });
        similar.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect()
    }
}

/// `a, b or c`, cut short.
fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items = Vec::from_iter(items);
    let last = match items.len() {
        0 | 1 => return items.concat(),
        count if count > MAX_SUGGESTIONS => format!("{} more", items.split_off(MAX_SUGGESTIONS).len()),
        _ => items.pop().unwrap_or_default(),
    };
    format!("{} or {last}", items.join(", "))
}
