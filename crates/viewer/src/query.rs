//! The page's query: the parameters of its address.

use std::ops::Range;
use std::time::{Duration, Instant};

use regex::RegexSet;
use stackmill_http::Request;
use stackmill_model::text::printable;
use stackmill_model::{Thread, Timeline};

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

    /// A parameter that is `FROM..TO` in nanoseconds.
    pub fn range(&self, key: &str) -> Result<Option<Range<u64>>, String> {
        let parse = |text: &str| {
            text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?))
        };
        let Some(text) = self.last(key) else { return Ok(None) };
        let range = parse(text).ok_or_else(|| format!("{key} is not FROM..TO in nanoseconds"))?;
        Ok(Some(range))
    }

    /// For each name, whether it is a function that matches; `None` without patterns.
    pub fn matches(&self, key: &str, timeline: &Timeline) -> Result<Option<Vec<bool>>, String> {
        let patterns = self.all(key);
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
        let (started, mut flags) = (Instant::now(), Vec::new());
        for (name, source) in timeline.stacks.names.iter().zip(&timeline.source_info) {
            if self.request.is_cancelled() || started.elapsed() > MAX_MATCHING_TIME {
                return Err(format!("{key}: the pattern takes too long"));
            }
            flags.push(name.origin.is_some() && patterns.is_match(&printable(&source.function)));
        }
        Ok(Some(flags))
    }

    /// For each thread, whether it passes as it would `--pid`, `--tid` and `--comm`.
    pub fn threads(&self, timeline: &Timeline) -> Vec<bool> {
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
