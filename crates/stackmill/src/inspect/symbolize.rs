//! `symbolize`: the inline chain at each address.

use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Mutex;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_debuginfo::{Binary, Detail, LinkAddr, SourceFrame, demangle};
use stackmill_model::Notice;
use stackmill_model::text::counted;

use super::line::Lines;
use crate::threads::lock;
use crate::{Error, Pipeline, Summary, threads};

/// How much input is taken at once, and so the longest line.
const BUFFER_BYTES: usize = 1 << 18;
/// The addresses that a thread takes at once. Fewer are not worth starting one.
const SHARE: usize = 256;
const MAX_QUOTED: usize = 40;

/// An address, or the start of the text that is none.
type Request = Result<LinkAddr, Vec<u8>>;
/// Demangled names, by where the mangled ones lie.
type Names = HashMap<(usize, usize), Option<String>>;

struct Answerer<'b> {
    binary: &'b Binary,
    detail: Detail,
    demangles: bool,
    as_json: bool,
    jobs: usize,
    /// The caches that no thread is using.
    caches: Mutex<Vec<Names>>,
}

/// Prints the chain at each address; without any, at that on each line of standard input.
pub fn symbolize(pipeline: Pipeline, addresses: &[String], as_json: bool) -> Result<Summary, Error> {
    let requests: Vec<_> = addresses.iter().map(|text| parse(text.as_bytes())).collect();
    if let Some(Err(text)) = requests.iter().find(|request| request.is_err()) {
        return Err(Error::usage(format_args!("`{}` is not a hexadecimal address", text.as_bstr())));
    }
    let (plan, names) = (&pipeline.plan, &pipeline.plan.config.names);
    super::run(plan, |query| {
        let detail = Detail { inlines: !names.no_inline, lines: true, indexed: true };
        let (binary, demangles, caches) = (query.binary, !names.no_demangle, Mutex::default());
        let answerer = Answerer { binary, detail, demangles, as_json, jobs: plan.jobs, caches };
        let mut summary = Summary::default();
        match requests.is_empty() {
            true => answerer.serve(&mut summary)?,
            false => answerer.answer(&requests, &mut summary)?,
        }
        Ok(summary)
    })
}

/// Hexadecimal with or without `0x`, as addr2line takes it.
fn parse(text: &[u8]) -> Request {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
    let digits = text.strip_prefix(b"0x").or(text.strip_prefix(b"0X")).unwrap_or(text);
    let digits = digits.to_str().ok().filter(|digits| !digits.starts_with('+'));
    let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    address.map(LinkAddr).ok_or_else(|| text[..text.len().min(MAX_QUOTED)].to_vec())
}

impl Answerer<'_> {
    /// Answers all whole lines that have arrived before it waits for more.
    fn serve(&self, summary: &mut Summary) -> Result<(), Error> {
        let (mut buffer, mut held, mut input) = (vec![0; BUFFER_BYTES], 0, io::stdin().lock());
        let (mut number, mut faults, mut first_fault) = (0, 0, None);
        loop {
            let read = match input.read(&mut buffer[held..]) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                read => read.map_err(|cause| Error::input(Path::new("-"), cause))?,
            };
            let filled = held + read;
            if number == 0 && matches!(buffer[..filled], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
                return Err(Error::input(
                    Path::new("-"),
                    "it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`",
                ));
            }
            let whole =
                if read == 0 { filled } else { buffer[..filled].rfind_byte(b'\n').map_or(0, |end| end + 1) };
            let mut requests = Vec::new();
            for request in buffer[..whole].lines().map(parse) {
                number += 1;
                match &request {
                    Err(text) if text.is_empty() => continue,
                    Err(text) => {
                        (faults, _) = (faults + 1, first_fault.get_or_insert((number, text.clone())))
                    }
                    Ok(_) => {}
                }
                requests.push(request);
            }
            self.answer(&requests, summary)?;
            buffer.copy_within(whole..filled, 0);
            // Of a line that fills the buffer, enough is kept to refuse it.
            held = if filled - whole == BUFFER_BYTES {
                (buffer[MAX_QUOTED] = b'?', MAX_QUOTED + 1).1
            } else {
                filled - whole
            };
            if read == 0 {
                break;
            }
        }
        summary.notices.extend(first_fault.map(|(number, text)| {
            let (lines, text) = (counted(faults, "line"), text.as_bstr());
            Notice::damage(format!(
                "standard input: {lines} without a hexadecimal address, first line {number}: `{text}`"
            ))
        }));
        Ok(())
    }

    fn answer(&self, requests: &[Request], summary: &mut Summary) -> Result<(), Error> {
        // In the order of their addresses, the threads seldom wait for each other's units.
        let mut order: Vec<_> = (0..requests.len()).collect();
        order.sort_by_key(|&index| requests[index].as_ref().ok());
        let shares: Vec<_> = order.chunks(SHARE).collect();
        let caches = || lock(&self.caches);
        let work = |(): &mut (), share: usize| {
            let (mut names, mut lines) = (caches().pop().unwrap_or_default(), Lines::default());
            let ends = shares[share]
                .iter()
                .map(|&index| (self.write(&requests[index], &mut names, &mut lines), lines.0.len()));
            let ends: Vec<_> = ends.collect();
            caches().push(names);
            (lines.0, ends)
        };
        let results = match shares.len() {
            0 => return Ok(()),
            1 => vec![work(&mut (), 0)],
            count => threads::map(self.jobs, count, || (), work)?,
        };
        let mut answers = vec![&[][..]; requests.len()];
        for (share, (text, ends)) in shares.iter().zip(&results) {
            let mut start = 0;
            for (&index, &(frames, end)) in share.iter().zip(ends) {
                answers[index] = &text[std::mem::replace(&mut start, end)..end];
                summary.frames.named += frames as u64;
                summary.frames.unnamed += u64::from(frames == 0);
            }
        }
        answers.chunks(SHARE).try_for_each(|answers| super::print(&answers.concat()))
    }

    /// Writes one answer, and returns the number of its frames.
    fn write(&self, request: &Request, names: &mut Names, lines: &mut Lines) -> usize {
        let frames =
            request.as_ref().map(|&address| self.binary.frames(address, self.detail)).unwrap_or_default();
        match (request, self.as_json) {
            (Ok(address), true) => lines.raw("{\"address\":\"").hex(address.0).raw("\",\"frames\":["),
            (Err(text), true) => {
                lines.raw("{\"address\":null,\"input\":").string(Some(text)).raw(",\"frames\":[")
            }
            (Ok(address), false) => lines.hex(address.0).raw(": "),
            (Err(text), false) => lines.text(text).raw(": "),
        };
        for (depth, SourceFrame { name, file, line, inlined }) in frames.iter().enumerate() {
            let key = (name.as_ptr().addr(), name.len());
            let demangled = names.entry(key).or_insert_with(|| self.demangles.then(|| demangle(name))?);
            let name = demangled.as_deref().map_or(*name, str::as_bytes);
            if self.as_json {
                lines.raw(if depth == 0 { "{\"function\":" } else { ",{\"function\":" }).string(Some(name));
                lines.source("", file.as_deref(), *line).raw(",\"inlined\":").flag(*inlined).raw("}");
                continue;
            }
            lines.raw(if depth == 0 { "" } else { " (inlined by) " }).text(name);
            if let Some(file) = file {
                lines.raw(" at ").text(file).raw(":").number(*line);
            }
            lines.raw("\n");
        }
        lines.raw(match self.as_json {
            true => "]}\n",
            false if frames.is_empty() => "??\n\n",
            false => "\n",
        });
        frames.len()
    }
}
