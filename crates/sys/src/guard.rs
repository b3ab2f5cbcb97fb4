//! The SIGBUS handler, and the table of address ranges that it answers for.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{io, mem, ptr};

use crate::mapping::page_size;
use crate::threads::lock;

/// Linux's default limit on the mappings of a process.
const SLOTS: usize = 65_536;
/// Linux's `BUS_MCEERR_AR`.
const MEMORY_FAILURE: c_int = 4;

// The handler may not lock or allocate, so the ranges lie in a fixed table of atomics.
static STARTS: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
static ENDS: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
static USED: AtomicUsize = AtomicUsize::new(0);
static FREE: Mutex<Vec<usize>> = Mutex::new(Vec::new());
/// The handler that was there before, and the page size, which the handler may not ask for.
static PREVIOUS: OnceLock<(libc::sigaction, usize)> = OnceLock::new();

/// While this lives, a bus error inside its range turns the rest of the range into zeros.
pub(crate) struct Guard(usize);

impl Guard {
    pub(crate) fn new(range: &[u8]) -> io::Result<Self> {
        PREVIOUS.get_or_init(|| (install(), page_size()));
        let mut free = lock(&FREE);
        let slot = match free.pop() {
            Some(slot) => slot,
            None if USED.load(Ordering::SeqCst) < SLOTS => USED.fetch_add(1, Ordering::SeqCst),
            None => return Err(io::Error::other(format!("more than {SLOTS} files are mapped"))),
        };
        let range = range.as_ptr_range();
        STARTS[slot].store(range.start.addr(), Ordering::SeqCst);
        ENDS[slot].store(range.end.addr(), Ordering::SeqCst);
        Ok(Self(slot))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        ENDS[self.0].store(0, Ordering::SeqCst);
        lock(&FREE).push(self.0);
    }
}

/// Returns the handler that was there before.
fn install() -> libc::sigaction {
    // SAFETY: all-zero bytes are a valid `sigaction`, both pointers are to live values, and the
    // handler has the signature that SA_SIGINFO asks for. The call may be made in a signal handler.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        let mut previous: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    }
}

/// The end of the guarded range around `address`.
fn guarded_end(address: usize) -> Option<usize> {
    (0..USED.load(Ordering::SeqCst)).find_map(|slot| {
        let end = ENDS[slot].load(Ordering::SeqCst);
        let start = STARTS[slot].load(Ordering::SeqCst);
        // The second load catches a slot that was reused between the first two.
        ((start..end).contains(&address) && ENDS[slot].load(Ordering::SeqCst) == end).then_some(end)
    })
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some((previous, page_size)) = PREVIOUS.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`, in which a fault has its address.
    let fault = unsafe { is_fault((*info).si_code).then(|| (*info).si_addr().addr()) };
    if fault.is_some_and(|address| replace_with_zeros(address, *page_size)) {
        return;
    }
    // SAFETY: `previous` is what `sigaction` returned, and the other arguments are the kernel's own.
    unsafe { forward(previous, fault.is_some(), signal, info, context) };
}

/// Whether a signal comes from an access to memory, which runs again when the handler returns, and not
/// from `kill` or `raise`.
fn is_fault(code: c_int) -> bool {
    matches!(code, libc::BUS_ADRALN | libc::BUS_ADRERR | libc::BUS_OBJERR | MEMORY_FAILURE)
}

/// Returns false if the address lies in no guarded range.
fn replace_with_zeros(address: usize, page_size: usize) -> bool {
    let Some(end) = guarded_end(address) else { return false };
    let page = address & !(page_size - 1);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the pages that MAP_FIXED replaces belong to a live read-only mapping of ours, since the
    // faulting thread is reading it.
    unsafe { libc::mmap(page as *mut c_void, end - page, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
}

/// Treats a signal that is not ours as the previous handler would have. The guard stays installed, since the
/// process may well go on: a JVM, for one, recovers from its own bus errors.
///
/// # Safety
/// `previous` must be an action that was installed, and the last three arguments those of the running handler.
unsafe fn forward(
    previous: &libc::sigaction,
    is_fault: bool,
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    type Handler = extern "C" fn(c_int);
    type InfoHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: any value but SIG_DFL and SIG_IGN is a function, of the signature that SA_SIGINFO tells.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                // A fault repeats by itself, and so keeps its address for the core dump.
                if !is_fault {
                    libc::raise(signal);
                }
                return;
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, InfoHandler>(handler)(signal, info, context)
            }
            handler => mem::transmute::<usize, Handler>(handler)(signal),
        }
        // Rust's own handler restores the default action, and counts on a fault to repeat. A signal that
        // was sent does not, so the process would go on unguarded.
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current);
        if !is_fault && current.sa_sigaction == libc::SIG_DFL {
            install();
        }
    }
}
