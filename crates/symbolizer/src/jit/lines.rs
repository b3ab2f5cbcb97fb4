//! The line records of a jitdump, and the ways in which V8's differ from the specification.
//!
//! V8 adds 64 to each address, for the ELF header that `perf inject` once put before the code. Some releases also
//! write a script's name after freeing it: the length is right, but the start is the allocator's, with NULs in it.

use std::ops::{Range, RangeInclusive};

use bstr::ByteSlice;
use stackmill_model::Text;

use super::fields::Fields;

const V8_ADDRESS_BIAS: u64 = 64;
/// How much of a freed block glibc overwrites.
const OVERWRITTEN_BYTES: usize = 16;
/// Stands for the file of the row before.
const SAME_FILE: &[u8] = b"\xff";

/// The position of a function's code from `offset` on.
#[derive(Clone, Debug)]
pub(super) struct LineRow {
    pub offset: u64,
    /// `None` if the name is unreadable.
    pub file: Option<Text>,
    pub line: u32,
}

/// Reads a record from its count on. `None` if it is cut short, or has an address outside the code.
pub(super) fn read(mut fields: Fields<'_>, code: &Range<u64>) -> Option<Vec<LineRow>> {
    let mut rows = Vec::new();
    for _ in 0..fields.u64()? {
        let (offset, line) = read_position(&mut fields, &(code.start..=code.end))?;
        let file = shared_file(fields.text()?, rows.last());
        rows.push(LineRow { offset, file, line });
    }
    Some(rows)
}

/// Like [`read`], for the function that V8 calls `function`, such as `JS:*parse /srv/app.js:12:3`.
pub(super) fn read_v8(mut fields: Fields<'_>, code: &Range<u64>, function: &[u8]) -> Option<Vec<LineRow>> {
    // For interpreted and baseline code, V8 writes offsets into the bytecode, and not into the machine code.
    if let Some((_, [b'~' | b'^', ..])) = function.split_once_str(":") {
        return Some(Vec::new());
    }
    let addresses = code.start.checked_add(V8_ADDRESS_BIAS)?..=code.end.checked_add(V8_ADDRESS_BIAS)?;
    let mut rows = Vec::new();
    for rows_left in (0..fields.u64()?).rev() {
        let (offset, line) = read_position(&mut fields, &addresses)?;
        let len = if rows_left == 0 { fields.rest.len() } else { distance_to_row(fields, &addresses)? };
        let name = script_name(fields.take(len)?, function, rows_left == 0);
        rows.push(LineRow { offset, file: name.and_then(|name| shared_file(name, rows.last())), line });
    }
    Some(rows)
}

/// A row's offset from the start of `addresses`, and its line.
fn read_position(fields: &mut Fields<'_>, addresses: &RangeInclusive<u64>) -> Option<(u64, u32)> {
    let address = fields.u64()?;
    let line = fields.u32()?;
    let _column = fields.u32()?;
    addresses.contains(&address).then(|| (address - addresses.start(), line))
}

fn shared_file(name: &[u8], previous: Option<&LineRow>) -> Option<Text> {
    match previous.map(|row| &row.file) {
        Some(file) if name == SAME_FILE || file.as_deref() == Some(name) => file.clone(),
        None if name == SAME_FILE => None,
        _ => Some(name.into()),
    }
}

/// A NUL may be part of a freed name, so the next row starts at the first NUL that one of the addresses follows.
fn distance_to_row(fields: Fields<'_>, addresses: &RangeInclusive<u64>) -> Option<usize> {
    let starts_row = |&start: &usize| {
        let mut row = Fields { rest: &fields.rest[start..], ..fields };
        row.u64().is_some_and(|address| addresses.contains(&address))
    };
    memchr::memchr_iter(0, fields.rest).map(|nul| nul + 1).find(starts_row)
}

/// The name in `field`, which ends with a NUL, and in the last row with padding too. A freed name is recognised
/// only if it is the function's own script, by its length and its end.
fn script_name<'a>(field: &'a [u8], function: &'a [u8], is_last: bool) -> Option<&'a [u8]> {
    let max_nuls = if is_last { 8 } else { 1 };
    let has_length = |len: usize| {
        let nuls = field.get(len..).unwrap_or_default();
        (1..=max_nuls).contains(&nuls.len()) && nuls.iter().all(|&byte| byte == 0)
    };
    let (written, _) = field.split_once_str("\0")?;
    let is_text = written.to_str().is_ok_and(|text| !text.is_empty() && !text.contains(char::is_control));
    if has_length(written.len()) && (is_text || written == SAME_FILE) {
        return Some(written);
    }
    // Both the function's name and the script's may hold spaces.
    let without_position = function.rsplitn_str(3, ":").nth(2)?;
    let mut scripts = without_position.find_iter(" ").map(|space| &without_position[space + 1..]);
    scripts.find(|script| {
        let kept = OVERWRITTEN_BYTES.min(script.len())..script.len();
        has_length(script.len()) && field[kept.clone()] == script[kept]
    })
}
