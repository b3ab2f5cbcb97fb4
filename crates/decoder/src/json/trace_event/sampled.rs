//! The format's own samples, which name an entry of `stackFrames`. React Native's Hermes writes them.

use std::collections::BTreeMap;

use stackmill_model::Interner;

use super::event::Id;
use crate::json::parser::{Parsed, Parser};
use crate::json::series::Series;
use crate::json::stack_table::{EMPTY, FRAME_BYTES, Link, MISSING, NO_LABELS, StackTable, stack_at};

#[derive(Default)]
pub struct SampledStacks {
    ids: Interner<Id>,
    /// By the number of an id. `None` stands for Hermes's root, which is no frame.
    frames: Vec<Option<u32>>,
    links: Vec<Link>,
    /// Each thread's times, and numbers of ids.
    threads: BTreeMap<u32, (Vec<i64>, Vec<u32>)>,
}

impl SampledStacks {
    fn number(&mut self, id: Id, table: &StackTable) -> u32 {
        let len = id.text_len();
        let number = self.ids.intern(id);
        if number as usize == self.frames.len() {
            table.budget.hold(FRAME_BYTES + len);
            self.frames.push(Some(MISSING));
            self.links.push(Link::Root);
        }
        number
    }

    pub fn read_frames(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        let mut name = Vec::new();
        parser.object(|parser, id| {
            let mut parent = Id::Unstated;
            name.clear();
            parser.object(|parser, key| {
                match key {
                    b"name" => parser.text_into(&mut name)?,
                    b"parent" => parent = Id::read(parser)?,
                    _ => parser.skip()?,
                }
                Ok(())
            })?;
            let number = self.number(Id::of(id), table) as usize;
            let is_root = parent == Id::Unstated;
            self.frames[number] = (!is_root || name != b"[root]").then(|| table.frame(&name, b"", 0));
            self.links[number] = if is_root { Link::Root } else { Link::Under(self.number(parent, table)) };
            Ok(())
        })
    }

    pub fn add_sample(&mut self, thread: u32, time: i64, frame: &Id, table: &StackTable) {
        let number = self.number(frame.clone(), table);
        let (times, numbers) = self.threads.entry(thread).or_default();
        table.budget.push(times, time);
        table.budget.push(numbers, number);
    }

    /// A sample stands for the time until the next of its thread.
    pub fn add_to(self, table: &mut StackTable, series_of: impl Fn(u32) -> Series) {
        let stacks = table.link(&self.links, |table, number, parent| {
            self.frames[number].map_or(EMPTY, |frame| table.add_stack(parent, frame, NO_LABELS))
        });
        for (thread, (times, numbers)) in self.threads {
            let stacks = numbers.into_iter().map(|number| stack_at(&stacks, number)).collect();
            let mut series = Series { times, stacks, ..series_of(thread) };
            series.weigh_by_gaps(0);
            table.add_series(series);
        }
    }
}
