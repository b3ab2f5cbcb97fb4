//! `diff`: what changed between two sides, and whether it is more than noise.

pub(crate) mod answer;
mod markdown;
#[cfg(feature = "viewer")]
mod page;
pub(crate) mod query;
mod side;
mod tables;
pub(crate) mod verdict;

use std::path::PathBuf;
use std::sync::Arc;

use regex::bytes::RegexSet;
use stackmill_aggregator::{Breakdown, CountSource, Matching, Naming, Transforms, compare};
use stackmill_model::text::percent;
use stackmill_model::{Diagnostic, LabelKey, Share, StackTree};
use stackmill_sink::{MARKDOWN, Writer};

use self::answer::{Basis, Diff, FunctionChange, Layout, Whole};
use self::query::DiffQuery;
use self::side::{ReadSide, SideInput};
use self::verdict::{Verdict, causes, interval_of, judge};
use crate::branches::Branches;
use crate::error::{Error, ErrorKind, input_name};
use crate::output::Outputs;
use crate::output::caption::{caption, title_of};
use crate::output::paths::{Target, check_distinct};
use crate::plan::{Plan, optional_pattern};
use crate::run_log::RunLog;
use crate::summary::Summary;

/// A mean count above this is more likely a sum of periods than of samples.
const IMPLAUSIBLE_COUNT: u64 = 100_000;
/// A side has lost its names if it has this many percentage points more of unnamed frames than the other.
const LOST_NAMES: f64 = 15.0;

pub(crate) fn run(plan: &Arc<Plan>, query: &DiffQuery) -> Result<(Diff, Summary), Error> {
    let (config, is_absolute) = (&plan.config, query.basis == Basis::Absolute);
    let function = optional_pattern("--function", &query.function)?;
    let paths = paths_of(plan, query)?;
    let has_runs = !query.before.runs.is_empty() || query.fail_slower.is_some() || function.is_some();
    let mut outputs = open_outputs(plan, &paths.concat())?;
    let mut branches =
        Branches::for_groups(plan, if config.output.is_empty() { &[] } else { &plan.naming.roots })?;
    if has_runs {
        branches.require_tree(0, &[LabelKey::File]);
        // Source paths tell the program's own functions from those of libraries.
        branches.requirements.addresses = true;
    }
    // A page tells those apart too, and can hold sources.
    let is_page = |path: &PathBuf| {
        Target::new(path.as_path(), config.format.as_deref())
            .is_ok_and(|target| matches!(target.format.writer, Writer::Page))
    };
    branches.requirements.addresses |= config.output.iter().any(is_page);
    let before = SideInput::new(plan, &query.before, paths[0], has_runs, &branches)?;
    let after = SideInput::new(plan, &query.after, paths[1], has_runs, &branches)?;
    let title = format!("{} → {}", title_of(&before.paths), title_of(&after.paths));
    let before = before.read(plan, None, "before")?;
    let after = after.read(plan, Some(&before), "after")?;
    let sides = [before, after];

    let matching = if has_runs { Matching::AcrossRuns } else { Matching::AcrossBuilds };
    let mut naming = Naming { matching, ..plan.naming.clone() };
    let trees = sides.each_ref().map(|side| side.sum.named_tree(&naming.without_roots()));
    let mut log = RunLog::default();
    let caveats =
        Vec::from_iter(on_lost_names(&sides).into_iter().chain(check_events_alike(&sides, is_absolute)?));
    log.diagnostics.extend(caveats.iter().cloned());
    for ((paths, side), tree) in paths.iter().zip(&sides).zip(&trees) {
        log.merge(side.log.clone());
        // Both sides can be parts of one trace.
        if let Some(found) = on_counting(tree).map(|found| found.in_trace(&input_name(&paths[0])))
            && !log.diagnostics.contains(&found)
        {
            log.diagnostics.push(found);
        }
    }
    let layout = Layout {
        has_runs,
        function: query.function.clone(),
        top: query.top,
        caveat: caveats.first().map(|caveat| caveat.notice().message),
    };
    let mut diff = answer(&sides, &trees, &naming.without_roots(), query, function.as_ref(), layout)?;
    drop(trees);
    // Names matter to the verdict only if it is about some of them.
    if caveats.iter().any(|caveat| function.is_some() || !matches!(caveat, Diagnostic::LostNames { .. })) {
        diff.verdict = Verdict::Unsure;
        diff.total.runs_needed = None;
    }

    // A log without threads has no roots, and would share no stack with a trace that has them.
    let [had_comm, has_comm] = sides.each_ref().map(|side| side.label_keys.contains(&LabelKey::Comm));
    if had_comm != has_comm
        && config.shape.root_names().is_empty()
        && !sides.iter().any(|side| side.has_roots_as_frames)
    {
        naming = naming.without_roots();
    }
    let comparison = |foldable| {
        let trees = sides.each_ref().map(|side| side.sum.named_tree(&Naming { foldable, ..naming.clone() }));
        compare(trees.each_ref(), is_absolute, [diff.before.runs, diff.after.runs])
    };
    let caption = caption(title, &log);
    #[cfg_attr(not(feature = "viewer"), expect(unused_mut))]
    let mut of_sources = Vec::<Diagnostic>::new();
    outputs.write_comparison(&caption, comparison, |writer, out| match writer {
        #[cfg(feature = "viewer")]
        Writer::Page => {
            let (found, thinning) = diff.write_page(plan, query, &sides, &naming, &caption, out)?;
            of_sources = found;
            Ok(thinning)
        }
        _ => diff.write_markdown(&log, out).map(|()| None),
    })?;
    log.diagnostics.extend(of_sources);
    Ok((diff, outputs.finish(config, log)?))
}

