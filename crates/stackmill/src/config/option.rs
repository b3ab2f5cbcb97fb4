//! How an option is declared. Its one declaration gives its field, its flag, its key in pipeline files, and what
//! checkpoints, batch states and pages store of it.

use std::ffi::OsStr;
use std::sync::Arc;

use serde_json::Value;

use super::value::{Arity, Field, ValueKind};

/// Options that the same commands take, and that the help shows together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Output,
    /// For the commands that add to a store.
    Store,
    Tail,
    Batch,
    /// How traces are read.
    Input,
    /// Which files of folders and archives are read.
    Files,
    Running,
    Filters,
    NameSources,
    Sources,
    Embedding,
    Record,
    Shaping,
}

/// Where a command line's commas divide a value into several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commas {
    Never,
    /// Except between one of the first characters and one of the second.
    Outside(&'static [char], &'static [char]),
}

impl Commas {
    pub const ALWAYS: Self = Self::Outside(&[], &[]);

    pub fn split(self, text: &OsStr) -> Vec<&OsStr> {
        let (Self::Outside(open, close), Some(text)) = (self, text.to_str()) else { return vec![text] };
        let mut is_inside = false;
        let is_separator = |letter: char| {
            is_inside = if is_inside { !close.contains(&letter) } else { open.contains(&letter) };
            letter == ',' && !is_inside
        };
        text.split(is_separator).map(OsStr::new).collect()
    }
}

/// All of an option but where its value lies.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// The name of its field.
    pub field: &'static str,
    pub doc: &'static [&'static str],
    pub section: Section,
    pub arity: Arity,
    pub kind: ValueKind,
    pub value_name: &'static str,
    /// Lists its values, for the help.
    pub choices: Option<fn() -> String>,
    pub short: Option<char>,
    pub commas: Commas,
    /// Finds what is wrong with a value that its type can hold, so that a pipeline file's error can name the line.
    pub check: fn(&str) -> Result<(), String>,
    /// Whether it acts on finished profiles, so that a stored one serves for any value of it.
    pub is_applied_later: bool,
}

impl Declaration {
    /// As a flag and as a key.
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }

    pub fn help(&self) -> String {
        let doc = self.doc.concat();
        let doc = doc.trim().trim_end_matches('.');
        self.choices.map_or_else(|| doc.to_owned(), |choices| format!("{doc}: {}", choices()))
    }
}

type Setter<T> = dyn Fn(&mut T, &OsStr) -> Result<(), String> + Send + Sync;

/// An option whose value lies in a `T`.
#[derive(Clone)]
pub struct OptionOf<T> {
    pub declaration: Declaration,
    setter: Arc<Setter<T>>,
    getter: Arc<dyn Fn(&T) -> Value + Send + Sync>,
}

impl<T: 'static> OptionOf<T> {
    pub fn set(&self, target: &mut T, text: &OsStr) -> Result<(), String> {
        (self.setter)(target, text)
    }

    pub(crate) fn to_json(&self, source: &T) -> Value {
        (self.getter)(source)
    }

    pub(super) fn new<F: Field + 'static>(
        field: &'static str,
        doc: &'static [&'static str],
        section: Section,
        get: fn(&T) -> &F,
        get_mut: fn(&mut T) -> &mut F,
    ) -> Self {
        let declaration = Declaration {
            field: field.trim_start_matches("r#"),
            doc,
            section,
            arity: F::ARITY,
            kind: F::KIND,
            value_name: "",
            choices: None,
            short: None,
            commas: Commas::Never,
            check: |_| Ok(()),
            is_applied_later: false,
        };
        let setter = Arc::new(move |target: &mut T, text: &OsStr| get_mut(target).set(text));
        Self { declaration, setter, getter: Arc::new(move |source| get(source).to_json()) }
    }

    /// The same option in something that holds a `T`.
    pub(super) fn within<U: 'static>(
        self,
        get: fn(&U) -> Option<&T>,
        get_mut: fn(&mut U) -> &mut T,
    ) -> OptionOf<U> {
        let Self { declaration, setter, getter } = self;
        OptionOf {
            declaration,
            setter: Arc::new(move |target, text| setter(get_mut(target), text)),
            getter: Arc::new(move |source| get(source).map_or(Value::Null, |inner| getter(inner))),
        }
    }

    pub(super) fn value(mut self, name: &'static str) -> Self {
        self.declaration.value_name = name;
        self
    }

    pub(super) fn choices(mut self, list: fn() -> String) -> Self {
        self.declaration.choices = Some(list);
        self
    }

    pub(super) fn short(mut self, letter: char) -> Self {
        self.declaration.short = Some(letter);
        self
    }

    pub(super) fn commas(mut self, commas: Commas) -> Self {
        self.declaration.commas = commas;
        self
    }

    pub(super) fn check(mut self, check: fn(&str) -> Result<(), String>) -> Self {
        self.declaration.check = check;
        self
    }

    /// For a check that needs the text as it was written, which the field does not keep.
    pub(super) fn check_when_set(mut self, check: fn(&OsStr) -> Result<(), String>) -> Self {
        let setter = self.setter;
        self.setter = Arc::new(move |target, text| check(text).and_then(|()| setter(target, text)));
        self
    }

    pub(super) fn applied_later(mut self) -> Self {
        self.declaration.is_applied_later = true;
        self
    }

    /// For an option whose values lie in more than one field.
    pub(super) fn stored_by(
        self,
        arity: Arity,
        set: fn(&mut T, &OsStr) -> Result<(), String>,
        to_json: fn(&T) -> Value,
    ) -> Self {
        Self {
            declaration: Declaration { arity, ..self.declaration },
            setter: Arc::new(set),
            getter: Arc::new(to_json),
        }
    }
}

/// Whether a stored value is that of an option which was not given.
pub(crate) fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty)
}

/// Declares a struct, and `own_options` for those of its fields that are followed by `=> Section`. The calls after
/// that are those of [`OptionOf`]. A field's documentation is the option's help.
macro_rules! options {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $(
                $(#[doc = $doc:literal])*
                pub $field:ident: $type:ty $(=> $section:ident $(.$call:ident($($argument:expr),*))*)?,
            )*
        }
    ) => {
        $(#[$attribute])*
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $doc])* pub $field: $type,)*
        }

        impl $name {
            fn own_options() -> Vec<OptionOf<Self>> {
                let mut options = Vec::new();
                $(
                    let _doc: &[&str] = &[$($doc),*];
                    $(
                        let option = OptionOf::<Self>::new(
                            stringify!($field),
                            _doc,
                            Section::$section,
                            |all| &all.$field,
                            |all| &mut all.$field,
                        );
                        options.push(option$(.$call($($argument),*))*);
                    )?
                )*
                options
            }
        }
    };
}

pub(super) use options;
