//! The figures of a run.
//!
//! The `stackmill` library exports the groups of counters, so all but their hidden methods has to stay compatible.

use std::ops::AddAssign;

use serde::Serialize;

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

impl SampleCounts {
    /// Counts samples that were kept at first as filtered after all.
    #[doc(hidden)]
    pub fn drop_kept(&mut self, dropped: u64) {
        self.kept = self.kept.saturating_sub(dropped);
        self.filtered = self.filtered.saturating_add(dropped);
    }
}

impl StackCounts {
    #[doc(hidden)]
    pub fn total(&self) -> u64 {
        self.complete.saturating_add(self.truncated).saturating_add(self.broken)
    }
}

impl FrameCounts {
    #[doc(hidden)]
    pub fn total(&self) -> u64 {
        self.named.saturating_add(self.unnamed)
    }
}

/// All counters of one window, one trace or one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub samples: SampleCounts,
    pub stacks: StackCounts,
    pub frames: FrameCounts,
    pub unwind_rules: CacheCounts,
    pub dwarf: DwarfCounts,
}

impl AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        let SampleCounts { kept, filtered, rejected, .. } = self.samples;
        self.samples.read = kept.saturating_add(filtered).saturating_add(rejected);
        self.stacks += other.stacks;
        self.frames += other.frames;
        self.unwind_rules += other.unwind_rules;
        self.dwarf += other.dwarf;
    }
}
