//! `tail` on a terminal: the hottest functions of the last window, redrawn in place.

use std::io::{self, Write};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount};
use stackmill::{Error, Pipeline, Profile, Summary};

const REDRAW: Duration = Duration::from_millis(500);
/// The lines that are not functions.
const HEADER_LINES: usize = 7;
const WAITING: &str = "\
Waiting for the first window to close.
perf writes only as its buffer fills; a small one (-m 8) shows sooner.
";

pub fn tail(pipeline: Pipeline) -> Result<Summary, Error> {
    let progress = pipeline.progress();
    let (reports, received) = sync_channel(1);
    let sink = move |profile: &Profile<'_>| {
        let (_, rows) = size();
        if !profile.is_late() {
            // The screen skips a window rather than hold up the reading.
            let _ = reports.try_send(profile.report(rows.saturating_sub(HEADER_LINES).max(1)));
        }
        Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut table = WAITING.to_owned();
            let mut shown_at = Instant::now();
            // The rate is measured since `counted_at`, when `counted_samples` had been read.
            let mut counted_at = Instant::now();
            let mut counted_samples = 0;
            let mut rate = 0;
            loop {
                let mut has_ended = false;
                match received.recv_timeout(REDRAW) {
                    Ok(report) => {
                        let (columns, _) = size();
                        let width = columns.saturating_sub(1);
                        table = format!("{report:width$}");
                        shown_at = Instant::now();
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => has_ended = true,
                }
                let samples = progress.samples_read();
                let seconds = counted_at.elapsed().as_secs_f64();
                if seconds >= 1.0 {
                    rate = ((samples - counted_samples) as f64 / seconds) as u64;
                    counted_at = Instant::now();
                    counted_samples = samples;
                }
                let [samples, rate, lost] = [samples, rate, progress.samples_lost()].map(HumanCount);
                let behind = HumanBytes(progress.bytes_behind());
                let age = shown_at.elapsed().as_secs();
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

/// The terminal's columns and rows.
fn size() -> (usize, usize) {
    terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0.into(), height.0.into()))
}

/// Cuts the text to the terminal's present size, since a line that wraps would scroll the top away.
fn draw(screen: &str) {
    let (width, height) = size();
    // Home, each line over the old one, and clear the rest: nothing flickers.
    let mut text = "\x1b[H".to_owned();
    for line in screen.lines().take(height.saturating_sub(1)) {
        text.extend(line.chars().filter(|letter| !letter.is_control()).take(width.saturating_sub(1)));
        text.push_str("\x1b[K\n");
    }
    text.push_str("\x1b[J");
    let _ = io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush());
}
