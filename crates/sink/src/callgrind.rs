//! The callgrind format, for KCachegrind and `callgrind_annotate`.
//!
//! The format holds calls, not stacks. A call's count is the number of samples that pass through it,
//! and a sample counts once for each call however often it recurses.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use stackmill_model::text::printable;
use stackmill_model::{Counts, Frame, Interner, Location, LocationTree, Text, Unit, WalkStep};

const UNKNOWN: &[u8] = b"???";

/// A function's number and a line in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct CodePosition {
    function: u32,
    line: u32,
}

#[derive(Default)]
struct CallCost {
    counts: Counts,
    /// How often the call is on the path that is being walked.
    depth: u32,
}

#[derive(Default)]
struct CallGraph {
    /// Each function's module and name.
    functions: Interner<(Text, Text)>,
    /// A function has one file: the first seen.
    files: Vec<Option<Text>>,
    own: BTreeMap<CodePosition, u64>,
    /// The cost of each pair of a call site and a callee.
    calls: HashMap<(CodePosition, u32), CallCost>,
}

pub(crate) fn write(profile: &LocationTree, out: &mut dyn Write) -> io::Result<()> {
    let graph = CallGraph::of(profile);
    let value_type = &profile.value_type;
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

    let mut calls: Vec<_> = graph.calls.iter().map(|(&call, cost)| (call, cost.counts)).collect();
    calls.sort_unstable_by_key(|&(call, _)| call);
    let mut calls = calls.into_iter().peekable();
    let mut names = <[Interner<Text>; 3]>::default();
    let mut write_function = |function: u32, keys: [&str; 3], out: &mut dyn Write| {
        let (module, name) = graph.functions.values[function as usize].clone();
        let file = graph.files[function as usize].clone().unwrap_or_else(|| UNKNOWN.into());
        for ((key, text), known) in keys.into_iter().zip([module, file, name]).zip(&mut names) {
            write_name(key, text, known, out)?;
        }
        io::Result::Ok(())
    };
    for function in 0..graph.files.len() as u32 {
        writeln!(out)?;
        write_function(function, ["ob", "fl", "fn"], out)?;
        let positions = CodePosition { function, line: 0 }..=CodePosition { function, line: u32::MAX };
        for (position, cost) in graph.own.range(positions) {
            writeln!(out, "{} {cost}", position.line)?;
        }
        while let Some(((caller, callee), cost)) =
            calls.next_if(|((caller, _), _)| caller.function == function)
        {
            write_function(callee, ["cob", "cfi", "cfn"], out)?;
            // With a count of 0, readers book the cost as the caller's own.
            writeln!(out, "calls={} 0\n{} {}", cost.samples.max(1), caller.line, cost.weight)?;
        }
    }
    Ok(())
}

/// Writes a name with its id the first time, and only the id after that.
fn write_name(key: &str, text: Text, known: &mut Interner<Text>, out: &mut dyn Write) -> io::Result<()> {
    let known_before = known.values.len();
    let id = known.intern(text.clone()) + 1;
    if known.values.len() == known_before {
        return writeln!(out, "{key}=({id})");
    }
    let name = if text.trim_ascii().is_empty() { UNKNOWN } else { &text };
    writeln!(out, "{key}=({id}) {}", printable(name))
}

impl CallGraph {
    fn of(profile: &LocationTree) -> Self {
        let mut graph = Self::default();
        let nodes = &profile.tree.nodes;
        let mut positions: Vec<Option<Vec<CodePosition>>> = vec![None; profile.keys.len()];
        let mut path = Vec::<CodePosition>::new();
        // Each open node's length of the path, and the samples seen before it.
        let mut open = Vec::new();
        let mut samples = 0u64;
        for step in profile.tree.walk() {
            match step {
                WalkStep::Enter(node) => {
                    let key_id = nodes[node].key_id as usize;
                    let own = nodes[node].own;
                    let location = profile.keys[key_id].location();
                    let frames = positions[key_id].get_or_insert_with(|| {
                        let Some(location) = location else { return Vec::new() };
                        location.frames.iter().rev().map(|frame| graph.position(location, frame)).collect()
                    });
                    open.push((path.len(), samples));
                    samples = samples.wrapping_add(own.samples);
                    for &position in frames.iter() {
                        if let Some(&caller) = path.last() {
                            graph.calls.entry((caller, position.function)).or_default().depth += 1;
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
                        let cost = graph.calls.entry((call[0], call[1].function)).or_default();
                        cost.depth -= 1;
                        if cost.depth == 0 {
                            cost.counts +=
                                Counts { weight: nodes[node].total, samples: samples.wrapping_sub(before) };
                        }
                    }
                    path.truncate(len);
                }
            }
        }
        graph
    }

    fn position(&mut self, location: &Location, frame: &Frame) -> CodePosition {
        let module = location.module.as_ref().map_or_else(|| UNKNOWN.into(), |module| module.path.clone());
        let function = self.functions.intern((module, frame.function.clone()));
        if function as usize == self.files.len() {
            self.files.push(frame.file.clone());
        }
        let line = if self.files[function as usize] == frame.file { frame.line } else { 0 };
        CodePosition { function, line }
    }
}
