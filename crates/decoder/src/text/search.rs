//! Searches within one line. bstr's prepare for a long text first, which takes longer than the search itself.

/// `word` is never empty.
pub trait LineSearch {
    fn offset_of(&self, word: impl AsRef<[u8]>) -> Option<usize>;
    fn has(&self, word: impl AsRef<[u8]>) -> bool;
    /// The text before the word, and the text after it.
    fn around_first(&self, word: impl AsRef<[u8]>) -> Option<(&Self, &Self)>;
    fn around_last(&self, word: impl AsRef<[u8]>) -> Option<(&Self, &Self)>;
}

/// The offset in a word of the byte to look for. Spaces are too common.
#[inline]
fn rare_offset(word: &[u8]) -> usize {
    word.iter().position(|&byte| byte != b' ').unwrap_or(0)
}

impl LineSearch for [u8] {
    #[inline]
    fn offset_of(&self, word: impl AsRef<[u8]>) -> Option<usize> {
        let (word, rare) = (word.as_ref(), rare_offset(word.as_ref()));
        memchr::memchr_iter(*word.get(rare)?, self.get(rare..)?).find(|&at| self[at..].starts_with(word))
    }

    #[inline]
    fn has(&self, word: impl AsRef<[u8]>) -> bool {
        self.offset_of(word).is_some()
    }

    #[inline]
    fn around_first(&self, word: impl AsRef<[u8]>) -> Option<(&Self, &Self)> {
        let at = self.offset_of(&word)?;
        Some((&self[..at], &self[at + word.as_ref().len()..]))
    }

    #[inline]
    fn around_last(&self, word: impl AsRef<[u8]>) -> Option<(&Self, &Self)> {
        let (word, rare) = (word.as_ref(), rare_offset(word.as_ref()));
        let at = memchr::memrchr_iter(*word.get(rare)?, self.get(rare..)?)
            .find(|&at| self[at..].starts_with(word))?;
        Some((&self[..at], &self[at + word.len()..]))
    }
}
