//! The limit on what one document keeps in memory.

use std::cell::Cell;
use std::rc::Rc;

/// Growing tables take up to twice as much, and a refusal has to come within 1 GB.
const MAX_BYTES: usize = 384 << 20;
pub const TOO_LARGE: &str = "its tables take more memory than the limit of 384 MiB";

/// The bytes that a document's tables hold. Whoever keeps something adds it, and the parser checks the sum before
/// each value.
#[derive(Clone, Debug, Default)]
pub struct Budget(Rc<Cell<usize>>);

impl Budget {
    #[inline]
    pub fn hold(&self, bytes: usize) {
        self.0.set(self.0.get().saturating_add(bytes));
    }

    /// Adds a value to a table.
    #[inline]
    pub fn push<T>(&self, table: &mut Vec<T>, value: T) {
        self.hold(size_of::<T>());
        table.push(value);
    }

    #[inline]
    pub fn is_exceeded(&self) -> bool {
        self.0.get() > MAX_BYTES
    }
}