fn paths_of<'a>(plan: &'a Plan, query: &'a DiffQuery) -> Result<[&'a [PathBuf]; 2], Error> {
    let DiffQuery { before, after, .. } = query;
    match (&before.runs[..], &after.runs[..], &plan.config.traces[..]) {
        ([], [], traces @ [_, _]) => Ok([&traces[..1], &traces[1..]]),
        ([], [], traces) if before.has_filters() || after.has_filters() => Ok([traces; 2]),
        ([], [], _) => Err(Error::usage(
            "diff takes two traces; or --before and --after; or one trace with filters such as --before-where",
        )),
        ([], ..) | (_, [], _) => Err(Error::usage("--before and --after go together")),
        (before, after, _) => Ok([before, after]),
    }
}

fn answer(
    sides: &[ReadSide; 2],
    trees: &[StackTree; 2],
    naming: &Naming,
    query: &DiffQuery,
    function: Option<&RegexSet>,
    layout: Layout,
) -> Result<Diff, Error> {
    let overflow = |cause| Error::new(ErrorKind::Input, cause);
    let mut profiles = [&sides[0].profiles[..], &sides[1].profiles].concat();
    let (total, verdict, runs, functions, mut found_causes);
    if layout.has_runs {
        let mut both = sides[0].sum.clone();
        both.append(sides[1].sum.clone());
        both.total_weight().map_err(overflow)?;
        let all = Breakdown::of(&profiles, &LabelKey::File, naming);
        let before = all.groups.partition_point(|group| group.profile < sides[0].profiles.len());
        runs = [before, all.groups.len() - before];
        let unmatched =
            || Error::usage("--function matches no function of either side, so there is nothing to judge");
        let interval = interval_of(&all, before, function).ok_or_else(unmatched)?;
        (verdict, total) = judge(&interval, query.fail_slower.unwrap_or(0.0));
        functions = if runs.iter().all(|&runs| runs > 1) {
            FunctionChange::of_runs(&all, before, query.basis)
        } else {
            FunctionChange::of_profiles(trees.each_ref(), query.basis, runs)
        };
        drop(all);
        let own = [Transforms { hide_std: true, hide_kernel: true, ..Transforms::default() }];
        profiles.iter_mut().for_each(|profile| _ = profile.transform(&own));
        found_causes = causes(&Breakdown::of(&profiles, &LabelKey::File, naming), before, &total);
        found_causes.truncate(crate::report::answer::row_limit(query.top));
    } else {
        let [before, after] =
            trees.each_ref().map(|tree| [tree.value_type.decimal(tree.tree.total()).to_f64()]);
        (verdict, total) = judge(&stackmill_aggregator::Interval::of([&before, &after], [0.0; 2]), 0.0);
        runs = [1, 1];
        found_causes = Vec::new();
        functions = FunctionChange::of_profiles(trees.each_ref(), query.basis, runs);
    }
    let [before, after] = [0, 1].map(|side| Whole::of(&trees[side], runs[side]));
    Ok(Diff { verdict, total, causes: found_causes, basis: query.basis, before, after, functions, layout })
}

