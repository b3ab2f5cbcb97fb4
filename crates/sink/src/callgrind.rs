//! The callgrind format, for KCachegrind and `callgrind_annotate`.
//!
//! It holds calls, not stacks. A call's count is the number of samples that pass through it, and a
//! sample counts once for each call however often it recurses.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use stackmill_model::text::printable;
use stackmill_model::{Counts, Frame, Interner, Location, LocationTree, Text, Unit, WalkStep};

const UNKNOWN: &[u8] = b"???";

/// A function's number and a line in it.
type Position = (u32, u32);

#[derive(Default)]
struct Graph {
    /// Each a module and a name.
    functions: Interner<(Text, Text)>,
    /// A function has one file: the first seen.
    files: Vec<Option<Text>>,
    own: BTreeMap<Position, u64>,
    /// By call site and callee: the cost, and how often the call is on the current path.
    calls: HashMap<(Position, u32), (Counts, u32)>,
}

pub(crate) fn write(profile: &LocationTree, out: &mut dyn Write) -> io::Result<()> {
    let (graph, value_type) = (Graph::of(profile), &profile.value_type);
    let event: String = match value_type.unit {
        Unit::Samples => "Samples".to_owned(),
        Unit::Nanoseconds => "Nanoseconds".to_owned(),
        Unit::Bytes => "Bytes".to_owned(),
        Unit::Events => value_type
            .event
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .skip_while(char::is_ascii_digit)
            .collect(),
    };
    let event = if event.is_empty() { "Events" } else { &event };
    let scale =
        if value_type.decimals == 0 { String::new() } else { format!("Times1e{}", value_type.decimals) };
    writeln!(
        out,
        "# callgrind format\nversion: 1\ncreator: stackmill\ndesc: Calls: counts are numbers of samples"
    )?;
    writeln!(out, "positions: line\nevents: {event}{scale}\nsummary: {}", profile.tree.total())?;

    let mut calls: Vec<_> = graph.calls.iter().map(|(&call, &(cost, _))| (call, cost)).collect();
    calls.sort_unstable_by_key(|&(call, _)| call);
    let (mut calls, mut names) = (calls.into_iter().peekable(), <[Interner<Text>; 3]>::default());
    let mut select = |function: u32, keys: [&str; 3], out: &mut dyn Write| {
        let (module, name) = graph.functions.values[function as usize].clone();
        let file = graph.files[function as usize].clone().unwrap_or_else(|| UNKNOWN.into());
        keys.into_iter().zip([module, file, name]).zip(&mut names).try_for_each(|((key, text), known)| {
            let count = known.values.len();
            let id = known.intern(text.clone()) + 1;
            match (known.values.len() > count, text.trim_ascii().is_empty()) {
                (true, is_blank) => {
                    writeln!(out, "{key}=({id}) {}", printable(if is_blank { UNKNOWN } else { &text }))
                }
                (false, _) => writeln!(out, "{key}=({id})"),
            }
        })
    };
    for function in 0..graph.files.len() as u32 {
        writeln!(out)?;
        select(function, ["ob", "fl", "fn"], out)?;
        graph
            .own
            .range((function, 0)..=(function, u32::MAX))
            .try_for_each(|((_, line), cost)| writeln!(out, "{line} {cost}"))?;
        while let Some((((_, line), callee), cost)) =
            calls.next_if(|&(((caller, _), _), _)| caller == function)
        {
            select(callee, ["cob", "cfi", "cfn"], out)?;
            // With a count of 0, readers book the cost as the caller's own.
            writeln!(out, "calls={} 0\n{line} {}", cost.samples.max(1), cost.weight)?;
        }
    }
    Ok(())
}

impl Graph {
    fn of(profile: &LocationTree) -> Self {
        let (mut graph, nodes) = (Self::default(), &profile.tree.nodes);
        let mut positions: Vec<Option<Vec<Position>>> = vec![None; profile.keys.len()];
        // Each open node's length of the path, and the samples seen before it.
        let (mut path, mut open, mut samples) = (Vec::<Position>::new(), Vec::new(), 0u64);
        for step in profile.tree.walk() {
            match step {
                WalkStep::Enter(node) => {
                    let (key_id, own) = (nodes[node].key_id as usize, nodes[node].own);
                    let location = profile.keys[key_id].location();
                    let frames = positions[key_id].get_or_insert_with(|| {
                        location
                            .iter()
                            .flat_map(|&location| {
                                location.frames.iter().rev().map(move |frame| (location, frame))
                            })
                            .map(|(location, frame)| graph.position(location, frame))
                            .collect()
                    });
                    open.push((path.len(), samples));
                    samples = samples.wrapping_add(own.samples);
                    for &position in frames.iter() {
                        if let Some(&caller) = path.last() {
                            graph.calls.entry((caller, position.0)).or_default().1 += 1;
                        }
                        path.push(position);
                    }
                    if let Some(&leaf) = path.last().filter(|_| !own.is_empty()) {
                        *graph.own.entry(leaf).or_default() += own.weight;
                    }
                }
                WalkStep::Leave(node) => {
                    let (len, before) = open.pop().unwrap_or_default();
                    for call in path[len.saturating_sub(1)..].windows(2) {
                        let (cost, depth) = graph.calls.entry((call[0], call[1].0)).or_default();
                        *depth -= 1;
                        if *depth == 0 {
                            *cost +=
                                Counts { weight: nodes[node].total, samples: samples.wrapping_sub(before) };
                        }
                    }
                    path.truncate(len);
                }
            }
        }
        graph
    }

    fn position(&mut self, location: &Location, frame: &Frame) -> Position {
        let module = location.module.as_ref().map_or_else(|| UNKNOWN.into(), |module| module.path.clone());
        let function = self.functions.intern((module, frame.function.clone()));
        if function as usize == self.files.len() {
            self.files.push(frame.file.clone());
        }
        (function, if self.files[function as usize] == frame.file { frame.line } else { 0 })
    }
}
