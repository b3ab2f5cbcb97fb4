//! A request of Pyroscope's `push.v1.PusherService`: one pprof profile, and the labels of its series.

use std::collections::BTreeMap;
use std::io;

use bstr::ByteSlice;
use prost::Message;
use stackmill_aggregator::Profile;
use stackmill_model::{Event, EventKind, LabelKey, LabelSet, NodeKey};
use stackmill_sink::{PPROF, Writer};

/// The first of these labels that a series has gives its `service_name`.
const SERVICE_KEYS: [&str; 3] = ["service_name", "service", "container"];
const DEFAULT_SERVICE: &str = "stackmill";

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
    #[prost(string, tag = "2")]
    id: String,
}

/// `roots` are the labels that the user has asked to tell apart.
pub(super) fn encode(profile: &Profile, labels: &LabelSet, roots: &[LabelKey]) -> io::Result<Vec<u8>> {
    let mut tree = profile.joined_location_tree();
    for key in &mut tree.keys {
        let NodeKey::Root { labels: own, .. } = key else { continue };
        // Pyroscope makes a series of each set of a sample's labels, and ids would make them without end.
        let is_kept =
            |key: &LabelKey| labels.get(key).is_none() && (!key.is_numeric() || roots.contains(key));
        let kept = own.iter().filter(|(key, _)| is_kept(key));
        *own = kept
            .map(|(key, value)| (LabelKey::named(label_name(key.name()).as_bytes()), value.clone()))
            .collect();
    }
    let mut raw_profile = Vec::new();
    if let Writer::Addresses(write) = PPROF.writer {
        write(&tree, &mut raw_profile)?;
    }
    let labels = series_labels(profile.header.events.first().map(|event| &**event), labels);
    let series = Series {
        labels: labels.into_iter().map(|(name, value)| LabelPair { name, value }).collect(),
        samples: vec![RawSample { raw_profile, id: random_uuid()? }],
    };
    Ok(PushRequest { series: vec![series] }.encode_to_vec())
}

fn series_labels(event: Option<&Event>, labels: &LabelSet) -> BTreeMap<String, String> {
    let mut series = BTreeMap::new();
    for (key, value) in labels.first_values().filter(|(_, value)| !value.text().is_empty()) {
        series.insert(label_name(key.name()), value.text().to_str_lossy().into_owned());
    }
    let service =
        SERVICE_KEYS.iter().find_map(|key| series.get(*key)).map_or(DEFAULT_SERVICE, String::as_str);
    series.insert("service_name".to_owned(), service.to_owned());
    let name = match event.and_then(|event| event.kind) {
        Some(EventKind::Cpu) => "process_cpu".to_owned(),
        Some(EventKind::Lock) => "mutex".to_owned(),
        Some(EventKind::Alloc | EventKind::Heap) => {
            // Otherwise the server takes allocations for running totals, as Go's are.
            series.insert("__delta__".to_owned(), "false".to_owned());
            "memory".to_owned()
        }
        Some(kind) => kind.name().to_owned(),
        None => label_name(event.map_or("samples", |event| &event.family).as_bytes()),
    };
    series.insert("__name__".to_owned(), name);
    series
}

/// A name that Pyroscope takes, and that is none of its own, which start with two underscores.
fn label_name(key: &[u8]) -> String {
    let name = String::from_iter(
        key.iter().map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' }),
    );
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) { name } else { format!("x{name}") }
}

fn random_uuid() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| io::Error::other(cause.to_string()))?;
    // The bits that say "version 4".
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}
