//! The accounts of a run.

use std::fmt;
use std::ops::AddAssign;

use serde::Serialize;
use stackmill_model::text::{Grouped, counted, percent};
use stackmill_model::{Notice, Severity};

macro_rules! counters {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: u64,)*
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }
        }
    };
}

counters! {
    /// What became of the samples. Always, `read = kept + filtered + rejected`.
    SampleCounts {
        /// All samples in the input.
        read,
        /// Those in the result.
        kept,
        /// Those that a filter or a transform left out, other events' included.
        filtered,
        /// Those that could not be decoded.
        rejected,
        /// Those that the recorder itself dropped, and that are therefore not in the input.
        lost,
    }
}

counters! {
    /// How the stacks ended that stackmill unwound. Call chains that came with the trace are in none.
    StackCounts {
        /// Reached the outermost frame.
        complete,
        /// Ran out of copied stack.
        truncated,
        /// Met code without unwind information.
        broken,
    }
}

counters! {
    /// The frames of all samples that passed the filters, before any transform.
    FrameCounts {
        /// Those with a function's name.
        named,
        /// Those with only a module's name, or not even that.
        unnamed,
    }
}

counters! {
    /// The look-ups in one cache.
    CacheCounts {
        /// Those that it answered.
        hits,
        /// Those that it did not.
        misses,
    }
}

counters! {
    /// How much debug information had to be read.
    DwarfCounts {
        /// The compilation units of the binaries that samples touched.
        units,
        /// Those that samples touched.
        units_indexed,
    }
}

counters! {
    /// What became of the files of a batch, archives' members included.
    FileCounts {
        /// Read whole, and merged.
        ok,
        /// Damaged, and merged as far as they were readable.
        partial,
        /// Not readable at all.
        failed,
        /// No traces, or of other events.
        skipped,
        /// Those of any kind whose result came from the state folder.
        reused,
    }
}

/// The workers' caches. Unlike the other figures, these depend on the number of workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Caches {
    /// The cache of unwind rules.
    pub cfi: CacheCounts,
}

/// What was read, what is missing, and what to do about it.
///
/// It displays as the lines of figures that end a run, without the notices.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// What became of the samples.
    pub samples: SampleCounts,
    /// How unwinding went.
    pub stacks: StackCounts,
    /// How naming went.
    pub frames: FrameCounts,
    /// How the caches did.
    pub caches: Caches,
    /// How much debug information was read.
    pub dwarf: DwarfCounts,
    /// For a batch, what became of its files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<FileCounts>,
    /// Damage, warnings and notes, in that order.
    pub notices: Vec<Notice>,
}

impl Summary {
    /// Whether part of the input was damaged, cut off or unreadable.
    pub fn is_partial(&self) -> bool {
        self.notices.iter().any(|notice| notice.severity == Severity::Damage)
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.samples += other.samples;
        let SampleCounts { kept, filtered, rejected, .. } = self.samples;
        self.samples.read = kept.saturating_add(filtered).saturating_add(rejected);
        self.stacks += other.stacks;
        self.frames += other.frames;
        self.caches.cfi += other.caches.cfi;
        self.dwarf += other.dwarf;
        self.notices.extend(other.notices);
        self.notices.sort_by_key(|notice| notice.severity);
    }
}

impl SampleCounts {
    /// Counts samples as filtered after all.
    pub(crate) fn drop_kept(&mut self, dropped: u64) {
        (self.kept, self.filtered) =
            (self.kept.saturating_sub(dropped), self.filtered.saturating_add(dropped));
    }
}

impl StackCounts {
    pub(crate) fn total(&self) -> u64 {
        self.complete.saturating_add(self.truncated).saturating_add(self.broken)
    }
}

impl FrameCounts {
    pub(crate) fn total(&self) -> u64 {
        self.named.saturating_add(self.unnamed)
    }
}

/// A percentage that is 0 or 100 only when it really is.
pub(crate) fn share(part: u64, whole: u64) -> String {
    match percent(part, whole) {
        _ if part == 0 => "0%".to_owned(),
        _ if part >= whole => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share => format!("{:.1}%", share.min(99.9)),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(FileCounts { ok, partial, failed, skipped, reused }) = self.files {
            let all = counted(ok + partial + failed + skipped, "file");
            let [ok, partial, failed, skipped] = [ok, partial, failed, skipped].map(Grouped);
            let reused = if reused > 0 {
                format!("; {} known from the state", Grouped(reused))
            } else {
                String::new()
            };
            writeln!(f, "{all}: {ok} ok, {partial} partial, {failed} failed, {skipped} skipped{reused}")?;
        }
        let SampleCounts { read, kept, filtered, rejected, lost } = self.samples;
        write!(
            f,
            "{} read: {} kept, {} filtered, {} rejected",
            counted(read, "sample"),
            Grouped(kept),
            Grouped(filtered),
            Grouped(rejected)
        )?;
        if lost > 0 {
            write!(f, "; {} lost by the recorder", Grouped(lost))?;
        }
        let (stacks, frames) = (self.stacks.total(), self.frames.total());
        if stacks > 0 {
            let [complete, truncated, broken] =
                [self.stacks.complete, self.stacks.truncated, self.stacks.broken]
                    .map(|part| share(part, stacks));
            write!(
                f,
                "\n{} unwound: {complete} complete, {truncated} truncated, {broken} broken",
                counted(stacks, "stack")
            )?;
        }
        if frames > 0 {
            write!(f, "\n{}: {} named", counted(frames, "frame"), share(self.frames.named, frames))?;
        }
        Ok(())
    }
}
