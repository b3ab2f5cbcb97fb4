//! The text of the frames in a tree of names.

use std::borrow::Cow;

use stackmill_model::text::{base_name, foldable};
use stackmill_model::{Context, Frame, FrameName, Location, Origin, Text};

/// A part of a sample's context that can be a root frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootField {
    Comm,
    Pid,
    Tid,
    Cpu,
    Event,
    File,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    pub roots: Vec<RootField>,
    pub lines: bool,
    pub annotate: bool,
    /// Replace what folded text cannot hold. Names that then read the same are one.
    pub foldable: bool,
}

impl Naming {
    pub(crate) fn roots_of(&self, context: &Context) -> Vec<FrameName> {
        let number = |number: Option<i64>| Some(Text::from(number?.to_string().as_bytes()));
        let text_of = |field: &RootField| match field {
            RootField::Comm => context.comm.clone(),
            RootField::Pid => number(context.pid),
            RootField::Tid => number(context.tid),
            RootField::Cpu => number(context.cpu.map(i64::from)),
            RootField::Event => context.event.clone(),
            RootField::File => context.file.clone(),
        };
        let name = |text| FrameName {
            text: self.finish(text),
            origin: None,
            is_always_inlined: false,
            is_unnamed: false,
        };
        self.roots.iter().filter_map(text_of).map(name).collect()
    }

    pub(crate) fn name_of(&self, location: &Location, frame: &Frame) -> FrameName {
        let mut text = frame.function.clone();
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
        FrameName {
            text: self.finish(text),
            origin: Some(location.origin),
            is_always_inlined: frame.inlined,
            is_unnamed: location.is_unnamed,
        }
    }

    fn finish(&self, text: Text) -> Text {
        match self.foldable.then(|| foldable(&text)) {
            Some(Cow::Owned(changed)) => changed.into(),
            _ => text,
        }
    }
}
