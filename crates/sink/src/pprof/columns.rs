//! The values of a pprof sample: a count of samples, and a column for each event.

use std::io;

use stackmill_model::{Counts, Event, EventKind, LabelKey, LocationTree, NodeKey, Unit, pprof};

pub(super) struct ValueColumns {
    /// Each column's name and unit.
    pub types: Vec<(String, String)>,
    /// The column of the first event. A lone event that is itself a count has no column of counts before it.
    pub first_event: usize,
}

impl ValueColumns {
    pub fn of(profile: &LocationTree) -> Self {
        let header = &profile.header;
        let count = match profile.value_type.decimals {
            0 => "count".to_owned(),
            decimals => format!("1e-{decimals}"),
        };
        if header.events.len() <= 1 && profile.value_type.unit == Unit::Samples {
            return Self { types: vec![("samples".to_owned(), count)], first_event: 0 };
        }
        let mut types = vec![("samples".to_owned(), "count".to_owned())];
        for event in &header.events {
            let is_cpu_time = event.kind == Some(EventKind::Cpu) && event.unit == Unit::Nanoseconds;
            let mut name = match header.title_of(event) {
                // Go's name for it, so that pprof merges the two.
                _ if is_cpu_time && header.events.len() == 1 => "cpu".to_owned(),
                title if title == "samples" => "events".to_owned(),
                title => title,
            };
            if types.iter().any(|(earlier, _)| *earlier == name) {
                name = format!("{name} {}", types.len());
            }
            let unit = match &event.foreign_unit {
                Some(unit) => unit.clone(),
                None if event.unit.is_time_or_bytes() => event.unit.name().to_owned(),
                None => count.clone(),
            };
            types.push((name, unit));
        }
        Self { types, first_event: 1 }
    }

    /// `event` is an index into the header's events.
    pub fn fill(&self, event: usize, counts: Counts, values: &mut Vec<i64>) {
        values.clear();
        values.resize(self.types.len(), 0);
        values[0] = counts.samples as i64;
        values[self.first_event + event] = counts.weight as i64;
    }

    /// The comments that mark a profile as ours, and that say what pprof's types cannot.
    pub fn comments(&self, profile: &LocationTree) -> io::Result<Vec<String>> {
        let events = &profile.header.events;
        let has_event_label = |key: &NodeKey| matches!(key, NodeKey::Root { labels, .. } if labels.get(&LabelKey::Event).is_some());
        let fits_version_1 = events.len() <= 1 && !profile.keys.iter().any(has_event_label);
        let mut comments =
            vec![format!("{}{}", pprof::VERSION_COMMENT, if fits_version_1 { 1 } else { pprof::VERSION })];
        if let [only] = &events[..] {
            comments.push(format!("{}{}", pprof::EVENT_COMMENT, only.family));
        }
        if profile.value_type.decimals > 0 {
            comments.push(format!("{}{}", pprof::DECIMALS_COMMENT, profile.value_type.decimals));
        }
        for event in events {
            // The halves of a hybrid CPU's event have been added up.
            let stored = Event { name: event.family.clone(), rank: 0, ..Event::clone(event) };
            comments.push(format!("{}{}", pprof::SAMPLE_TYPE_COMMENT, serde_json::to_string(&stored)?));
        }
        Ok(comments)
    }
}
