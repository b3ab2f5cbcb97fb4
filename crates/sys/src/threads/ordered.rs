//! Numbered tasks that run in parallel, and whose results are used in order.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex};
use std::thread;

use super::{lock, spawn_in, wait};

/// How many results may wait for an earlier one, besides two for each thread.
const MAX_WAITING: usize = 32;

struct State<T> {
    started: usize,
    used: usize,
    waiting: BTreeMap<usize, T>,
    is_stopped: bool,
}

/// Releases the other threads if this one panics.
struct StopOnPanic<'a, T>(&'a Mutex<State<T>>, &'a Condvar);

impl<T> Drop for StopOnPanic<'_, T> {
    fn drop(&mut self) {
        lock(self.0).is_stopped |= thread::panicking();
        self.1.notify_all();
    }
}

/// Runs `work` on `0..count` in up to `jobs` threads, this one among them. A slow `consume` holds
/// the work back, so few results exist at a time.
pub fn for_each_in_order<T: Send>(
    jobs: usize,
    count: usize,
    work: impl Fn(usize) -> T + Sync,
    consume: impl FnMut(T) -> ControlFlow<()> + Send,
) {
    let shared = Mutex::new(State { started: 0, used: 0, waiting: BTreeMap::new(), is_stopped: false });
    let has_room = Condvar::new();
    let consume = Mutex::new(consume);
    let serve = || {
        let _guard = StopOnPanic(&shared, &has_room);
        let mut state = lock(&shared);
        while !state.is_stopped && state.started < count {
            if state.started - state.used >= MAX_WAITING + 2 * jobs {
                state = wait(&has_room, state);
                continue;
            }
            let index = state.started;
            state.started += 1;
            drop(state);
            let result = work(index);
            state = lock(&shared);
            state.waiting.insert(index, result);
            // `used` moves only after `consume`, so no other thread finds its turn meanwhile.
            while let (turn, false) = (state.used, state.is_stopped)
                && let Some(result) = state.waiting.remove(&turn)
            {
                drop(state);
                let flow = lock(&consume)(result);
                state = lock(&shared);
                state.used += 1;
                state.is_stopped |= flow.is_break();
                has_room.notify_all();
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..jobs.min(count) {
            // Without the thread, the others do its share.
            let _ = spawn_in(scope, "worker", serve);
        }
        serve();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_until_the_consumer_stops() {
        for jobs in [1, 2, 7] {
            let mut seen = Vec::new();
            let work = |index: usize| {
                (0..index % 5).for_each(|_| thread::yield_now());
                index
            };
            for_each_in_order(jobs, 5000, work, |index| {
                seen.push(index);
                if index == 999 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            assert_eq!(seen, Vec::from_iter(0..1000));
        }
    }

    #[test]
    fn a_panic_ends_all_threads() {
        let work = |index| assert_ne!(index, 3);
        assert!(
            std::panic::catch_unwind(|| for_each_in_order(4, 5000, work, ControlFlow::Continue)).is_err()
        );
    }
}
