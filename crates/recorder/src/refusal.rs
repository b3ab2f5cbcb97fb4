//! Why a recording cannot start, and what would help.

use std::{fs, io};

use rustix::io::Errno;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the kernel lets no user record, since kernel.perf_event_paranoid is {0}; run `sudo sysctl kernel.perf_event_paranoid=2`, or record as root"
    )]
    Paranoid(i32),
    #[error(
        "a seccomp filter forbids perf_event_open, as in most containers; start the container with `--cap-add PERFMON` or `--security-opt seccomp=unconfined`, or record it from its host with --cgroup"
    )]
    Seccomp,
    #[error(
        "too little locked memory is left for the kernel's buffers; end other profilers, or raise `ulimit -l` or kernel.perf_event_mlock_kb"
    )]
    LockedMemory,
    #[error("too few files may be open for an event on each thread and CPU; raise `ulimit -n`")]
    OpenFiles,
    #[error(
        "Yama forbids reading the stacks of waiting threads, since kernel.yama.ptrace_scope is {0}; run `sudo sysctl kernel.yama.ptrace_scope=0`, or record as root"
    )]
    Yama(i32),
    #[error(
        "a seccomp filter forbids process_vm_readv, which reads the stacks of waiting threads; start the container with `--cap-add SYS_PTRACE`"
    )]
    Reading,
    #[error("there is no process {0}")]
    NoProcess(i32),
    #[error("process {0} is another user's, or has made itself undumpable; record as root")]
    ForeignProcess(i32),
    #[error("cannot run {program}: {cause}")]
    Command { program: String, cause: io::Error },
    #[error("{0}")]
    Other(String),
}

fn setting(name: &str) -> Option<i32> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// How far Yama restricts reading other processes: 1 leaves descendants, and more leaves none.
pub(crate) fn yama_level() -> i32 {
    setting("yama/ptrace_scope").unwrap_or(0)
}

/// Whether the call that reads memory works at all, as tried on our own.
pub(crate) fn can_read_memory() -> bool {
    let byte = 0u8;
    stackmill_sys::process::read_memory(
        std::process::id().cast_signed(),
        (&raw const byte).addr() as u64,
        &mut [0],
    )
    .is_ok()
}

impl Refusal {
    /// For an event on our own process.
    pub(crate) fn of_event(cause: &io::Error) -> Self {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
        let has_filter =
            status.lines().any(|line| line.strip_prefix("Seccomp:").is_some_and(|mode| mode.trim() != "0"));
        match (Errno::from_io_error(cause), setting("perf_event_paranoid")) {
            (Some(Errno::MFILE | Errno::NFILE), _) => Self::OpenFiles,
            (Some(Errno::ACCESS), Some(level @ 3..)) => Self::Paranoid(level),
            (Some(Errno::PERM | Errno::NOSYS | Errno::ACCESS), _) if has_filter => Self::Seccomp,
            (Some(Errno::PERM), Some(level @ 3..)) => Self::Paranoid(level),
            (Some(Errno::PERM | Errno::ACCESS), _) => Self::Other(
                "a security module such as SELinux forbids perf_event_open; allow it there".to_owned(),
            ),
            (_, None) => Self::Other("this kernel has no perf events, as under gVisor or WSL 1".to_owned()),
            _ => Self::Other(format!("the kernel refuses the event cpu-clock: {cause}")),
        }
    }

    pub(crate) fn of_process(pid: i32, cause: &io::Error) -> Self {
        match Errno::from_io_error(cause) {
            Some(Errno::SRCH | Errno::NOENT) => Self::NoProcess(pid),
            Some(Errno::PERM | Errno::ACCESS) => Self::ForeignProcess(pid),
            _ => Self::of_event(cause),
        }
    }
}
