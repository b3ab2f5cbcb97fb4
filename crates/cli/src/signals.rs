//! SIGINT and SIGTERM.

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use stackmill::Progress;

/// The first signal ends the run in good order, and a second one at once.
pub fn stop_on_signal(progress: Progress) {
    // Without a handler the signals still end the run, and what it has stored stays good.
    if let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) {
        std::thread::spawn(move || {
            let mut signals = signals.forever();
            signals.next().inspect(|_| progress.stop());
            signals.next().map(signal_hook::low_level::emulate_default_handler)
        });
    }
}
