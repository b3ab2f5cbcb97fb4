//! The types that a chunk declares. Their ids and the order of their fields differ between writers and runs.

use std::borrow::Cow;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::encoding::{StoredText, count, integer};

/// A JVM with thousands of event types of its own stays far below this.
pub(super) const MAX_METADATA_BYTES: usize = 8 << 20;
/// How deeply elements, and structures that are stored in place, may nest.
const MAX_NESTING: u8 = 32;

/// How one value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Integer,
    /// A fixed number of raw bytes.
    Raw(u8),
    Text,
    /// A key into the pool of the type with this index.
    Key(u32),
    /// The fields of the type with this index.
    Structure(u32),
    /// The chunk does not declare the type.
    Undeclared,
}

#[derive(Debug)]
pub(super) struct Field {
    pub name: Box<[u8]>,
    pub storage: Storage,
    pub is_array: bool,
}

#[derive(Debug)]
pub(super) struct Type {
    pub id: u64,
    /// JDK 9's prefix `com.oracle.` is left out.
    pub name: Box<[u8]>,
    /// How a value is stored in place, as it is in the type's pool.
    pub storage: Storage,
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub(super) struct Metadata {
    pub types: Vec<Type>,
    indexes: HashMap<u64, u32>,
    /// The index of `java.lang.String`, into whose pool any string can point.
    pub strings: Option<u32>,
}

/// The attributes of a `class` or a `field` element.
#[derive(Clone, Copy, Default)]
struct Attributes<'a> {
    name: &'a [u8],
    /// A class's own id, or that of a field's class.
    type_id: Option<u64>,
    is_key: bool,
    is_array: bool,
}

struct Class<'a> {
    attributes: Attributes<'a>,
    fields: Vec<Attributes<'a>>,
}

impl Metadata {
    /// The part of a metadata event's fields that declares types.
    pub fn declarations(mut rest: &[u8]) -> Option<&[u8]> {
        let (_start, _duration, _id) = (integer(&mut rest)?, integer(&mut rest)?, integer(&mut rest)?);
        Some(rest)
    }

    pub fn parse(declarations: &[u8]) -> Option<Self> {
        let mut rest = declarations;
        let mut strings = Vec::new();
        for _ in 0..count(&mut rest)? {
            strings.push(StoredText::take(&mut rest)?.decode().unwrap_or_default());
        }
        let mut classes = Vec::new();
        read_element(&mut rest, &strings, 0, &mut classes)?;
        classes.retain(|class| class.attributes.type_id.is_some());

        let indexes: HashMap<u64, u32> =
            classes.iter().filter_map(|class| class.attributes.type_id).zip(0..).collect();
        let storage_of = |index: u32| storage_of(classes[index as usize].attributes.name, index);
        let field = |field: &Attributes<'_>| {
            let storage = match field.type_id.and_then(|id| indexes.get(&id)) {
                Some(&index) if field.is_key => Storage::Key(index),
                Some(&index) => storage_of(index),
                None if field.is_key => Storage::Integer,
                None => Storage::Undeclared,
            };
            Field { name: field.name.into(), storage, is_array: field.is_array }
        };
        let types =
            Vec::from_iter(classes.iter().zip(0..).map(|(Class { attributes, fields }, index)| Type {
                id: attributes.type_id.unwrap_or_default(),
                name: attributes.name.strip_prefix(b"com.oracle.").unwrap_or(attributes.name).into(),
                storage: storage_of(index),
                fields: fields.iter().map(field).collect(),
            }));
        let strings = types.iter().position(|each| each.storage == Storage::Text).map(|index| index as u32);
        Some(Self { types, indexes, strings })
    }

    pub fn index_of(&self, id: u64) -> Option<u32> {
        self.indexes.get(&id).copied()
    }

    pub fn with_id(&self, id: u64) -> Option<&Type> {
        Some(&self.types[self.index_of(id)? as usize])
    }

    pub fn named(&self, name: &str) -> Option<&Type> {
        self.types.iter().find(|each| *each.name == *name.as_bytes())
    }

    /// Takes the bytes of one field.
    #[inline]
    pub fn take_field<'a>(&self, field: &Field, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let start = *rest;
        self.skip_field(field, rest, 0)?;
        Some(&start[..start.len() - rest.len()])
    }

    /// Takes the bytes of one value.
    #[inline]
    pub fn take<'a>(&self, storage: Storage, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let start = *rest;
        self.skip(storage, rest, 0)?;
        Some(&start[..start.len() - rest.len()])
    }

    #[inline(always)]
    fn skip_field(&self, field: &Field, rest: &mut &[u8], depth: u8) -> Option<()> {
        let values = if field.is_array { count(rest)? } else { 1 };
        for _ in 0..values {
            self.skip(field.storage, rest, depth)?;
        }
        Some(())
    }

    #[inline(always)]
    fn skip(&self, storage: Storage, rest: &mut &[u8], depth: u8) -> Option<()> {
        match storage {
            Storage::Integer | Storage::Key(_) => integer(rest).map(drop),
            Storage::Raw(len) => rest.split_off(..usize::from(len)).map(drop),
            Storage::Text => StoredText::take(rest).map(drop),
            Storage::Structure(index) => self.skip_structure(index, rest, depth),
            Storage::Undeclared => None,
        }
    }

    /// A structure without fields is refused inside another, so that time stays in step with the bytes read.
    fn skip_structure(&self, index: u32, rest: &mut &[u8], depth: u8) -> Option<()> {
        let fields = &self.types[index as usize].fields;
        if depth == MAX_NESTING || fields.is_empty() && depth > 0 {
            return None;
        }
        fields.iter().try_for_each(|field| self.skip_field(field, rest, depth + 1))
    }
}

fn storage_of(type_name: &[u8], index: u32) -> Storage {
    match type_name {
        b"long" | b"int" | b"short" | b"char" => Storage::Integer,
        b"boolean" | b"byte" => Storage::Raw(1),
        b"float" => Storage::Raw(4),
        b"double" => Storage::Raw(8),
        b"java.lang.String" => Storage::Text,
        _ => Storage::Structure(index),
    }
}

/// Reads an element with all that is in it, and collects the classes.
fn read_element<'a>(
    rest: &mut &[u8],
    strings: &'a [Cow<'_, [u8]>],
    depth: u8,
    classes: &mut Vec<Class<'a>>,
) -> Option<()> {
    // Names are copied for each use, so their length is bounded. None that matters comes near it.
    let string = |rest: &mut &[u8]| {
        let text = &**strings.get(usize::try_from(integer(rest)?).ok()?)?;
        Some(&text[..text.len().min(80)])
    };
    let element = string(rest).filter(|_| depth < MAX_NESTING)?;
    let mut attributes = Attributes::default();
    for _ in 0..count(rest)? {
        match (string(rest)?, string(rest)?) {
            (b"name", name) => attributes.name = name,
            (b"id" | b"class", id) => attributes.type_id = id.to_str().ok().and_then(|id| id.parse().ok()),
            (b"constantPool", value) => attributes.is_key = value == b"true",
            (b"dimension", value) => attributes.is_array = value != b"0",
            _ => {}
        }
    }
    match element {
        b"class" => classes.push(Class { attributes, fields: Vec::new() }),
        b"field" => classes.last_mut()?.fields.push(attributes),
        _ => {}
    }
    (0..count(rest)?).try_for_each(|_| read_element(rest, strings, depth + 1, classes))
}
