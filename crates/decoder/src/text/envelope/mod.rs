//! What collectors put around each line of a log. It comes off before any format sees the text.

mod batch;
mod json;
mod prefix;
mod streams;
mod wrapping;

use foldhash::HashMap;

pub use self::streams::Unwrapper;
use self::wrapping::Wrapping;
use super::pattern;
use super::plain::plain;
use super::syntax::Lines;

/// Envelopes nest no deeper.
const MAX_LAYERS: usize = 4;
const SAMPLED_LINES: usize = 100;

/// What became of a line.
enum Opened<'a> {
    /// The message, which may be several lines or part of one.
    Message(&'a [u8]),
    /// The line has no such envelope.
    Bare,
    /// The line starts as such an envelope, and is cut off or spoiled.
    Malformed,
}

/// Takes one envelope off a line, and notes what it says. The buffer is for a message that has escapes.
type Open = for<'a> fn(&'a [u8], &mut Wrapping, &'a mut Vec<u8>) -> Opened<'a>;

struct Layer {
    open: Open,
    /// Whether a program's own lines seldom look like it, so that it need not be on nearly all lines.
    is_distinct: bool,
}

/// In the order in which they are tried.
static LAYERS: [Layer; 7] = [
    Layer { open: json::docker, is_distinct: true },
    Layer { open: json::journal, is_distinct: true },
    Layer { open: prefix::cri, is_distinct: true },
    Layer { open: prefix::kubectl, is_distinct: true },
    Layer { open: prefix::syslog, is_distinct: true },
    Layer { open: prefix::compose, is_distinct: false },
    Layer { open: prefix::timestamp, is_distinct: false },
];

