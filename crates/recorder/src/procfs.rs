//! What `/proc` says of a running process.

use std::fs;
use std::io;

use bstr::ByteSlice;

fn hexadecimal(text: &[u8]) -> Option<u64> {
    u64::from_str_radix(text.to_str().ok()?.trim().trim_start_matches("0x"), 16).ok()
}

pub(crate) fn threads(pid: i32) -> io::Result<Vec<i32>> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"))?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// The last number in a line of a thread's status.
fn status_field(tid: i32, key: &str) -> Option<i32> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    status.lines().find_map(|line| {
        line.strip_prefix(key.as_bytes())?.to_str().ok()?.split_whitespace().last()?.parse().ok()
    })
}

/// The process of which a thread is part.
pub(crate) fn process_of(tid: i32) -> Option<i32> {
    status_field(tid, "Tgid:")
}

/// What a thread in a container takes for its id.
pub(crate) fn id_in_own_namespace(tid: i32) -> i32 {
    status_field(tid, "NSpid:").unwrap_or(tid)
}

/// A thread's name, and the letter of its state; `None` once the thread has ended.
pub(crate) fn name_and_state(pid: i32, tid: i32) -> Option<(Vec<u8>, u8)> {
    let stat = fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    let (name, rest) = stat.split_once_str("(")?.1.rsplit_once_str(") ")?;
    let state = rest.first().filter(|state| !b"ZX".contains(state))?;
    Some((name.to_vec(), *state))
}

pub(crate) fn is_alive(pid: i32) -> bool {
    let runs = |tid| name_and_state(pid, tid).is_some();
    runs(pid) || threads(pid).is_ok_and(|threads| threads.into_iter().any(runs))
}

/// The stack pointer and the program counter of a thread; `None` unless it is off its CPU and cannot run.
pub(crate) fn waiting_at(pid: i32, tid: i32) -> io::Result<Option<(u64, u64)>> {
    let text = fs::read(format!("/proc/{pid}/task/{tid}/syscall"))?;
    let mut words = text.rsplit_str(" ").map(hexadecimal);
    let program_counter = words.next().flatten();
    let stack_pointer = words.next().flatten();
    Ok(stack_pointer.zip(program_counter))
}

/// A process's arguments and its environment, where a runtime's flags can be.
pub(crate) fn arguments_and_environment(pid: i32) -> Vec<u8> {
    ["cmdline", "environ"].map(|name| fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()).concat()
}
