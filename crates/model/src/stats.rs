//! The statistics of a run.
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
        /// The samples in the result.
        kept,
        /// The samples that a filter or a transform left out, other events' included.
        filtered,
        /// The samples that could not be decoded.
        rejected,
        /// The samples that the recorder itself dropped, and that are therefore not in the input.
        lost,
    }
}

counters! {
    /// How the stacks ended that stackmill unwound. Call chains that came with the trace are in none.
    StackCounts {
        /// The stacks that reached the outermost frame.
        complete,
        /// The stacks that ran out of copied stack.
        truncated,
        /// The stacks that met code without unwind information.
        broken,
        /// The stacks that ran out of copied stack, and that other samples completed.
        joined,
    }
}

counters! {
    /// The frames of all samples that passed the filters, before any transform.
    FrameCounts {
        /// The frames with a function's name.
        named,
        /// The frames with only a module's name, or not even that.
        unnamed,
    }
}

counters! {
    /// The look-ups in one cache.
    CacheCounts {
        /// The look-ups that the cache answered.
        hits,
        /// The look-ups that the cache did not answer.
        misses,
    }
}

counters! {
    /// How much debug information had to be read.
    DwarfCounts {
        /// The compilation units of the binaries that samples touched.
        units,
        /// The units that samples touched.
        units_indexed,
    }
}

counters! {
    /// What became of the files of a batch, archives' members included.
    FileCounts {
        /// The files that were read whole, and merged.
        ok,
        /// The files that were damaged, and merged as far as they were readable.
        partial,
        /// The files that could not be read at all.
        failed,
        /// The files that are no traces, or that hold only other events.
        skipped,
        /// The files of any status whose result came from the state folder.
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
        self.complete.saturating_add(self.truncated).saturating_add(self.broken).saturating_add(self.joined)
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
