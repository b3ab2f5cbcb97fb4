//! Labels: the keys and values that say whose a sample is.
//!
//! A sample only borrows its labels. They are copied when a [`LabelSelection`] asks for them, and then once for
//! each distinct [`LabelSet`].

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;

use bstr::ByteSlice;

use crate::{Clock, Text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LabelKey {
    Comm,
    Pid,
    Tid,
    Cpu,
    Event,
    File,
    /// How an unwound stack ends.
    Stack,
    /// A sample's date, rounded down to a multiple of this many nanoseconds. No name stands for this key.
    Step(NonZeroU64),
    Other(Text),
}

impl LabelKey {
    const KNOWN: [Self; 7] =
        [Self::Comm, Self::Pid, Self::Tid, Self::Cpu, Self::Event, Self::File, Self::Stack];

    pub fn named(name: &[u8]) -> Self {
        Self::KNOWN.into_iter().find(|key| key.name() == name).unwrap_or_else(|| Self::Other(name.into()))
    }

    /// Whether a thread was running, preempted or blocked.
    pub fn state() -> Self {
        Self::named(b"state")
    }

    pub fn name(&self) -> &[u8] {
        match self {
            Self::Comm => b"comm",
            Self::Pid => b"pid",
            Self::Tid => b"tid",
            Self::Cpu => b"cpu",
            Self::Event => b"event",
            Self::File => b"file",
            Self::Stack => b"stack",
            Self::Step(_) => b"date",
            Self::Other(name) => name,
        }
    }

    /// Whether the key is one of the six that have a field or a column of their own in the outputs.
    pub fn is_standard(&self) -> bool {
        !matches!(self, Self::Stack | Self::Step(_) | Self::Other(_))
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Pid | Self::Tid | Self::Cpu)
    }

    /// What stands for the value where samples lack the label.
    pub fn placeholder(&self) -> Text {
        [b"[no ", self.name(), b"]"].concat().into()
    }
}

impl fmt::Display for LabelKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_str_lossy())
    }
}

/// The value of a label. `T` is borrowed in a sample, and shared in a [`LabelSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LabelValue<T> {
    Text(T),
    /// Filters and roots take a number as its digits. pprof can give it a unit.
    Number {
        value: i64,
        unit: Option<T>,
    },
}

impl<T> LabelValue<T> {
    pub fn of_number(value: i64) -> Self {
        Self::Number { value, unit: None }
    }
}

impl<'a> LabelValue<&'a [u8]> {
    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Number { value, .. } => Cow::Owned(value.to_string().into_bytes()),
        }
    }

    pub fn number(self) -> Option<i64> {
        match self {
            Self::Text(text) => text.to_str().ok()?.parse().ok(),
            Self::Number { value, .. } => Some(value),
        }
    }

    pub fn to_shared(self) -> LabelValue<Text> {
        match self {
            Self::Text(text) => LabelValue::Text(text.into()),
            Self::Number { value, unit } => LabelValue::Number { value, unit: unit.map(Text::from) },
        }
    }

    /// Appends bytes that are equal only for equal values, and that tell where they end.
    #[inline]
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let text = match self {
            Self::Text(text) => {
                out.push(1);
                text
            }
            Self::Number { value, unit } => {
                out.push(2);
                out.extend_from_slice(&value.to_le_bytes());
                unit.unwrap_or_default()
            }
        };
        out.extend_from_slice(&(text.len() as u32).to_le_bytes());
        out.extend_from_slice(text);
    }
}

impl LabelValue<Text> {
    #[inline]
    pub fn borrowed(&self) -> LabelValue<&[u8]> {
        match self {
            Self::Text(text) => LabelValue::Text(text),
            Self::Number { value, unit } => LabelValue::Number { value: *value, unit: unit.as_deref() },
        }
    }
}

/// A label of one record.
#[derive(Clone, Copy, Debug)]
pub struct Label<'a> {
    pub key: &'a [u8],
    pub value: LabelValue<&'a [u8]>,
}

/// Labels that are kept, sorted by key. Only pprof gives one key several values, of which the first counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSet(Arc<[(LabelKey, LabelValue<Text>)]>);

impl LabelSet {
    #[inline]
    pub fn get(&self, key: &LabelKey) -> Option<LabelValue<&[u8]>> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value.borrowed())
    }

    pub fn iter(&self) -> impl Iterator<Item = &(LabelKey, LabelValue<Text>)> {
        self.0.iter()
    }

    /// Each key with the value that counts.
    pub fn first_values(&self) -> impl Iterator<Item = (&LabelKey, LabelValue<&[u8]>)> {
        let firsts = self.0.chunk_by(|(a, _), (b, _)| a == b).map(|same| &same[0]);
        firsts.map(|(key, value)| (key, value.borrowed()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The set without the labels that a narrower selection does not ask for.
    pub fn narrowed(&self, selection: &LabelSelection) -> Self {
        if selection.has_all_others {
            return self.clone();
        }
        self.iter().filter(|(key, _)| selection.keys.contains(key)).cloned().collect()
    }
}

impl FromIterator<(LabelKey, LabelValue<Text>)> for LabelSet {
    fn from_iter<I: IntoIterator<Item = (LabelKey, LabelValue<Text>)>>(labels: I) -> Self {
        let mut labels = Vec::from_iter(labels);
        labels.sort_by(|(a, _), (b, _)| a.cmp(b));
        Self(labels.into())
    }
}

/// The labels that an output tells apart. Samples that differ in no other are counted as one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelection {
    pub keys: Vec<LabelKey>,
    /// Whether to keep, besides `keys`, every label that a record bears, that the user gave, or that the
    /// trace's header holds.
    pub has_all_others: bool,
}

impl LabelSelection {
    pub fn of(keys: &[LabelKey]) -> Self {
        let mut selection = Self::default();
        selection.add(keys);
        selection
    }

    pub fn has_dates(&self) -> bool {
        self.keys.iter().any(|key| matches!(key, LabelKey::Step(_)))
    }

    pub fn add(&mut self, keys: &[LabelKey]) {
        self.keys.extend_from_slice(keys);
        self.keys.sort();
        self.keys.dedup();
    }
}

/// The labels that all samples of one trace share.
#[derive(Clone, Debug, Default)]
pub struct TraceLabels {
    /// The labels from `--label` and `--path-labels`. They replace a sample's own.
    pub given: LabelSet,
    /// The labels from the trace's header, such as `host`. A sample's own replace them.
    pub recorded: LabelSet,
    /// Labels like `recorded`, but kept only where they are asked for by name, as `file` is.
    pub on_request: LabelSet,
    /// Gives the dates of the samples that bear none.
    pub clock: Option<Clock>,
}
