//! The SIGBUS guard beside other handlers. Handlers belong to a process, so each test starts its own.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, mem, thread};

use stackmill_sys::map;

/// A multiple of every page size.
const LEN: usize = 1 << 16;
const IS_CHILD: &str = "STACKMILL_TEST_CHILD";
/// The status of a process whose scenario ran to its end.
const SURVIVED: i32 = 42;

/// Runs the current test again in a new process, and only there its `scenario`.
fn in_own_process(scenario: fn()) -> ExitStatus {
    if env::var_os(IS_CHILD).is_some() {
        // SAFETY: the pointer is to a live value.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        scenario();
        std::process::exit(SURVIVED);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env(IS_CHILD, "1");
    command.output().unwrap().status
}

fn new_file() -> File {
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, &[7; LEN]).unwrap();
    file
}

fn read_truncated_file() {
    let file = new_file();
    let bytes = map(&file, 0, LEN).unwrap();
    file.set_len(0).unwrap();
    assert_eq!(black_box(bytes[100]), 0);
}

/// Faults in a mapping that the guard does not know, and returns the address.
fn fault_elsewhere() -> usize {
    let file = new_file();
    // SAFETY: the fault is the purpose.
    let mapping = unsafe { memmap2::Mmap::map(&file) }.unwrap();
    file.set_len(0).unwrap();
    black_box(mapping[0]);
    mapping.as_ptr().addr()
}

fn set_handler(handler: usize, flags: c_int) {
    // SAFETY: all-zero bytes are a valid `sigaction`, and each caller's handler fits its flags.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = flags;
        assert_eq!(libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut()), 0);
    }
}

fn send_bus_error() {
    // SAFETY: the call has no preconditions.
    unsafe { libc::raise(libc::SIGBUS) };
}

static LAST_ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// Recovers, as a JVM does.
extern "C" fn recover(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: `info` is valid, and the address is the start of the mapping in `fault_elsewhere`.
    unsafe {
        let address = (*info).si_addr();
        LAST_ADDRESS.store(address.addr(), Ordering::SeqCst);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        libc::mmap(address, LEN, libc::PROT_READ, flags, -1, 0);
    }
}

#[test]
fn another_handler_gets_each_of_its_faults_and_none_of_ours() {
    let status = in_own_process(|| {
        set_handler(recover as *const () as usize, libc::SA_SIGINFO);
        read_truncated_file();
        for _ in 0..2 {
            let address = fault_elsewhere();
            assert_eq!(LAST_ADDRESS.swap(0, Ordering::SeqCst), address);
            read_truncated_file();
            assert_eq!(LAST_ADDRESS.load(Ordering::SeqCst), 0);
        }
    });
    assert_eq!(status.code(), Some(SURVIVED));
}

#[test]
fn the_guard_outlasts_a_signal_that_was_sent() {
    let status = in_own_process(|| {
        read_truncated_file();
        send_bus_error();
        read_truncated_file();
    });
    assert_eq!(status.code(), Some(SURVIVED));
}

#[test]
fn a_fault_that_nobody_handles_ends_the_process() {
    let status = in_own_process(|| {
        read_truncated_file();
        fault_elsewhere();
    });
    assert_eq!(status.signal(), Some(libc::SIGBUS));
}

#[test]
fn without_another_handler_a_signal_that_was_sent_ends_the_process() {
    let status = in_own_process(|| {
        set_handler(libc::SIG_DFL, 0);
        read_truncated_file();
        send_bus_error();
    });
    assert_eq!(status.signal(), Some(libc::SIGBUS));
}
