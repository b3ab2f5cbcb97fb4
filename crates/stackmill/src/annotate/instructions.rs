//! A function's instructions, with their weights and lines.

use std::collections::{BTreeMap, BTreeSet};

use stackmill_debuginfo::{Binary, Detail, LinkAddr};
use stackmill_model::names::{demangle, short_name};
use stackmill_symbolizer::ModuleRegistry;

use super::answer::AnnotatedInstruction;
use super::lossy;
use super::weights::FunctionWeights;
use crate::amount::Amount;

const WITH_LINES: Detail = Detail { inlines: true, lines: true, indexed: true };

/// Where the function was inlined, these are only its own part of the host's instructions.
pub(super) fn of(
    function: &FunctionWeights,
    registry: &ModuleRegistry,
    amount: &dyn Fn(u64) -> Amount,
) -> Vec<AnnotatedInstruction> {
    let mut all = Vec::new();
    for (module, offsets) in &function.offsets {
        let Some(binary) = registry.binary_named(module) else { continue };
        let by_address = BTreeMap::from_iter(
            offsets.iter().filter_map(|(&offset, weights)| Some((binary.elf.address_of(offset)?.0, weights))),
        );
        let ranges = by_address.keys().filter_map(|&address| binary.function_range(LinkAddr(address)));
        for (start, end) in BTreeSet::from_iter(ranges.map(|range| (range.start, range.end))) {
            for instruction in binary.instructions(&(start..end)).unwrap_or_default() {
                let frames = binary.frames(LinkAddr(instruction.addresses.start), WITH_LINES);
                let weights = by_address.range(instruction.addresses.clone()).map(|(_, weights)| weights);
                let (own, total) =
                    weights.fold((0, 0), |(own, total), more| (own + more.own, total + more.total));
                let name = &function.name;
                let is_own = |raw: &[u8]| {
                    *raw == *name.function
                        || name.linkage_name.as_deref() == Some(raw)
                        || *short_name(raw, Some(raw)) == *name.function
                };
                if total == 0 && !frames.is_empty() && !frames.iter().any(|frame| is_own(frame.name)) {
                    continue;
                }
                let outside = instruction.target.filter(|target| !(start..end).contains(target));
                let callee =
                    outside.and_then(|target| name_at(&binary, target)).map(|name| format!(" <{name}>"));
                all.push(AnnotatedInstruction {
                    address: instruction.addresses.start,
                    text: instruction.text + &callee.unwrap_or_default(),
                    own: amount(own),
                    total: amount(total),
                    target: instruction.target,
                    file: frames.first().and_then(|frame| frame.file.as_deref()).map(lossy),
                    line: frames.first().map_or(0, |frame| frame.line),
                });
            }
        }
    }
    all
}

fn name_at(binary: &Binary, address: u64) -> Option<String> {
    let raw =
        binary.frames(LinkAddr(address), Detail { inlines: false, lines: false, indexed: true }).pop()?.name;
    Some(match demangle(raw) {
        Some(whole) => lossy(&short_name(whole.as_bytes(), Some(raw))),
        None => lossy(raw),
    })
}
