//! Bounds-checked reading of binary records in either byte order.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Endian {
    #[default]
    Little,
    Big,
}

macro_rules! integers {
    ($($name:ident)*) => {
        impl Endian {
            $(
                #[inline]
                pub fn $name(self, bytes: &[u8], at: usize) -> Option<$name> {
                    let bytes = *bytes.get(at..)?.first_chunk()?;
                    Some(match self {
                        Self::Little => $name::from_le_bytes(bytes),
                        Self::Big => $name::from_be_bytes(bytes),
                    })
                }
            )*
        }

        impl Fields<'_> {
            $(
                #[inline]
                pub fn $name(&mut self) -> Option<$name> {
                    let endian = self.endian;
                    endian.$name(self.take(size_of::<$name>() as u64)?, 0)
                }
            )*
        }
    };
}

integers!(u16 u32 i32 u64);

/// Reads fields one after another; `None` means that the bytes ran out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fields<'a> {
    pub rest: &'a [u8],
    pub endian: Endian,
}

impl<'a> Fields<'a> {
    pub fn new(rest: &'a [u8], endian: Endian) -> Self {
        Self { rest, endian }
    }

    #[inline]
    pub fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(len).ok()?)
    }

    /// `count` words of 8 bytes, still in the writer's byte order.
    #[inline]
    pub fn words(&mut self, count: u64) -> Option<&'a [[u8; 8]]> {
        Some(self.take(count.checked_mul(8)?)?.as_chunks().0)
    }
}

impl Endian {
    #[inline]
    pub fn word(self, word: [u8; 8]) -> u64 {
        match self {
            Self::Little => u64::from_le_bytes(word),
            Self::Big => u64::from_be_bytes(word),
        }
    }
}

/// The bytes before the first NUL.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    memchr::memchr(0, bytes).map_or(bytes, |nul| &bytes[..nul])
}
