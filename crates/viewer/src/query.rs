//! The page's query: the parameters of its address.

use std::ops::Range;
use std::time::{Duration, Instant};

use regex::RegexSet;
use stackmill_aggregator::Transforms;
use stackmill_http::Request;
use stackmill_model::text::printable;
use stackmill_model::{LabelKey, Thread, Timeline, Track};

use crate::memo::MemoKey;

/// How long the patterns of one parameter may take on all names.
const MAX_MATCHING_TIME: Duration = Duration::from_secs(5);

pub(crate) struct PageQuery<'a> {
    pairs: Vec<(String, String)>,
    request: &'a Request,
}

impl<'a> PageQuery<'a> {
    pub fn of(request: &'a Request) -> Self {
        Self { pairs: form_urlencoded::parse(request.query().as_bytes()).into_owned().collect(), request }
    }

    pub fn all(&self, key: &str) -> Vec<&str> {
        self.pairs.iter().filter(|(own, _)| own == key).map(|(_, value)| &**value).collect()
    }

    pub fn last(&self, key: &str) -> Option<&str> {
        self.all(key).pop()
    }

    pub fn has(&self, key: &str) -> bool {
        self.last(key).is_some()
    }

    /// All parameters but those that are `ignored`, in an order of their own.
    pub fn without(&self, ignored: &[&str]) -> MemoKey {
        let mut pairs =
            Vec::from_iter(self.pairs.iter().filter(|(key, _)| !ignored.contains(&&**key)).cloned());
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs
    }

    /// The transforms of the command that gives the same stacks.
    pub fn transforms(&self) -> Result<Vec<Transforms>, String> {
        let set_of =
            |patterns: Vec<&str>| regex::bytes::RegexSet::new(patterns).map_err(|cause| cause.to_string());
        let mut stages = Vec::new();
        for patterns in self.all("within").into_iter().map(|pattern| vec![pattern]).chain([self.all("focus")])
        {
            stages.push(Transforms { focus: set_of(patterns)?, ..Transforms::default() });
        }
        stages.push(Transforms {
            hide: set_of(self.all("hide"))?,
            hide_std: self.has("hide-std"),
            collapse_recursion: self.has("collapse-recursion"),
            ..Transforms::default()
        });
        Ok(stages)
    }

    /// A parameter that is `FROM..TO` in nanoseconds.
    pub fn range(&self, key: &str) -> Result<Option<Range<u64>>, String> {
        let parse = |text: &str| {
            text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?))
        };
        let Some(text) = self.last(key) else { return Ok(None) };
        let range = parse(text).ok_or_else(|| format!("{key} is not FROM..TO in nanoseconds"))?;
        Ok(Some(range))
    }

    /// For each name, whether it is a function that matches; `None` without patterns. An error starts with `key`.
    pub fn matches(
        &self,
        key: &str,
        patterns: &[&str],
        timeline: &Timeline,
    ) -> Result<Option<Vec<bool>>, String> {
        if patterns.is_empty() {
            return Ok(None);
        }
        let to_message = |cause: regex::Error| {
            format!(
                "{key}: {}",
                cause.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")
            )
        };
        let patterns = RegexSet::new(patterns).map_err(to_message)?;
        let started = Instant::now();
        let mut flags = Vec::new();
        for (name, source) in timeline.stacks.names.iter().zip(&timeline.source_info) {
            if self.request.is_cancelled() || started.elapsed() > MAX_MATCHING_TIME {
                return Err(format!("{key}: the pattern takes too long"));
            }
            flags.push(name.origin.is_some() && patterns.is_match(&printable(&source.function)));
        }
        Ok(Some(flags))
    }

    /// The index among the timeline's labels of the one that a parameter names.
    pub fn label(&self, parameter: &str, timeline: &Timeline) -> Option<usize> {
        let key = self.last(parameter)?;
        timeline.label_keys.iter().position(|own| printable(own.name()) == key)
    }

    /// For each track, whether its thread passes, and it has one of the values that `where=KEY=VALUE` gives for each label.
    pub fn tracks(&self, timeline: &Timeline) -> Vec<bool> {
        let threads = self.threads(timeline);
        let conditions = self.all("where");
        let wanted_of = |key: &LabelKey| {
            let prefix = format!("{}=", printable(key.name()));
            foldhash::HashSet::from_iter(
                conditions.iter().filter_map(|condition| condition.strip_prefix(&prefix)),
            )
        };
        let wanted = Vec::from_iter(timeline.label_keys.iter().map(wanted_of));
        let passes = |track: &Track| {
            let mut labels = wanted.iter().zip(&track.values);
            threads[track.thread as usize]
                && labels.all(|(wanted, &value)| {
                    wanted.is_empty()
                        || wanted.contains(&*printable(&timeline.stacks.names[value as usize].text))
                })
        };
        timeline.tracks.iter().map(passes).collect()
    }

    /// For each thread, whether it passes as it would `--pid`, `--tid` and `--comm`.
    fn threads(&self, timeline: &Timeline) -> Vec<bool> {
        let [pids, tids, comms] =
            ["pid", "tid", "comm"].map(|key| foldhash::HashSet::from_iter(self.all(key)));
        let passes = |Thread { pid, tid, comm }: &Thread| {
            let values =
                [pid.map(|id| id.to_string()), tid.map(|id| id.to_string()), comm.as_deref().map(printable)];
            [&pids, &tids, &comms].iter().zip(values).all(|(wanted, value)| {
                wanted.is_empty() || value.is_some_and(|value| wanted.contains(&*value))
            })
        };
        timeline.threads.iter().map(passes).collect()
    }
}
