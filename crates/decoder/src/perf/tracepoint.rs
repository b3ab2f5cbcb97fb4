//! The tracing data of a recording: the names and field offsets of its tracepoints.

use bstr::ByteSlice;

use crate::fields::{Endian, Fields, until_nul};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

pub struct EventFormat<'a> {
    pub id: u64,
    /// `system:event`.
    pub name: String,
    text: &'a [u8],
}

impl EventFormat<'_> {
    /// The offset of a field within a sample's raw data.
    pub fn offset_of(&self, field: &str) -> Option<usize> {
        let (_, after) = self.text.split_once_str(&format!(" {field};"))?;
        let (_, after) = after.split_once_str("offset:")?;
        after.split_once_str(";")?.0.to_str().ok()?.parse().ok()
    }
}

pub fn formats(data: &[u8]) -> Option<Vec<EventFormat<'_>>> {
    let mut fields = Fields::new(&data[data.find(MAGIC)? + MAGIC.len()..], Endian::Little);
    let _version = c_string(&mut fields)?;
    // The byte order, then the sizes of a long and of a page.
    fields.endian = if fields.take(6)?[0] == 0 { Endian::Little } else { Endian::Big };
    for _header in ["header_page", "header_event"] {
        c_string(&mut fields)?;
        blob(&mut fields)?;
    }
    for _ftrace_format in 0..fields.u32()? {
        blob(&mut fields)?;
    }
    let mut formats = Vec::new();
    for _ in 0..fields.u32()? {
        let system = c_string(&mut fields)?.to_str_lossy();
        for _ in 0..fields.u32()? {
            let text = blob(&mut fields)?;
            let value =
                |key: &str| text.lines().find_map(|line| line.strip_prefix(key.as_bytes())?.to_str().ok());
            let name = format!("{system:.255}:{}", value("name: ")?);
            formats.push(EventFormat { id: value("ID: ")?.parse().ok()?, name, text });
        }
    }
    Some(formats)
}

fn c_string<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let text = until_nul(fields.rest);
    fields.take(text.len() as u64 + 1).map(|_| text)
}

fn blob<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let len = fields.u64()?;
    fields.take(len)
}
