//! Ruby's Marshal, turned into the JSON that stackprof would have written of the same values.

use std::io::Write;
use std::ops::Range;

use bstr::ByteSlice;

use crate::cursor::{Availability, Cursor};
use crate::json::parser::{Fault, Parsed};

/// Version 4.8, and the start of a hash.
pub const MAGIC: &[u8] = b"\x04\x08{";
const MAX_JSON: usize = 128 << 20;
const TOO_LARGE: &str = "as JSON it would be larger than 128 MiB, the limit of a Marshal dump";
const MAX_NESTING: usize = 64;
const TOO_NESTED: &str = "it is nested deeper than 64 levels, the limit of a Marshal dump";
/// The strings and symbols that later values can refer to.
const MAX_REMEMBERED: usize = 1 << 22;
const TOO_MANY: &str = "it has more than 4,194,304 strings, the limit of a Marshal dump";

pub fn is_stackprof(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
        && [":\x09mode", ":\x0dinterval"].iter().all(|key| head[..head.len().min(128)].contains_str(key))
}

/// After a fault, the JSON ends with the last value that was whole.
pub fn to_json(cursor: &mut Cursor) -> (Vec<u8>, Parsed) {
    cursor.skip(2);
    let mut converter = Converter {
        cursor,
        json: Vec::new(),
        symbols: Vec::new(),
        symbol_bytes: 0,
        strings: Vec::new(),
        objects: 0,
    };
    let outcome = converter.value(0);
    (converter.json, outcome)
}

struct Converter<'a> {
    cursor: &'a mut Cursor,
    json: Vec<u8>,
    /// Each symbol as JSON. A symbol is written out once, and later by its index.
    symbols: Vec<Vec<u8>>,
    symbol_bytes: usize,
    /// The number of each string among the objects, and its place in the JSON.
    strings: Vec<(u64, Range<usize>)>,
    objects: u64,
}

