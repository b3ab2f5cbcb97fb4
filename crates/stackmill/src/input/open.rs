//! From a path to a decoder.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use stackmill_decoder::{Collapse, Format, PerfOptions, SERVICE_LOG, Trace, WINDOW};
use stackmill_engine::OpenTrace;
use stackmill_model::{Diagnostic, Source};
use stackmill_reader::{Archive, Input, Progress};

use crate::error::Error;
use crate::store::is_store;

/// How to stand in for another tool.
#[derive(Clone, Default)]
pub struct Imitation {
    /// The tool that is imitated, and its flags.
    pub flags: Collapse,
    /// Let the content choose the dialect.
    pub guesses: bool,
}

/// The files of a trace: itself, or those in the folder that `perf record --threads` writes.
pub(crate) fn files_of(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.as_os_str() == "-" || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if !path.join("data").is_file() {
        return Err(Error::input(
            path,
            "it is a folder, and not one that `perf record --threads` wrote; `batch` reads folders",
        ));
    }
    let entries = path.read_dir().map_err(|cause| Error::input(path, cause))?;
    let number =
        |file: PathBuf| Some((file.file_name()?.to_str()?.strip_prefix("data.")?.parse::<u32>().ok()?, file));
    let mut parts: Vec<_> = entries.flatten().filter_map(|entry| number(entry.path())).collect();
    parts.sort();
    Ok([path.join("data")].into_iter().chain(parts.into_iter().map(|(_, file)| file)).collect())
}

pub(crate) fn is_threads_folder(path: &Path) -> bool {
    let has_parts = |input: Input| Format::of(input.head()).is_some_and(|format| format.has_parts);
    ["data", "data.0"].iter().all(|name| path.join(name).is_file())
        && Input::open_narrow(&path.join("data"), &Progress::default()).is_ok_and(has_parts)
}

/// The size of all traces, unless one is a stream. Finds a missing one before any is read.
pub(crate) fn total_size(traces: &[PathBuf]) -> Result<Option<u64>, Error> {
    let mut total = Some(0);
    for trace in traces {
        if is_store(trace) {
            total = None;
            continue;
        }
        for file in files_of(trace)? {
            let metadata = (file.as_os_str() != "-").then(|| file.metadata()).transpose();
            let size = metadata.map_err(|cause| Error::input(&file, cause))?.filter(|file| file.is_file());
            total = total.zip(size).map(|(total, file)| total + file.len());
        }
    }
    Ok(total)
}

pub(crate) fn open(
    path: &Path,
    format: Option<&'static Format>,
    imitation: Option<&Imitation>,
    perf: PerfOptions,
    progress: &Progress,
) -> Result<OpenTrace, Error> {
    let first = &files_of(path)?[0];
    let mut input = Input::open(first, progress).map_err(|cause| Error::input(first, cause))?;
    if let Some(imitation) = imitation {
        return imitate(path, input, imitation);
    }
    if Archive::of(input.head()).is_some() {
        return Err(Error::input(path, "it is an archive, which `stackmill batch` reads"));
    }
    let format = recognise(&mut input, format).map_err(|cause| Error::input(first, cause))?;
    decode_folder(path, input, format, perf, progress)
}

fn imitate(path: &Path, mut input: Input, imitation: &Imitation) -> Result<OpenTrace, Error> {
    let (mut flags, mut lines_before) = (imitation.flags.clone(), 0);
    if input.head().starts_with(b"PERFILE2") {
        return Err(Error::input(
            path,
            "it is a perf.data file, not text; `stackmill fold` reads it directly",
        ));
    }
    if imitation.guesses && !input.head().is_empty() {
        let format;
        (format, lines_before) = recognise(&mut input, None).map_err(|cause| Error::input(path, cause))?;
        let unknown = || {
            Error::input(
                path,
                format_args!("inferno has no collapser for {}; `stackmill fold` reads it", format.name),
            )
        };
        flags.dialect = format.dialect.ok_or_else(unknown)?;
    }
    Ok(OpenTrace { lines_before, ..OpenTrace::new(flags.open(input.into_source()), None) })
}

