//! The state of a live input, in words.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stackmill_model::text::printable;
use stackmill_sys::lacks_writer;
use stackmill_sys::threads::lock;

/// A busy recorder writes far more often.
const QUIET: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Waiting,
    Flowing { last_news: Instant, retention: Duration },
    Ended,
}

pub(super) struct LiveStatus {
    traces: Vec<PathBuf>,
    phase: Mutex<Phase>,
}

impl LiveStatus {
    pub fn new(traces: Vec<PathBuf>) -> Self {
        Self { traces, phase: Mutex::new(Phase::Waiting) }
    }

    pub fn set(&self, phase: Phase) {
        *lock(&self.phase) = phase;
    }

    pub fn words(&self) -> String {
        let phase = *lock(&self.phase);
        match (phase, &self.traces[..]) {
            (Phase::Waiting, [only]) if only.as_os_str() != "-" && !only.exists() => {
                format!(
                    "Waiting for {}, which does not exist yet",
                    printable(only.as_os_str().as_encoded_bytes())
                )
            }
            (Phase::Waiting, _) => "Waiting for the first samples".to_owned(),
            (Phase::Flowing { last_news, .. }, [only])
                if last_news.elapsed() > QUIET && lacks_writer(only) =>
            {
                format!("No samples for {}: no recorder has the file open", length(last_news.elapsed()))
            }
            (Phase::Flowing { last_news, .. }, _) if last_news.elapsed() > QUIET => {
                format!(
                    "No samples for {}: the program is idle, or the recorder has stopped",
                    length(last_news.elapsed())
                )
            }
            (Phase::Flowing { retention, .. }, _) => format!("Live, keeps the last {}", length(retention)),
            (Phase::Ended, _) => "The recording has ended".to_owned(),
        }
    }
}

fn length(duration: Duration) -> String {
    match duration.as_secs().max(1) {
        seconds if seconds >= 600 || seconds.is_multiple_of(60) => format!("{} min", seconds / 60),
        seconds => format!("{seconds} s"),
    }
}
