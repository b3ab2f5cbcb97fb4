//! The text of the frames in a tree of names.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use stackmill_model::names::{is_standard, stable_name, without_build_marks};
use stackmill_model::text::{base_name, foldable};
use stackmill_model::{Frame, FrameName, LabelKey, Location, Origin, ProfileHeader, StackEnd, Text};

use crate::frozen_trie::Root;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// The labels whose values are the root frames.
    pub roots: Vec<LabelKey>,
    pub lines: bool,
    pub annotate: bool,
    /// Replace what folded text cannot hold. Names that then read the same are one.
    pub foldable: bool,
    pub matching: Matching,
    /// Put a frame that says so above each stack that lacks its outermost callers.
    pub marks_cuts: bool,
    /// Work out [`FrameName::is_standard`].
    pub tells_standard: bool,
}

/// Which differences between two names count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Matching {
    #[default]
    Exact,
    /// Not hashes, clone suffixes and addresses.
    AcrossBuilds,
    /// Nor JIT tiers, the numbers of lambdas, and the line numbers within names.
    AcrossRuns,
}

impl Naming {
    /// The same naming for lists of functions, where the values of labels do not belong.
    pub fn without_roots(&self) -> Self {
        Self { roots: Vec::new(), ..self.clone() }
    }

    pub(crate) fn roots_of(&self, root: &Root, header: &ProfileHeader) -> Vec<FrameName> {
        let text_of = |key: &LabelKey| match root.labels.get(key) {
            _ if *key == LabelKey::Event => Some(header.title_of(&root.event).as_bytes().into()),
            Some(value) => Some(Text::from(value.text())),
            None if key.is_standard() => None,
            None => Some(key.placeholder()),
        };
        let name = |text| FrameName::root(self.escape(text));
        let end = root
            .labels
            .get(&LabelKey::Stack)
            .filter(|_| self.marks_cuts && !self.roots.contains(&LabelKey::Stack));
        let cut = [StackEnd::Truncated, StackEnd::Broken]
            .into_iter()
            .find(|cut| end.is_some_and(|end| *end.text() == *cut.name().as_bytes()))
            .map(|cut| format!("[{} stack]", cut.name()).as_bytes().into());
        self.roots.iter().filter_map(text_of).chain(cut).map(name).collect()
    }

    /// A key that is equal only for frames that get the same name. It is valid while the frame lives.
    pub(crate) fn cache_key(&self, location: &Location, frame: &Frame) -> impl Hash + Eq + use<> {
        let file = frame.file.as_ref().filter(|_| self.lines || self.tells_standard);
        let position = file.map(|file| (file.as_ptr(), if self.lines { frame.line } else { 0 }));
        let module = location.module.as_ref().map(Arc::as_ptr);
        (frame.function.as_ptr(), position, module, frame.inlined, location.origin, location.is_unnamed)
    }

    pub(crate) fn name_of(&self, location: &Location, frame: &Frame) -> FrameName {
        let function = match self.matching {
            Matching::AcrossRuns if !location.is_unnamed => stable_name(&frame.function),
            // A function's start in its file is all the name that it has.
            _ if location.is_unnamed && frame.function.starts_with(b"[") => frame.function.clone(),
            Matching::Exact => frame.function.clone(),
            _ => without_build_marks(&frame.function),
        };
        let mut text = function.clone();
        if let Some(file) = frame.file.as_ref().filter(|_| self.lines) {
            let line = if frame.line == 0 { String::new() } else { format!(":{}", frame.line) };
            text = [&text, &b" ("[..], base_name(file), line.as_bytes(), b")"].concat().into();
        }
        let mark: &[u8] = match location.origin {
            _ if !self.annotate => b"",
            _ if frame.inlined => b"_[i]",
            Origin::Kernel => b"_[k]",
            Origin::Jit => b"_[j]",
            Origin::User => b"",
        };
        if !text.ends_with(mark) {
            text = [&text, mark].concat().into();
        }
        let is_standard = self.tells_standard && is_standard(location, frame);
        FrameName { text: self.escape(text), function, is_standard, ..FrameName::of(location, frame) }
    }

    fn escape(&self, text: Text) -> Text {
        if self.foldable
            && let Cow::Owned(changed) = foldable(&text)
        {
            return changed.into();
        }
        text
    }
}
