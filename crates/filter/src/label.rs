//! `--where` and `--comm`: globs for the values of labels.

use std::sync::Arc;

use globset::{Candidate, GlobBuilder, GlobSet};
use stackmill_model::{LabelKey, LabelValue};

#[derive(Clone, Debug, thiserror::Error)]
pub enum LabelSyntaxError {
    #[error("`{0}` is not KEY=GLOB or KEY!=GLOB")]
    NoCondition(String),
    #[error("`{0}` is not the key of a label, which cannot be empty or hold `=`, `,` or a control character")]
    Key(String),
    #[error(transparent)]
    Glob(#[from] globset::Error),
}

/// Reads a key as a user writes it. The keys that stackmill itself gives may be in any letter case.
pub fn parse_key(text: &str) -> Result<LabelKey, LabelSyntaxError> {
    let name = text.trim();
    if name.is_empty() || name.contains(|letter: char| letter.is_control() || matches!(letter, '=' | ',')) {
        return Err(LabelSyntaxError::Key(text.to_owned()));
    }
    let lowered = LabelKey::named(name.to_ascii_lowercase().as_bytes());
    Ok(if lowered.is_standard() { lowered } else { LabelKey::named(name.as_bytes()) })
}

#[derive(Debug)]
struct Globs {
    set: GlobSet,
    /// The empty glob stands for samples that lack the label.
    matches_absent: bool,
}

impl Globs {
    fn new(patterns: &[&str]) -> Result<Option<Arc<Self>>, globset::Error> {
        if patterns.is_empty() {
            return Ok(None);
        }
        let globs = patterns.iter().map(|pattern| GlobBuilder::new(pattern).backslash_escape(true).build());
        let set = GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)?;
        Ok(Some(Arc::new(Self { set, matches_absent: patterns.contains(&"") })))
    }

    fn matches(&self, value: Option<&[u8]>) -> bool {
        value.map_or(self.matches_absent, |value| self.set.is_match_candidate(&Candidate::from_bytes(value)))
    }
}

/// All conditions on one key. A value has to match any of the wanted globs, and none of the unwanted ones.
#[derive(Clone, Debug)]
pub struct LabelFilter {
    pub key: LabelKey,
    wanted: Option<Arc<Globs>>,
    unwanted: Option<Arc<Globs>>,
    /// The last text that was matched, and whether it passed.
    last: Option<(Vec<u8>, bool)>,
}

impl LabelFilter {
    fn new(key: LabelKey, wanted: &[&str], unwanted: &[&str]) -> Result<Self, LabelSyntaxError> {
        Ok(Self { key, wanted: Globs::new(wanted)?, unwanted: Globs::new(unwanted)?, last: None })
    }

    /// The filter of `--comm`, or `None` without any glob.
    pub fn of_comms(globs: &[String]) -> Result<Option<Self>, LabelSyntaxError> {
        let globs = Vec::from_iter(globs.iter().map(String::as_str));
        if globs.is_empty() { Ok(None) } else { Self::new(LabelKey::Comm, &globs, &[]).map(Some) }
    }

    /// One filter for each key of these `KEY=GLOB` and `KEY!=GLOB`.
    pub fn parse_all(conditions: &[String]) -> Result<Vec<Self>, LabelSyntaxError> {
        let mut by_key = std::collections::BTreeMap::<LabelKey, (Vec<&str>, Vec<&str>)>::new();
        for condition in conditions {
            let (key, glob) =
                condition.split_once('=').ok_or_else(|| LabelSyntaxError::NoCondition(condition.clone()))?;
            if let Some(key) = key.strip_suffix('!') {
                let (_, unwanted) = by_key.entry(parse_key(key)?).or_default();
                unwanted.push(glob);
            } else {
                let (wanted, _) = by_key.entry(parse_key(key)?).or_default();
                wanted.push(glob);
            }
        }
        by_key.into_iter().map(|(key, (wanted, unwanted))| Self::new(key, &wanted, &unwanted)).collect()
    }

    pub fn passes(&self, value: Option<&[u8]>) -> bool {
        self.wanted.as_ref().is_none_or(|globs| globs.matches(value))
            && !self.unwanted.as_ref().is_some_and(|globs| globs.matches(value))
    }

    /// Like [`Self::passes`], and quick for a value that repeats.
    #[inline]
    pub(crate) fn admits(&mut self, value: Option<LabelValue<&[u8]>>) -> bool {
        let mut digits = itoa::Buffer::new();
        let text = match value {
            None => return self.passes(None),
            Some(LabelValue::Text(text)) => text,
            Some(LabelValue::Number { value, .. }) => digits.format(value).as_bytes(),
        };
        if let Some((last, passed)) = &self.last
            && last == text
        {
            return *passed;
        }
        let passes = self.passes(Some(text));
        let (last, passed) = self.last.get_or_insert_default();
        text.clone_into(last);
        *passed = passes;
        passes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_one_key_are_alternatives_and_an_absent_label_matches_only_the_empty_glob() {
        let values = [Some("api"), Some("api-old"), Some("db/1"), None];
        let cases: [(&[&str], [bool; 4]); 6] = [
            (&["s=api", "s=db*"], [true, false, true, false]),
            (&["s=api*", "s!=*-old"], [true, false, false, false]),
            (&["s!=api"], [false, true, true, true]),
            (&["s=*"], [true, true, true, false]),
            (&["s="], [false, false, false, true]),
            (&["s!="], [true, true, true, false]),
        ];
        for (conditions, expected) in cases {
            let mut filters =
                LabelFilter::parse_all(&Vec::from_iter(conditions.iter().map(|&text| text.to_owned())))
                    .unwrap();
            let passed =
                values.map(|value| filters[0].admits(value.map(|text| LabelValue::Text(text.as_bytes()))));
            assert_eq!(passed, expected, "{conditions:?}");
        }
    }
}
