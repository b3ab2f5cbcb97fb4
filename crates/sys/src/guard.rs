//! The SIGBUS handler, and the table of address ranges that it answers for.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{io, mem, ptr};

/// Linux's default limit on the mappings of a process.
const SLOTS: usize = 65_536;

// The handler may not lock or allocate, so the ranges lie in a fixed table of atomics.
static STARTS: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
static ENDS: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
static USED: AtomicUsize = AtomicUsize::new(0);
static FREE: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static PREVIOUS: OnceLock<(libc::sigaction, usize)> = OnceLock::new();

/// While this lives, a bus error inside its range turns the rest of the range into zeros.
pub(crate) struct Guard(usize);

impl Guard {
    pub(crate) fn new(range: &[u8]) -> io::Result<Self> {
        PREVIOUS.get_or_init(install);
        let mut free = FREE.lock().unwrap_or_else(PoisonError::into_inner);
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
        FREE.lock().unwrap_or_else(PoisonError::into_inner).push(self.0);
    }
}

/// Returns the handler that was there before, and the page size.
fn install() -> (libc::sigaction, usize) {
    // SAFETY: all-zero bytes are a valid `sigaction`, both pointers are to live values, and the
    // handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        (previous, libc::sysconf(libc::_SC_PAGESIZE) as usize)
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

extern "C" fn on_bus_error(_signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    let Some((previous, page_size)) = PREVIOUS.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`. The pages that MAP_FIXED replaces belong to a
    // live read-only mapping of ours, since the faulting thread is reading it.
    unsafe {
        let address = (*info).si_addr().addr();
        let page = address & !(page_size - 1);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        let replaced = guarded_end(address).is_some_and(|end| {
            libc::mmap(page as *mut c_void, end - page, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED
        });
        if !replaced {
            // Not ours: put the previous handler back and let it have the signal.
            libc::sigaction(libc::SIGBUS, previous, ptr::null_mut());
            libc::raise(libc::SIGBUS);
        }
    }
}
