//! A chunk's constant pools, and the values in them.
//!
//! Pools are only indexed. A value is decoded when a sample needs it, on the worker that has the sample.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::encoding::{Record, StoredText, count, integer};
use super::metadata::{Field, Metadata, Storage};

const MAX_CONSTANTS: usize = 1 << 23;
const TOO_MANY_CONSTANTS: &str = "the chunk has more constants than the limit of 8,388,608";
const MALFORMED: &str = "a constant pool is malformed";
/// A symbol is a key to a structure whose one field is a string, which can be a key again.
const MAX_STEPS_TO_TEXT: usize = 6;

/// Where a constant lies.
#[derive(Clone, Copy, Debug)]
struct Constant {
    block: u32,
    offset: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Pools {
    pub metadata: Arc<Metadata>,
    blocks: Vec<Bytes>,
    /// By the id of their type, which stays when a later metadata event adds types.
    pools: HashMap<u64, HashMap<u64, Constant>>,
    constants: usize,
}

impl Pools {
    pub fn new(metadata: Arc<Metadata>) -> Self {
        Self { metadata, blocks: Vec::new(), pools: HashMap::default(), constants: 0 }
    }

    /// Indexes the checkpoints among some events. After an error, all that was sound is still known.
    pub fn add(&mut self, block: Bytes) -> Result<(), &'static str> {
        self.blocks.push(block.clone());
        let (mut end, mut outcome) = (0, Ok(()));
        for record in Record::all(&block) {
            end += record.bytes.len();
            if record.type_id == Record::CHECKPOINT {
                outcome = outcome.and(self.add_checkpoint(record.fields, end));
            }
        }
        outcome
    }

    /// `end` is where the checkpoint ends in the last block.
    fn add_checkpoint(&mut self, mut rest: &[u8], end: usize) -> Result<(), &'static str> {
        let block = self.blocks.len() as u32 - 1;
        let start = (end - rest.len()) as u32;
        checkpoint_flags(&mut rest).ok_or(MALFORMED)?;
        for _ in 0..count(&mut rest).ok_or(MALFORMED)? {
            let pool_type = integer(&mut rest).and_then(|id| self.metadata.with_id(id)).ok_or(MALFORMED)?;
            let pool = self.pools.entry(pool_type.id).or_default();
            for _ in 0..count(&mut rest).ok_or(MALFORMED)? {
                let key = integer(&mut rest).ok_or(MALFORMED)?;
                let constant = Constant { block, offset: (end - rest.len()) as u32 };
                self.metadata.take(pool_type.storage, &mut rest).ok_or(MALFORMED)?;
                if self.constants == MAX_CONSTANTS {
                    return Err(TOO_MANY_CONSTANTS);
                }
                self.constants += 1;
                // As in the JDK, a key has its last value in the first checkpoint that defines it.
                let known = pool.entry(key).or_insert(constant);
                if known.block == block && known.offset >= start {
                    *known = constant;
                }
            }
        }
        Ok(())
    }

    /// `None` if no pool defines the key, which means null.
    #[inline]
    fn get(&self, type_index: u32, key: u64) -> Option<Value<'_>> {
        let pool_type = &self.metadata.types[type_index as usize];
        let constant = self.pools.get(&pool_type.id)?.get(&key)?;
        let bytes = &self.blocks[constant.block as usize][constant.offset as usize..];
        Some(Value { pools: self, storage: pool_type.storage, is_array: false, bytes })
    }

    /// The constants of the type with this name, in no order.
    pub fn constants_of(&self, name: &str) -> impl Iterator<Item = Value<'_>> {
        let id = self.metadata.named(name).map(|found| found.id);
        let keys = id.and_then(|id| self.pools.get(&id)).into_iter().flat_map(|pool| pool.keys());
        keys.filter_map(move |&key| self.get(self.metadata.index_of(id?)?, key))
    }

    pub fn event<'a>(&'a self, record: Record<'a>) -> Option<Value<'a>> {
        let storage = self.metadata.with_id(record.type_id)?.storage;
        Some(Value { pools: self, storage, is_array: false, bytes: record.fields })
    }

    #[inline]
    pub fn value<'a>(&'a self, field: &Field, bytes: &'a [u8]) -> Value<'a> {
        Value { pools: self, storage: field.storage, is_array: field.is_array, bytes }
    }
}

