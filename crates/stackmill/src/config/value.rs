//! The types that options have: how each is read from text, and how it is stored as JSON.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::{Value, json};
use stackmill_filter::{TimeRange, parse_nanoseconds};

/// How many values an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Flag,
    One,
    Many,
}

/// What a value is, as far as a command line or a pipeline file has to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Text,
    Path,
    /// A pipeline file may write it without quotes.
    Number,
}

/// The type of a field that holds an option.
pub(super) trait Field {
    const ARITY: Arity;
    const KIND: ValueKind;

    /// Takes one value. A flag's is not looked at.
    fn set(&mut self, text: &OsStr) -> Result<(), String>;

    /// Checkpoints and batch states store this form.
    fn to_json(&self) -> Value;
}

/// The type of one value.
pub(super) trait OptionValue: Sized {
    const KIND: ValueKind = ValueKind::Text;

    fn parse(text: &OsStr) -> Result<Self, String>;

    fn to_json(&self) -> Value;
}

impl Field for bool {
    const ARITY: Arity = Arity::Flag;
    const KIND: ValueKind = ValueKind::Text;

    fn set(&mut self, _: &OsStr) -> Result<(), String> {
        *self = true;
        Ok(())
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl<T: OptionValue> Field for T {
    const ARITY: Arity = Arity::One;
    const KIND: ValueKind = T::KIND;

    fn set(&mut self, text: &OsStr) -> Result<(), String> {
        *self = T::parse(text)?;
        Ok(())
    }

    fn to_json(&self) -> Value {
        OptionValue::to_json(self)
    }
}

impl<T: OptionValue> Field for Option<T> {
    const ARITY: Arity = Arity::One;
    const KIND: ValueKind = T::KIND;

    fn set(&mut self, text: &OsStr) -> Result<(), String> {
        *self = Some(T::parse(text)?);
        Ok(())
    }

    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, OptionValue::to_json)
    }
}

impl<T: OptionValue> Field for Vec<T> {
    const ARITY: Arity = Arity::Many;
    const KIND: ValueKind = T::KIND;

    fn set(&mut self, text: &OsStr) -> Result<(), String> {
        self.push(T::parse(text)?);
        Ok(())
    }

    fn to_json(&self) -> Value {
        self.iter().map(OptionValue::to_json).collect()
    }
}

pub(super) fn utf8(text: &OsStr) -> Result<&str, String> {
    text.to_str().ok_or_else(|| "it is not UTF-8".to_owned())
}

impl OptionValue for String {
    fn parse(text: &OsStr) -> Result<Self, String> {
        utf8(text).map(str::to_owned)
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl OptionValue for PathBuf {
    const KIND: ValueKind = ValueKind::Path;

    fn parse(text: &OsStr) -> Result<Self, String> {
        if text.is_empty() { Err("a path cannot be empty".to_owned()) } else { Ok(text.into()) }
    }

    fn to_json(&self) -> Value {
        json!(self.to_string_lossy())
    }
}

/// The id of a process or a thread. Those that are addresses can use all 64 bits.
impl OptionValue for i64 {
    const KIND: ValueKind = ValueKind::Number;

    fn parse(text: &OsStr) -> Result<Self, String> {
        let text = utf8(text)?.trim();
        let number = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16).map(u64::cast_signed),
            None => text.parse().or_else(|_| text.parse().map(u64::cast_signed)),
        };
        number.map_err(|_| "write a decimal number, or a hexadecimal one after 0x".to_owned())
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

/// The number of a CPU.
impl OptionValue for u32 {
    const KIND: ValueKind = ValueKind::Number;

    fn parse(text: &OsStr) -> Result<Self, String> {
        i64::parse(text)?.try_into().map_err(|_| "there is no such CPU number".to_owned())
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl OptionValue for NonZeroUsize {
    const KIND: ValueKind = ValueKind::Number;

    fn parse(text: &OsStr) -> Result<Self, String> {
        utf8(text)?.parse().map_err(|_| "write a whole number above zero".to_owned())
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl OptionValue for TimeRange {
    fn parse(text: &OsStr) -> Result<Self, String> {
        utf8(text)?.parse().map_err(|cause: stackmill_filter::TimeSyntaxError| cause.to_string())
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl OptionValue for Duration {
    const KIND: ValueKind = ValueKind::Number;

    fn parse(text: &OsStr) -> Result<Self, String> {
        parse_duration(utf8(text)?)
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

/// Reads a length of time such as `1.5`, `200ms` or `1m30s`, which has to be more than none.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match parse_nanoseconds(text).map_err(|cause| cause.to_string())? {
        0 => Err("the time has to be longer than 0".to_owned()),
        nanoseconds => Ok(Duration::from_nanos(nanoseconds)),
    }
}

/// Reads one of the words of an enum, in any letter case.
pub fn parse_word<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let text = text.trim().to_lowercase();
    let deserializer: StrDeserializer<'_, serde::de::value::Error> = text.as_str().into_deserializer();
    T::deserialize(deserializer).map_err(|cause| cause.to_string())
}
