//! One worker's cache of unwind rules.
//!
//! A site that has been unwound before has its rule one index away. A new site first tries the
//! address ranges of the rules already known, and only then searches the call frame information.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use stackmill_debuginfo::registers::{AARCH64_SP, X86_64_FP, X86_64_SIGCONTEXT, X86_64_SP};
use stackmill_debuginfo::{
    ElfMachine, GeneralRule, LinkAddr, RegisterRule, RuleContext, SimpleRule, UnwindRule,
};
use stackmill_model::{Arch, CodeSite, FileOffset, Site, SiteId, SiteTable};

use crate::site_cache::SiteCache;
use crate::symbol_source::{ModuleImage, SymbolSource};

const UNSEEN: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheCounts {
    pub hits: u64,
    pub misses: u64,
}

impl AddAssign for CacheCounts {
    fn add_assign(&mut self, other: Self) {
        self.hits += other.hits;
        self.misses += other.misses;
    }
}

pub(crate) struct RuleCache {
    /// For each site, an index into `rules`.
    by_site: Vec<u32>,
    /// The first rule is `None`, for code without a rule.
    rules: Vec<Option<UnwindRule>>,
    /// By module and first address: the end, and an index into `rules`.
    by_range: BTreeMap<(u64, u64), (u64, u32)>,
    context: RuleContext,
    is_disabled: bool,
    pub counts: CacheCounts,
}

impl RuleCache {
    pub fn new(is_disabled: bool) -> Self {
        Self {
            by_site: Vec::new(),
            rules: vec![None],
            by_range: BTreeMap::new(),
            context: RuleContext::default(),
            is_disabled,
            counts: CacheCounts::default(),
        }
    }

    #[inline]
    pub fn get(
        &mut self,
        site: SiteId,
        arch: Arch,
        sites: &SiteTable,
        cache: &mut SiteCache,
    ) -> Option<&UnwindRule> {
        self.counts.hits += 1;
        let index = match self.by_site.get(site.0 as usize) {
            Some(&index) if index != UNSEEN => index,
            _ => self.fill(site, arch, sites, cache),
        };
        self.rules[index as usize].as_ref()
    }

    #[cold]
    fn fill(&mut self, site: SiteId, arch: Arch, sites: &SiteTable, cache: &mut SiteCache) -> u32 {
        if self.is_disabled {
            self.rules.truncate(1);
            self.by_range.clear();
        }
        let mut index = 0;
        if let Site::Code(code) = sites.get(site)
            && let SymbolSource::Image(image) = &**cache.symbol_source(&code.module)
        {
            index = self.find(code, image, arch).unwrap_or(0);
        }
        if !self.is_disabled {
            self.by_site.resize(self.by_site.len().max(site.0 as usize + 1), UNSEEN);
            self.by_site[site.0 as usize] = index;
        }
        index
    }

    fn find(&mut self, site: &CodeSite, image: &ModuleImage, arch: Arch) -> Option<u32> {
        let binary = &image.binary;
        let exact = image.address(site.offset);
        match (arch, binary.elf.machine) {
            (Arch::X86_64, ElfMachine::X86_64) | (Arch::Aarch64, ElfMachine::Aarch64) => {}
            _ => return None,
        }
        // Not every signal trampoline has call frame information, but all have the kernel's frame.
        if exact.is_some_and(|address| binary.is_signal_return(address)) {
            return Some(self.push(signal_frame(arch)));
        }
        let address = image.address(FileOffset(site.offset.0.wrapping_sub(site.is_return.into())))?;
        let module = site.module.id;
        let known = self.by_range.range((module, 0)..=(module, address.0)).next_back();
        if let Some((_, &(_, index))) = known.filter(|(_, (end, _))| address.0 < *end) {
            return Some(index);
        }
        // `get` has counted a hit.
        self.counts.hits -= 1;
        self.counts.misses += 1;
        let Some(found) = binary.rule(address, &mut self.context) else {
            if site.is_return {
                return None;
            }
            let rule =
                within_trampoline(image, address, arch).or_else(|| at_function_edge(image, address, arch))?;
            return Some(self.push(rule));
        };
        let index = self.push(found.rule);
        self.by_range.insert((module, found.addresses.start), (found.addresses.end, index));
        Some(index)
    }

    fn push(&mut self, rule: UnwindRule) -> u32 {
        self.rules.push(Some(rule));
        self.rules.len() as u32 - 1
    }
}

/// The kernel's `rt_sigframe`, as a trampoline finds it at its stack pointer.
fn signal_frame(arch: Arch) -> UnwindRule {
    // The saved registers start at `first`, and the interrupted address follows them.
    let (sp, first, order): (u16, i64, Vec<u16>) = match arch {
        Arch::X86_64 => (X86_64_SP, 40, X86_64_SIGCONTEXT.to_vec()),
        Arch::Aarch64 => (AARCH64_SP, 312, (0..=AARCH64_SP).collect()),
    };
    let return_address = RegisterRule::Offset(first + 8 * order.len() as i64);
    let registers = order.into_iter().zip((first..).step_by(8).map(RegisterRule::Offset)).collect();
    UnwindRule::General(Arc::new(GeneralRule {
        cfa: RegisterRule::Register(sp, 0),
        return_address,
        registers,
        is_signal_frame: true,
    }))
}

/// A trampoline that was stopped at its system call, or in it, still has the kernel's frame.
fn within_trampoline(image: &ModuleImage, address: LinkAddr, arch: Arch) -> Option<UnwindRule> {
    let distances: &[u64] = if arch == Arch::X86_64 { &[5, 7, 9] } else { &[4, 8] };
    let mut starts = distances.iter().map(|&distance| LinkAddr(address.0.wrapping_sub(distance)));
    starts.any(|start| image.binary.is_signal_return(start)).then(|| signal_frame(arch))
}

/// Where a function without call frame information has not yet set up its frame pointer, or has
/// given it back. Following that pointer here would skip the caller.
fn at_function_edge(image: &ModuleImage, address: LinkAddr, arch: Arch) -> Option<UnwindRule> {
    match (arch, image.binary.elf.bytes_at(address)) {
        // endbr64, or `push %rbp; mov %rsp,%rbp`, or ret
        (Arch::X86_64, [0xf3, 0x0f, 0x1e, 0xfa, ..] | [0x55, 0x48, 0x89, 0xe5, ..] | [0xc3, ..]) => {
            Some(UnwindRule::Simple(SimpleRule::x86_64(8)))
        }
        // mov %rsp,%rbp
        (Arch::X86_64, [0x48, 0x89, 0xe5, ..]) => {
            SimpleRule::x86_64(16).saving(X86_64_FP, -16).map(UnwindRule::Simple)
        }
        _ => None,
    }
}
