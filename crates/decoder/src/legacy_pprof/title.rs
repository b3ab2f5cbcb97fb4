//! The first line of a text profile, which tells what the rest holds.

use bstr::ByteSlice;

use super::ending::starts_memory_map;
use crate::text::pattern;
use crate::text::syntax::{group, number, words};

/// How many lines, such as a shell's prompt or the headers of HTTP, may come before the title.
pub(super) const MAX_BANNER_LINES: usize = 24;
const MAX_TITLE: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Title {
    /// A heap profile of gperftools or Go. `rate` is the mean number of bytes between two samples, or 0 without sampling.
    Heap {
        rate: u64,
        live_objects: u64,
        has_allocated: bool,
        is_go: bool,
    },
    Jemalloc {
        rate: u64,
    },
    JavaHeap,
    /// A contention profile of C++, Java or Go.
    Contention {
        is_go_mutex: bool,
    },
    /// One of Go's profiles that count stacks.
    Count {
        name: String,
        total: u64,
    },
    /// The stack of each thread. `is_first_thread` says that the title is left out, and this is the first record.
    Threads {
        is_first_thread: bool,
    },
}

impl Title {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = Some(line.trim_ascii()).filter(|line| line.len() <= MAX_TITLE)?;
        if let Some(rate) = line.strip_prefix(b"heap_v2/") {
            return Some(Self::Jemalloc { rate: number(rate)? });
        }
        if line.starts_with(b"heap profile:") {
            return Self::of_heap(line);
        }
        if let Some((name, total)) = line.split_once_str(" profile: total ") {
            // Goroutines are read with Go's other dumps.
            let is_name = !name.contains(&b' ') && name != b"goroutine";
            return is_name
                .then_some(Self::Count { name: name.to_str().ok()?.to_owned(), total: number(total)? });
        }
        let words = Vec::from_iter(words(line.strip_prefix(b"--- ")?));
        match words[..] {
            [b"heapz", _, b"---"] => Some(Self::JavaHeap),
            [b"contentionz", _, b"---"] | [b"contention:"] => Some(Self::Contention { is_go_mutex: false }),
            [b"mutex:"] => Some(Self::Contention { is_go_mutex: true }),
            [b"threadz", _, b"---"] => Some(Self::Threads { is_first_thread: false }),
            [b"Thread", _, b"(name:", .., b"stack:", b"---"] => Some(Self::Threads { is_first_thread: true }),
            _ => None,
        }
    }

    fn of_heap(line: &[u8]) -> Option<Self> {
        let found = pattern!(r"^heap profile: *(\d+): *(\d+) *\[ *(\d+): *(\d+) *\] *@ *([a-z_2]+)/?(\d*)$")
            .captures(line)?;
        let [live_objects, live_bytes, objects, bytes, rate] =
            [1, 2, 3, 4, 6].map(|index| number(group(&found, index)).unwrap_or(0));
        // A profile of only the live objects repeats them in the brackets, or has zeros there.
        let differs = objects != 0 && objects != live_objects || bytes != 0 && bytes != live_bytes;
        let (rate, has_allocated, is_go) = match group(&found, 5) {
            b"heap_v2" | b"heapz_v2" => (rate, differs, false),
            // Go states twice its rate.
            b"heap" => (rate / 2, objects != 0, true),
            b"heapprofile" => (0, objects != 0, false),
            b"growth" | b"growthz" | b"fragmentation" | b"fragmentationz" => (0, false, false),
            _ => return None,
        };
        Some(Self::Heap { rate, live_objects, has_allocated, is_go })
    }

    /// The title of a text that is a profile. A service's log can hold one too, but has other lines after it, or stacks
    /// of its own before it, which are indented.
    pub fn of(head: &[u8]) -> Option<Self> {
        let mut lines = head.lines();
        let mut has_banner = false;
        for line in lines.by_ref().take(MAX_BANNER_LINES + 1) {
            if let Some(title) = Self::parse(line) {
                let mut body: Vec<_> =
                    lines.map(<[u8]>::trim_ascii).take_while(|line| !starts_memory_map(line)).collect();
                // The last line may be cut.
                body.pop_if(|_| !head.ends_with(b"\n"));
                body.retain(|line| !line.is_empty());
                let checked = if has_banner { body.len() } else { body.len().min(2) };
                return body[..checked].iter().all(|line| title.may_be_followed_by(line)).then_some(title);
            }
            if line.first().is_some_and(u8::is_ascii_whitespace) && !line.trim_ascii().is_empty() {
                return None;
            }
            has_banner |= !line.trim_ascii().is_empty() && !line.starts_with(b"#");
        }
        None
    }

    fn may_be_followed_by(&self, line: &[u8]) -> bool {
        match self {
            Self::Threads { .. } => pattern!(r"^(---|(PC: *|creator: *)?0x|[A-Za-z ]+ = )").is_match(line),
            _ => pattern!(r"^(#|0x|[-\d:\[\] ]*@|t[\d*]+: |[a-z/ ]+= *\w+$)").is_match(line),
        }
    }
}
