//! Folded stacks: `root;…;leaf WEIGHT`, sorted by the bytes of the stack.
//!
//! The tree's order is nearly that, but not quite: `f`, `f.cold` and `f;g` sort so, because `.`
//! comes before `;`. The lines under a node therefore wait for the siblings that sort before them.

use std::io::{self, Write};

use stackmill_model::StackTree;

use crate::Caption;

const CHUNK: usize = 256 << 10;

/// The children of one node, as far as they have been written.
struct Level {
    next: usize,
    end: usize,
    prefix_len: usize,
    /// Where this level's waiting subtrees begin.
    waiting_base: usize,
}

pub(crate) fn write(stacks: &StackTree, _: &Caption, out: &mut dyn Write) -> io::Result<()> {
    let StackTree { tree, names, measure } = stacks;
    // For each name, the first that sorts after the lines under it.
    let after_subtree = |(label, name): (usize, &stackmill_model::FrameName)| {
        let sorts_before =
            |other: &[u8]| other.strip_prefix(&*name.text).is_some_and(|rest| rest < &b";"[..]);
        (label + names[label..].partition_point(|other| sorts_before(&other.text))) as u32
    };
    let after_subtree: Vec<u32> = names.iter().enumerate().map(after_subtree).collect();

    let (mut prefix, mut text) = (Vec::new(), Vec::with_capacity(2 * CHUNK));
    let mut levels = vec![Level { next: 1, end: tree.nodes.len(), prefix_len: 0, waiting_base: 0 }];
    let mut waiting: Vec<usize> = Vec::new();
    while let Some(level) = levels.last_mut() {
        prefix.truncate(level.prefix_len);
        let next = tree.nodes[..level.end].get(level.next);
        let is_due = |&node: &usize| {
            next.is_none_or(|next| next.label >= after_subtree[tree.nodes[node].label as usize])
        };
        if let Some(node) = waiting[level.waiting_base..].last().copied().filter(is_due) {
            waiting.pop();
            prefix.extend_from_slice(&stacks.name(node).text);
            prefix.push(b';');
            levels.push(Level {
                next: node + 1,
                end: tree.end(node),
                prefix_len: prefix.len(),
                waiting_base: waiting.len(),
            });
            continue;
        }
        let Some(node) = next else {
            levels.pop();
            continue;
        };
        if !node.own.is_empty() {
            text.extend_from_slice(&prefix);
            text.extend_from_slice(&names[node.label as usize].text);
            text.push(b' ');
            match measure.decimals {
                0 => text.extend_from_slice(itoa::Buffer::new().format(node.own.weight).as_bytes()),
                _ => write!(text, "{}", measure.decimal(node.own.weight))?,
            }
            text.push(b'\n');
            if text.len() >= CHUNK {
                out.write_all(&text)?;
                text.clear();
            }
        }
        if node.size > 1 {
            waiting.push(level.next);
        }
        level.next += node.size as usize;
    }
    out.write_all(&text)
}
