//! From a path to a decoder.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use stackmill_decoder::{Decoder, Format, Trace, WINDOW};
use stackmill_model::{Diagnostic, Source};
use stackmill_reader::{Archive, Input, Progress};

use crate::Error;
use crate::plan::Plan;

pub(crate) struct Opened {
    pub format: &'static str,
    pub decoder: Box<dyn Decoder>,
    pub notices: Vec<Diagnostic>,
    /// The lines that were passed over in search of the format.
    pub lines_before: u64,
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
    let is_perf_data =
        |input: Input| Format::of(input.head()).is_some_and(|format| format.name == "perf-data");
    ["data", "data.0"].iter().all(|name| path.join(name).is_file())
        && Input::open_narrow(&path.join("data"), &Progress::default()).is_ok_and(is_perf_data)
}

/// The size of all traces, unless one is a stream. Finds a missing one before any is read.
pub(crate) fn total_size(traces: &[PathBuf]) -> Result<Option<u64>, Error> {
    let mut total = Some(0);
    for trace in traces {
        for file in files_of(trace)? {
            let metadata = (file.as_os_str() != "-").then(|| file.metadata()).transpose();
            let size = metadata.map_err(|cause| Error::input(&file, cause))?.filter(|file| file.is_file());
            total = total.zip(size).map(|(total, file)| total + file.len());
        }
    }
    Ok(total)
}

pub(crate) fn open(path: &Path, plan: &Plan) -> Result<Opened, Error> {
    let (first, progress) = (&files_of(path)?[0], &plan.progress.read);
    let mut input = Input::open(first, progress).map_err(|cause| Error::input(first, cause))?;
    if let Some(collapse) = &plan.collapse {
        return crate::collapse::open(path, input, collapse);
    }
    if Archive::of(input.head()).is_some() {
        return Err(Error::input(path, "it is an archive, which `stackmill batch` reads"));
    }
    let format = recognise(&mut input, plan.format).map_err(|cause| Error::input(first, cause))?;
    decode_folder(path, input, format, plan.config.shape.off_cpu, progress)
}

/// A format, and the number of lines that were passed over in search of it.
pub(crate) type Recognised = (&'static Format, u64);

pub(crate) fn decode(name: &Path, input: Input, format: Recognised, off_cpu: bool) -> Result<Opened, Error> {
    decode_parts(name, input, Vec::new(), format, off_cpu)
}

/// `input` is the first of the trace's files, and mostly the only one.
pub(crate) fn decode_folder(
    path: &Path,
    input: Input,
    format: Recognised,
    off_cpu: bool,
    progress: &Progress,
) -> Result<Opened, Error> {
    let (mut parts, mut notices) = (Vec::new(), Vec::new());
    for (number, file) in files_of(path)?[1..].iter().enumerate() {
        if !file.ends_with(format!("data.{number}")) && notices.is_empty() {
            notices.push(Diagnostic::damage(format!("data.{number} is missing")));
        }
        match Input::open_narrow(file, progress) {
            Ok(part) => parts.push(part.into_source()),
            Err(cause) => notices.push(Diagnostic::damage(format!("{}: {cause}", file.display()))),
        }
    }
    let mut opened = decode_parts(path, input, parts, format, off_cpu)?;
    opened.notices.append(&mut notices);
    Ok(opened)
}

fn decode_parts(
    name: &Path,
    mut input: Input,
    parts: Vec<Box<dyn Source>>,
    (format, lines_before): Recognised,
    off_cpu: bool,
) -> Result<Opened, Error> {
    let mut notices = Vec::new();
    if (format.needs_seeking)(input.head()) {
        let cut;
        (input, cut) = input.into_seekable(format.max_bytes).map_err(|cause| Error::input(name, cause))?;
        notices
            .extend(cut.map(|cause| Diagnostic::damage(format!("reading failed before the end: {cause}"))));
    }
    let trace = Trace { source: input.into_source(), parts, off_cpu, is_live: false, inherited: None };
    let decoder = (format.open)(trace).map_err(|cause| Error::input(name, cause))?;
    Ok(Opened { format: format.name, decoder, notices, lines_before })
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unrecognised {
    #[error("it is empty")]
    Empty,
    #[error("its content is of no known format; the formats are {}", Format::list())]
    Unknown,
    #[error("{0}")]
    Unreadable(String),
}

/// Finds the format. In a service's log the first stack can come late, so text is read on until one does.
pub(crate) fn recognise(
    input: &mut Input,
    chosen: Option<&'static Format>,
) -> Result<Recognised, Unrecognised> {
    if input.head().is_empty() {
        return Err(Unrecognised::Empty);
    }
    let mut lines_before = 0;
    loop {
        let window = &input.head()[..input.head().len().min(WINDOW)];
        let is_binary = lines_before == 0 && window.contains(&0);
        if !is_binary && window.contains(&b'\r') && !window.contains(&b'\n') {
            return Err(Unrecognised::Unreadable(
                "its lines end in CR alone; convert them with `tr '\\r' '\\n'`".to_owned(),
            ));
        }
        if let Some(format) = chosen.or_else(|| Format::of(window)) {
            return Ok((format, lines_before));
        }
        // The windows overlap, so that the start of a stack is in the one that shows the format.
        let step =
            window[..window.len() * 3 / 4].rfind_byte(b'\n').filter(|_| !is_binary && window.len() == WINDOW);
        let Some(newline) = step else {
            let len = window.len();
            let failure = (len < WINDOW).then(|| input.failure_after_head()).flatten();
            let failure =
                failure.map(|cause| cause.to_string()).or_else(|| pasting_fault(&input.head()[..len]));
            return Err(failure.map_or(Unrecognised::Unknown, Unrecognised::Unreadable));
        };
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
