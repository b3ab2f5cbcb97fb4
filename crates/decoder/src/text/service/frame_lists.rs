//! Stacks that a structured logger writes as a list of objects, one for each frame.

use bstr::ByteSlice;

use super::node::ANONYMOUS;
use super::record::LoggedStack;
use crate::text::frame::FrameText;
use crate::text::json_value::Value;
use crate::text::search::LineSearch;

/// The key under which [`join_names`] stores a whole name.
const JOINED: &str = "";
const CLASS_KEYS: [&str; 3] = ["class", "className", "declaringClass"];
const METHOD_KEYS: [&str; 3] = ["method", "methodName", "function"];
const FUNCTION_KEYS: [&str; 7] = [JOINED, "function", "func", "functionName", "method", "methodName", "name"];
const FILE_KEYS: [&str; 4] = ["file", "filename", "fileName", "source"];
const LINE_KEYS: [&str; 4] = ["line", "lineno", "lineNumber", "line_number"];

/// Gives a frame that has its class and its method apart the name that it has in text.
pub fn join_names(frame: &mut Value<'_>) {
    let (class, method) = (frame.text_of(&CLASS_KEYS), frame.text_of(&METHOD_KEYS));
    if class.is_empty() || method.is_empty() {
        return;
    }
    // PHP says whether the call is static.
    let separator =
        Some(frame.text_of(&["type"])).filter(|sign| matches!(*sign, b"->" | b"::")).unwrap_or(b".");
    let name = [class, separator, method].concat().to_str_lossy().into_owned();
    if let Value::Object(fields) = frame {
        fields.insert(0, (JOINED.into(), Value::Text(name.into())));
    }
}

fn frame<'a>(object: &'a Value<'_>) -> Option<FrameText<'a>> {
    let line = object.number_of(&LINE_KEYS);
    let (function, file) = (object.text_of(&FUNCTION_KEYS), object.text_of(&FILE_KEYS));
    let has_position = !file.is_empty() && line.is_some();
    let frame = FrameText { file, line: line.unwrap_or(0.0) as u32, ..FrameText::named(function) };
    match function {
        b"" => has_position.then_some(FrameText { function: ANONYMOUS, ..frame }),
        _ => Some(frame),
    }
}

/// The frames of a list under this key, leaf first, if it is a stack.
pub fn frame_list<'a>(key: &[u8], items: &'a [Value<'_>]) -> Option<Vec<FrameText<'a>>> {
    let key = key.to_ascii_lowercase();
    // Python's loggers and Sentry list the root first. Other lists of that name are tables, as in a profile.
    let is_pythons = items.iter().any(|item| item.get("lineno").is_some());
    let is_stack =
        ["stack", "trace", "steparray"].iter().any(|word| key.has(word)) || is_pythons && key.has("frames");
    let has_source = |item: &Value<'_>| item.get(JOINED).is_some() || !item.text_of(&FILE_KEYS).is_empty();
    if !is_stack || !items.iter().any(has_source) {
        return None;
    }
    // A logger can put a remark in the place of frames that it leaves out.
    let mut frames = Vec::from_iter(items.iter().filter_map(frame));
    if is_pythons {
        frames.reverse();
    }
    (!frames.is_empty()).then_some(frames)
}

/// Monolog's exception, whose frames are only positions. Each then stands for its function.
pub fn monolog_trace<'a>(object: &'a Value<'_>) -> Option<LoggedStack<'a>> {
    let (class, thrown_at) = (object.get("class")?.text()?, object.get("file")?.text()?);
    let positions = std::iter::once(thrown_at).chain(object.get("trace")?.text()?.lines());
    Some(LoggedStack::error(
        class,
        positions.map(|position| FrameText::named(position).at(position)).collect(),
    ))
}
