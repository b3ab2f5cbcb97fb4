//! Starting and joining threads, so that a panic in any of them ends the run with its message.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use crate::{Error, ErrorKind};

/// Demangling recurses. Unused pages cost nothing, but `ulimit` counts them.
const STACK_BYTES: usize = 8 << 20;

pub(crate) fn builder(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES)
}

/// Starts a thread that is never joined.
pub(crate) fn start(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    stackmill_sys::threads::spawn(name, work).map_err(unstarted)
}

/// Frees something large on a thread of its own, which a command that is about to exit never waits for.
pub(crate) fn discard(value: impl Send + 'static) {
    // Without the thread, it is freed here.
    let _ = start("discard", move || drop(value));
}

/// A panic elsewhere ends the run anyway.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn unstarted(cause: io::Error) -> Error {
    Error::new(ErrorKind::Internal, format_args!("cannot start a thread: {cause}; try a lower --jobs"))
}

pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let message =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Error::new(
        ErrorKind::Internal,
        format_args!("internal error: {}", message.unwrap_or("a thread panicked")),
    )
}

/// Runs `work` on `0..count` in up to `jobs` threads, each with a state of its own, and returns the
/// results in order.
pub(crate) fn map<S, T: Send>(
    jobs: usize,
    count: usize,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize) -> T + Sync,
) -> Result<Vec<T>, Error> {
    let next = AtomicUsize::new(0);
    let run = || {
        let mut state = state();
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&index| index < count);
        indexes.map(|index| (index, work(&mut state, index))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let handles: Vec<_> =
            (0..jobs.min(count)).map(|_| builder("worker").spawn_scoped(scope, run)).collect();
        let joined: Vec<_> =
            handles.into_iter().map(|handle| handle.map_err(unstarted)?.join().map_err(panicked)).collect();
        joined.into_iter().collect::<Result<Vec<_>, _>>()
    })?
    .into_iter()
    .flatten()
    .collect::<Vec<_>>();
    results.sort_unstable_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
