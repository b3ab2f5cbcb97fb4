//! A timeline as the offline page holds it, thinned if need be. `page/unpack.js` reads it.
//!
//! The data is gzip of a line of JSON, a line of JSON for each name, and then columns of LEB128 numbers: four for the nodes, and
//! four for their samples.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use stackmill_aggregator::{HeatGrid, coarsen};
use stackmill_model::{
    Diagnostic, FrameName, NO_TIME, Node, Origin, SourceInfo, TimedSample, Timeline, Tree,
};

use crate::names::PageNames;
use crate::overview::{About, overview};

/// Base64 adds a third, and the file is to stay under 10 MB.
const BUDGET: usize = 7_000_000;
/// Up to this many samples keep their exact times.
const EXACT_SAMPLES: usize = 200_000;
/// For each attempt, `parts` and `coarser`: a call path needs `total / parts` to be kept, and the resolution
/// is multiplied by `coarser`.
const THINNING: [(u64, u64); 7] =
    [(1_000_000, 1), (200_000, 1), (40_000, 1), (8_000, 1), (2_000, 10), (500, 100), (100, 10_000)];
const OMITTED: &[u8] = b"[omitted callers]";

pub(crate) fn pack(timeline: Timeline, about: About) -> io::Result<(Vec<u8>, Option<Diagnostic>)> {
    pack_within(BUDGET, timeline, about)
}

fn pack_within(
    budget: usize,
    mut timeline: Timeline,
    mut about: About,
) -> io::Result<(Vec<u8>, Option<Diagnostic>)> {
    let whole_grid = timeline.span.as_ref().map(|span| HeatGrid::over(span, timeline.resolution));
    let samples: u64 = timeline.timed_samples.iter().map(|timed| u64::from(timed.samples)).sum();
    // Whether the workers had to coarsen depends on their number, but they never do below this.
    let is_large = timeline.resolution > 1
        || timeline.timed_samples.len() > EXACT_SAMPLES
        || samples > EXACT_SAMPLES as u64;
    let resolution = whole_grid.filter(|_| is_large).map_or(1, |grid| grid.resolution());
    set_resolution(&mut timeline, resolution);
    add_stand_in(&mut timeline);
    let names = PageNames::of(&timeline);
    let mut packed = encode(&timeline, &names, &about)?;
    let mut warning = None;
    let notices = about.notices.len();
    for (parts, coarser) in THINNING {
        if packed.len() <= budget {
            break;
        }
        let min_weight = timeline.stacks.tree.total().div_ceil(parts);
        let mut thinned = thin(&timeline, min_weight, coarser <= 10);
        set_resolution(
            &mut thinned,
            resolution.saturating_mul(if whole_grid.is_some() { coarser } else { 1 }),
        );
        let stand_in = String::from_utf8_lossy(OMITTED).into_owned();
        let diagnostic = Diagnostic::ThinnedPage { parts, stand_in, affects_self: coarser > 10 };
        about.notices.truncate(notices);
        about.notices.push(diagnostic.notice());
        packed = encode(&thinned, &names, &about)?;
        warning = Some(diagnostic);
    }
    Ok((packed, warning))
}

/// Above a resolution of 1, each sample becomes a point at a multiple of it, and intervals are cut into such
/// points.
fn set_resolution(timeline: &mut Timeline, resolution: u64) {
    let timed_samples = &mut timeline.timed_samples;
    for index in 0..timed_samples.len() {
        let whole = timed_samples[index];
        if resolution > 1 && whole.is_interval {
            let starts =
                (whole.time / resolution..=(whole.end() - 1) / resolution).map(|number| number * resolution);
            timed_samples[index] = TimedSample { weight: 0, is_interval: false, ..whole };
            timed_samples.extend(starts.map(|time| TimedSample {
                time,
                weight: whole.within(&(time..time.saturating_add(resolution))).weight,
                samples: 0,
                is_interval: false,
                ..whole
            }));
        }
    }
    coarsen(timed_samples, resolution);
    timed_samples.sort_by_key(|timed| {
        (timed.node, timed.time, timed.thread, timed.is_interval, timed.weight, timed.samples)
    });
    timeline.span = timeline.span.as_ref().map(|span| {
        span.start / resolution * resolution..span.end.div_ceil(resolution).saturating_mul(resolution)
    });
    timeline.resolution = resolution;
}

