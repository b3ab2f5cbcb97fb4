//! What a run says of itself at its end.

use std::fmt;

use serde::Serialize;
use stackmill_model::text::{Grouped, counted, share};
use stackmill_model::{
    CacheCounts, DwarfCounts, FileCounts, FrameCounts, Notice, SampleCounts, Severity, StackCounts,
};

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
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(FileCounts { ok, partial, failed, skipped, reused, .. }) = self.files {
            let all = counted(ok + partial + failed + skipped, "file");
            let [ok, partial, failed, skipped] = [ok, partial, failed, skipped].map(Grouped);
            let reused = if reused > 0 {
                format!("; {} known from the state", Grouped(reused))
            } else {
                String::new()
            };
            writeln!(f, "{all}: {ok} ok, {partial} partial, {failed} failed, {skipped} skipped{reused}")?;
        }
        let SampleCounts { read, kept, filtered, rejected, lost, .. } = self.samples;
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
            if self.stacks.joined > 0 {
                write!(f, ", {} joined", share(self.stacks.joined, stacks))?;
            }
        }
        if frames > 0 {
            write!(f, "\n{}: {} named", counted(frames, "frame"), share(self.frames.named, frames))?;
        }
        Ok(())
    }
}