/// The envelopes of one log, from the outside in.
#[derive(Default)]
pub struct Envelopes {
    layers: Vec<(&'static Layer, Vec<u8>)>,
    /// Whether each line is followed by a blank one, as when CRLF was converted badly.
    is_double_spaced: bool,
    wrapping: Wrapping,
    /// The width of the last envelope, by which `journalctl` indents the further lines of a message.
    margin: usize,
    is_after_line: bool,
}

/// One line of a log, without its envelopes.
enum Unwrapped<'a> {
    Message(&'a [u8], &'a Wrapping),
    /// A line without an envelope, which belongs with the line before.
    Continuation(&'a [u8]),
    Nothing,
    Malformed,
}

fn is_double_spaced(lines: &[&[u8]]) -> bool {
    let is_blank = |line: &&[u8]| line.trim_ascii().is_empty();
    let lines = &lines[lines.iter().take_while(|line| is_blank(line)).count()..];
    lines.len() >= 6
        && lines.iter().skip(1).step_by(2).all(is_blank)
        && lines.iter().filter(|line| !is_blank(line)).nth(2).is_some()
}

impl Layer {
    /// The messages of these lines if enough of them have this envelope, and whether they show that it is one.
    fn messages(&self, lines: &[Vec<u8>], is_outermost: bool) -> Option<(Vec<Vec<u8>>, bool)> {
        let (mut wrapping, mut buffer) = (Wrapping::default(), Vec::new());
        let mut messages = Vec::new();
        let (mut unindented, mut has_sign) = (0, self.is_distinct);
        for line in lines {
            wrapping.clear();
            if let Opened::Message(message) = (self.open)(line, &mut wrapping, &mut buffer) {
                // A program does not put its own prefix before the frames of a stack.
                has_sign |= !wrapping.is_doubtful || matches!(message, [] | [b'\t', ..] | [b' ', b' ', ..]);
                messages.push(message.to_vec());
            } else if !line.starts_with(b" ") {
                unindented += 1;
            }
        }
        let has_enough = if self.is_distinct && is_outermost {
            3 * messages.len() >= unindented
        } else {
            // A banner, or a line that was cut, does not tell against it.
            4 * messages.len() >= 3 * lines.len()
        };
        (has_enough && !messages.is_empty()).then_some((messages, has_sign))
    }
}

/// The layers of these lines, and whether more lines might show another.
fn layers_of(mut lines: Vec<Vec<u8>>) -> (Vec<&'static Layer>, bool) {
    let (mut layers, mut is_in_doubt) = (Vec::new(), false);
    while layers.len() < MAX_LAYERS {
        let found = LAYERS.iter().find_map(|layer| {
            let (messages, has_sign) = layer.messages(&lines, layers.is_empty())?;
            is_in_doubt |= !has_sign;
            has_sign.then_some((layer, messages))
        });
        let Some((layer, messages)) = found else { break };
        layers.push(layer);
        lines = messages;
    }
    (layers, is_in_doubt)
}

impl Envelopes {
    pub fn of(head: &[u8]) -> Self {
        let head = plain(head);
        let mut lines = Vec::from_iter(Lines::new(&head));
        let is_double_spaced = is_double_spaced(&lines);
        lines.retain(|line| !line.trim_ascii().is_empty());
        // An odd step does not keep time with records of even length.
        let sample = || lines.iter().step_by((lines.len() / SAMPLED_LINES) | 1);
        let (mut layers, is_in_doubt) = layers_of(sample().map(|line| line.to_vec()).collect());
        if is_in_doubt {
            let indented = lines.iter().filter(|line| pattern!(r"[ |](\t|\\t|  +(at|File) )").is_match(line));
            let telling = sample().chain(indented.take(SAMPLED_LINES / 8));
            layers = layers_of(telling.map(|line| line.to_vec()).collect()).0;
        }
        let layers = layers.into_iter().map(|layer| (layer, Vec::new())).collect();
        Self { layers, is_double_spaced, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty() && !self.is_double_spaced
    }

    #[inline]
    fn unwrap<'a>(&'a mut self, line: &'a [u8]) -> Unwrapped<'a> {
        if self.is_double_spaced {
            let is_added = self.is_after_line && line.trim_ascii().is_empty();
            self.is_after_line = !is_added;
            if is_added {
                return Unwrapped::Nothing;
            }
        }
        self.wrapping.clear();
        let mut message = line;
        let (has_layers, mut is_wrapped) = (!self.layers.is_empty(), false);
        for (layer, buffer) in &mut self.layers {
            match (layer.open)(message, &mut self.wrapping, buffer) {
                Opened::Message(inner) => {
                    message = inner;
                    is_wrapped = true;
                }
                Opened::Malformed if !is_wrapped => return Unwrapped::Malformed,
                Opened::Bare | Opened::Malformed => {}
            }
        }
        if is_wrapped {
            self.margin = self.wrapping.margin;
            return Unwrapped::Message(message, &self.wrapping);
        }
        // A blank line of the program's would have an envelope.
        if line.is_empty() && has_layers {
            return Unwrapped::Nothing;
        }
        let is_indented =
            line.get(..self.margin).is_some_and(|margin| margin.iter().all(|&byte| byte == b' '));
        Unwrapped::Continuation(if is_indented { &line[self.margin..] } else { line })
    }
}

/// The text of each stream in the head of a log. Nothing if the log has no envelopes.
pub fn streams_of(head: &[u8]) -> Vec<Vec<u8>> {
    let mut envelopes = Envelopes::of(head);
    if envelopes.is_empty() {
        return Vec::new();
    }
    let mut numbers = HashMap::default();
    let mut streams: Vec<Vec<u8>> = Vec::new();
    let mut current = 0;
    for line in Lines::new(&plain(head)) {
        let (text, is_partial) = match envelopes.unwrap(line) {
            Unwrapped::Message(text, wrapping) => {
                current = *numbers.entry(wrapping.key.clone()).or_insert(streams.len());
                (text, wrapping.is_partial)
            }
            Unwrapped::Continuation(text) => (text, false),
            Unwrapped::Nothing | Unwrapped::Malformed => continue,
        };
        if current == streams.len() {
            streams.push(Vec::new());
        }
        streams[current].extend_from_slice(text);
        if !is_partial {
            streams[current].push(b'\n');
        }
    }
    streams
}
