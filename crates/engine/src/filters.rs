//! The filters of a run, settled on the facts of one trace.

use std::sync::Arc;

use stackmill_decoder::{StackRecording, TraceHeader};
use stackmill_filter::{Filter, FilterError, TraceFacts};
use stackmill_model::{DateRange, Event};

use crate::requirements::Requirements;

#[derive(Debug)]
pub(crate) struct ResolvedFilters {
    pub facts: TraceFacts,
    /// The length of a profile whose samples have no times.
    pub duration: Option<u64>,
    pub stack_recording: Option<StackRecording>,
    /// With the default first.
    pub trace_events: Arc<[Arc<Event>]>,
    /// Set if the header tells.
    pub dates: Option<DateRange>,
    pub pipeline: Filter,
    pub branches: Vec<Filter>,
}

impl ResolvedFilters {
    /// Whether a look at more samples could change none of the filters.
    pub fn are_settled_by(requirements: &Requirements, facts: &TraceFacts) -> bool {
        requirements.criteria.is_settled_by(facts)
            && requirements.branches.iter().all(|branch| branch.criteria.is_settled_by(facts))
    }

    /// Fails if a filter asks for something that the trace lacks.
    pub fn check(requirements: &Requirements, facts: &TraceFacts) -> Result<(), FilterError> {
        requirements.criteria.check(facts)?;
        requirements.branches.iter().try_for_each(|branch| branch.criteria.check(facts))
    }

    pub fn new(requirements: &Requirements, facts: TraceFacts, header: &TraceHeader) -> Self {
        Self {
            pipeline: Filter::new(&requirements.criteria, &facts),
            branches: requirements
                .branches
                .iter()
                .map(|branch| Filter::new(&branch.criteria, &facts))
                .collect(),
            trace_events: facts.ranked_events().into(),
            dates: header.dates,
            facts,
            duration: header.duration,
            stack_recording: header.stack_recording,
        }
    }

    /// The part of some dates that reaches a branch.
    pub fn narrow(&self, branch: usize, dates: DateRange) -> DateRange {
        self.branches[branch].narrow(self.pipeline.narrow(dates))
    }
}
