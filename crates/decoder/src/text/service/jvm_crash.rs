//! The report that a JVM writes when it crashes, `hs_err_pid.log`.

use super::log::{Line, Log};
use super::reader::{Languages, Reader};
use super::record::LoggedStack;
use crate::text::frame::FrameText;
use crate::text::pattern;
use crate::text::syntax::{group, without_offset};

pub const READER: Reader = Reader { read, first_bytes: b"N", last_bytes: b"", language: Languages::All };

/// `V  [libjvm.so+0xed27f4]  Unsafe_PutInt+0x124`, `j  Shop.main([Ljava/lang/String;)V+11`, `J 7 c2 Shop.sum()I (…)`.
fn frame(line: Line<'_>) -> Option<FrameText<'_>> {
    let pattern = pattern!(
        r"^(?:[CV] +\[([^\]]+?)\+0x[0-9a-f]+\] *(.*?)(?: +\(\S+:\d+\))?$|[CV] +(0x[0-9a-f]+)|[jJA] +(?:\d+%? +)?(?:c[12] +|jvmci +)?([^ (]+)\(|v +~(\S+))"
    );
    let found = pattern.captures(line.text)?;
    let function = (2..=5).map(|index| group(&found, index)).max().unwrap_or_default();
    Some(FrameText { module: group(&found, 1), ..FrameText::named(without_offset(function)) })
}

fn frames<'a>(log: &mut Log<'a>) -> Vec<FrameText<'a>> {
    std::iter::from_fn(|| log.take_if(frame)).collect()
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if !first.text.starts_with(b"Native frames: (") {
        return false;
    }
    let mut error = LoggedStack::error(b"crash", frames(log));
    // The Java frames follow once more. They are the only ones there where the native stack could not be walked.
    if log.take_if(|line| line.text.strip_prefix(b"Java frames: (")).is_some() {
        let java = frames(log);
        if java.last().is_some_and(|root| error.frames.iter().all(|frame| frame.function != root.function)) {
            error.frames.extend(java);
        }
    }
    log.add(error);
    true
}
