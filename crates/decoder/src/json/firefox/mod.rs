//! The Firefox Profiler's two formats: the processed one, which samply and Vernier write too, and Gecko's own.

mod frames;
mod samples;
mod table;

use stackmill_model::stored::StoredThread;
use stackmill_model::{BuildId, Text};

use self::table::Table;
use super::document::{self, Document};
use super::parser::{Fault, Parsed, Parser};
use super::recognise::has_any;
use super::series::SERIES_BYTES;
use super::stack_table::StackTable;
use crate::Format;

/// The layout moves with the version, so a later one could be misread.
const LAST_PROCESSED_VERSION: u32 = 75;
const LAST_GECKO_VERSION: u32 = 36;
const MAX_NESTING: usize = 16;
const TOO_NESTED: &str = "its processes are nested deeper than the limit of 16";

pub const FORMAT: Format = document::format::<Process>("firefox", |head| {
    let paths = [
        "meta/preprocessedProfileVersion",
        "meta/stackwalk",
        "libs/*/breakpadId",
        "shared/stringArray",
        "shared/stackTable",
        "shared/frameTable",
        "threads/*/frameTable",
        "threads/*/stackTable",
        "threads/*/samples/stack",
        "threads/*/samples/schema",
        // The old developer tools put megabytes of markers before the profile.
        "profile/meta/stackwalk",
        "profile/libs/*/breakpadId",
        "markers/*/isOffMainThread",
    ];
    has_any(head, &paths)
});

#[derive(Default)]
struct Meta {
    gecko_version: u32,
    processed_version: Option<u32>,
    product: Option<Text>,
    /// Nanoseconds between samples.
    interval: Option<u64>,
    /// The date of time 0.
    start: Option<i64>,
    /// The nanoseconds in a unit of `threadCPUDelta`, unless that counts cycles.
    cpu_unit: Option<f64>,
    categories: Vec<Option<Text>>,
    /// samply sets it, and Firefox does not.
    has_one_stack_type: bool,
}

#[derive(Default)]
struct Library {
    path: Option<Text>,
    name: Option<Text>,
    build_id: Option<BuildId>,
    /// Gecko's addresses are those of the process, and these place them.
    start: u64,
    end: u64,
    offset: u64,
}

/// The tables that each thread has, or from some version on all threads together.
#[derive(Default)]
struct Tables {
    libraries: Vec<Library>,
    strings: Vec<Text>,
    stacks: Table,
    frames: Table,
    functions: Table,
    resources: Table,
    sources: Table,
}

#[derive(Default)]
struct Thread {
    name: Option<Text>,
    process_name: Option<Text>,
    pid: Option<i64>,
    tid: Option<i64>,
    stored: Option<StoredThread>,
    tables: Tables,
    samples: Table,
    js_allocations: Table,
    native_allocations: Table,
    offset: u64,
}

/// A whole profile, or one of the processes that are nested in Gecko's.
#[derive(Default)]
struct Process {
    meta: Meta,
    shared: Tables,
    threads: Vec<Thread>,
    children: Vec<Process>,
}

impl Document for Process {
    fn read(&mut self, parser: &mut Parser, _: &mut StackTable) -> Parsed {
        self.read_object(parser, 0)
    }

    fn finish(self, table: &mut StackTable) -> Result<(), String> {
        let (version, last) = match self.meta.processed_version {
            Some(version) => (version, LAST_PROCESSED_VERSION),
            None => (self.meta.gecko_version, LAST_GECKO_VERSION),
        };
        if version > last {
            return Err(format!(
                "it is a Firefox profile of version {version}, and the last that can be read is {last}"
            ));
        }
        if self.meta.processed_version.is_none() && (1..3).contains(&version) {
            return Err(format!(
                "it is a Gecko profile of version {version}, and the first that can be read is 3"
            ));
        }
        samples::add_profile(&self, table);
        Ok(())
    }
}

impl Process {
    fn read_object(&mut self, parser: &mut Parser, depth: usize) -> Parsed {
        if depth > MAX_NESTING {
            return Err(Fault::Limit(TOO_NESTED));
        }
        parser.object(|parser, key| match key {
            b"profile" => self.read_object(parser, depth + 1),
            b"meta" => parser.object(|parser, key| self.meta.read_member(parser, key)),
            b"shared" => parser.object(|parser, key| self.shared.read_member(parser, key)),
            b"libs" => self.shared.read_member(parser, key),
            b"threads" => parser.array(|parser| self.read_thread(parser, depth)),
            b"processes" => parser.array(|parser| self.read_child(parser, depth)),
            _ => parser.skip(),
        })
    }

