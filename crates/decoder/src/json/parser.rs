//! Reads JSON value by value as its chunks arrive.
//!
//! serde_json needs a whole document in memory to be fast, and recurses into nested call trees. Here a value that
//! nobody wants takes no memory at any size, and all that was read before a cut stays with the caller.
//!
//! Tools disagree on types, so a value of another type than the one asked for is skipped, and reads as absent.

use bytes::Bytes;
use stackmill_model::Text;

use super::budget::{Budget, TOO_LARGE};
use super::number::Number;
use crate::cursor::{Availability, Cursor};
use crate::depth::MAX_FRAMES;
use crate::text::escapes::{MAX_ESCAPE, push_escape};

const MAX_TEXT: usize = 16 << 20;
const TEXT_TOO_LONG: &str = "a name in it is longer than the limit of 16 MiB";
/// A nested call tree takes an object and an array for each frame.
const MAX_NESTING: usize = 2 * MAX_FRAMES;
pub const TOO_NESTED: &str = "it is nested deeper than the limit of 2,097,152 levels";
/// No number is longer.
const MAX_WORD: usize = 1024;

/// Why reading stopped. The parser's offset tells where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Cut,
    Malformed,
    Limit(&'static str),
}

pub type Parsed<T = ()> = Result<T, Fault>;

#[derive(Default)]
pub struct Parser {
    chunk: Bytes,
    at: usize,
    /// The chunk's offset in the input.
    chunk_offset: u64,
    /// The cursor stands at the start of `chunk`. `None` if that is all the input.
    cursor: Option<Cursor>,
    /// Whether an object or an array has just begun, so that no comma is due.
    is_at_first: bool,
    /// The last string that had escapes, or lay in two chunks.
    unescaped: Vec<u8>,
    spare_keys: Vec<Vec<u8>>,
    pub budget: Budget,
}

impl Parser {
    pub fn new(cursor: Cursor) -> Self {
        Self { chunk_offset: cursor.offset(), cursor: Some(cursor), ..Self::default() }
    }

    pub fn of_bytes(chunk: Bytes) -> Self {
        Self { chunk, ..Self::default() }
    }

    /// A parser of other bytes, whose tables count with this one's.
    pub fn nested(&self, chunk: Bytes) -> Self {
        Self { budget: self.budget.clone(), ..Self::of_bytes(chunk) }
    }

    /// Starts over on other bytes, with the same buffers.
    pub fn restart(&mut self, chunk: Bytes) {
        self.chunk = chunk;
        self.at = 0;
    }

    pub fn offset(&self) -> u64 {
        self.chunk_offset + self.at as u64
    }

    /// Why the input ended early, if reading it failed.
    pub fn failure(&self) -> Option<String> {
        self.cursor.as_ref()?.failure()
    }

    /// Adds at least one byte to those that are unread.
    #[cold]
    fn refill(&mut self) -> Parsed {
        let cursor = self.cursor.as_mut().ok_or(Fault::Cut)?;
        cursor.skip(self.at as u64);
        let availability = cursor.need(self.chunk.len() - self.at + 1);
        let (chunk, at) = cursor.place();
        self.chunk = chunk.bytes.slice(at..);
        self.at = 0;
        self.chunk_offset = cursor.offset();
        if availability == Availability::Ready { Ok(()) } else { Err(Fault::Cut) }
    }

