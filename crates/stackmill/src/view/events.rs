//! The events that the page can switch between.

use stackmill_aggregator::Profile;
use stackmill_filter::WantedEvents;
use stackmill_reader::is_stream;

use crate::branches::Branches;
use crate::plan::Plan;

/// The event of `shown`, and then the others among the input's `names`. There are none unless it can be read again.
pub(super) fn to_offer<'a>(
    plan: &Plan,
    branches: &Branches,
    shown: &Profile,
    names: impl Iterator<Item = &'a String>,
) -> Vec<String> {
    let has_one_event = branches.plans[0].has_one_sum
        && !plan.config.shape.wall
        && matches!(plan.criteria.events.wanted, WantedEvents::Default | WantedEvents::Named(_));
    let can_read_again = !plan.config.traces.iter().any(|path| is_stream(path));
    let Some(first) = shown.header.events.first().filter(|_| has_one_event && can_read_again) else {
        return Vec::new();
    };
    let mut offered = vec![first.family.clone()];
    let mut seen = foldhash::HashSet::from_iter(shown.header.events.iter().map(|event| event.family.clone()));
    offered.extend(names.filter(|&name| seen.insert(name.clone())).cloned());
    offered
}