    fn read_child(&mut self, parser: &mut Parser, depth: usize) -> Parsed {
        let mut child = Self::default();
        let outcome = child.read_object(parser, depth + 1);
        parser.budget.push(&mut self.children, child);
        outcome
    }

    fn read_thread(&mut self, parser: &mut Parser, depth: usize) -> Parsed {
        // Up to version 4, Gecko lists a child process among the threads, as JSON in a string.
        if parser.peek()? == b'"' {
            let text = parser.shared_text()?.unwrap_or_default();
            return self.read_child(&mut parser.nested(text.to_vec().into()), depth);
        }
        let mut thread = Thread { offset: parser.offset(), ..Thread::default() };
        let outcome = parser.object(|parser, key| thread.read_member(parser, key));
        parser.budget.hold(SERIES_BYTES);
        parser.budget.push(&mut self.threads, thread);
        outcome
    }
}

impl Meta {
    fn read_member(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        match key {
            b"version" => self.gecko_version = parser.integer()?.unwrap_or(0),
            b"preprocessedProfileVersion" => self.processed_version = parser.integer()?,
            b"product" => self.product = parser.shared_text()?,
            b"interval" => self.interval = parser.scaled(6)?.filter(|&interval| interval > 0),
            b"startTime" => self.start = parser.scaled(6)?.filter(|&start| start > 0),
            b"usesOnlyOneStackType" => self.has_one_stack_type = parser.boolean()? == Some(true),
            b"sampleUnits" => {
                self.cpu_unit = match text_member(parser, b"threadCPUDelta")?.as_deref().map(str::from_utf8) {
                    Some(Ok("ns")) => Some(1.0),
                    Some(Ok("µs" | "μs" | "us")) => Some(1e3),
                    _ => None,
                }
            }
            b"categories" => parser.array(|parser| {
                let name = text_member(parser, b"name")?;
                parser.budget.hold(SERIES_BYTES);
                self.categories.push(name);
                Ok(())
            })?,
            _ => parser.skip()?,
        }
        Ok(())
    }

    fn is_from(&self, product: &str) -> bool {
        self.product.as_deref() == Some(product.as_bytes())
    }
}

/// The one string that is wanted of an object.
fn text_member(parser: &mut Parser, wanted: &[u8]) -> Parsed<Option<Text>> {
    let mut text = None;
    parser.object(
        |parser, key| if key == wanted { parser.shared_text().map(|own| text = own) } else { parser.skip() },
    )?;
    Ok(text)
}

impl Tables {
    fn read_member(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        match key {
            b"libs" => parser.array(|parser| {
                let mut library = Library::default();
                parser.object(|parser, key| library.read_member(parser, key))?;
                parser.budget.hold(SERIES_BYTES);
                self.libraries.push(library);
                Ok(())
            }),
            b"stringArray" | b"stringTable" => parser.array(|parser| {
                let text = parser.shared_text()?.unwrap_or_default();
                parser.budget.push(&mut self.strings, text);
                Ok(())
            }),
            b"stackTable" => self.stacks.read(parser),
            b"frameTable" => self.frames.read(parser),
            b"funcTable" => self.functions.read(parser),
            b"resourceTable" => self.resources.read(parser),
            b"sources" => self.sources.read(parser),
            _ => parser.skip(),
        }
    }
}

impl Library {
    fn read_member(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        match key {
            b"path" => self.path = parser.shared_text()?,
            b"name" => self.name = parser.shared_text()?,
            b"codeId" => self.build_id = parser.shared_text()?.and_then(|digits| BuildId::from_hex(&digits)),
            b"start" => self.start = parser.integer()?.unwrap_or(0),
            b"end" => self.end = parser.integer()?.unwrap_or(0),
            b"offset" => self.offset = parser.integer()?.unwrap_or(0),
            _ => parser.skip()?,
        }
        Ok(())
    }
}

impl Thread {
    fn read_member(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        // samply writes `7.1` for the second process or thread that had the id 7.
        let id = |text: &[u8]| str::from_utf8(text).ok()?.split('.').next()?.parse().ok();
        match key {
            b"name" => self.name = parser.shared_text()?.filter(|name| !name.is_empty()),
            b"processName" => self.process_name = parser.shared_text()?.filter(|name| !name.is_empty()),
            b"pid" => self.pid = parser.scalar()?.and_then(id),
            b"tid" => self.tid = parser.scalar()?.and_then(id),
            b"stackmill" => self.stored = parser.flat_object()?,
            b"samples" => self.samples.read(parser)?,
            b"jsAllocations" => self.js_allocations.read(parser)?,
            b"nativeAllocations" => self.native_allocations.read(parser)?,
            _ => self.tables.read_member(parser, key)?,
        }
        Ok(())
    }
}
