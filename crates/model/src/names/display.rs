//! Short names for a list, in which no two look the same.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use crate::FrameName;
use crate::text::printable;

/// No more of a word is shown to tell two names apart.
const MAX_HINT: usize = 32;

/// Each name's short form. Where different names share one, each gets a word of its whole name that sets it apart, as
/// in `std::sort ‹Order›`; or else a number. Equal names get equal results.
pub fn display_names<'a>(names: impl IntoIterator<Item = &'a FrameName>) -> Vec<String> {
    let (mut shown, mut indexes) = (Vec::new(), Vec::new());
    let mut distinct = HashMap::<&[u8], usize>::default();
    let mut by_short = HashMap::<String, Vec<(usize, &[u8])>>::default();
    for name in names {
        indexes.push(*distinct.entry(&name.text).or_insert_with(|| {
            shown.push(printable(&name.short_text()));
            by_short.entry(shown[shown.len() - 1].clone()).or_default().push((shown.len() - 1, &name.text));
            shown.len() - 1
        }));
    }
    for namesakes in by_short.values().filter(|namesakes| namesakes.len() > 1) {
        let mut users = HashMap::<&[u8], usize>::default();
        for word in namesakes.iter().flat_map(|(_, whole)| HashSet::from_iter(words(whole))) {
            *users.entry(word).or_default() += 1;
        }
        let mut taken = HashMap::<String, usize>::default();
        for &(index, whole) in namesakes {
            let rarest =
                words(whole).filter(|word| users[word] < namesakes.len()).min_by_key(|word| users[word]);
            let hint = printable(rarest.unwrap_or_default()).chars().take(MAX_HINT).collect::<String>();
            let count = taken.entry(hint.clone()).or_default();
            *count += 1;
            let hint = if *count == 1 { hint } else { format!("{hint}#{count}") };
            if !hint.is_empty() {
                shown[index] += &format!(" ‹{hint}›");
            }
        }
    }
    indexes.into_iter().map(|index| shown[index].clone()).collect()
}

/// The identifiers, the numbers and the signs of V8's tiers.
fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let tier = name.find_byte(b':').and_then(|colon| name.get(colon + 1..colon + 2));
    let words = name.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_' && byte.is_ascii());
    words.filter(|word| !word.is_empty()).chain(tier.filter(|sign| b"*~^+".contains(&sign[0])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Frame, Location};

    #[test]
    fn namesakes_are_told_apart_by_a_word_or_a_number() {
        let whole = [
            "void sort<Order>(Order*)",
            "void sort<int>(int*)",
            "f(int, long)",
            "f(long, int)",
            "g()",
            "g()",
        ];
        let names = whole.map(|name| FrameName::of(&Location::default(), &Frame::named(name.as_bytes())));
        assert_eq!(display_names(&names), ["sort ‹Order›", "sort ‹int›", "f", "f ‹#2›", "g", "g"]);
    }
}