/// Makes the name that stands for omitted callers the last one.
fn add_stand_in(timeline: &mut Timeline) {
    timeline.stacks.names.push(FrameName {
        origin: Some(Origin::User),
        is_unnamed: true,
        ..FrameName::root(OMITTED.into())
    });
    timeline.source_info.push(SourceInfo { function: OMITTED.into(), ..SourceInfo::default() });
}

/// Replaces the subtrees that weigh less than `min_weight` with the stand-in, which may keep their leaves
/// under it.
fn thin(timeline: &Timeline, min_weight: u64, keeps_leaves: bool) -> Timeline {
    let tree = &timeline.stacks.tree;
    let mut thinned = timeline.clone();
    let stand_in = thinned.stacks.names.len() as u32 - 1;
    let mut nodes = Vec::<Node>::new();
    let mut standard_nodes = Vec::new();
    let mut new_nodes = vec![0; tree.nodes.len()];
    let is_kept = |&node: &usize| tree.nodes[node].total >= min_weight;
    let new = |key_id| Node { key_id, size: 1, ..Node::default() };
    // Each entry is a node, and whether it is being left.
    let mut pending = vec![(0, false)];
    while let Some((node, is_left)) = pending.pop() {
        if is_left {
            nodes[new_nodes[node] as usize].size = nodes.len() as u32 - new_nodes[node];
            continue;
        }
        new_nodes[node] = nodes.len() as u32;
        nodes.push(Node { total: tree.nodes[node].total, ..new(tree.nodes[node].key_id) });
        standard_nodes.push(timeline.standard_nodes[node]);
        let omitted =
            tree.children(node).filter(|child| !is_kept(child)).flat_map(|child| child..tree.end(child));
        let top = nodes.len();
        let mut leaves = BTreeMap::new();
        for leaf in omitted.filter(|&leaf| !tree.nodes[leaf].own.is_empty()) {
            if nodes.len() == top {
                nodes.push(new(stand_in));
                standard_nodes.push(false);
            }
            let add_leaf = || {
                if keeps_leaves {
                    nodes.push(new(tree.nodes[leaf].key_id));
                    standard_nodes.push(timeline.standard_nodes[leaf]);
                }
                nodes.len() as u32 - 1
            };
            new_nodes[leaf] = *leaves
                .entry((tree.nodes[leaf].key_id, timeline.standard_nodes[leaf]))
                .or_insert_with(add_leaf);
            nodes[top].size = (nodes.len() - top) as u32;
        }
        pending.push((node, true));
        pending.extend(tree.children(node).filter(is_kept).map(|child| (child, false)));
    }
    for timed in &mut thinned.timed_samples {
        timed.node = new_nodes[timed.node as usize];
    }
    thinned.stacks.tree = Tree { nodes };
    thinned.standard_nodes = standard_nodes;
    thinned
}

