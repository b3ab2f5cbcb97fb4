//! Starts threads that nobody joins.
//!
//! glibc's `pthread_detach` reads the thread's state after giving it up. If the thread ends just then,
//! its stack can be freed twice, the second time under another thread. So none may end before that.

use std::io;
use std::sync::mpsc::channel;

/// `spawn` starts a thread, scoped or not, which runs `work` once its handle has been dropped.
pub(super) fn detach<'a, Handle>(
    work: impl FnOnce() + Send + 'a,
    spawn: impl FnOnce(Box<dyn FnOnce() + Send + 'a>) -> io::Result<Handle>,
) -> io::Result<()> {
    let (gate, opened) = channel::<()>();
    drop(spawn(Box::new(move || {
        // Nothing is ever sent.
        let _ = opened.recv();
        work();
    }))?);
    drop(gate);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::thread;

    use super::*;

    struct SlowHandle<'a>(&'a Mutex<Vec<&'static str>>);

    impl Drop for SlowHandle<'_> {
        fn drop(&mut self) {
            (0..1000).for_each(|_| thread::yield_now());
            self.0.lock().unwrap().push("detached");
        }
    }

    #[test]
    fn the_work_starts_after_the_handle_is_gone() {
        let order = Mutex::new(Vec::new());
        thread::scope(|scope| {
            let spawn = |work| thread::Builder::new().spawn_scoped(scope, work).map(|_| SlowHandle(&order));
            detach(|| order.lock().unwrap().push("worked"), spawn).unwrap();
        });
        assert_eq!(*order.lock().unwrap(), ["detached", "worked"]);
    }
}
