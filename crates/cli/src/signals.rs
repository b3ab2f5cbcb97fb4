//! SIGINT, SIGTERM and SIGXFSZ.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, channel};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use stackmill::Progress;

/// Makes a write past `ulimit -f` fail as on a full disk. The signal would leave unfinished files behind.
pub fn ignore_file_size_signal() {
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::new(AtomicBool::new(false)));
}

/// The first signal ends the run in good order, and then disconnects the receiver. A second ends it at once.
pub fn stop_on_signal(progress: Progress) -> Option<Receiver<()>> {
    // Without a handler the signals still end the run, and what it has stored stays good.
    let mut signals = Signals::new([SIGINT, SIGTERM]).ok()?;
    let (sender, signalled) = channel();
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        if signals.next().is_some() {
            progress.stop();
        }
        drop(sender);
        if let Some(signal) = signals.next() {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Some(signalled)
}
