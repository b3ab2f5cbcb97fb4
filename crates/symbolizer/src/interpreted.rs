//! Puts an interpreter's functions in their places among the native frames.

use stackmill_model::{InterpreterCall, Location, Site, SiteId, SiteTable};

/// One frame of a stack, with its address in the process.
pub(crate) type StackFrame = (SiteId, u64);

/// `native` has the innermost frame first, and `frame_ends` says where each but the last ends. So has the result.
///
/// Each call's functions take the place of the native frame that holds its address. The interpreter's own frames between
/// two such calls are only the way from one to the next, and are left out.
pub(crate) fn merge(
    native: &[StackFrame],
    frame_ends: &[u64],
    calls: &[InterpreterCall],
    sites: &mut SiteTable,
) -> Vec<StackFrame> {
    let module_of = |site: SiteId, sites: &SiteTable| match sites.get(site) {
        Site::Code(code) => Some(code.module.id),
        _ => None,
    };
    let (mut merged, mut calls) = (Vec::new(), calls.iter().peekable());
    let mut interpreter = None;
    for (index, &frame) in native.iter().enumerate() {
        let (module, len) = (module_of(frame.0, sites), merged.len());
        let mut is_loop = false;
        while let Some(call) =
            calls.next_if(|call| frame_ends.get(index).is_some_and(|&end| call.stack_address < end))
        {
            merged.extend(call.functions.iter().filter_map(|function| Some((intern(function, sites)?, 0))));
            is_loop = true;
        }
        if is_loop {
            interpreter = module;
        }
        let is_between_calls = interpreter.is_some() && module == interpreter && calls.peek().is_some();
        if merged.len() == len && !is_between_calls {
            merged.push(frame);
        }
    }
    // A native stack that ends early has no place for the outer calls.
    let functions = calls.flat_map(|call| &call.functions);
    merged.extend(functions.filter_map(|function| Some((intern(function, sites)?, 0))));
    merged
}

fn intern(function: &Location, sites: &mut SiteTable) -> Option<SiteId> {
    let frame = function.frames.first()?;
    let file = frame.file.as_deref().unwrap_or_default();
    let key = [&frame.line.to_le_bytes(), &*frame.function, b"\0", file].concat();
    sites.intern_named(&key, || Some(function.clone()))
}
