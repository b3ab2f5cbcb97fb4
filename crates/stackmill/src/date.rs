//! Dates as nanoseconds since 1970, and their other forms.

use std::time::{Duration, SystemTime};

pub(crate) fn unix_ns(time: SystemTime) -> i64 {
    let nanoseconds = |elapsed: Duration| i64::try_from(elapsed.as_nanos()).unwrap_or(i64::MAX);
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => nanoseconds(after),
        Err(before) => -nanoseconds(before.duration()),
    }
}

pub(crate) fn system_time(unix_ns: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(unix_ns.max(0) as u64)
}

pub(crate) fn rfc_3339(unix_ns: i64) -> String {
    jiff::Timestamp::from_nanosecond(unix_ns.into()).unwrap_or_default().to_string()
}
