//! `symbolize`: the inline chain at each address.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Mutex;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill::{Error, Names, Pipeline, Summary};
use stackmill_debuginfo::{Binary, Detail, LinkAddr, SourceFrame};
use stackmill_model::Diagnostic;
use stackmill_model::names::demangle;
use stackmill_model::text::counted;
use stackmill_sys::threads::{self, lock};

use super::lines::Lines;
use super::{input_error, usage_error};

/// How much input is taken at once, and so the longest line.
const BUFFER_BYTES: usize = 1 << 18;
/// The addresses that a thread takes at once. Fewer are not worth starting one.
const CHUNK_LEN: usize = 256;
const MAX_QUOTED: usize = 40;
const STDIN: &str = "standard input";

/// An address, or the start of the text that is none.
type Request = Result<LinkAddr, Vec<u8>>;
/// Demangled names, by the address and length of the mangled name's bytes.
type DemangleCache = HashMap<(usize, usize), Option<String>>;

struct Responder<'b> {
    binary: &'b Binary,
    detail: Detail,
    demangles: bool,
    as_json: bool,
    jobs: usize,
    /// The caches that no thread is using.
    idle_caches: Mutex<Vec<DemangleCache>>,
}

/// The answers to one chunk of requests.
#[derive(Default)]
struct Answers {
    text: Lines,
    /// For each request: where its answer lies in `text`, and its number of frames.
    spans: Vec<(Range<usize>, usize)>,
}

/// Prints the chain at each address; without any, at the address on each line of standard input.
pub fn symbolize(
    pipeline: Pipeline,
    addresses: &[String],
    names: &Names,
    as_json: bool,
) -> Result<Summary, Error> {
    let requests: Vec<_> = addresses.iter().map(|text| parse(text.as_bytes())).collect();
    if let Some(Err(text)) = requests.iter().find(|request| request.is_err()) {
        return Err(usage_error(format_args!("`{}` is not a hexadecimal address", text.as_bstr())));
    }
    super::run(pipeline, |query| {
        let responder = Responder {
            binary: query.binary,
            detail: Detail { inlines: !names.no_inline, lines: true, indexed: true },
            demangles: !names.no_demangle,
            as_json,
            jobs: query.jobs,
            idle_caches: Mutex::default(),
        };
        let mut summary = Summary::default();
        if requests.is_empty() {
            responder.serve_stdin(&mut summary)?;
        } else {
            responder.answer(&requests, &mut summary)?;
        }
        Ok(summary)
    })
}

/// Reads hexadecimal with or without `0x`, as addr2line does.
fn parse(text: &[u8]) -> Request {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
    let digits = text.strip_prefix(b"0x").or(text.strip_prefix(b"0X")).unwrap_or(text);
    let digits = digits.to_str().ok().filter(|digits| !digits.starts_with('+'));
    let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    address.map(LinkAddr).ok_or_else(|| text[..text.len().min(MAX_QUOTED)].to_vec())
}