/// Takes the fields of a checkpoint that come before its pools, and returns its flags.
pub(super) fn checkpoint_flags(rest: &mut &[u8]) -> Option<u8> {
    let (_start, _duration, _distance_to_previous) = (integer(rest)?, integer(rest)?, integer(rest)?);
    rest.split_off_first().copied()
}

/// A stored value. Each accessor follows a key, and gives `None` for null and for a value of another kind.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pools: &'a Pools,
    storage: Storage,
    is_array: bool,
    /// The bytes from the value's start. For a field or an element they also end with it, and so identify it.
    pub bytes: &'a [u8],
}

impl<'a> Value<'a> {
    #[inline]
    pub fn resolved(mut self) -> Option<Self> {
        match self.storage {
            _ if self.is_array => None,
            Storage::Key(index) => self.pools.get(index, integer(&mut self.bytes)?),
            _ => Some(self),
        }
    }

    /// Whether it is the key 0, which a writer gives where it has nothing to refer to.
    pub fn is_null_key(mut self) -> bool {
        matches!(self.storage, Storage::Key(_)) && integer(&mut self.bytes) == Some(0)
    }

    fn fields(self) -> Option<(&'a [Field], &'a [u8])> {
        let value = self.resolved()?;
        let Storage::Structure(index) = value.storage else { return None };
        Some((&self.pools.metadata.types[index as usize].fields, value.bytes))
    }

    pub fn field(self, name: &str) -> Option<Self> {
        let (fields, mut rest) = self.fields()?;
        let position = fields.iter().position(|field| *field.name == *name.as_bytes())?;
        for field in &fields[..position] {
            self.pools.metadata.take_field(field, &mut rest)?;
        }
        Some(self.pools.value(&fields[position], rest))
    }

    /// An integer's bits, or a boolean as 0 or 1.
    #[inline]
    pub fn integer(self) -> Option<u64> {
        let mut value = self.resolved()?;
        match value.storage {
            Storage::Integer => integer(&mut value.bytes),
            Storage::Raw(1) => value.bytes.first().map(|&byte| byte.into()),
            _ => None,
        }
    }

    /// A string, or the string that a structure such as a symbol starts with.
    pub fn text(mut self) -> Option<Cow<'a, [u8]>> {
        for _ in 0..MAX_STEPS_TO_TEXT {
            self = self.resolved()?;
            self = match self.storage {
                Storage::Text => match StoredText::take(&mut self.bytes)? {
                    StoredText::Key(key) => self.pools.get(self.pools.metadata.strings?, key)?,
                    stored => return stored.decode(),
                },
                _ => self.pools.value(self.fields()?.0.first()?, self.bytes),
            };
        }
        None
    }

    /// The text of a field, unless it is null or empty.
    pub fn text_of(self, name: &str) -> Option<Cow<'a, [u8]>> {
        self.field(name)?.text().filter(|text| !text.is_empty())
    }

    pub fn integer_of(self, name: &str) -> Option<u64> {
        self.field(name)?.integer()
    }

    /// The length of an array, and its elements.
    #[inline]
    pub fn elements(mut self) -> Option<(usize, impl Iterator<Item = Self>)> {
        let len = count(&mut self.bytes).filter(|_| self.is_array)?;
        let next = move |_| {
            let bytes = self.pools.metadata.take(self.storage, &mut self.bytes)?;
            Some(Self { is_array: false, bytes, ..self })
        };
        Some((len, (0..len).map_while(next)))
    }
}
