//! pprof's wire format, which one stage writes and another reads, and our conventions on top of it.
//!
//! A profile of ours says so in a comment. Its other comments keep what pprof has no field for.

use bstr::ByteSlice;
use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::{Diagnostic, Origin};

/// The start of the comment that marks a profile as ours. The version follows.
pub const VERSION_COMMENT: &str = "stackmill profile version ";
/// Version 1 holds one type of value, and tells events apart by the label `event`. Version 2 gives each event a
/// type of its own. A profile is marked with the lowest version that reads it rightly.
pub const VERSION: u32 = 2;
/// The event's own name, where pprof's convention is `cpu`.
pub const EVENT_COMMENT: &str = "event: ";
/// Weights are in units of `10^-decimals`.
pub const DECIMALS_COMMENT: &str = "decimals: ";

/// An [`Event`](crate::Event) as JSON, once for each. `go tool pprof` hides the comments that start with `#`.
pub const SAMPLE_TYPE_COMMENT: &str = "#sample type: ";
/// The whole comment of a profile whose time was not recorded.
pub const ESTIMATED_TIME_COMMENT: &str = "#time: estimated";
/// A diagnostic for people to read.
pub const WARNING_COMMENT: &str = "warning: ";
/// A [`StoredDiagnostic`] as JSON.
pub const DIAGNOSTIC_COMMENT: &str = "#diagnostic: ";

/// A release that does not know the kind of a diagnostic still has its message.
#[derive(Serialize, Deserialize)]
pub struct StoredDiagnostic<D = Diagnostic> {
    pub message: String,
    pub diagnostic: D,
}

impl StoredDiagnostic<serde_json::Value> {
    /// The diagnostic as a reader of the stored profile tells it.
    pub fn inherited(self) -> Diagnostic {
        let known = serde_json::from_value(self.diagnostic).ok();
        Diagnostic::Inherited {
            inner: Box::new(known.unwrap_or(Diagnostic::Worded { message: self.message })),
        }
    }
}

/// The ids of the locations whose kind of code does not follow from their module and address.
pub const ORIGIN_COMMENTS: [(Origin, &str); 3] =
    [(Origin::User, "user code: "), (Origin::Kernel, "kernel code: "), (Origin::Jit, "jit code: ")];

/// A module has another address in each process, so our mappings get synthetic addresses from here on.
/// A mapping that starts at 0 holds addresses that have no offset in any file.
pub const SYNTHETIC_START: u64 = 1 << 56;
pub const SYNTHETIC_SIZE: u64 = 1 << 36;

/// Protobuf strings are UTF-8. A byte that is not is stored as this private-use code plus its value.
const RAW_BYTE: u32 = 0x10_ff00;

pub fn encode_text(text: &[u8]) -> Bytes {
    let stand_in = |&byte: &u8| char::from_u32(RAW_BYTE + u32::from(byte));
    let mut encoded = String::with_capacity(text.len());
    for (start, end, character) in text.char_indices() {
        let bytes = &text[start..end];
        // A character that is itself a stand-in would come back as one byte, so it goes as bytes too.
        if str::from_utf8(bytes).is_ok() && u32::from(character) < RAW_BYTE + 0x80 {
            encoded.push(character);
        } else {
            encoded.extend(bytes.iter().filter_map(stand_in));
        }
    }
    encoded.into()
}

pub fn decode_text(text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(text.len());
    for (start, end, character) in text.char_indices() {
        match u32::from(character).checked_sub(RAW_BYTE) {
            Some(byte @ 0x80..) => decoded.push(byte as u8),
            _ => decoded.extend_from_slice(&text[start..end]),
        }
    }
    decoded
}

/// A profile message. Names are indexes into `strings`. Samples stay encoded, so that they can be handled in
/// runs.
#[derive(Clone, PartialEq, Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<SampleType>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub samples: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub strings: Vec<Bytes>,
    #[prost(int64, tag = "9")]
    pub time_nanos: i64,
    #[prost(int64, tag = "10")]
    pub duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<SampleType>,
    #[prost(uint64, repeated, tag = "13")]
    pub comments: Vec<u64>,
    #[prost(uint64, tag = "14")]
    pub default_sample_type: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct SampleType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    /// Leaf first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Label {
    #[prost(uint64, tag = "1")]
    pub key: u64,
    #[prost(uint64, tag = "2")]
    pub text: u64,
    #[prost(int64, tag = "3")]
    pub number: i64,
    #[prost(uint64, tag = "4")]
    pub unit: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(uint64, tag = "5")]
    pub path: u64,
    #[prost(uint64, tag = "6")]
    pub build_id: u64,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_files: bool,
    #[prost(bool, tag = "9")]
    pub has_lines: bool,
    #[prost(bool, tag = "10")]
    pub has_inline_frames: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function: u64,
    #[prost(int64, tag = "2")]
    pub line: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
    #[prost(uint64, tag = "3")]
    pub system_name: u64,
    #[prost(uint64, tag = "4")]
    pub file: u64,
}
