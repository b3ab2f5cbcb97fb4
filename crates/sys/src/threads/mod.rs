//! The one way in which stackmill starts threads, shares out tasks and takes locks.

mod detach;
mod ordered;
mod semaphore;

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, Scope, ScopedJoinHandle};

use self::detach::detach;
pub use self::ordered::for_each_in_order;
pub use self::semaphore::{Permits, Semaphore};

/// Demangling recurses. Unused pages cost nothing, but `ulimit` counts them.
const STACK_BYTES: usize = 8 << 20;

/// Why a thread's work was not done.
#[derive(Debug)]
pub enum ThreadError {
    Unstarted(io::Error),
    /// Holds the panic's message, if that is text.
    Panicked(Option<String>),
}

impl ThreadError {
    fn of_panic(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().map(|&text| text.to_owned());
        Self::Panicked(literal.or_else(|| payload.downcast_ref::<String>().cloned()))
    }
}

fn builder(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES)
}

/// Starts a thread that is never joined.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    detach(work, |work| builder(name).spawn(work))
}

/// Starts a thread that only the end of its scope waits for.
pub fn spawn_in<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<()> {
    detach(work, |work| builder(name).spawn_scoped(scope, work))
}

/// Starts a thread whose handle has to be given to [`join`].
pub fn spawn_joinable<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, ThreadError> {
    builder(name).spawn_scoped(scope, work).map_err(ThreadError::Unstarted)
}

pub fn join<T>(handle: ScopedJoinHandle<'_, T>) -> Result<T, ThreadError> {
    handle.join().map_err(ThreadError::of_panic)
}

/// Runs `work` on a thread with room for deep recursion, which the caller's thread may lack, and waits for it.
pub fn with_large_stack<T: Send>(name: &str, work: impl FnOnce() -> T + Send) -> Result<T, ThreadError> {
    thread::scope(|scope| join(spawn_joinable(scope, name, work)?))
}

/// Runs `work` on this thread, and turns its panic into an error.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, ThreadError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(ThreadError::of_panic)
}

/// Frees something large on a thread of its own, which a command that is about to exit never waits for.
pub fn discard(value: impl Send + 'static) {
    // Without the thread, it is freed here.
    let _ = spawn("discard", move || drop(value));
}

/// Ignores poisoning, since a panic elsewhere ends the run anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ignores poisoning, as [`lock`] does.
pub fn read_lock<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

/// Ignores poisoning, as [`lock`] does.
pub fn write_lock<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a notification, and ignores poisoning as [`lock`] does.
pub fn wait<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condition.wait(guard).unwrap_or_else(PoisonError::into_inner)
}

/// Runs two pieces of work side by side, if a thread can be had. A panic in either goes on in this thread.
pub fn both<A: Send, B>(first: impl Fn() -> A + Sync, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let handle = spawn_joinable(scope, "worker", &first);
        let second = second();
        match handle {
            Ok(handle) => (handle.join().unwrap_or_else(|payload| resume_unwind(payload)), second),
            Err(_) => (first(), second),
        }
    })
}

/// Runs `work` on each item in up to `jobs` threads, this one among them, and returns the results in order.
pub fn map<I: Send, T: Send>(jobs: usize, items: Vec<I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    map_with(jobs, items, || (), |(), item| work(item))
}

/// Like [`map`], with a state for each thread. A panic in any thread goes on in this one.
pub fn map_with<S, I: Send, T: Send>(
    jobs: usize,
    items: Vec<I>,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, I) -> T + Sync,
) -> Vec<T> {
    let threads = jobs.min(items.len());
    let items: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
    let next = AtomicUsize::new(0);
    let serve = || {
        let mut state = new_state();
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index).and_then(|item| lock(item).take()) else { return results };
            results.push((index, work(&mut state, item)));
        }
    };
    let mut results = thread::scope(|scope| {
        // The other threads do the share of one that cannot be started.
        let handles: Vec<_> = (1..threads).flat_map(|_| spawn_joinable(scope, "worker", serve)).collect();
        let own = catch_unwind(AssertUnwindSafe(serve));
        let others: Vec<_> = handles.into_iter().map(ScopedJoinHandle::join).collect();
        let mut results = Vec::new();
        for part in others.into_iter().chain([own]) {
            results.extend(part.unwrap_or_else(|payload| resume_unwind(payload)));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_in_the_order_of_their_items() {
        for jobs in [1, 3, 64] {
            assert_eq!(map(jobs, (0..40).collect(), |item| item * 2), Vec::from_iter((0..80).step_by(2)));
        }
    }

    #[test]
    fn a_panic_in_any_task_keeps_its_message() {
        let result = catch(|| map(3, (0..40).collect(), |item| assert_ne!(item, 17, "planted fault")));
        assert!(
            matches!(result, Err(ThreadError::Panicked(Some(message))) if message.contains("planted fault"))
        );
    }
}
