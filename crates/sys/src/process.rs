//! What a recorder does to another process: starting it, reading its memory, and getting ahead of it on its CPU.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

/// The shortest time slice that the scheduler grants, in nanoseconds.
const SHORTEST_SLICE: u64 = 100_000;

/// Reads up to the first page that is not mapped, and returns how many bytes that gave.
pub fn read_memory(pid: i32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote =
        libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: The kernel writes only into `buffer`, and checks the other process's addresses itself.
    let read = unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}

/// Asks that the calling thread run as soon as it wakes. Root gets a real-time priority for that. From Linux 6.12 on,
/// anyone can come close to it with a short slice.
pub fn ask_to_run_first() {
    // SAFETY: The call has no arguments that point anywhere.
    let nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    let attr = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: 0,
        sched_nice: nice,
        sched_priority: 0,
        sched_runtime: SHORTEST_SLICE,
        sched_deadline: 0,
        sched_period: 0,
    };
    let real_time = libc::sched_attr {
        sched_policy: libc::SCHED_FIFO as u32,
        sched_priority: 1,
        sched_runtime: 0,
        ..attr
    };
    for attr in [real_time, attr] {
        // SAFETY: The kernel only reads `attr`, whose size it is told. A refusal changes nothing.
        if unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0) } == 0 {
            return;
        }
    }
}

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// The loader runs this before `main`, where Rust's runtime begins to ignore SIGPIPE.
#[used]
// SAFETY: The loader calls each entry of this section as a C function, and this one needs nothing to be set up.
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = note_sigpipe;

extern "C" fn note_sigpipe() {
    // SAFETY: Zeros are a valid `sigaction`, and without a new action the call only fills in the old one.
    let is_ignored = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    };
    WAS_SIGPIPE_IGNORED.store(is_ignored, Ordering::Relaxed);
}

/// Has a command treat SIGPIPE as this process did when it started. systemd's services rely on its being ignored.
pub fn pass_on_sigpipe(command: &mut Command) -> &mut Command {
    let action = if WAS_SIGPIPE_IGNORED.load(Ordering::Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: Between fork and exec, the closure makes only a call that is safe in a signal handler.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGPIPE, action);
            Ok(())
        })
    }
}
