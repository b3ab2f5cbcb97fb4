//! Folded stacks: `root;…;leaf WEIGHT`, sorted by the bytes of the stack.
//!
//! The tree's order is nearly that, but not quite: `f`, `f.cold` and `f;g` sort so, because `.`
//! comes before `;`. The lines under a node therefore wait for the siblings that sort before them.

use std::io::{self, Write};

use stackmill_model::text::Decimal;
use stackmill_model::{Comparison, FrameName, StackTree};

use crate::writer::Caption;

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
    write_lines(stacks, out, |node, text| {
        push_number(stacks.value_type.decimal(stacks.tree.nodes[node].own.weight), text)
    })
}

/// Two columns, as `difffolded.pl` writes them. To compare shares, the first is scaled to the second's total.
pub(crate) fn write_comparison(comparison: &Comparison, _: &Caption, out: &mut dyn Write) -> io::Result<()> {
    let Comparison { union, sides, value_types, is_absolute, .. } = comparison;
    let [all_before, all_after] = sides[0].map(|side| u128::from(side.total));
    write_lines(union, out, |node, text| {
        let [before, after] = sides[node].map(|side| side.own);
        let scaled = (u128::from(before) * all_after + all_before / 2).checked_div(all_before).unwrap_or(0);
        push_number(
            if *is_absolute { value_types[0].decimal(before) } else { value_types[1].decimal(scaled as u64) },
            text,
        );
        push_number(value_types[1].decimal(after), text);
    })
}

#[inline]
fn push_number(number: Decimal, text: &mut Vec<u8>) {
    text.push(b' ');
    match number.decimals {
        0 => text.extend_from_slice(itoa::Buffer::new().format(number.units).as_bytes()),
        _ => text.extend_from_slice(number.to_string().as_bytes()),
    }
}

fn write_lines(
    stacks: &StackTree,
    out: &mut dyn Write,
    push_weights: impl Fn(usize, &mut Vec<u8>),
) -> io::Result<()> {
    let StackTree { tree, names, .. } = stacks;
    // For each name, the first that sorts after the lines under it.
    let after_subtree = |(key_id, name): (usize, &FrameName)| {
        let sorts_before =
            |other: &[u8]| other.strip_prefix(&*name.text).is_some_and(|rest| rest < &b";"[..]);
        (key_id + names[key_id..].partition_point(|other| sorts_before(&other.text))) as u32
    };
    let after_subtree: Vec<u32> = names.iter().enumerate().map(after_subtree).collect();

    let mut prefix = Vec::new();
    let mut text = Vec::with_capacity(2 * CHUNK);
    let mut levels = vec![Level { next: 1, end: tree.nodes.len(), prefix_len: 0, waiting_base: 0 }];
    let mut waiting: Vec<usize> = Vec::new();
    while let Some(level) = levels.last_mut() {
        prefix.truncate(level.prefix_len);
        let next = tree.nodes[..level.end].get(level.next);
        let is_due = |&node: &usize| {
            next.is_none_or(|next| next.key_id >= after_subtree[tree.nodes[node].key_id as usize])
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
            text.extend_from_slice(&names[node.key_id as usize].text);
            push_weights(level.next, &mut text);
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
