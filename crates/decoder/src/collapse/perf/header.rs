//! A sample's first line as inferno reads it: by its first number and its colons.

use bstr::ByteSlice;

use crate::text::syntax::number;

pub struct Header<'a> {
    pub comm: &'a [u8],
    pub pid: &'a [u8],
    pub tid: &'a [u8],
    /// Up to its first colon. `None` if the line has no colon after the id.
    pub event: Option<&'a [u8]>,
    pub period: Option<u64>,
    /// Whatever follows the event, which is taken for the sample's only frame.
    pub payload: &'a [u8],
}

impl<'a> Header<'a> {
    #[inline]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut start = 0;
        let mut is_id = false;
        let end = line.iter().enumerate().position(|(at, &byte)| {
            let is_found = byte == b' ' && is_id && at > start;
            if byte != b' ' {
                is_id &= byte.is_ascii_digit() || byte == b'/';
            } else if !is_found {
                start = at + 1;
                is_id = true;
            }
            is_found
        })?;
        let ids = &line[start..end];
        let (pid, tid) =
            ids.rfind_byte(b'/').map_or((&b"?"[..], ids), |slash| (&ids[..slash], &ids[slash + 1..]));
        let mut header =
            Self { comm: line[..start].trim_ascii(), pid, tid, event: None, period: None, payload: b"" };
        let mut by_colons = line[end..].splitn(3, |&byte| byte == b':').skip(1);
        if let Some(event_fields) = by_colons.next() {
            let mut words = event_fields.rsplit(|&byte| byte == b' ');
            header.event = words.next();
            header.period = words.next().and_then(number);
        }
        if let Some(rest) = by_colons.next() {
            header.payload =
                rest[rest.iter().position(|byte| b": ".contains(byte)).map_or(0, |at| at + 1)..].trim_ascii();
        }
        Some(header)
    }
}
