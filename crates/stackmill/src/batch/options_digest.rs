//! Digests of the options that a state's results depend on.

use serde_json::json;
use stackmill_filter::Criteria;
use stackmill_model::LabelKey;

use super::digest::digest;
use crate::branches::Branches;
use crate::config::option::{Section, is_unset};
use crate::config::{Config, Filters, Names, pipeline_options};
use crate::plan::Plan;

/// The options that the first release's digest has, whether or not they are set.
const FIRST_OPTIONS: [&str; 17] = [
    "input_format",
    "time",
    "time_abs",
    "pid",
    "tid",
    "cpu",
    "comm",
    "event",
    "weight",
    "off_cpu",
    "no_inline",
    "no_demangle",
    "addrs",
    "debug_dir",
    "sysroot",
    "kallsyms",
    "vmlinux",
];

/// The digest of the options that decide what is stored. A new one joins only when it is set, so old results hold.
pub(super) fn for_traces(plan: &Plan, branches: &Branches) -> String {
    let Config { input_format, filters, shape, names, .. } = &plan.config;
    let Filters { time, time_abs, pid, tid, cpu, comm, event, .. } = filters;
    let Names { no_inline, no_demangle, addrs, debug_dir, sysroot, kallsyms, vmlinux, .. } = names;
    let criteria = &branches.requirements.criteria;
    let chosen = |criteria: &Criteria| criteria.events.like.as_ref().map(|event| event.family.clone());
    let roots = |branch: usize| {
        [LabelKey::Cpu, LabelKey::Event, LabelKey::File]
            .map(|key| branches.plans[branch].naming.roots.contains(&key))
    };
    let places = [&debug_dir[..], sysroot.as_slice(), kallsyms.as_slice(), vmlinux.as_slice()];
    let places = places.map(|paths| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())));
    #[rustfmt::skip]
    let first_options = json!([
        input_format, time, time_abs, pid, tid, cpu, comm, event, chosen(criteria), roots(0),
        shape.weight, shape.off_cpu, no_inline, no_demangle, addrs, places,
    ]);

    let mut text = first_options.to_string();
    for option in pipeline_options() {
        let (declaration, value) = (&option.declaration, option.to_json(&plan.config));
        let is_about_run = matches!(
            declaration.section,
            Section::Output
                | Section::Store
                | Section::Tail
                | Section::Batch
                | Section::Running
                | Section::Sources
                | Section::Embedding
        );
        if !is_about_run
            && !declaration.is_applied_later
            && !FIRST_OPTIONS.contains(&declaration.field)
            && !is_unset(&value)
        {
            text += &json!([declaration.field, value]).to_string();
        }
    }
    // An age stands for another date in each run.
    if criteria.has_dates() {
        text += &json!([criteria.since, criteria.until]).to_string();
    }
    for (index, branch) in branches.requirements.branches.iter().enumerate().skip(1) {
        let (filters, criteria) = (branches.plans[index].options.filters.to_json(), &branch.criteria);
        let dates = [criteria.since, criteria.until];
        text += &json!([filters, dates, chosen(criteria), roots(index), branch.counts_samples]).to_string();
    }
    digest(text.as_bytes())
}

/// The digest of all that the sums depend on besides the traces. `None` for a run that stored sums cannot serve.
pub(super) fn for_sums(plan: &Plan, branches: &Branches, of_trace: &Branches) -> Option<String> {
    let requirements = &branches.requirements;
    let mut options = vec![json!([
        for_traces(plan, of_trace),
        requirements.addresses,
        requirements.label_keys,
        branches.uses_dates,
        plan.naming.lines,
    ])];
    for (branch, branch_plan) in requirements.branches.iter().zip(&branches.plans) {
        // pprof has no times, and tells inlined frames by a position that transforms change.
        if branch.timeline || branch.rows || branch.transforms.iter().any(|stage| !stage.is_empty()) {
            return None;
        }
        let labels = branch.tree.clone().unwrap_or_default();
        let keys = Vec::from_iter(labels.keys.iter().map(ToString::to_string));
        options.push(json!([branch.tree.is_some(), keys, labels.has_all_others, branch_plan.has_one_sum]));
    }
    Some(digest(json!(options).to_string().as_bytes()))
}
