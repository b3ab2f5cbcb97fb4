//! What the page is told once: the trace, its threads and its summary.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use stackmill_model::text::printable;
use stackmill_model::{Notice, Timeline};

#[derive(Clone, Debug, Default, Serialize)]
pub struct About {
    pub title: String,
    /// The lines of the closing summary.
    #[serde(rename = "accounts")]
    pub summary_lines: Vec<String>,
    #[serde(serialize_with = "with_modules")]
    pub notices: Vec<Notice>,
    pub command: Command,
    /// While a trace is followed, how many seconds of it are kept.
    pub retention: Option<u64>,
    /// The events that the page can switch between. The first is the default.
    pub events: Vec<String>,
    /// In milliseconds since 1970.
    pub date_of_zero: Option<f64>,
    /// Set for the page of a `diff`.
    pub compared: Option<Compared>,
    /// In a file, the sources that it holds, by the function's whole name.
    pub sources: Option<BTreeMap<String, Value>>,
}

/// The page shows a module's notice beside its unnamed frames.
fn with_modules<S: Serializer>(notices: &[Notice], serializer: S) -> Result<S::Ok, S::Error> {
    let describe = |notice: &Notice| json!({ "severity": notice.severity, "message": notice.message, "module": notice.module });
    serializer.collect_seq(notices.iter().map(describe))
}

/// What `diff` has found.
#[derive(Clone, Debug, Serialize)]
pub struct Compared {
    /// The verdict, where there are runs.
    pub headline: Option<String>,
    pub lines: Vec<String>,
    /// The functions that explain the verdict, under a row of headings.
    pub causes: Vec<[String; 5]>,
    /// By name, whether its self and its total changed by more than noise.
    pub significant: BTreeMap<String, [bool; 2]>,
    /// Whether the page has all that the test needs, and so can repeat it on other stacks.
    pub can_repeat_test: bool,
    pub is_absolute: bool,
    /// Before and after.
    pub runs: [usize; 2],
}

/// The `fold` or `batch` that gives the whole of what is shown. A selection narrows it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Command {
    /// Whether the traces are folders or archives.
    pub is_batch: bool,
    pub traces: Vec<String>,
    /// Each option with its value, if it takes one.
    pub options: Vec<(String, Option<String>)>,
    /// The options of a branch that shape what the others leave.
    pub later_options: Vec<(String, Option<String>)>,
    /// The range of `--time` in nanoseconds, which is not among the options.
    pub time: (u64, Option<u64>),
}

/// Ids are text, since JavaScript's numbers cannot hold all 64 bits.
pub(crate) fn overview(timeline: &Timeline, about: &About) -> Value {
    let id = |id: Option<i64>| id.map(|id| id.to_string());
    let threads = timeline.threads.iter().map(|thread| json!({ "pid": id(thread.pid), "tid": id(thread.tid), "comm": thread.comm.as_deref().map(printable) }));
    let value = |&name: &u32| printable(&timeline.stacks.names[name as usize].text);
    let tracks = timeline.tracks.iter().map(
        |track| json!({ "thread": track.thread, "values": Vec::from_iter(track.values.iter().map(value)) }),
    );
    json!({
        "labels": Vec::from_iter(timeline.label_keys.iter().map(|key| printable(key.name()))),
        "tracks": Vec::from_iter(tracks),
        "has_standard": timeline.standard_nodes.contains(&true),
        "about": about,
        "event": printable(timeline.stacks.value_type.event.as_bytes()),
        "unit": timeline.stacks.value_type.unit,
        "threads": Vec::from_iter(threads),
        "span": timeline.span.as_ref().map(|span| [span.start, span.end]),
    })
}