    /// The first byte of what comes next.
    #[inline]
    pub fn peek(&mut self) -> Parsed<u8> {
        loop {
            match self.chunk.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(&byte) => return Ok(byte),
                None => self.refill()?,
            }
        }
    }

    /// Enters the next value if it opens with `bracket`, and skips it otherwise.
    #[inline]
    pub fn enter(&mut self, bracket: u8) -> Parsed<bool> {
        if self.peek()? != bracket {
            return self.skip().map(|()| false);
        }
        self.at += 1;
        self.is_at_first = true;
        Ok(true)
    }

    /// Moves to the next member, or else past the closing bracket.
    #[inline]
    fn has_member(&mut self, closing: u8) -> Parsed<bool> {
        if self.budget.is_exceeded() {
            return Err(Fault::Limit(TOO_LARGE));
        }
        let mut next = self.peek()?;
        let is_first = std::mem::take(&mut self.is_at_first);
        if next == b',' && !is_first {
            self.at += 1;
            next = self.peek()?;
        } else if next != closing && !is_first {
            return Err(Fault::Malformed);
        }
        self.at += usize::from(next == closing);
        Ok(next != closing)
    }

    /// Whether the array that was entered has another element.
    #[inline]
    pub fn has_element(&mut self) -> Parsed<bool> {
        self.has_member(b']')
    }

    /// Whether the object that was entered has another member. If so, its value comes next.
    #[inline]
    pub fn next_key(&mut self, key: &mut Vec<u8>) -> Parsed<bool> {
        if !self.has_member(b'}')? {
            return Ok(false);
        }
        key.clear();
        key.extend_from_slice(self.text()?.ok_or(Fault::Malformed)?);
        if self.peek()? != b':' {
            return Err(Fault::Malformed);
        }
        self.at += 1;
        Ok(true)
    }

    /// Calls `member` with each key. It has to read or skip the value.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &[u8]) -> Parsed) -> Parsed {
        if self.enter(b'{')? {
            let mut key = self.spare_keys.pop().unwrap_or_default();
            while self.next_key(&mut key)? {
                member(self, &key)?;
            }
            self.spare_keys.push(key);
        }
        Ok(())
    }

    /// Calls `element` before each element. It has to read or skip that.
    #[inline]
    pub fn array(&mut self, mut element: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        if self.enter(b'[')? {
            while self.has_element()? {
                element(self)?;
            }
        }
        Ok(())
    }

    /// Appends an array's numbers to `table`, as `convert` makes them.
    #[inline]
    pub fn numbers<T>(&mut self, table: &mut Vec<T>, convert: impl Fn(Option<Number>) -> T) -> Parsed {
        self.array(|parser| {
            let value = convert(parser.number()?);
            parser.budget.push(table, value);
            Ok(())
        })
    }

    /// A number, also one in quotes.
    #[inline(always)]
    pub fn number(&mut self) -> Parsed<Option<Number>> {
        let mut digits = 0;
        for (len, &byte) in self.chunk[self.at..].iter().take(19).enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
                b',' | b']' | b'}' if len > 0 => {
                    self.at += len;
                    return Ok(Some(Number::whole(digits)));
                }
                _ => break,
            }
        }
        self.any_number()
    }

    fn any_number(&mut self) -> Parsed<Option<Number>> {
        match self.peek()? {
            b'"' => Ok(self.text()?.filter(|text| text.len() <= MAX_WORD).and_then(Number::parse)),
            b'{' | b'[' => self.skip().map(|()| None),
            _ => match self.word()? {
                // Python and Ruby write the last three, though JSON has no such words.
                b"null" | b"true" | b"false" | b"NaN" | b"Infinity" | b"-Infinity" => Ok(None),
                word => Number::parse(word).map(Some).ok_or(Fault::Malformed),
            },
        }
    }

    #[inline]
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Parsed<Option<T>> {
        self.scaled(0)
    }

    /// A number times `10^power`.
    #[inline]
    pub fn scaled<T: TryFrom<i128>>(&mut self, power: u8) -> Parsed<Option<T>> {
        Ok(self.number()?.and_then(|number| number.scaled(power)))
    }

    pub fn boolean(&mut self) -> Parsed<Option<bool>> {
        match self.peek()? {
            b't' | b'f' => Ok(Some(self.word()? == b"true")),
            _ => self.skip().map(|()| None),
        }
    }

    /// A number or a literal, as it is written.
    fn word(&mut self) -> Parsed<&[u8]> {
        let is_end = |byte: &u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'-' | b'+' | b'.');
        let len = loop {
            let rest = &self.chunk[self.at..];
            match rest.iter().take(MAX_WORD).position(is_end) {
                // A NUL has taken the place of the word's end.
                Some(len) if len == 0 || rest[len] == 0 => return Err(Fault::Malformed),
                Some(len) => break len,
                None if rest.len() >= MAX_WORD => return Err(Fault::Malformed),
                None => self.refill()?,
            }
        };
        self.at += len;
        Ok(&self.chunk[self.at - len..self.at])
    }

    /// A string, or the text of a number or of a boolean.
    pub fn scalar(&mut self) -> Parsed<Option<&[u8]>> {
        if matches!(self.peek()?, b'-' | b'0'..=b'9' | b't' | b'f') {
            self.word().map(Some)
        } else {
            self.text()
        }
    }

    /// A string that is kept.
    pub fn shared_text(&mut self) -> Parsed<Option<Text>> {
        let text = self.text()?.map(Text::from);
        self.budget.hold(text.as_ref().map_or(0, |text| text.len() + size_of::<Text>()));
        Ok(text)
    }

    /// Puts a string into a buffer, which is left empty for any other value.
    #[inline]
    pub fn text_into(&mut self, buffer: &mut Vec<u8>) -> Parsed {
        buffer.clear();
        buffer.extend_from_slice(self.text()?.unwrap_or_default());
        Ok(())
    }

    #[inline]
    pub fn text(&mut self) -> Parsed<Option<&[u8]>> {
        if self.peek()? != b'"' {
            return self.skip().map(|()| None);
        }
        self.at += 1;
        let start = self.at;
        match plain_len(&self.chunk[start..]) {
            Some(len) if self.chunk[start + len] == b'"' && len <= MAX_TEXT => {
                self.at += len + 1;
                Ok(Some(&self.chunk[start..start + len]))
            }
            _ => self.unescape().map(Some),
        }
    }

    #[cold]
    fn unescape(&mut self) -> Parsed<&[u8]> {
        self.unescaped.clear();
        loop {
            let rest = &self.chunk[self.at..];
            let len = plain_len(rest).unwrap_or(rest.len());
            if self.unescaped.len() + len > MAX_TEXT {
                return Err(Fault::Limit(TEXT_TOO_LONG));
            }
            self.unescaped.extend_from_slice(&rest[..len]);
            self.at += len;
            match rest.get(len) {
                Some(b'"') => break,
                Some(b'\\') => self.escape()?,
                Some(_) => return Err(Fault::Malformed),
                None => self.refill()?,
            }
        }
        self.at += 1;
        Ok(&self.unescaped)
    }

    /// The next `len` bytes, without passing them.
    fn ahead(&mut self, len: usize) -> Parsed<&[u8]> {
        while self.chunk.len() - self.at < len {
            self.refill()?;
        }
        Ok(&self.chunk[self.at..self.at + len])
    }

    fn escape(&mut self) -> Parsed {
        let letter = self.ahead(2)?[1];
        if letter == b'u' {
            self.ahead(6)?;
            // The input may end before the other half of a surrogate pair would.
            let _ = self.ahead(MAX_ESCAPE);
        }
        match push_escape(&self.chunk[self.at..], &mut self.unescaped) {
            Some(len) => self.at += len,
            None if letter == b'u' => return Err(Fault::Malformed),
            None => {
                // An unknown escape stays as it is, as in a Windows path that nobody escaped.
                self.unescaped.extend([b'\\', letter]);
                self.at += 2;
            }
        }
        Ok(())
    }

    /// Passes a value of any size. Of its grammar, only that brackets and quotes pair up is checked.
    pub fn skip(&mut self) -> Parsed {
        let mut depth = 0;
        loop {
            match self.peek()? {
                b'"' => self.skip_string()?,
                b'{' | b'[' if depth == MAX_NESTING => return Err(Fault::Limit(TOO_NESTED)),
                b'{' | b'[' => {
                    self.at += 1;
                    depth += 1;
                }
                b'}' | b']' if depth > 0 => {
                    self.at += 1;
                    depth -= 1;
                }
                b',' | b':' if depth > 0 => self.at += 1,
                _ => _ = self.word()?,
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Skips a value, and tells where it lies in an input of one chunk.
    pub fn span(&mut self) -> Parsed<std::ops::Range<usize>> {
        self.peek()?;
        let start = self.at;
        self.skip()?;
        Ok(start..self.at)
    }

    /// A small value of our own, as serde reads it. It is an object of strings, numbers and booleans.
    pub fn flat_object<T: serde::de::DeserializeOwned>(&mut self) -> Parsed<Option<T>> {
        let mut members = serde_json::Map::new();
        self.object(|parser, key| {
            let value = match parser.peek()? {
                b'"' => parser.shared_text()?.map(|text| String::from_utf8_lossy(&text).into()),
                b't' | b'f' => parser.boolean()?.map(Into::into),
                _ => parser.integer::<i64>()?.map(Into::into),
            };
            parser.budget.hold(key.len() + 4 * size_of::<serde_json::Value>());
            members.insert(String::from_utf8_lossy(key).into_owned(), value.unwrap_or_default());
            Ok(())
        })?;
        Ok(serde_json::from_value(members.into()).ok())
    }

    #[inline]
    fn skip_string(&mut self) -> Parsed {
        self.at += 1;
        loop {
            let rest = &self.chunk[self.at..];
            let len = plain_len(rest).unwrap_or(rest.len());
            self.at += len;
            match rest.get(len) {
                Some(b'"') => break,
                Some(b'\\') => {
                    self.ahead(2)?;
                    self.at += 2;
                }
                Some(_) => return Err(Fault::Malformed),
                None => self.refill()?,
            }
        }
        self.at += 1;
        Ok(())
    }
}

/// How many bytes of a string stand for themselves. Most strings are too short to repay a vector search.
#[inline]
fn plain_len(text: &[u8]) -> Option<usize> {
    const SHORT: usize = 16;
    let near = text.iter().take(SHORT).position(|byte| matches!(byte, b'"' | b'\\' | 0));
    near.or_else(|| Some(SHORT + memchr::memchr3(b'"', b'\\', 0, text.get(SHORT..)?)?))
}

#[cfg(test)]
mod tests;
