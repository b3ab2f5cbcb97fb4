//! Works out a waiting thread's frame pointer on x86-64, where the kernel tells only its stack pointer.
//!
//! A function's prologue says how far below its frame pointer the stack pointer lies at least. The place is taken only if
//! the return address that belongs to it follows a call that can have led to this function.

use foldhash::HashMap;
use stackmill_debuginfo::{CallTarget, FrameLayout, LinkAddr};
use stackmill_model::{FileOffset, ProcessAddr, Site, SiteId, SiteTable};

use crate::site_cache::SiteCache;
use crate::symbol_source::SymbolSource;
use crate::unwind::Unwinder;

/// How many words of pushed arguments and of `alloca` are searched.
const MAX_EXTRA_WORDS: u64 = 8192;
/// A function whose frame has a fixed size has pushed at most this many words of arguments.
const MAX_ARGUMENT_WORDS: u64 = 32;

#[derive(Default)]
pub(crate) struct FramePointers {
    /// By the site within the function: its module, and its layout.
    layouts: HashMap<SiteId, Option<(u64, FrameLayout)>>,
}

impl FramePointers {
    pub fn find(
        &mut self,
        site: SiteId,
        unwinder: &Unwinder<'_>,
        sites: &SiteTable,
        cache: &mut SiteCache,
    ) -> Option<u64> {
        let layout_of = || {
            let Site::Code(code) = sites.get(site) else { return None };
            let SymbolSource::Image(image) = &**cache.symbol_source(&code.module) else { return None };
            let address = image.address(FileOffset(code.offset.0.wrapping_sub(code.is_return.into())))?;
            Some((code.module.id, image.binary.frame_layout(address)?))
        };
        let (module, layout) = (*self.layouts.entry(site).or_insert_with(layout_of))?;
        let lowest = unwinder.stack_pointer().checked_add(layout.size)?;
        for extra in 0..if layout.is_fixed { MAX_ARGUMENT_WORDS } else { MAX_EXTRA_WORDS } {
            let candidate = lowest.checked_add(8 * extra)?;
            let return_address = ProcessAddr(unwinder.word_at(candidate.checked_add(8)?)?);
            let Some(mapping) = unwinder.space().find(return_address) else { continue };
            let target = match &**cache.symbol_source(&mapping.module) {
                SymbolSource::Image(image) => image
                    .address(mapping.file_offset(return_address))
                    .and_then(|address| image.binary.call_before(address)),
                _ => Some(CallTarget::Unknown),
            };
            // In a frame that grows at run time, the lowest words are left over from earlier calls.
            let is_direct =
                mapping.module.id == module && target == Some(CallTarget::Address(LinkAddr(layout.start)));
            if is_direct || layout.is_fixed && target.is_some() {
                return Some(candidate);
            }
        }
        None
    }
}
