//! What the readers find: stacks, and the records that hold them.

use stackmill_model::Text;

use crate::text::frame::FrameText;
use crate::text::stamp::Stamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StackKind {
    #[default]
    Error,
    Thread,
    Leak,
}

/// One sample. Empty text means that the log does not say.
#[derive(Clone, Debug, Default)]
pub struct LoggedStack<'a> {
    pub kind: StackKind,
    /// Leaf first.
    pub frames: Vec<FrameText<'a>>,
    pub is_truncated: bool,
    /// 1 if it is not set.
    pub weight: Option<u64>,
    pub exception: &'a [u8],
    /// Set if the error has a cause.
    pub cause: &'a [u8],
    pub state: &'a [u8],
    pub comm: Option<&'a [u8]>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub labels: Vec<(Text, Text)>,
    /// Whether the date above a dump is also its time.
    pub has_dump_time: bool,
}

/// What some adjacent lines hold: one error, or threads.
#[derive(Debug, Default)]
pub struct Record<'a> {
    /// The offset of its first line.
    pub start: usize,
    pub stacks: Vec<LoggedStack<'a>>,
    /// The offset of the line that spoils it, and how.
    pub fault: Option<(usize, &'static str)>,
    /// Something to count for the user.
    pub remark: Option<&'static str>,
    /// The date in a structured record.
    pub stamp: Option<Stamp>,
    pub ending: Ending,
}

/// What is known of the end of a record that reaches the end of the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// Nothing marks its last line.
    #[default]
    Unmarked,
    Marked,
    /// A mark has still to come.
    Missing,
}

impl<'a> LoggedStack<'a> {
    pub fn error(exception: &'a [u8], frames: Vec<FrameText<'a>>) -> Self {
        Self { exception, frames, ..Self::default() }
    }

    pub fn thread(name: Option<&'a [u8]>) -> Self {
        Self { kind: StackKind::Thread, comm: name, ..Self::default() }
    }

    pub fn root_cause(&self) -> &'a [u8] {
        if self.cause.is_empty() { self.exception } else { self.cause }
    }

    /// Takes the stack of a cause that has a whole one of its own. One without frames gives only its type.
    pub fn replace_by_cause(&mut self, cause: Self) {
        if !cause.root_cause().is_empty() {
            self.cause = cause.root_cause();
        }
        if !cause.frames.is_empty() {
            self.frames = cause.frames;
            self.is_truncated = cause.is_truncated;
        }
    }

    /// Adds the stack of a cause, which goes back only to the function that caught it.
    pub fn join_cause(&mut self, mut cause: Self) {
        let is_catcher = |frame: &FrameText<'_>| {
            cause.frames.last().is_some_and(|top| top.function == frame.function && top.file == frame.file)
        };
        let callers = self.frames.iter().position(is_catcher).map_or(0, |catcher| catcher + 1);
        cause.frames.extend_from_slice(&self.frames[callers..]);
        self.replace_by_cause(cause);
    }
}
