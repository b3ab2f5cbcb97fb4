//! From a path to a decoder.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use stackmill_decoder::{Decoder, Format, Trace, WINDOW};
use stackmill_model::Notice;
use stackmill_reader::Input;

use crate::Error;
use crate::plan::Plan;

pub(crate) struct Opened {
    pub format: &'static str,
    pub decoder: Box<dyn Decoder>,
    pub notices: Vec<Notice>,
    /// The lines that were passed over in search of the format.
    pub lines_before: u64,
}

/// The files of a trace: itself, or those in the folder that `perf record --threads` writes.
fn files_of(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.as_os_str() == "-" || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if !path.join("data").is_file() {
        return Err(Error::input(path, "it is a folder, and not one that `perf record --threads` wrote"));
    }
    let entries = path.read_dir().map_err(|cause| Error::input(path, cause))?;
    let number =
        |file: PathBuf| Some((file.file_name()?.to_str()?.strip_prefix("data.")?.parse::<u32>().ok()?, file));
    let mut parts: Vec<_> = entries.flatten().filter_map(|entry| number(entry.path())).collect();
    parts.sort();
    Ok([path.join("data")].into_iter().chain(parts.into_iter().map(|(_, file)| file)).collect())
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
    let files = files_of(path)?;
    let progress = &plan.progress.read;
    let mut input = Input::open(&files[0], progress).map_err(|cause| Error::input(&files[0], cause))?;
    if let Some(collapse) = &plan.collapse {
        return crate::collapse::open(path, input, collapse);
    }
    let (format, lines_before) =
        recognise(&mut input, plan.format).map_err(|cause| Error::input(&files[0], cause))?;
    let mut notices = Vec::new();
    if (format.needs_seeking)(input.head()) {
        let cut;
        (input, cut) = input.into_seekable().map_err(|cause| Error::input(path, cause))?;
        notices.extend(cut.map(|cause| Notice::damage(format!("reading failed before the end: {cause}"))));
    }
    let mut parts = Vec::new();
    for (number, file) in files[1..].iter().enumerate() {
        if !file.ends_with(format!("data.{number}")) && notices.is_empty() {
            notices.push(Notice::damage(format!("data.{number} is missing")));
        }
        match Input::open_narrow(file, progress) {
            Ok(part) => parts.push(part.into_source()),
            Err(cause) => notices.push(Notice::damage(format!("{}: {cause}", file.display()))),
        }
    }
    let trace = Trace {
        source: input.into_source(),
        parts,
        off_cpu: plan.config.shape.off_cpu,
        is_live: false,
        inherited: None,
    };
    let decoder = (format.open)(trace).map_err(|cause| Error::input(path, cause))?;
    Ok(Opened { format: format.name, decoder, notices, lines_before })
}

/// Finds the format. In a service's log the first stack can come late, so text is read on until
/// one does. Also returns the number of lines that were passed over.
pub(crate) fn recognise(
    input: &mut Input,
    chosen: Option<&'static Format>,
) -> Result<(&'static Format, u64), String> {
    if input.head().is_empty() {
        return Err("it is empty".to_owned());
    }
    let mut lines_before = 0;
    loop {
        let window = &input.head()[..input.head().len().min(WINDOW)];
        let is_binary = lines_before == 0 && window.contains(&0);
        if !is_binary && window.contains(&b'\r') && !window.contains(&b'\n') {
            return Err("its lines end in CR alone; convert them with `tr '\\r' '\\n'`".to_owned());
        }
        if let Some(format) = chosen.or_else(|| Format::of(window)) {
            return Ok((format, lines_before));
        }
        // The windows overlap, so that the start of a stack is in the one that shows the format.
        let step =
            window[..window.len() * 3 / 4].rfind_byte(b'\n').filter(|_| !is_binary && window.len() == WINDOW);
        let Some(newline) = step else {
            return Err(format!("its content is of no known format; the formats are {}", Format::list()));
        };
        lines_before += window[..=newline].find_iter("\n").count() as u64;
        input.advance(newline + 1, WINDOW).map_err(|cause| cause.to_string())?;
    }
}
