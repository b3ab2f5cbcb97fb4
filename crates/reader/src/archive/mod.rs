//! The members of tar and zip archives, one after another, without unpacking.

mod sparse;
mod tar;
mod zip;

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use crate::tar_header::starts_with_header;
use crate::{Input, Progress};

/// Of a longer name, only the end is kept.
const MAX_NAME: usize = 4096;
/// What a member counts towards the limit of expansion besides its content, for the work it causes.
const MEMBER_COST: u64 = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    Tar,
    Zip,
}

/// Anything in an archive but a folder.
pub struct Member<'a> {
    /// The name as the archive has it, and so not to be trusted as a path.
    pub name: String,
    pub size: u64,
    pub modified: Option<SystemTime>,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    File(&'a mut dyn Read),
    /// A link or a device.
    Special,
    Unreadable(String),
}

type Visit<'a> = &'a mut dyn FnMut(Member<'_>) -> ControlFlow<()>;

impl Archive {
    pub fn of(head: &[u8]) -> Option<Self> {
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
            return Some(Self::Zip);
        }
        starts_with_header(head).then_some(Self::Tar)
    }

    /// An error says why there may be more members than were visited.
    pub fn walk(self, input: Input, progress: &Progress, visit: Visit<'_>) -> io::Result<()> {
        match self {
            Self::Tar => tar::walk(input, progress, visit),
            Self::Zip => zip::walk(input, progress, visit),
        }
    }
}

fn name_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_NAME)..]).into_owned()
}

/// Reproducible archives have 0 in place of a date.
fn from_unix_seconds(seconds: u64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).filter(|_| seconds > 0)
}
