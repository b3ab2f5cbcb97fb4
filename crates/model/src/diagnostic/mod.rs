//! What a run has to tell its user besides the result. Code looks at the variants, and never at their wording.
//!
//! pprof profiles and batch states store this form, so a variant keeps its name and its fields.

mod wording;

use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use crate::text::{base_name, printable};
use crate::{Notice, Place, Severity};

/// A part of some whole, which is worded as a percentage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub part: u64,
    pub whole: u64,
}

/// Something that has a name and a number of samples or traces, in a list for the user to choose from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedCount {
    pub name: String,
    pub count: u64,
}

/// How to get the names of a module for which nothing was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    SupplyFile,
    SupplyKernel,
    ArchiveVdso,
    WriteJitMap { pid: i32 },
    DisableReadyToRun,
}

/// A program that runs other programs' functions in a loop of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interpreter {
    Python,
    Ruby,
    Php,
    Perl,
    Lua,
    Jvm,
    V8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Suggestion {
    SplitUnnamed,
    HideStd,
    CollapseCycles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JitRuntime {
    Jvm,
    Node,
    Dotnet,
}

/// What stands in for a binary's debug information.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fallback {
    GoTable,
    Symbols,
    ExportedSymbols,
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Diagnostic {
    // Wrappers that say which trace another diagnostic is about.
    InTrace {
        path: String,
        inner: Box<Self>,
    },
    InTraces {
        count: u64,
        first: Box<Self>,
    },
    /// A diagnostic that was stored with a profile that is now an input. That file is sound, whatever its own
    /// input was.
    Inherited {
        inner: Box<Self>,
    },

    // Damage.
    /// `cause` is in the format's own terms, and so comes from its decoder.
    Damaged {
        place: Option<Place>,
        cause: String,
    },
    /// The recorder has not ended the trace. `cause` comes from the decoder.
    Unfinished {
        cause: String,
    },
    MoreDamage {
        places: Option<u64>,
    },
    MoreRejected {
        records: u64,
    },
    MoreDamagedFiles {
        files: u64,
    },
    TooDeepCalls {
        calls: u64,
        limit: u64,
    },

    // What the recorder did.
    LostSamples {
        samples: u64,
    },
    Throttled {
        times: u64,
    },
    MapTimeout,
    /// The event leaves out the kernel, and this part of the time evidently went there.
    HiddenSystemTime {
        event: String,
        time: Share,
    },
    /// The event leaves out the kernel, and nothing tells how much that matters.
    UserSpaceOnly {
        event: String,
    },
    FewSamples {
        samples: u64,
        /// Whether the event leaves out the kernel, which may be why.
        is_user_only: bool,
    },
    ConsoleText {
        place: Place,
    },
    WaitsWithoutEnd {
        waits: u64,
    },
    WaitsWithoutStack {
        waits: u64,
    },
    ClippedWaits {
        waits: u64,
    },
    /// Under `--wall`, the part of the blocked time that has no stack.
    BlockedWithoutStack {
        time: Share,
    },
    HardwareTrace {
        bytes: u64,
    },
    UnknownRecords {
        records: u64,
    },
    UnknownFeatures {
        features: u64,
    },
    LateRecords {
        records: u64,
    },
    UnfinishedRecord {
        bytes: u64,
    },
    /// A count that is particular to one log format, such as the events that bpftrace lost.
    Counted {
        what: String,
        count: u64,
    },
    SkippedLines {
        lines: u64,
    },
    /// Lines that look like frames, but that belong to no stack that was read.
    UnreadFrames {
        lines: u64,
        first: Place,
        first_text: String,
    },

    // What our own recorder met.
    DroppedSamples {
        samples: u64,
    },
    HighFrequency,
    UnreadWaits {
        time: Share,
    },
    LostMappings,
    KernelAsOneFrame,
    UnreadDeepStacks {
        stacks: Share,
    },
    /// `version` is empty for one that does not state it.
    UnknownPython {
        version: String,
    },
    PythonFramesMissed {
        samples: Share,
        /// Whether Yama or seccomp seems to be the cause.
        is_forbidden: bool,
    },
    MissingJitFlags {
        runtime: JitRuntime,
        lacks_names: bool,
        lacks_frame_pointers: bool,
    },

    // Stacks.
    TruncatedStacks {
        stacks: Share,
        /// How much of the stack each sample copied, if that is known.
        #[serde(default)]
        copied_bytes: Option<u32>,
    },
    BrokenStacks {
        stacks: Share,
    },
    /// The kernel's call chains stop at `limit` frames.
    ChainsAtLimit {
        stacks: Share,
        limit: u32,
    },
    NoFramePointers {
        stacks: Share,
    },
    NoCallers,
    HiddenInterpreter {
        interpreter: Interpreter,
    },

    // Names. A `refusal` is a file that was found and not used, with the reason.
    ModuleNotFound {
        module: String,
        frames: Share,
        refusal: Option<String>,
        remedy: Remedy,
    },
    ModuleStripped {
        module: String,
        frames: Share,
        /// All samples, which tell in how many stacks those frames can be.
        #[serde(default)]
        samples: u64,
        refusal: Option<String>,
    },
    ModuleUnnamedInTrace {
        module: String,
        frames: Share,
        /// All samples, which tell in how many stacks those frames can be.
        #[serde(default)]
        samples: u64,
    },
    MoreModules {
        modules: u64,
    },
    FramesOutsideModules {
        frames: Share,
    },
    UnverifiedBinaries {
        first: String,
        others: u64,
        is_from_perf: bool,
    },
    JitOnOtherClock,
    /// `file` is the name of a perf map or a jitdump.
    DamagedJitFile {
        file: String,
    },
    UnnamedJitCode {
        file: String,
        frames: Share,
    },
    MissingDebugFiles {
        module: String,
        files: u64,
        first: String,
    },
    DamagedDebugInfo {
        module: String,
    },
    RefusedFile {
        module: String,
        refusal: String,
    },
    NoDebugInfo {
        binary: String,
        refusal: Option<String>,
        fallback: Fallback,
    },
    Debuginfod {
        complaint: String,
    },
    ProbeCaveat {
        spec: String,
        caveat: String,
    },

    // Events, labels and dates.
    OtherEvents {
        shown: String,
        others: Vec<NamedCount>,
    },
    TraceLeftOut {
        events: Vec<NamedCount>,
    },
    TracesLeftOut {
        merged: NamedCount,
        left_out: Vec<NamedCount>,
    },
    SomeHaveOtherEvents {
        merged: String,
    },
    AbsentRoot {
        key: String,
    },
    UnmatchedPaths {
        files: u64,
        first: String,
    },
    EstimatedDates,
    NoSamples,
    NothingPassed,
    MoreWarnings {
        has_manifest: bool,
    },

    // Stores.
    AlreadyStored {
        traces: u64,
    },
    /// Logs whose start the store had, and of which only the rest was added.
    StoredInPart {
        traces: u64,
    },
    /// No sample of a store lies in the dates that were asked for. `days` are the first and the last that it has.
    OutsideStore {
        days: Option<(String, String)>,
    },
    /// Dates that were added to a store, and that `--keep` drops at once.
    TooOldToKeep {
        dates: u64,
    },
    StoreWithoutCheckpoint,
    CompactionFailed {
        cause: String,
    },

    // Comparisons.
    UnlikeEvents {
        before: String,
        after: String,
    },
    /// The unnamed frames of two sides that differ much in that.
    LostNames {
        before: Share,
        after: Share,
    },
    CountsArePeriods {
        period: String,
    },
    CountsMayBePeriods,
    NoSampleCounts,

    // Windows, questions and outputs.
    MissingInput {
        path: String,
    },
    LateSamples {
        samples: u64,
    },
    /// A followed file went before all of it was read. `bytes` is how much is known to be missing.
    Gap {
        path: String,
        bytes: Option<u64>,
    },
    /// A followed file was truncated without a copy, when all that was known of it had been read.
    Truncated {
        path: String,
    },
    /// A followed file that may be a log of its own has the labels of the one that it seems to be rotated from.
    TakenAsRotated {
        path: String,
        origin: String,
    },
    /// What had been written and not read when `tail` was stopped.
    LeftUnread {
        files: u64,
        bytes: u64,
        has_checkpoint: bool,
    },
    /// A key in the name of an output, for which no window had a value.
    AbsentNameKey {
        key: String,
    },
    /// A window's file was not given its name, since another file had it.
    NameTaken {
        path: String,
    },
    /// A window's file was removed before it was given its name.
    WindowRemoved {
        path: String,
    },
    /// An output takes one event, and the traces of a window had two that do not add up.
    MixedEvents {
        first: String,
        other: String,
    },
    ServingMetrics {
        address: String,
    },
    PushFailed {
        cause: String,
    },
    /// Profiles that will never reach the server.
    PushesDropped {
        profiles: u64,
        cause: String,
    },
    /// Profiles that the server has yet to get when the run ends, and where they wait.
    PushesLeft {
        profiles: u64,
        spool: String,
    },
    Retention {
        seconds: f64,
    },
    NoMatch,
    /// The files whose text `annotate` shows.
    SourcesRead {
        paths: Vec<String>,
    },
    SourceNotFound {
        paths: Vec<String>,
    },
    SourceChanged {
        path: String,
        /// If not, only its time suggests it.
        has_other_checksum: bool,
    },
    NoCode {
        module: String,
    },
    /// A shaping option that would make this profile easier to read.
    Suggestion {
        option: Suggestion,
        stacks: Share,
    },
    UnknownExtension {
        path: String,
    },
    ReversedInlineMarks,
    ThinnedPage {
        parts: u64,
        stand_in: String,
        affects_self: bool,
    },

    /// A diagnostic of which only the message is known, since another release stored it.
    Worded {
        message: String,
    },
}

impl Diagnostic {
    pub fn damage(cause: impl ToString) -> Self {
        Self::Damaged { place: None, cause: cause.to_string() }
    }

    pub fn damage_at(place: Place, cause: impl ToString) -> Self {
        Self::Damaged { place: Some(place), cause: cause.to_string() }
    }

    pub fn in_trace(self, path: &str) -> Self {
        Self::InTrace { path: path.to_owned(), inner: Box::new(self) }
    }

    pub fn severity(&self) -> Severity {
        match self {
            Self::InTrace { inner, .. } | Self::InTraces { first: inner, .. } => inner.severity(),
            Self::Inherited { inner } => inner.severity().max(Severity::Warning),
            Self::Damaged { .. }
            | Self::Unfinished { .. }
            | Self::MoreDamage { .. }
            | Self::MoreRejected { .. }
            | Self::MoreDamagedFiles { .. }
            | Self::Gap { .. }
            | Self::WindowRemoved { .. }
            | Self::PushesDropped { .. }
            | Self::TooDeepCalls { .. } => Severity::Damage,
            Self::NoDebugInfo { fallback: Fallback::Nothing, .. } => Severity::Warning,
            Self::HardwareTrace { .. }
            | Self::UnknownRecords { .. }
            | Self::UnknownFeatures { .. }
            | Self::LateRecords { .. }
            | Self::SkippedLines { .. }
            | Self::NoCallers
            | Self::UserSpaceOnly { .. }
            | Self::NoDebugInfo { .. }
            | Self::OtherEvents { .. }
            | Self::SomeHaveOtherEvents { .. }
            | Self::EstimatedDates
            | Self::AlreadyStored { .. }
            | Self::StoredInPart { .. }
            | Self::OutsideStore { .. }
            | Self::CountsArePeriods { .. }
            | Self::NoSampleCounts
            | Self::LateSamples { .. }
            | Self::TakenAsRotated { .. }
            | Self::LeftUnread { has_checkpoint: true, .. }
            | Self::ServingMetrics { .. }
            | Self::SourcesRead { .. }
            | Self::KernelAsOneFrame
            | Self::Suggestion { .. }
            | Self::Retention { .. } => Severity::Note,
            _ => Severity::Warning,
        }
    }

    pub fn is_damage(&self) -> bool {
        self.severity() == Severity::Damage
    }

    /// The diagnostic itself, without the wrappers that name its trace.
    pub fn cause(&self) -> &Self {
        match self {
            Self::InTrace { inner, .. } | Self::InTraces { first: inner, .. } | Self::Inherited { inner } => {
                inner.cause()
            }
            _ => self,
        }
    }

    /// A key that is equal for diagnostics of several traces that differ only in their numbers.
    pub fn group_key(&self) -> impl std::hash::Hash + Eq + use<'_> {
        let cause = self.cause();
        let subject = match cause {
            Self::ModuleNotFound { remedy: Remedy::WriteJitMap { .. }, .. } => None,
            Self::Counted { what: subject, .. }
            | Self::AbsentRoot { key: subject }
            | Self::Worded { message: subject } => Some(subject),
            _ => self.module(),
        };
        (discriminant(cause), subject)
    }

    /// Whether none of `known` is in this diagnostic's group.
    pub fn is_new_among(&self, known: &[Self]) -> bool {
        known.iter().all(|known| known.group_key() != self.group_key())
    }

    /// The path of the module whose names the diagnostic is about.
    fn module(&self) -> Option<&String> {
        match self.cause() {
            Self::ModuleNotFound { module, .. }
            | Self::ModuleStripped { module, .. }
            | Self::ModuleUnnamedInTrace { module, .. }
            | Self::MissingDebugFiles { module, .. }
            | Self::DamagedDebugInfo { module }
            | Self::RefusedFile { module, .. } => Some(module),
            _ => None,
        }
    }

    /// The form that goes into a profile, or `None` if it tells nothing about the samples there.
    ///
    /// A profile gets passed around, so traces lose their folders. However often it is stored, it nests no deeper.
    pub fn stored(&self) -> Option<Self> {
        let is_about_run = matches!(
            self.cause(),
            Self::AbsentRoot { .. }
                | Self::FewSamples { .. }
                | Self::NoSamples
                | Self::NothingPassed
                | Self::Debuginfod { .. }
        );
        if is_about_run || self.severity() == Severity::Note {
            return None;
        }
        let cause = Box::new(self.cause().clone());
        let flat = match self {
            Self::Inherited { inner } => return inner.stored(),
            // The trace that was damaged is of more use than a profile that was made from it.
            Self::InTrace { inner, .. } if inner.is_inherited_from_trace() => return inner.stored(),
            Self::InTrace { path, .. } => Self::InTrace { path: path.clone(), inner: cause },
            Self::InTraces { count, .. } => Self::InTraces { count: *count, first: cause },
            _ => *cause,
        };
        Some(flat.without_folders())
    }

    fn is_inherited_from_trace(&self) -> bool {
        matches!(self, Self::Inherited { inner } if matches!(**inner, Self::InTrace { .. }))
    }

    /// With only the file's name for each trace that it mentions.
    pub fn without_folders(&self) -> Self {
        let name_of = |path: &str| String::from_utf8_lossy(base_name(path.as_bytes())).into_owned();
        match self {
            Self::InTrace { path, inner } => {
                Self::InTrace { path: name_of(path), inner: Box::new(inner.without_folders()) }
            }
            Self::UnmatchedPaths { files, first } => {
                Self::UnmatchedPaths { files: *files, first: name_of(first) }
            }
            Self::MissingInput { path } => Self::MissingInput { path: name_of(path) },
            Self::Gap { path, bytes } => Self::Gap { path: name_of(path), bytes: *bytes },
            _ => self.clone(),
        }
    }

    pub fn notice(&self) -> Notice {
        let module = self.module().map(|path| printable(base_name(path.as_bytes())));
        Notice { module, ..Notice::new(self.severity(), &self.to_string()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_damage_comes_back_as_a_warning_that_never_grows() {
        let mut diagnostic =
            Diagnostic::damage_at(Place::Line(7), "the stack is cut off").in_trace("/srv/a.log");
        for _ in 0..3 {
            diagnostic = Diagnostic::Inherited { inner: Box::new(diagnostic.stored().unwrap()) };
            assert_eq!(diagnostic.severity(), Severity::Warning);
            assert_eq!(
                diagnostic.to_string(),
                "when this profile was made: a.log: line 7: the stack is cut off"
            );
        }
    }
}
