//! Reads one side of a comparison.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use stackmill_aggregator::Profile;
use stackmill_model::{Diagnostic, LabelKey};

use super::query::Side;
use crate::branches::Branches;
use crate::error::{Error, ErrorKind, input_name};
use crate::input::globs;
use crate::plan::{Plan, criteria};
use crate::query_input::QueryInput;
use crate::run_log::RunLog;

/// The inputs of one side, which have been checked but not read.
pub(super) struct SideInput {
    pub paths: Vec<PathBuf>,
    inputs: Vec<(PathBuf, QueryInput)>,
    branches: Branches,
}

#[derive(Default)]
pub(super) struct ReadSide {
    /// One for each input.
    pub profiles: Vec<Profile>,
    pub sum: Profile,
    pub log: RunLog,
    pub label_keys: BTreeSet<LabelKey>,
    pub has_roots_as_frames: bool,
}

impl SideInput {
    /// With `has_runs`, the files of `paths` are kept apart.
    pub fn new(
        plan: &Plan,
        side: &Side,
        paths: &[PathBuf],
        has_runs: bool,
        branches: &Branches,
    ) -> Result<Self, Error> {
        let mut branches = branches.clone();
        branches.narrow(criteria(&side.filters(), &plan.config.shape, plan.started)?);
        let paths = if has_runs { globs::expand(paths) } else { paths.to_vec() };
        let mut inputs = Vec::new();
        for own in paths.chunks(if has_runs { 1 } else { paths.len().max(1) }) {
            inputs.push((own[0].clone(), QueryInput::new(plan, own)?));
        }
        Ok(Self { paths, inputs, branches })
    }

    /// `other` is the side that has been read before. The same events can have been recorded in another order.
    pub fn read(mut self, plan: &Arc<Plan>, other: Option<&ReadSide>, name: &str) -> Result<ReadSide, Error> {
        let mut side = ReadSide::default();
        self.branches.requirements.criteria.events.like =
            other.and_then(|other| other.sum.header.events.first().cloned());
        for (path, input) in &self.inputs {
            let mut merged = input.read(plan, &self.branches, &mut |_| Ok(()))?;
            let profile = merged.profiles.swap_remove(0);
            if profile.total_weight().is_ok_and(|total| total == 0) {
                if let Some(first) = side.sum.header.events.first() {
                    let (event, first_path) = (&first.family, self.inputs[0].0.display());
                    return Err(Error::input(
                        path,
                        format_args!(
                            "there is nothing to compare {name}: no sample of {event}, the event of {first_path}, is left of it"
                        ),
                    ));
                }
                return Err(Error::input(
                    path,
                    format_args!("there is nothing to compare {name}: no sample with a weight is left of it"),
                ));
            }
            if let Some(event) = profile.header.events.first().filter(|_| side.profiles.is_empty()) {
                let events = &mut self.branches.requirements.criteria.events;
                *events = events.adding_up_with(event.clone());
            }
            let attribute = |diagnostic: Diagnostic| match diagnostic {
                Diagnostic::InTrace { .. } => diagnostic,
                _ => diagnostic.in_trace(&input_name(path)),
            };
            for diagnostic in std::mem::take(&mut merged.log.diagnostics).into_iter().map(attribute) {
                // Runs of one program have the same warnings.
                if diagnostic.is_damage() || diagnostic.is_new_among(&side.log.diagnostics) {
                    merged.log.diagnostics.push(diagnostic);
                }
            }
            side.log.merge(merged.log);
            side.label_keys.extend(merged.label_keys);
            side.has_roots_as_frames |= merged.has_roots_as_frames;
            side.sum.append(profile.clone());
            side.profiles.push(profile);
        }
        side.sum.total_weight().map_err(|cause| Error::new(ErrorKind::Input, cause))?;
        Ok(side)
    }
}