fn encode(timeline: &Timeline, names: &PageNames, about: &About) -> io::Result<Vec<u8>> {
    let nodes = &timeline.stacks.tree.nodes;
    let timed_samples = &timeline.timed_samples;
    let mut used = Vec::from_iter(nodes[1..].iter().map(|node| node.key_id));
    used.extend(timeline.tracks.iter().flat_map(|track| &track.values).chain([&timeline.unknown]));
    used.sort_unstable();
    used.dedup();
    // Weights are stored as multiples of this, which usually is the sampling period.
    let unit = timed_samples.iter().fold(0, |unit, timed| greatest_common_divisor(timed.weight, unit)).max(1);
    let new_index = |name: u32| used.partition_point(|&own| own < name) as u64;
    let values =
        timeline.tracks.iter().map(|track| Vec::from_iter(track.values.iter().copied().map(new_index)));
    let header = json!({
        "overview": overview(timeline, about),
        "names": used.len(),
        "unknown": new_index(timeline.unknown),
        "values": Vec::from_iter(values),
        "lacks_counts": timeline.stacks.value_type.lacks_counts,
        "nodes": nodes.len(),
        "moments": timed_samples.len(),
        "grain": timeline.resolution,
        "unit": unit,
        "decimals": timeline.stacks.value_type.decimals,
    });
    let mut counts = vec![0; nodes.len()];
    for timed in timed_samples {
        counts[timed.node as usize] += 1;
    }
    // A time is stored as 1 more than its distance from the node's time before it, and no time as 0.
    let mut last_node = u32::MAX;
    let mut last_time = 0;
    let step = |timed: &TimedSample| {
        let earlier = if timed.node == last_node { last_time } else { 0 };
        last_node = timed.node;
        last_time = timed.time / timeline.resolution;
        if timed.time == NO_TIME { 0 } else { last_time - earlier + 1 }
    };
    let columns: [&mut dyn Iterator<Item = u64>; 8] = [
        &mut nodes.iter().map(|node| new_index(node.key_id)),
        &mut nodes.iter().map(|node| node.size.into()),
        &mut timeline.standard_nodes.iter().map(|&is_standard| is_standard.into()),
        &mut counts.into_iter(),
        &mut timed_samples.iter().map(step),
        &mut timed_samples.iter().map(|timed| timed.thread.into()),
        &mut timed_samples.iter().map(|timed| timed.weight / unit),
        &mut timed_samples.iter().map(|timed| u64::from(timed.samples) << 1 | u64::from(timed.is_interval)),
    ];
    let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
    writeln!(out, "{header}")?;
    for &name in &used {
        serde_json::to_writer(&mut out, &names.describe(timeline, name as usize))?;
        writeln!(out)?;
    }
    for mut number in columns.into_iter().flatten() {
        while number >= 0x80 {
            out.write_all(&[number as u8 | 0x80])?;
            number >>= 7;
        }
        out.write_all(&[number as u8])?;
    }
    out.into_inner()?.finish()
}

fn greatest_common_divisor(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use stackmill_aggregator::{NamedTrie, Naming, Profile, Root, Selection, Shaping, Trie, functions};
    use stackmill_model::{Counts, Event, Location, SiteId};

    use super::*;

    /// `main` has a weight of 1,000,000 in `0`, and of 1 in each of the 4,096 paths of four digits below 8.
    fn wide_timeline() -> Timeline {
        let names = ["0", "1", "2", "3", "4", "5", "6", "7", "main"];
        let mut trie = Trie::default();
        let root = trie.root(Root { event: Arc::new(Event::unnamed()), labels: Default::default() });
        trie.enqueue(root, 0, &[SiteId(8), SiteId(0)], Counts { weight: 1_000_000, samples: 1 }, 0);
        for path in 0..4096 {
            let sites = [8, path >> 9, path >> 6 & 7, path >> 3 & 7, path & 7].map(SiteId);
            trie.enqueue(root, 0, &sites, Counts { weight: 1, samples: 1 }, 0);
        }
        let locations = names.map(|name| Arc::new(Location::named(name.as_bytes())));
        let part = NamedTrie::new(trie.freeze(), locations.into());
        Profile::new(Default::default(), vec![part], 1).timeline(&Naming::default())
    }

    #[test]
    fn thinning_keeps_the_whole_and_each_functions_self() {
        let mut whole = wide_timeline();
        add_stand_in(&mut whole);
        let mut thinned = thin(&whole, 100, true);
        set_resolution(&mut thinned, 1);
        let stacks = Selection::new(&thinned).stacks(
            None,
            &[true],
            &Shaping { hidden: vec![false; 11], hides_standard: false, merges_recursion: false },
        );
        let own = Vec::from_iter(functions(&stacks).iter().map(|totals| totals.own.weight));
        assert_eq!(own, [1_000_512, 512, 512, 512, 512, 512, 512, 512, 0, 0, 0]);
        // The root and `main`; and for each digit itself, a stand-in and its 8 leaves.
        assert_eq!(stacks.tree.nodes.len(), 2 + 8 * 10);
    }

    #[test]
    fn a_page_that_drops_detail_says_so() {
        let (whole, warning) = pack_within(BUDGET, wide_timeline(), About::default()).unwrap();
        assert_eq!(warning, None);
        let (small, warning) = pack_within(whole.len() - 1, wide_timeline(), About::default()).unwrap();
        let text = io::BufRead::lines(io::BufReader::new(flate2::read::GzDecoder::new(&small[..])))
            .next()
            .unwrap()
            .unwrap();
        let warning = warning.unwrap().to_string();
        assert!(warning.contains("[omitted callers]") && text.contains(&warning), "{warning}\n{text}");
    }
}
