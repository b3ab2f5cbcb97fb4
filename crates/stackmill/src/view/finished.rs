//! Shows an input that has been read to its end.

use std::sync::Arc;

use stackmill_model::LabelKey;
use stackmill_viewer::{About, SharedState};

use super::details::ProfileDetails;
use crate::branches::Branches;
use crate::error::Error;
use crate::merge::Merged;
use crate::output::about::{about, date_of_zero};
use crate::output::caption::{caption, title_of};
use crate::plan::Plan;
use crate::query_input::QueryInput;

/// Shows a store's stacks from its sums, which takes a fraction of the time that the samples behind them do.
pub(super) fn preview(plan: &Arc<Plan>, input: &QueryInput, page: &SharedState) -> Result<(), Error> {
    let mut branches = Branches::for_query(plan)?;
    branches.require_rooted_tree(0)?.add(&[LabelKey::Stack]);
    let mut merged = input.read(plan, &branches, &mut |_| plan.progress.check_not_stopped())?;
    let profile = merged.profiles.swap_remove(0);
    let about = about(&plan.config, input.is_batch, &caption(title_of(&plan.config.traces), &merged.log));
    let timeline = profile.timeline(&branches.plans[0].naming_with_cuts());
    page.preview(timeline, about, ProfileDetails::new(plan.clone(), profile, Vec::new()));
    Ok(())
}

pub(super) fn show(
    plan: &Arc<Plan>,
    branches: &Branches,
    input: &QueryInput,
    merged: &Merged,
    events: Vec<String>,
    page: &SharedState,
) {
    let profile = &merged.profiles[0];
    let timeline = profile.timeline(&branches.plans[0].naming_with_cuts());
    let about = About {
        events: events.clone(),
        date_of_zero: date_of_zero(profile, &timeline).filter(|_| input.is_one_trace()),
        ..about(&plan.config, input.is_batch, &caption(title_of(&plan.config.traces), &merged.log))
    };
    page.show(timeline, about, ProfileDetails::new(plan.clone(), profile.clone(), events));
}
