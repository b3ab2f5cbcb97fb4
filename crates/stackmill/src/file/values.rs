//! The values of a pipeline file. Each is checked as it is read, so that an error can name its line.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::{self, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use stackmill_filter::Criteria;

use crate::config::parse_duration;
use crate::outputs::format_named;
use crate::plan::{input_format_named, patterns};

/// One value, or a list of them.
pub(super) struct Many<T>(pub Vec<T>);

impl<T> Many<T> {
    pub fn unwrapped<U: From<T>>(self) -> Vec<U> {
        self.0.into_iter().map(U::from).collect()
    }
}

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrList<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrList<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value or a list of values")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|value| vec![value])
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
                T::deserialize(number.into_deserializer()).map(|value| vec![value])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
            }
        }
        deserializer.deserialize_any(OneOrList(PhantomData)).map(Self)
    }
}

/// A type that holds what `$check` makes of a text.
macro_rules! checked {
    ($name:ident($inner:ty), $check:expr) => {
        #[derive(Deserialize)]
        #[serde(try_from = "String")]
        pub(super) struct $name(pub $inner);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let check: fn(String) -> Result<$inner, String> = $check;
                check(text).map(Self)
            }
        }

        impl From<$name> for $inner {
            fn from(value: $name) -> Self {
                value.0
            }
        }
    };
}

checked!(Pattern(String), |text| patterns("the pattern", std::slice::from_ref(&text))
    .map(|_| text)
    .map_err(|error| error.to_string()));
checked!(Glob(String), |text| Criteria::compile_comms(std::slice::from_ref(&text))
    .map(|_| text)
    .map_err(|error| error.to_string()));
checked!(OutputFormat(String), |name| format_named(&name).map(|_| name).map_err(|error| error.to_string()));
checked!(InputFormat(String), |name| input_format_named(&name)
    .map(|_| name)
    .map_err(|error| error.to_string()));

/// A duration: a text with a unit, or a number of seconds.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Span(pub Duration);

impl TryFrom<toml::Value> for Span {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = match value {
            toml::Value::String(text) => text,
            toml::Value::Integer(seconds) => seconds.to_string(),
            toml::Value::Float(seconds) => seconds.to_string(),
            _ => return Err("expected a number of seconds, or a duration such as \"500ms\"".to_owned()),
        };
        parse_duration(&text).map(Self).map_err(|error| error.to_string())
    }
}
