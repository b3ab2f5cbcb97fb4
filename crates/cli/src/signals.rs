//! SIGINT, SIGTERM and SIGXFSZ.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, channel};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use stackmill::Progress;

/// Makes a write past `ulimit -f` fail as on a full disk. The signal would leave unfinished files behind.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::new(AtomicBool::new(false)));
}

/// The first signal ends the run in good order, and then shows at the receiver. A second one ends it at once.
pub fn stop_on_signal(progress: Progress) -> Option<Receiver<()>> {
    // Without a handler the signals still end the run, and what it has stored stays good.
    let (mut signals, (sender, signalled)) = (Signals::new([SIGINT, SIGTERM]).ok()?, channel());
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next().inspect(|_| progress.stop());
        drop(sender);
        signals.next().map(signal_hook::low_level::emulate_default_handler)
    });
    Some(signalled)
}