/// A format, and the number of lines that were passed over in search of it.
pub(crate) type Recognised = (&'static Format, u64);

pub(crate) fn decode(
    name: &Path,
    input: Input,
    format: Recognised,
    perf: PerfOptions,
) -> Result<OpenTrace, Error> {
    decode_parts(name, input, Vec::new(), format, perf)
}

/// `input` is the first of the trace's files, and mostly the only one.
pub(crate) fn decode_folder(
    path: &Path,
    input: Input,
    format: Recognised,
    perf: PerfOptions,
    progress: &Progress,
) -> Result<OpenTrace, Error> {
    let (mut parts, mut diagnostics) = (Vec::new(), Vec::new());
    for (number, file) in files_of(path)?[1..].iter().enumerate() {
        if !file.ends_with(format!("data.{number}")) && diagnostics.is_empty() {
            diagnostics.push(Diagnostic::damage(format!("data.{number} is missing")));
        }
        match Input::open_narrow(file, progress) {
            Ok(part) => parts.push(part.into_source()),
            Err(cause) => diagnostics.push(Diagnostic::damage(format!("{}: {cause}", file.display()))),
        }
    }
    let mut opened = decode_parts(path, input, parts, format, perf)?;
    opened.diagnostics.append(&mut diagnostics);
    Ok(opened)
}

fn decode_parts(
    name: &Path,
    mut input: Input,
    parts: Vec<Box<dyn Source>>,
    (format, lines_before): Recognised,
    perf: PerfOptions,
) -> Result<OpenTrace, Error> {
    let mut diagnostics = Vec::new();
    if (format.needs_seeking)(input.head()) {
        let cut;
        (input, cut) = input.into_seekable(format.max_bytes).map_err(|cause| Error::input(name, cause))?;
        diagnostics
            .extend(cut.map(|cause| Diagnostic::damage(format!("reading failed before the end: {cause}"))));
    }
    let trace = Trace { source: input.into_source(), parts, perf, is_live: false, inherited: None };
    let decoder = (format.open)(trace).map_err(|cause| Error::input(name, cause))?;
    Ok(OpenTrace { lines_before, diagnostics, ..OpenTrace::new(decoder, Some(format)) })
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unrecognised {
    #[error("it is empty")]
    Empty,
    /// Holds what it looks like.
    #[error("its content is of no known format: {0}")]
    Unknown(String),
    #[error("{0}")]
    Unreadable(String),
}

impl Unrecognised {
    pub fn unknown(head: &[u8]) -> Self {
        Self::Unknown(super::unknown::describe(head))
    }
}

/// Finds the format. In a service's log the first stack can come late, so text is read on until one does.
pub(crate) fn recognise(
    input: &mut Input,
    chosen: Option<&'static Format>,
) -> Result<Recognised, Unrecognised> {
    if input.head().is_empty() {
        return Err(Unrecognised::Empty);
    }
    if chosen.is_none() && super::unknown::is_foreign(input.head()) {
        return Err(Unrecognised::unknown(input.head()));
    }
    let (mut lines_before, mut start): (u64, Option<Vec<u8>>) = (0, None);
    loop {
        let window = &input.head()[..input.head().len().min(WINDOW)];
        let is_binary = lines_before == 0 && window.contains(&0);
        if !is_binary && window.contains(&b'\r') && !window.contains(&b'\n') {
            return Err(Unrecognised::Unreadable(
                "its lines end in CR alone; convert them with `tr '\\r' '\\n'`".to_owned(),
            ));
        }
        let format_of = if lines_before == 0 { Format::of } else { Format::of_later_lines };
        if let Some(format) = chosen.or_else(|| format_of(window)) {
            return Ok((format, lines_before));
        }
        // The windows overlap, so that the start of a stack is in the one that shows the format.
        let step =
            window[..window.len() * 3 / 4].rfind_byte(b'\n').filter(|_| !is_binary && window.len() == WINDOW);
        let Some(newline) = step else {
            // A stack can lie at the end of a line that is longer than the window.
            if !is_binary && window.len() == WINDOW && lines_before > 0 {
                return Ok((&SERVICE_LOG, lines_before));
            }
            let len = window.len();
            let failure = (len < WINDOW).then(|| input.failure_after_head()).flatten();
            let failure =
                failure.map(|cause| cause.to_string()).or_else(|| pasting_fault(&input.head()[..len]));
            return Err(failure.map_or_else(
                || Unrecognised::unknown(start.as_deref().unwrap_or(input.head())),
                Unrecognised::Unreadable,
            ));
        };
        start.get_or_insert_with(|| window.to_vec());
        lines_before += window[..=newline].find_iter("\n").count() as u64;
        input.advance(newline + 1, WINDOW).map_err(|cause| Unrecognised::Unreadable(cause.to_string()))?;
    }
}

fn pasting_fault(text: &[u8]) -> Option<String> {
    // As it stands, the text has been tried already.
    let plain = Some(stackmill_decoder::with_plain_spaces(text)).filter(|plain| **plain != *text)?;
    let format = Format::of(&plain)?;
    Some(format!("it is {} with no-break spaces; replace them with `sed 's/\\xc2\\xa0/ /g'`", format.name))
}
