//! Gives a log's inlined frames the module of their host, which `perf script` prints only for the host.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Location, Site, SiteId, SiteTable};

#[derive(Default)]
pub(super) struct InlinedModules {
    /// How many sites have been looked at, and whether any of them lacks its module.
    seen: usize,
    is_needed: bool,
    /// By an inlined site and its host, the site that has the module.
    completed: HashMap<(SiteId, SiteId), SiteId>,
    stack: Vec<SiteId>,
}

impl InlinedModules {
    /// `stack` is root first.
    #[inline]
    pub fn complete<'a>(&'a mut self, stack: &'a [SiteId], sites: &mut SiteTable) -> &'a [SiteId] {
        self.is_needed = self.is_needed || sites.as_slice()[self.seen..].iter().any(lacks_module);
        self.seen = sites.as_slice().len();
        let (Some(&(mut host)), true) = (stack.first(), self.is_needed) else { return stack };
        self.stack.clear();
        for &site in stack {
            if lacks_module(sites.get(site)) {
                self.stack
                    .push(*self.completed.entry((site, host)).or_insert_with(|| in_host(site, host, sites)));
            } else {
                self.stack.push(site);
                host = site;
            }
        }
        &self.stack
    }
}

fn lacks_module(site: &Site) -> bool {
    let Site::Named(location) = site else { return false };
    location.module.is_none() && location.lacks_host()
}

fn in_host(site: SiteId, host: SiteId, sites: &mut SiteTable) -> SiteId {
    match (sites.get(site), sites.get(host)) {
        (Site::Named(inlined), Site::Named(host)) if host.module.is_some() => {
            let location =
                Location { module: host.module.clone(), origin: host.origin, ..Location::clone(inlined) };
            sites.push(Site::Named(Arc::new(location)))
        }
        _ => site,
    }
}
