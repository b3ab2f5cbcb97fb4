//! A line of JSON as a tree that borrows its text and keeps its order, which serde_json's own does not.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::stamp::Stamp;
use super::syntax::number;

/// Where loggers put a record's date.
const DATE_KEYS: [&str; 14] = [
    "@timestamp",
    "timestamp",
    "time",
    "ts",
    "@t",
    "Timestamp",
    "datetime",
    "timeMillis",
    "timeUnixNano",
    "instant",
    "created",
    "asctime",
    "date",
    "T",
];

pub enum Value<'a> {
    Text(Cow<'a, str>),
    Number(f64),
    Bool(bool),
    List(Vec<Self>),
    Object(Vec<(Cow<'a, str>, Self)>),
    Other,
}

impl<'a> Value<'a> {
    /// serde_json refuses more than 128 levels, which bounds every walk of the tree.
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// The value that `text` starts with, and the text after it.
    pub fn parse_start(text: &'a str) -> Option<(Self, &'a str)> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        Some((values.next()?.ok()?, text.get(values.byte_offset()..)?))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    pub fn text(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self { Some(text.as_bytes()) } else { None }
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => number(self.text()?).map(|number| number as f64),
        }
    }

    /// The text under the first of these keys that has any, or else empty text.
    pub fn text_of(&self, keys: &[&str]) -> &[u8] {
        keys.iter().find_map(|key| self.get(key)?.text()).unwrap_or_default()
    }

    pub fn number_of(&self, keys: &[&str]) -> Option<f64> {
        keys.iter().find_map(|key| self.get(key)?.number())
    }

    /// The date of a logged record.
    pub fn stamp(&self) -> Option<Stamp> {
        DATE_KEYS.iter().filter_map(|key| self.get(key)).find_map(|date| {
            if let Some(seconds) = date.number_of(&["epochSecond", "seconds"]) {
                let fraction = date.number_of(&["nanoOfSecond", "nanos"]).unwrap_or(0.0);
                return Some(Stamp::Exact(
                    (seconds as i64).checked_mul(1_000_000_000)?.checked_add(fraction as i64)?,
                ));
            }
            date.number().and_then(Stamp::of_number).or_else(|| Some(Stamp::at_start(date.text()?)?.0))
        })
    }

    pub fn into_owned(self) -> Value<'static> {
        let owned = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        match self {
            Self::Text(text) => Value::Text(owned(text)),
            Self::Number(number) => Value::Number(number),
            Self::Bool(is_true) => Value::Bool(is_true),
            Self::List(items) => Value::List(items.into_iter().map(Self::into_owned).collect()),
            Self::Object(fields) => Value::Object(
                fields.into_iter().map(|(key, value)| (owned(key), value.into_owned())).collect(),
            ),
            Self::Other => Value::Other,
        }
    }
}

impl<'de> Deserialize<'de> for Value<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Value::Text(text.to_owned().into()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Value::Number(number))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_bool<E: Error>(self, is_true: bool) -> Result<Self::Value, E> {
        Ok(Value::Bool(is_true))
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Value::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::with_capacity(8);
        while let Some((Value::Text(key), value)) = object.next_entry()? {
            fields.push((key, value));
        }
        Ok(Value::Object(fields))
    }
}
