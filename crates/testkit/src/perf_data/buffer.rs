//! Builds bytes in either byte order.

#[derive(Clone)]
pub struct Buffer {
    pub bytes: Vec<u8>,
    pub is_big_endian: bool,
}

impl Buffer {
    pub fn new(is_big_endian: bool) -> Self {
        Self { bytes: Vec::new(), is_big_endian }
    }

    pub fn raw(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.bytes.extend_from_slice(bytes.as_ref());
        self
    }

    fn number(self, value: u64, len: usize) -> Self {
        if self.is_big_endian {
            self.raw(&value.to_be_bytes()[8 - len..])
        } else {
            self.raw(&value.to_le_bytes()[..len])
        }
    }

    pub fn u16(self, value: u16) -> Self {
        self.number(value.into(), 2)
    }

    pub fn u32(self, value: u32) -> Self {
        self.number(value.into(), 4)
    }

    pub fn u64(self, value: u64) -> Self {
        self.number(value, 8)
    }

    pub fn words(self, words: &[u64]) -> Self {
        words.iter().fold(self, |buffer, &word| buffer.u64(word))
    }

    /// The number of words, then the words.
    pub fn counted(self, words: &[u64]) -> Self {
        self.u64(words.len() as u64).words(words)
    }

    /// A 64-bit length, then the bytes.
    pub fn blob(self, bytes: impl AsRef<[u8]>) -> Self {
        self.u64(bytes.as_ref().len() as u64).raw(bytes)
    }

    pub fn thread(self, (pid, tid): (i32, i32)) -> Self {
        self.u32(pid as u32).u32(tid as u32)
    }

    /// Text and at least one NUL, up to a multiple of 8 bytes.
    pub fn padded(self, text: impl AsRef<[u8]>) -> Self {
        let padding = 8 - text.as_ref().len() % 8;
        self.raw(text).raw(&[0; 8][..padding])
    }

    /// A string in a feature section.
    pub fn string(self, text: &str) -> Self {
        self.u32((text.len() + 1).next_multiple_of(8) as u32).padded(text)
    }

    pub fn aligned(mut self) -> Self {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self
    }

    pub fn when(self, condition: bool, write: impl FnOnce(Self) -> Self) -> Self {
        if condition { write(self) } else { self }
    }
}
