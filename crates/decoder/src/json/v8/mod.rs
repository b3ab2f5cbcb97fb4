//! V8's profiles of CPU time and of the heap, in both their flat and their nested form.

mod samples;
mod tree;

use stackmill_model::{Event, EventKind, LabelSet, Owner, Unit};

pub use self::samples::CpuProfile;
use self::tree::NodeTree;
use super::document::{self, Document};
use super::parser::{Parsed, Parser};
use super::recognise::has_any;
use super::series::{Column, Series};
use super::stack_table::StackTable;
use crate::Format;

/// The heap profiler keeps this many frames, and loses the outer ones.
const HEAP_FRAMES: u32 = 128;

pub const CPU_FORMAT: Format = document::format::<CpuProfile>("cpuprofile", |head| {
    let paths = [
        "nodes/*/callFrame",
        "head/callFrame",
        "head/functionName",
        "head/children/*/functionName",
        "profile/nodes/*/callFrame",
        "timeDeltas/*",
    ];
    has_any(head, &paths)
});

pub const HEAP_FORMAT: Format = document::format::<HeapProfile>("heapprofile", |head| {
    has_any(head, &["head/selfSize", "head/children/*/selfSize", "profile/head/selfSize"])
});

impl Document for CpuProfile {
    fn read(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        // The inspector's answer holds the profile under this key, and is often saved whole.
        parser.object(|parser, key| match key {
            b"profile" => self.read_object(parser, table),
            _ => self.read_member(parser, key, table),
        })
    }

    fn finish(self, table: &mut StackTable) -> Result<(), String> {
        // With sorted keys, a heap's first size can lie past the bytes that decide the format.
        if self.tree.has_sizes {
            return HeapProfile(self.tree).finish(table);
        }
        self.add_to(table, Owner::default(), LabelSet::default());
        Ok(())
    }
}

#[derive(Default)]
struct HeapProfile(NodeTree);

impl HeapProfile {
    /// The list of samples is left out: the nodes' sizes are already scaled, and those of the samples are not.
    fn read_member(&mut self, parser: &mut Parser, key: &[u8], table: &mut StackTable) -> Parsed {
        if key == b"head" { self.0.read_node(parser, table) } else { parser.skip() }
    }
}

impl Document for HeapProfile {
    fn read(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        parser.object(|parser, key| match key {
            b"profile" => parser.object(|parser, key| self.read_member(parser, key, table)),
            _ => self.read_member(parser, key, table),
        })
    }

    fn finish(self, table: &mut StackTable) -> Result<(), String> {
        let event = Event { is_sampled: false, ..Event::new("heap", Unit::Bytes).of_kind(EventKind::Heap) };
        let stacks = self.0.stacks(table, &self.0.indexes(), HEAP_FRAMES);
        let sized = stacks.into_iter().zip(&self.0.nodes).filter(|(_, node)| node.weight > 0);
        let (stacks, sizes) = sized.map(|(stack, node)| (stack, node.weight)).unzip();
        table.add_series(Series {
            stacks,
            weights: Column::Each(sizes),
            ..Series::new(event, Owner::default())
        });
        Ok(())
    }
}