fn open_outputs(plan: &Plan, inputs: &[PathBuf]) -> Result<Outputs, Error> {
    let config = &plan.config;
    check_distinct(inputs, config.output.iter().chain(&config.stats))?;
    let mut outputs = Outputs::for_stats(config)?;
    for path in &config.output {
        let is_markdown = match &config.format {
            Some(name) => name.eq_ignore_ascii_case(MARKDOWN.name),
            None => MARKDOWN.has_ending_of(path),
        };
        if is_markdown {
            outputs.add(0, Target::of_format(path.clone(), &MARKDOWN))?;
            continue;
        }
        let target = Target::new(path, config.format.as_deref())?;
        if !matches!(target.format.writer, Writer::Names { .. } | Writer::Page) {
            let name = target.format.name;
            return Err(Error::usage(format_args!(
                "a difference cannot be written as {name}, only as folded, svg, html or md"
            )));
        }
        outputs.diagnostics.extend(target.on_extension());
        outputs.add(0, target)?;
    }
    Ok(outputs)
}

/// Names that one side lacks, as after a rebuild, would show as changes.
fn on_lost_names(sides: &[ReadSide; 2]) -> Option<Diagnostic> {
    let [before, after] = sides
        .each_ref()
        .map(|side| Share { part: side.log.stats.frames.unnamed, whole: side.log.stats.frames.total() });
    let difference = percent(after.part, after.whole) - percent(before.part, before.whole);
    (difference.abs() >= LOST_NAMES).then_some(Diagnostic::LostNames { before, after })
}

fn on_counting(profile: &StackTree) -> Option<Diagnostic> {
    let stacks = profile.tree.nodes.iter().filter(|node| !node.own.is_empty()).count() as u64;
    match CountSource::of(profile) {
        CountSource::Unknown => Some(Diagnostic::NoSampleCounts),
        CountSource::Periods { per_sample } => {
            Some(Diagnostic::CountsArePeriods { period: profile.value_type.decimal(per_sample).to_string() })
        }
        CountSource::Counts { per_sample }
            if profile.tree.total() / per_sample / stacks.max(1) > IMPLAUSIBLE_COUNT =>
        {
            Some(Diagnostic::CountsMayBePeriods)
        }
        _ => None,
    }
}

fn check_events_alike(sides: &[ReadSide; 2], is_absolute: bool) -> Result<Option<Diagnostic>, Error> {
    let [Some(before), Some(after)] = sides.each_ref().map(|side| side.sum.header.events.first()) else {
        return Ok(None);
    };
    // Folded text does not say what it counts.
    let is_plain = [before, after].iter().any(|event| !event.is_named && event.kind.is_none());
    if before.adds_up_with(after) || is_plain {
        return Ok(None);
    }
    let [before, after] = [before, after]
        .map(|event| if before.family == after.family { event.full_name() } else { event.family.clone() });
    let unlike = Diagnostic::UnlikeEvents { before, after };
    if is_absolute {
        Err(Error::usage(format_args!("{unlike}, so --absolute cannot compare them")))
    } else {
        Ok(Some(unlike))
    }
}