impl Responder<'_> {
    /// Answers all whole lines that have arrived before it waits for more.
    fn serve_stdin(&self, summary: &mut Summary) -> Result<(), Error> {
        let mut input = io::stdin().lock();
        let mut buffer = vec![0; BUFFER_BYTES];
        // The bytes of an unfinished line, at the start of the buffer.
        let mut pending = 0;
        let mut line_number = 0;
        let mut bad_lines = 0;
        let mut first_bad_line = None;
        loop {
            let read = match input.read(&mut buffer[pending..]) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                read => read.map_err(|cause| input_error(STDIN, cause))?,
            };
            let filled = pending + read;
            if line_number == 0 && matches!(buffer[..filled], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
                return Err(input_error(STDIN, "it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`"));
            }
            let whole =
                if read == 0 { filled } else { buffer[..filled].rfind_byte(b'\n').map_or(0, |end| end + 1) };
            let mut requests = Vec::new();
            for request in buffer[..whole].lines().map(parse) {
                line_number += 1;
                if let Err(text) = &request {
                    if text.is_empty() {
                        continue;
                    }
                    bad_lines += 1;
                    first_bad_line.get_or_insert((line_number, text.clone()));
                }
                requests.push(request);
            }
            self.answer(&requests, summary)?;
            if read == 0 {
                break;
            }
            buffer.copy_within(whole..filled, 0);
            pending = filled - whole;
            // Of a line that fills the buffer, enough is kept to refuse it.
            if pending == BUFFER_BYTES {
                buffer[MAX_QUOTED] = b'?';
                pending = MAX_QUOTED + 1;
            }
        }
        if let Some((number, text)) = first_bad_line {
            let cause = format!(
                "{} without a hexadecimal address, first line {number}: `{}`",
                counted(bad_lines, "line"),
                text.as_bstr()
            );
            summary.notices.push(Diagnostic::damage(cause).in_trace(STDIN).notice());
        }
        Ok(())
    }

    /// Prints the answers in the order of the requests.
    fn answer(&self, requests: &[Request], summary: &mut Summary) -> Result<(), Error> {
        // In the order of their addresses, the threads seldom wait for each other's units.
        let mut order: Vec<_> = (0..requests.len()).collect();
        order.sort_by_key(|&index| requests[index].as_ref().ok());
        let results = threads::map(self.jobs, order.chunks(CHUNK_LEN).collect(), |chunk| {
            self.answer_chunk(chunk.iter().map(|&index| &requests[index]))
        });
        let mut texts = vec![&[][..]; requests.len()];
        for (chunk, answers) in order.chunks(CHUNK_LEN).zip(&results) {
            for (&index, (span, frames)) in chunk.iter().zip(&answers.spans) {
                texts[index] = &answers.text.bytes[span.clone()];
                summary.frames.named += *frames as u64;
                summary.frames.unnamed += u64::from(*frames == 0);
            }
        }
        for chunk in texts.chunks(CHUNK_LEN) {
            super::print(&chunk.concat())?;
        }
        Ok(())
    }

    fn answer_chunk<'r>(&self, requests: impl Iterator<Item = &'r Request>) -> Answers {
        let mut cache = lock(&self.idle_caches).pop().unwrap_or_default();
        let mut answers = Answers::default();
        for request in requests {
            let frames = match request {
                Ok(address) => self.binary.frames(*address, self.detail),
                Err(_) => Vec::new(),
            };
            let start = answers.text.bytes.len();
            if self.as_json {
                self.write_json(request, &frames, &mut cache, &mut answers.text);
            } else {
                self.write_text(request, &frames, &mut cache, &mut answers.text);
            }
            answers.spans.push((start..answers.text.bytes.len(), frames.len()));
        }
        lock(&self.idle_caches).push(cache);
        answers
    }

    fn write_text(
        &self,
        request: &Request,
        frames: &[SourceFrame<'_>],
        cache: &mut DemangleCache,
        lines: &mut Lines,
    ) {
        match request {
            Ok(address) => lines.hex(address.0).raw(": "),
            Err(text) => lines.text(text).raw(": "),
        };
        for (depth, frame) in frames.iter().enumerate() {
            if depth > 0 {
                lines.raw(" (inlined by) ");
            }
            lines.text(self.shown_name(frame.name, cache));
            if let Some(file) = &frame.file {
                lines.raw(" at ").text(file).raw(":").number(frame.line);
            }
            lines.raw("\n");
        }
        lines.raw(if frames.is_empty() { "??\n\n" } else { "\n" });
    }

    fn write_json(
        &self,
        request: &Request,
        frames: &[SourceFrame<'_>],
        cache: &mut DemangleCache,
        lines: &mut Lines,
    ) {
        match request {
            Ok(address) => lines.raw("{\"address\":\"").hex(address.0).raw("\""),
            Err(text) => lines.raw("{\"address\":null,\"input\":").string(Some(text)),
        };
        lines.raw(",\"frames\":[");
        for (depth, frame) in frames.iter().enumerate() {
            if depth > 0 {
                lines.raw(",");
            }
            lines.raw("{\"function\":").string(Some(self.shown_name(frame.name, cache)));
            lines.source("", frame.file.as_deref(), frame.line);
            lines.raw(",\"inlined\":").flag(frame.inlined).raw("}");
        }
        lines.raw("]}\n");
    }

    fn shown_name<'n>(&self, name: &'n [u8], cache: &'n mut DemangleCache) -> &'n [u8] {
        if !self.demangles {
            return name;
        }
        let demangled = cache.entry((name.as_ptr().addr(), name.len())).or_insert_with(|| demangle(name));
        demangled.as_deref().map_or(name, str::as_bytes)
    }
}
