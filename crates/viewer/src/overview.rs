//! What the page is told once: the trace, its threads and its summary.

use serde::Serialize;
use serde_json::{Value, json};
use stackmill_model::text::printable;
use stackmill_model::{Notice, Timeline};

#[derive(Clone, Debug, Default, Serialize)]
pub struct About {
    pub title: String,
    /// The lines of the closing summary.
    #[serde(rename = "accounts")]
    pub summary_lines: Vec<String>,
    pub notices: Vec<Notice>,
    pub command: Command,
    /// While a trace is followed, how many seconds of it are kept.
    pub retention: Option<u64>,
}

/// The `fold` or `batch` that gives the whole of what is shown. A selection narrows it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Command {
    /// Whether the traces are folders or archives.
    pub is_batch: bool,
    pub traces: Vec<String>,
    /// Each option with its value, if it takes one.
    pub options: Vec<(String, Option<String>)>,
    /// The range of `--time` in nanoseconds, which is not among the options.
    pub time: (u64, Option<u64>),
}

/// Ids are text, since JavaScript's numbers cannot hold all 64 bits.
pub(crate) fn overview(timeline: &Timeline, about: &About) -> Value {
    let id = |id: Option<i64>| id.map(|id| id.to_string());
    let threads = timeline.threads.iter().map(|thread| json!({ "pid": id(thread.pid), "tid": id(thread.tid), "comm": thread.comm.as_deref().map(printable) }));
    json!({
        "about": about,
        "event": printable(timeline.stacks.value_type.event.as_bytes()),
        "unit": timeline.stacks.value_type.unit,
        "threads": Vec::from_iter(threads),
        "span": timeline.span.as_ref().map(|span| [span.start, span.end]),
    })
}