impl Converter<'_> {
    fn peek(&mut self, len: usize) -> Parsed<&[u8]> {
        if len > MAX_JSON / 8 {
            return Err(Fault::Limit(TOO_LARGE));
        }
        match self.cursor.need(len) {
            Availability::Ready => Ok(&self.cursor.rest()[..len]),
            Availability::Waiting | Availability::End => Err(Fault::Cut),
        }
    }

    fn byte(&mut self) -> Parsed<u8> {
        let byte = self.peek(1)?[0];
        self.cursor.skip(1);
        Ok(byte)
    }

    /// A number of up to eight bytes, least significant first.
    fn little_endian(&mut self, len: usize) -> Parsed<u64> {
        let value = self.peek(len)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        self.cursor.skip(len as u64);
        Ok(value)
    }

    /// The first byte is a small number itself, or says how many bytes follow.
    fn integer(&mut self) -> Parsed<i64> {
        let first = i64::from(self.byte()?.cast_signed());
        Ok(match first {
            5.. => first - 5,
            ..=-5 => first + 5,
            0.. => self.little_endian(first as usize)? as i64,
            _ => self.little_endian(-first as usize)? as i64 - (1 << (8 * -first)),
        })
    }

    fn len(&mut self) -> Parsed<usize> {
        self.integer()?.try_into().map_err(|_| Fault::Malformed)
    }

    fn string(&mut self) -> Parsed<Range<usize>> {
        let len = self.len()?;
        self.peek(len)?;
        let start = self.json.len();
        // Writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.json, &self.cursor.rest()[..len].to_str_lossy());
        self.cursor.skip(len as u64);
        Ok(start..self.json.len())
    }

    fn value(&mut self, depth: usize) -> Parsed {
        if depth > MAX_NESTING {
            return Err(Fault::Limit(TOO_NESTED));
        }
        if self.json.len() + self.symbol_bytes > MAX_JSON {
            return Err(Fault::Limit(TOO_LARGE));
        }
        if self.strings.len() + self.symbols.len() > MAX_REMEMBERED {
            return Err(Fault::Limit(TOO_MANY));
        }
        let (kind, number) = (self.byte()?, self.objects);
        self.objects += u64::from(b"\"fl[{}ouUS/cm".contains(&kind));
        match kind {
            b'0' => self.json.extend_from_slice(b"null"),
            b'T' => self.json.extend_from_slice(b"true"),
            b'F' => self.json.extend_from_slice(b"false"),
            b'i' => {
                let value = self.integer()?;
                let _ = write!(self.json, "{value}");
            }
            b'l' => {
                let (sign, words) = (if self.byte()? == b'-' { "-" } else { "" }, self.len()?);
                let value = self.little_endian(words.saturating_mul(2))?;
                let _ = write!(self.json, "{sign}{value}");
            }
            // A float is stored as its digits, and a class or a module as its name.
            b'"' | b'f' | b'c' | b'm' => {
                let place = self.string()?;
                self.strings.push((number, place));
            }
            b':' => {
                let place = self.string()?;
                self.symbol_bytes += place.len();
                self.symbols.push(self.json[place].to_vec());
            }
            b';' => {
                let index = self.len()?;
                self.json.extend_from_slice(self.symbols.get(index).ok_or(Fault::Malformed)?);
            }
            // An object that was written before. Only strings matter.
            b'@' => {
                let number = self.len()? as u64;
                match self.strings.binary_search_by_key(&number, |(own, _)| *own) {
                    Ok(index) => self.json.extend_from_within(self.strings[index].1.clone()),
                    Err(_) => self.json.extend_from_slice(b"null"),
                }
            }
            b'[' => self.array(depth)?,
            b'{' => self.hash(depth)?,
            _ => self.wrapped(kind, depth)?,
        }
        Ok(())
    }

    /// The values that bring along a class, variables or a default. The user's metadata can hold any of them.
    fn wrapped(&mut self, kind: u8, depth: usize) -> Parsed {
        match kind {
            // A string's encoding is such a variable.
            b'I' => {
                self.value(depth + 1)?;
                self.unwritten(|converter| converter.hash(depth))
            }
            b'}' => {
                self.hash(depth)?;
                self.unwritten(|converter| converter.value(depth + 1))
            }
            b'/' => {
                self.string()?;
                self.byte().map(drop)
            }
            b'C' | b'e' | b'U' | b'u' | b'o' | b'S' => {
                self.unwritten(|converter| converter.value(depth + 1))?;
                match kind {
                    b'o' | b'S' => self.hash(depth),
                    b'u' => {
                        self.unwritten(|converter| converter.string().map(drop))?;
                        self.json.extend_from_slice(b"null");
                        Ok(())
                    }
                    _ => self.value(depth + 1),
                }
            }
            _ => Err(Fault::Malformed),
        }
    }

    /// Reads something that has no place in the JSON. Its symbols are still numbered.
    fn unwritten(&mut self, read: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        let (len, strings) = (self.json.len(), self.strings.len());
        let outcome = read(self);
        self.json.truncate(len);
        self.strings.truncate(strings);
        outcome
    }

    fn array(&mut self, depth: usize) -> Parsed {
        self.json.push(b'[');
        for _ in 0..self.len()? {
            self.value(depth + 1)?;
            self.json.push(b',');
        }
        self.json.push(b']');
        Ok(())
    }

    fn hash(&mut self, depth: usize) -> Parsed {
        self.json.push(b'{');
        for _ in 0..self.len()? {
            let is_number = matches!(self.peek(1)?[0], b'i' | b'l');
            if is_number {
                self.json.push(b'"');
            }
            let (start, strings) = (self.json.len(), self.strings.len());
            self.value(depth + 1)?;
            if is_number {
                self.json.push(b'"');
            } else if self.json.get(start) != Some(&b'"') {
                self.strings.truncate(strings);
                self.json.truncate(start);
                self.json.extend_from_slice(b"\"\"");
            }
            self.json.push(b':');
            self.value(depth + 1)?;
            self.json.push(b',');
        }
        self.json.push(b'}');
        Ok(())
    }
}
