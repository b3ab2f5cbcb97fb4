//! Our Parquet files, which one stage writes and another reads.

use serde::{Deserialize, Serialize};

use crate::{Clock, Event};

/// Version 1 has the columns up to `stack`, and does not state its version. Later versions only add columns.
pub const VERSION: u32 = 2;
/// The keys of the file's metadata. The warnings are a JSON list of [`StoredDiagnostic`](crate::pprof::StoredDiagnostic).
pub const VERSION_KEY: &str = "stackmill.version";
pub const SUMMARY_KEY: &str = "stackmill.summary";
pub const WARNINGS_KEY: &str = "stackmill.warnings";
/// The start of `created_by`. A program that rewrites the file may keep the metadata, but not this.
pub const WRITER: &str = "stackmill version ";

/// Numbers are plain 64-bit integers, which every reader takes alike.
///
/// A location's details would repeat in millions of stacks. So `location_ids` has the stack once more, as ids that
/// come from the locations' content, and `locations` defines each in the first row of a row group that has it. Its
/// frames share the id, and run from the outermost.
pub const SCHEMA: &str = "message sample {
    optional int64 time_ns; optional int64 pid; optional int64 tid; optional int64 cpu;
    optional int64 weight; optional int64 samples;
    optional binary comm (STRING); optional binary event (STRING); optional binary file (STRING);
    required group stack (LIST) { repeated group list { required binary element (STRING); } }
    optional int64 unix_ns;
    required group labels (MAP) {
        repeated group key_value { required binary key (STRING); required binary value (STRING); }
    }
    required group location_ids (LIST) { repeated group list { required int64 element; } }
    required group locations (LIST) {
        repeated group list {
            required group element {
                optional int64 id; optional int64 line; optional int64 file_offset; optional int64 address;
                optional binary function (STRING); optional binary linkage_name (STRING);
                optional binary file (STRING); optional binary module (STRING);
                optional binary build_id (STRING); optional binary origin (STRING);
                optional boolean inlined;
            }
        }
    }
    optional binary unit (STRING); optional binary kind (STRING); optional binary family (STRING);
    optional boolean summed; optional boolean is_interval;
}";

/// What holds for all rows, and a reader has to know before the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// In the order of their first rows.
    pub events: Vec<Event>,
    pub first_time: Option<u64>,
    pub last_time: Option<u64>,
    /// Set if one clock gives the dates of all rows.
    pub clock: Option<Clock>,
}
