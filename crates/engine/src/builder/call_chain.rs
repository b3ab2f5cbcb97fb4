//! Judges the call chains that a recorder made by following frame pointers.

use stackmill_model::{CpuMode, DEFAULT_CHAIN_LIMIT, NativeStack, Site, SiteId, SiteTable};

#[derive(Clone, Copy, Debug)]
pub(super) struct CallChain {
    pub frames: usize,
    pub is_at_limit: bool,
    /// Whether it has a frame in user space, and no caller of that.
    pub lacks_callers: bool,
}

impl CallChain {
    /// `stack` is what the chain has become, root first.
    #[inline]
    pub fn of_native(native: &NativeStack<'_>, stack: &[SiteId], sites: &SiteTable, limit: u32) -> Self {
        let frames = native.segments.iter().map(|segment| segment.addresses.len()).sum();
        let user = native.segments.last().filter(|segment| segment.mode == CpuMode::User);
        let user_frames = user.map_or(0, |segment| segment.addresses.len());
        Self {
            frames,
            is_at_limit: frames == limit as usize,
            lacks_callers: lacks_callers(user_frames, stack, sites),
        }
    }

    /// For a chain that a trace has named itself.
    #[inline]
    pub fn of_named(stack: &[SiteId], sites: &SiteTable) -> Self {
        let frames = stack.len();
        Self {
            frames,
            is_at_limit: frames == DEFAULT_CHAIN_LIMIT as usize,
            lacks_callers: lacks_callers(frames, stack, sites),
        }
    }
}

#[inline]
fn lacks_callers(frames: usize, stack: &[SiteId], sites: &SiteTable) -> bool {
    match (frames, stack) {
        (1, [_, ..]) => true,
        // Without a frame pointer, the register holds anything, which seldom leads to code.
        (2, [outer, ..]) => match sites.get(*outer) {
            Site::Unmapped(_) => true,
            Site::Named(location) => location.is_unnamed && location.module.is_none(),
            Site::Code(_) => false,
        },
        _ => false,
    }
}
