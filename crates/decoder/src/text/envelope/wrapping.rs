//! What a line's envelopes say of it.

use stackmill_model::Text;

use crate::labels;
use crate::text::stamp::Stamp;
use crate::text::syntax::number;

/// A part of what tells one stream of lines from another.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Host = 1,
    Service,
    Container,
    Pod,
    Pid,
    /// A field that keeps streams apart and is no label, such as `stderr`.
    Other,
}

#[derive(Default)]
pub(super) struct Wrapping {
    /// Each field's number, its value and a NUL. Lines with equal keys are one stream.
    pub key: Vec<u8>,
    pub stamp: Option<Stamp>,
    /// Whether the line goes on in the stream's next message.
    pub is_partial: bool,
    /// Whether escapes were undone, so that the message may be several lines.
    pub is_unescaped: bool,
    /// The indentation of the lines that continue the message.
    pub margin: usize,
    /// Whether the program itself could have written the envelope.
    pub is_doubtful: bool,
    /// The last stamp in UTC up to its second, as text and as a date. The next line's is mostly the same.
    last_second: Option<([u8; 19], i64)>,
}

/// Who wrote a stream.
#[derive(Default)]
pub(super) struct Writer {
    pub pid: Option<i64>,
    pub labels: Vec<(&'static [u8], Text)>,
}

impl Wrapping {
    #[inline]
    pub fn clear(&mut self) {
        self.key.clear();
        self.is_unescaped = false;
        self.stamp = None;
        self.is_partial = false;
        self.margin = 0;
        self.is_doubtful = false;
    }

    #[inline]
    pub fn add(&mut self, field: Field, value: &[u8]) {
        if !value.is_empty() {
            self.key.push(field as u8);
            self.key.extend_from_slice(value);
            self.key.push(0);
        }
    }

    /// As [`Stamp::at_start`], and faster for a container runtime's stamps, which have nine places and `Z`.
    #[inline]
    pub fn stamp_at_start<'a>(&mut self, text: &'a [u8]) -> Option<(Stamp, &'a [u8])> {
        let Some((second, [b'.', rest @ ..])) = text.split_first_chunk() else {
            return Stamp::at_start(text);
        };
        let Some((digits, [b'Z', rest @ ..])) = rest.split_first_chunk::<9>() else {
            return Stamp::at_start(text);
        };
        if !digits.iter().all(u8::is_ascii_digit) {
            return Stamp::at_start(text);
        }
        let fraction = digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        match self.last_second {
            Some((known, unix_ns)) if known == *second => Some((Stamp::Exact(unix_ns + fraction), rest)),
            _ => {
                let found = Stamp::at_start(text)?;
                if let (Stamp::Exact(unix_ns), after) = found
                    && after.len() == rest.len()
                {
                    self.last_second = Some((*second, unix_ns - fraction));
                }
                Some(found)
            }
        }
    }

    /// An inner envelope's date replaces an outer one's, unless it says less.
    #[inline]
    pub fn date(&mut self, stamp: Stamp) {
        if matches!(stamp, Stamp::Exact(_)) || self.stamp.is_none() {
            self.stamp = Some(stamp);
        }
    }
}

impl Writer {
    /// Where envelopes nest, the inner one's fields count.
    pub fn of(key: &[u8]) -> Self {
        let value_of =
            |field: Field| key.rsplit(|&byte| byte == 0).find_map(|part| part.strip_prefix(&[field as u8]));
        let keys = [
            (labels::HOST, Field::Host),
            (labels::SERVICE, Field::Service),
            (labels::CONTAINER, Field::Container),
            (labels::POD, Field::Pod),
        ];
        Self {
            pid: value_of(Field::Pid).and_then(number).map(u64::cast_signed),
            labels: keys
                .into_iter()
                .filter_map(|(key, field)| Some((key, value_of(field)?.into())))
                .collect(),
        }
    }
}
