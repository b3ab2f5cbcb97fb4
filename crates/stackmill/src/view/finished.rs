//! Shows an input that has been read to its end.

use std::sync::Arc;

use stackmill_model::Diagnostic;
use stackmill_reader::is_stream;
use stackmill_viewer::{About, SharedState};

use super::details::ProfileDetails;
use crate::branches::Branches;
use crate::merge::Merged;
use crate::output::about::{about, date_of_zero};
use crate::output::caption::{caption, title_of};
use crate::plan::Plan;
use crate::query_input::QueryInput;

/// The event that is shown and the input's others, if it has any and can be read again.
pub(super) fn events_of(plan: &Plan, merged: &Merged) -> Vec<String> {
    let listed = merged.log.diagnostics.iter().find_map(|diagnostic| match diagnostic {
        Diagnostic::OtherEvents { shown, others } => {
            Some([shown].into_iter().chain(others.iter().map(|other| &other.name)))
        }
        _ => None,
    });
    let can_read_again = !plan.config.traces.iter().any(|path| is_stream(path));
    listed.filter(|_| can_read_again).into_iter().flatten().cloned().collect()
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
