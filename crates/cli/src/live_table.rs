//! `tail` on a terminal: the hottest functions of the last window, redrawn in place.

use std::io::{self, Write};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount};
use stackmill::{Error, Pipeline, Profile, Summary};

const REDRAW: Duration = Duration::from_millis(500);
/// The lines that are not functions.
const CHROME: usize = 7;
const WAITING: &str = "\
Waiting for the first window to close.
perf writes only as its buffer fills; a small one (-m 8) shows sooner.
";

pub fn tail(pipeline: Pipeline) -> Result<Summary, Error> {
    let (progress, (reports, received)) = (pipeline.progress(), sync_channel(1));
    let sink = move |profile: &Profile<'_>| {
        let rows = terminal_size::terminal_size().map_or(24, |(_, height)| usize::from(height.0));
        if !profile.is_late() {
            // The screen skips a window rather than hold up the reading.
            let _ = reports.try_send(profile.report(rows.saturating_sub(CHROME).max(1)));
        }
        Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(move || {
            let (mut table, mut shown_at) = (WAITING.to_owned(), Instant::now());
            let (mut counted, mut rate) = ((Instant::now(), 0), 0);
            loop {
                let mut has_ended = false;
                match received.recv_timeout(REDRAW) {
                    Ok(report) => (table, shown_at) = (report.to_string(), Instant::now()),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => has_ended = true,
                }
                let (samples, seconds) = (progress.samples_read(), counted.0.elapsed().as_secs_f64());
                if seconds >= 1.0 {
                    (rate, counted) =
                        (((samples - counted.1) as f64 / seconds) as u64, (Instant::now(), samples));
                }
                let [samples, rate, lost] = [samples, rate, progress.samples_lost()].map(HumanCount);
                let (behind, age) = (HumanBytes(progress.bytes_behind()), shown_at.elapsed().as_secs());
                let screen = format!(
                    "{samples} samples, {rate}/s, {lost} lost; lag {behind}, table {age} s old\n{table}"
                );
                draw(&screen);
                if has_ended {
                    return;
                }
            }
        });
        pipeline.sink(sink).tail()
    })
}

/// Cuts the text to the terminal's present size, since a line that wraps would scroll the top away.
fn draw(screen: &str) {
    let (width, height) =
        terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0, height.0));
    // Home, each line over the old one, and clear the rest: nothing flickers.
    let mut text = "\x1b[H".to_owned();
    for line in screen.lines().take(usize::from(height).saturating_sub(1)) {
        text.extend(
            line.chars().filter(|letter| !letter.is_control()).take(usize::from(width).saturating_sub(1)),
        );
        text.push_str("\x1b[K\n");
    }
    text.push_str("\x1b[J");
    let _ = io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush());
}
