//! What signals do to a run, and to the command that it records.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, channel};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Signals, SignalsInfo};
use stackmill::Progress;
use stackmill_sys::threads;

/// Makes a write past `ulimit -f` fail as on a full disk. The signal would leave unfinished files behind.
pub fn ignore_file_size_signal() {
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::new(AtomicBool::new(false)));
}

/// Calls `register` only once the thread exists, since handlers that nobody listens to would swallow their signals.
fn listen_on_thread<S: Send + 'static>(
    register: impl FnOnce() -> io::Result<S>,
    listen: impl FnOnce(S) + Send + 'static,
) -> io::Result<()> {
    let (sender, registered) = channel();
    threads::spawn("signals", move || {
        if let Ok(signals) = registered.recv() {
            listen(signals);
        }
    })?;
    let _ = sender.send(register()?);
    Ok(())
}

/// The first signal ends the run in good order, and then disconnects the receiver. A second ends it at once.
pub fn stop_on_signal(progress: Progress) -> Option<Receiver<()>> {
    let (sender, signalled) = channel();
    let listen = move |mut signals: Signals| {
        let mut signals = signals.forever();
        if signals.next().is_some() {
            progress.stop();
        }
        drop(sender);
        if let Some(signal) = signals.next() {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    // Without a handler the signals still end the run, and what it has stored stays good.
    listen_on_thread(|| Signals::new([SIGINT, SIGTERM]), listen).ok()?;
    Some(signalled)
}

/// The signals that would end us are the command's. It gets the terminal's by itself, and the others from us.
pub fn pass_on_to_command(progress: Progress) {
    // A handler would make the command lose its own way of ignoring a signal, as under `nohup`.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let handled = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].into_iter();
    let handled = handled.filter(|signal| ignored.unwrap_or(0) >> (signal - 1) & 1 == 0);
    let listen = move |mut signals: SignalsInfo<WithRawSiginfo>| {
        for info in signals.forever() {
            let is_from_process = info.si_code <= 0;
            match progress.command_id().and_then(pid_of).zip(Signal::from_named_raw(info.si_signo)) {
                // The command has not been waited for, so its id is still its own.
                Some((command, signal)) if is_from_process => _ = kill_process(command, signal),
                Some(_) => {}
                None => progress.stop(),
            }
        }
    };
    let _ = listen_on_thread(|| SignalsInfo::new(handled), listen);
}

fn pid_of(id: u32) -> Option<Pid> {
    Pid::from_raw(id.cast_signed())
}

/// Leaves the child's status to be taken. `announce` is called unless it has exited already.
pub fn wait_for_exit(id: u32, announce: impl FnOnce()) {
    let Some(pid) = pid_of(id) else { return };
    let wait = |options| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | options);
    if matches!(wait(WaitIdOptions::NOHANG), Ok(None)) {
        announce();
        while matches!(wait(WaitIdOptions::empty()), Err(Errno::INTR)) {}
    }
}

pub fn wait_for_one() {
    if let Ok(mut signals) = Signals::new([SIGHUP, SIGINT, SIGTERM]) {
        signals.forever().next();
    }
}
